import csv
import json

import pytest

from swarm import SwarmError, finish
from swarm.cli import main
from swarm.compare import Case, read_workload
from tests.kit import scripted, shared_data

CASES = (
    Case("Refund 1042, please.", id="1", agent=["refunds"], tools=["find_order", "issue_refund"], answer=["39.90"]),
    Case("Où est ma commande?", id="2", status=["waiting"]),
)
FILES = {
    "clean.csv": (
        "request,agent,tools,answer,status\n"
        '"Refund 1042, please.",refunds,find_order|issue_refund,39.90,\n'
        "Où est ma commande?,,,,waiting\n"
    ),
    "excel.csv": (
        "\ufeffSupport cases;;;;\r\n;;;;\r\nRequest;Expected Agent;TOOLS;Answer;Status;Notes\r\n"
        "Refund 1042, please.;refunds;find_order, issue_refund;39.90;n/a;mine\r\n;;;;\r\n"
        "Où est ma commande?;;;;Waiting\r\n"
    ),
    "tabs.txt": (
        "input\tagent\ttools\tanswer\tstatus\n"
        "Refund 1042, please.\t refunds \tfind_order;issue_refund\t39.90\n"
        "Où est ma commande?\t-\t\t\twaiting"
    ),
    "pasted.csv": (
        '```csv\nrequest,agent,tools,answer,status\n"Refund 1042, please.",refunds,find_order|issue_refund,39.90\n'
        "Où est ma commande?,,,,waiting\n```\n"
    ),
    "lines.jsonl": (
        '// cases\n{"request": "Refund 1042, please.", "agent": "refunds", "tools": ["find_order", "issue_refund"], '
        '"answer": "39.90"}\n\n{"Request": "Où est ma commande?", "status": "waiting", "agent": null}'
    ),
    "list.json": (
        '[{"text": "Refund 1042, please.", "agent": ["refunds"], "tools": "find_order,issue_refund",\n'
        '  "answer": ["39.90"]},\n {"text": "Où est ma commande?", "status": ["waiting"]}]'
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_file_as_people_save_it_gives_the_clean_files_cases(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_workload(tmp_path / name).cases == CASES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"request,agent\nRefund 1042, please,refunds\n", "line 2: it has 3 cells and the header 2"),
        (b"request,forbidds\nHi,email\n", "Did you mean 'forbids'"),
        (b"request,status\nHi,complete\n", "line 2: 'complete' is not a status. Did you mean 'completed'"),
        (b"sentence,agent\nHi,a\n", "no header has a column named 'request'"),
        (b"first_message,replies\nHi,['Ho\n", "line 2: .* begins as a list"),
        (b"first_message,replies,reply 1\nHi,Ho,Ha\n", "both replies and numbered"),
        (b"first_message,end_stat\nHi,{}\n", "Did you mean 'end_state'"),
        (b"request\n", "holds no cases"),
        (b"id,request\n1,Hi\n1,Ho\n", "2 cases have the id '1'"),
        (b'{"request": "Hi"}\n{"request": }\n', "line 2: this is not JSON"),
        ("request\nOù?\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_ambiguous_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "cases").write_bytes(content)
    with pytest.raises(SwarmError, match=message):
        read_workload(tmp_path / "cases")


@pytest.mark.parametrize(("name", "count"), [("tau-airline.json", 35), ("clinc150.json", 3_100)])
def test_public_formats_are_known_by_their_shape(name, count):
    assert len(read_workload(shared_data(name)).cases) == count


TALK = (
    Case("Where is it?", id="1", replies=["1043", "Thanks, bye"]),
    Case(id="2", user="You lost a parcel, and are cross.", ends_after=["human"]),
)
TALKS = {
    "bars.csv": (
        'request,replies,simulated user,ends after\nWhere is it?,"1043 | Thanks, bye",,\n'
        ',,"You lost a parcel, and are cross.",human\n'
    ),
    "columns.csv": (
        "Request;Reply 2;Reply 1;Simulated User;ends_after\nWhere is it?;Thanks, bye;1043;-;\n"
        ";;;You lost a parcel, and are cross.;human\n"
    ),
    "pandas.csv": (
        ",request,replies,simulated_user,ends_after\n0,Where is it?,\"['1043', 'Thanks, bye']\",,[]\n"
        "1,,[],\"You lost a parcel, and are cross.\",['human']\n"
    ),
    "lines.jsonl": (
        '{"request": "Where is it?", "replies": [1043, "Thanks, bye"]}\n'
        '{"simulated_user": "You lost a parcel, and are cross.", "ends_after": "human", "replies": []}'
    ),
}


@pytest.mark.parametrize("name", TALKS)
def test_file_holds_conversations(tmp_path, name):
    (tmp_path / name).write_text(TALKS[name])
    assert read_workload(tmp_path / name).cases == TALK


def test_states_are_json_objects(tmp_path):
    file = tmp_path / "w.csv"
    file.write_text('request,state,Expected state\nHi,"{""n"": 1}","{""n"": 2}"\n')
    assert [(case.state, case.end_state) for case in read_workload(file).cases] == [({"n": 1}, {"n": 2})]
    file.write_text("request,state\nHi,Texas\n")
    with pytest.raises(SwarmError, match=r"line 2: state='Texas': give a dict"):
        read_workload(file)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("column", ["groundtruth", "expected_assistant", "Expected replies", "user", "owner", "期望"])
def test_a_column_that_is_not_understood_is_refused_until_it_is_named_as_a_note(tmp_path, column, suffix):
    file = tmp_path / f"w.{suffix}"
    row = {"text": "Hi", column: "A regular, who is often cross.", "Note: why": "new", "empty": ""}
    with file.open("w", newline="", encoding="utf-8") as opened:
        json.dump(row, opened) if suffix == "jsonl" else csv.writer(opened).writerows([row, row.values()])
    with pytest.raises(SwarmError, match=f"'{column}' is not a field.* --notes"):
        read_workload(file)
    assert read_workload(file, notes=[column.upper()]).cases == (Case("Hi", id="1"),)


def test_the_command_takes_the_names_of_notes(tmp_path):
    (tmp_path / "w.csv").write_text("request,user,state\nWhere is order 1043?,Ann,Texas\n")
    command = ["bench", "swarm.demo:stand_in_team", str(tmp_path / "w.csv")]
    assert (main(command), main([*command, "--notes", "user, state"])) == (2, 0)


def test_two_columns_for_one_expectation_are_refused(tmp_path):
    (tmp_path / "w.jsonl").write_text('{"request": "Hi", "answer": "a", "expected_answer": "b"}')
    with pytest.raises(SwarmError, match="both give its answer"):
        read_workload(tmp_path / "w.jsonl")


@pytest.mark.parametrize("held", [1042, 1042.0, "1042"])
@pytest.mark.parametrize(
    "content", ['{"id": 7.0, "request": "Hi", "facts": [1042.0, null, NaN]}', "id,request,facts\n7,Hi,1042.0\n"]
)
def test_a_whole_number_is_the_same_with_a_point(tmp_path, content, held):
    (tmp_path / "cases").write_text(content)
    [case] = read_workload(tmp_path / "cases").cases
    misses = [
        len(list(case.misses(scripted([finish("Ok.", facts={"order": value})]).run_sync("Hi"), one_agent=True)))
        for value in (held, 10420)
    ]
    assert (case.id, misses) == ("7", [0, 1])
