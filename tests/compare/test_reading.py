import csv
import json
import warnings

import pytest

from swarm import SwarmError
from swarm.cli import main
from swarm.compare import Case, read_workload
from tests.kit import shared_data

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
        'request,replies,user,ends after\nWhere is it?,"1043 | Thanks, bye",,\n'
        ',,"You lost a parcel, and are cross.",human\n'
    ),
    "columns.csv": (
        "Request;Reply 2;Reply 1;User;ends_after\nWhere is it?;Thanks, bye;1043;-;\n"
        ";;;You lost a parcel, and are cross.;human\n"
    ),
    "pandas.csv": (
        ",request,replies,user,ends_after\n0,Where is it?,\"['1043', 'Thanks, bye']\",,[]\n"
        "1,,[],\"You lost a parcel, and are cross.\",['human']\n"
    ),
    "lines.jsonl": (
        '{"request": "Where is it?", "replies": [1043, "Thanks, bye"]}\n'
        '{"user": "You lost a parcel, and are cross.", "ends_after": "human", "replies": []}'
    ),
}


@pytest.mark.parametrize("name", TALKS)
def test_file_holds_conversations(tmp_path, name):
    (tmp_path / name).write_text(TALKS[name])
    assert read_workload(tmp_path / name).cases == TALK


@pytest.mark.parametrize(
    ("row", "user"),
    [
        ("Hi,Ann L.", ""),
        ("Hi,ann@example.com", ""),
        ("Hi,Be rude.", "Be rude."),
        ("Hi,你想取消订单。", "你想取消订单。"),
        (",cancel 1042", "cancel 1042"),
    ],
)
def test_name_under_user_stays_a_note(tmp_path, row, user):
    (tmp_path / "w.csv").write_text(f"first message,user,users,replied,end_date\n{row},3,yes,May\n", encoding="utf-8")
    assert read_workload(tmp_path / "w.csv").cases[0].user == user


def test_states_are_json_objects_and_any_other_state_is_a_note(tmp_path):
    file = tmp_path / "w.csv"
    file.write_text('first_message,state,Expected state\nHi,"{""n"": 1}","{""n"": 2}"\nHo,Texas,done\n')
    assert [(case.state, case.end_state) for case in read_workload(file).cases] == [({"n": 1}, {"n": 2}), (None, None)]
    file.write_text("first_message,end_state\nHi,n=2\n")
    with pytest.raises(SwarmError, match=r"line 2: end_state='n=2': give a dict"):
        read_workload(file)


NOTES = {
    "user": "A regular, who is often cross.",
    "replies": "3",
    "reply 1": "We are sorry.",
    "state": '{"draft',
    "Expected state": '{"n": 2}',
    "end_state": "closed",
    "end_stat": "closed",
    "ends_after": "a week",
    "first message": "Dear Sir",
}


@pytest.mark.filterwarnings("ignore:.*taken for notes")
@pytest.mark.parametrize("column", NOTES)
def test_table_with_a_request_in_every_row_keeps_its_notes(tmp_path, column):
    with (tmp_path / "w.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[column, "text", column], [NOTES[column], "Hi", NOTES[column]]])
    assert read_workload(tmp_path / "w.csv").cases == (Case("Hi", id="1"),)


def test_notes_that_could_be_a_conversation_are_named_once_with_the_way_to_have_them_read(tmp_path, capsys):
    file = tmp_path / "w.csv"
    file.write_text("request,reply 1,user,state\nHi,1043,Ann,Texas\nHo,1044,Bob,Ohio\n")
    assert main(["bench", "swarm.demo:stand_in_team", str(file)]) != 2
    (warning,) = capsys.readouterr().err.splitlines()
    assert "notes: 'reply 1'. To have them read, name the request's column 'first_message'" in warning
    file.write_text(file.read_text().replace("request", "first_message"))
    with warnings.catch_warnings(action="error"):
        assert [case.replies for case in read_workload(file).cases] == [("1043",), ("1044",)]


@pytest.mark.filterwarnings("ignore:.*taken for notes")
def test_json_is_read_where_it_is_named_and_typed_as_a_case_is(tmp_path):
    fields = {"replies": ["1043"], "user": "Be rude.", "ends_after": "human", "state": {"n": 1}, "end_state": {"n": 2}}
    notes = {"replies": 3, "user": {"name": "Ann"}, "ends_after": "a week", "end_state": "closed", "reply 1": "Sorry."}
    (tmp_path / "w.jsonl").write_text("\n".join(json.dumps({"request": "Hi", **each}) for each in (fields, notes)))
    assert read_workload(tmp_path / "w.jsonl").cases == (Case("Hi", id="1", **fields), Case("Hi", id="2"))
