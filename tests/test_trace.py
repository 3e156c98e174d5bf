import json
import re

import pytest

from swarm import Agent, Constraint, SwarmError, Trace, call, transfer
from swarm.events import Answered, Briefed, ModelFinished, ModelStarted, Transferred
from tests.kit import recorder, scripted


@pytest.fixture
def result():
    look, _ = recorder("look", returns={"email": "ada@example.com", "card": "4111 1111", "total": 40})
    script = {
        "a": [call("look"), transfer("c"), transfer("b", "mail ada@example.com", constraints=[Constraint("Be brief")])],
        "b": ["Sent to ada@example.com."],
        "c": [],
    }
    return scripted(script, [Agent("a", tools=[look])], {"a": ["b"], "b": ["c"]}).run_sync("I am ada@example.com")


@pytest.fixture
def file(result, tmp_path):
    result.trace.save(tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


def test_trace_holds_offers_refusals_reasons_reservations_and_times(result, file):
    trace = Trace.load(file)
    assert (trace, len(file.read_text().splitlines())) == (result.trace, len(trace))
    assert [event.peers for event in trace.of(Briefed)] == [("b",), ("c",)]
    assert (trace.of(Answered)[0].to, trace.of(Transferred)[0].reason) == ("c", "mail ada@example.com")
    assert trace.of(ModelStarted)[0].reserved.tokens > trace.of(ModelFinished)[0].charged.tokens > 0
    assert [event.at for event in trace] == sorted(event.at for event in trace)


def test_trace_cut_at_any_byte_opens_up_to_its_last_whole_event(file):
    whole = file.read_bytes()
    for size in range(whole.index(b"\n"), len(whole) - 1, 37):
        file.write_bytes(whole[:size])
        trace = Trace.load(file)
        assert len(trace) == whole[: size + 1].count(b"\n")
        assert trace.result().gaps[0] == "The trace ends before the run did."


def test_trace_saved_by_a_windows_editor_opens(result, file):
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert Trace.load(file) == result.trace


def test_order_of_keys_makes_no_difference(file):
    result = scripted({"z": [transfer("a")], "a": ["Done."]}).run_sync("go")
    result.trace.save(file)
    file.write_text("\n".join(json.dumps(json.loads(line), sort_keys=True) for line in file.read_text().splitlines()))
    assert Trace.load(file).result().to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is not a trace"),
        (lambda text: text.replace('"format":4', '"format":99', 1), "Upgrade peer-swarm"),
        (lambda text: text.replace("model_started", "oops", 1), "line 3: this is not an event"),
        (lambda text: text[:-2] + ",}\n", "this is not an event"),
        (lambda text: text + text, "a second run starts here"),
        (lambda text: re.sub(r'.*"model_started".*\n', "", text, count=1), "do not add up"),
    ],
)
def test_damaged_trace_is_refused_with_the_cause(file, change, message):
    file.write_text(change(file.read_text()))
    with pytest.raises(SwarmError, match=message):
        Trace.load(file).result()


def test_redacted_values_are_gone_everywhere_and_the_trace_still_folds(result, file):
    result.trace.save(file, redact=["email", re.compile(r"\d{4} \d{4}")])
    assert not re.search("ada@|4111 ", file.read_text())
    folded = Trace.load(file).result()
    assert (folded.path, folded.usage, folded.contract.value("look")["total"]) == (result.path, result.usage, 40)


def test_instructions_and_tools_are_recorded_once_for_each_agent():
    script = {"a": [call("look"), transfer("b"), "Done."], "b": [transfer("a")]}
    team = scripted(script, [Agent("a", instructions="Be brief.", tools=[recorder("look")[0]])])
    kept = [event.preamble for event in team.run_sync("go").trace.of(ModelFinished)]
    assert [each is not None for each in kept] == [True, False, True, False]
    assert (kept[0].instructions.endswith("Be brief."), kept[0].tools) == (True, team.model.requests[0].tools)


def test_instructions_too_large_for_a_trace_are_sent_all_the_same():
    team = scripted(["Done."], [Agent("a", instructions="x" * 500_001)])
    result = team.run_sync("go")
    assert (result.status, result.trace.of(ModelFinished)[0].preamble) == ("completed", None)


def test_redaction_masks_instructions_and_takes_no_type_in_a_schema_for_a_value():
    agent = Agent("a", instructions="The vault is V-7731.", tools=[recorder("look")[0]])
    trace = scripted([call("look", item="V-7731"), "A string."], [agent]).run_sync("go").trace.redacted("item")
    assert "V-7731" not in trace.of(ModelFinished)[0].preamble.instructions
    assert trace.result().answer == "A string."
