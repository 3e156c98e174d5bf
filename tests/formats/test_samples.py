"""What users stored with any release opens whole in this one."""

import json
import shutil
from decimal import Decimal
from typing import get_args

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from swarm import Agent, Constraint, Contract, Price, Result, Swarm, Trace, call, tool
from swarm.compare import trials
from swarm.core import events, limits, loop
from swarm.stores.sql import schema
from swarm.temporal import RunWorkflow, version1, wire
from swarm.testing import ScriptedModel, replay
from swarm_contracts import contract
from tests.formats.record import HERE, awaiting, team
from tests.kit import recorder, refusals, scripted


def samples(kind):
    return pytest.mark.parametrize("file", sorted(HERE.glob(f"{kind}-*")), ids=lambda file: file.name)


def check(result):
    assert (result.status, result.path[-2:], result.usage.hops, result.usage.calls) == ("cancelled", ["a", "b"], 11, 13)
    assert [(write.tool, write.state) for write in result.writes] == [("pay", "undone"), ("wire", "failed")]
    assert result.usage.spend > Decimal("0.001")
    check_contract(result.contract)


def check_contract(held):
    assert (held.value("amount"), held.constraints[0].text, list(held.done)) == (30, "Be brief", ["pay"])
    assert held.messages[0].attachments[0].data == b"40"


def test_each_current_version_has_a_sample_and_the_traces_have_every_kind_of_event():
    versions = {"trace": events.FORMAT, "result": events.FORMAT, "contract": contract.FORMAT, "store": schema.VERSION}
    versions |= {"trials": trials.FORMAT, "history": wire.VERSION}
    assert all(list(HERE.glob(f"{kind}-{version}.*")) for kind, version in versions.items())
    files = (HERE / f"{kind}-{events.FORMAT}.jsonl" for kind in ("trace", "retried", "remote", "overtaken"))
    assert {type(event) for file in files for event in Trace.load(file)} == set(get_args(events.AnyEvent))


@samples("retried")
def test_trace_of_a_recovered_and_retried_run_folds(file):
    result = Trace.load(file).result()
    status = "completed" if result.trace.start.format < 4 else "partial"  # nothing took the failed agent's place
    assert (result.status, result.path, result.answer) == (status, ["a", "b", "a"], "Done.")


async def test_trace_of_format_3_replays_as_its_rules_were_read_and_judged_then():
    def refund(order: str, amount: float):
        return "ok"

    misquoted = {"quote": "nothing by post", "action": "refund"}
    phrase = {"quote": "the 20 kilo box from last week", "action": "refund", "argument": "order"}
    reading = json.dumps({"rules_out": [misquoted, phrase | {"value": phrase["quote"]}]})
    first, second = call("refund", order="1", amount=900), call("refund", order="1", amount=40)
    model = ScriptedModel([first, second, call("look"), call("refund", order="1", amount=41), "Over."])
    model.scripted = False
    tools = [tool(refund, effect="refund"), recorder("look", returns={"total": 40})[0]]
    rule = Constraint("As it cost", on="refund", argument="amount", source=["look.total"])
    members = Swarm([Agent("a", tools=tools)], model=model, intake=ScriptedModel([reading]), constraints=[rule])
    result = await replay(members, Trace.load(HERE / "intake-3.jsonl"))
    assert (refusals(result), result.contract.constraints[1].never) == (["blocked"] * 3, ("20",))


@samples("awaiting")
async def test_function_that_waited_is_fed_its_recorded_steps(file):
    assert (await awaiting([]).resume(Trace.load(file).result(), {"a1": True})).answer == "Ada: ok"


@samples("overtaken")
def test_trace_of_a_run_that_caught_up_with_its_conversation_folds(file):
    result = Trace.load(file).result()
    assert [said.text for said in result.contract.messages] == ["Pay.", "Look.", "Noted.", "Paid."]
    assert (result.status, result.shared_state) == ("completed", {"n": 1, "seen": ["photo"]})


@pytest.mark.parametrize("version", range(2, schema.VERSION + 1))
async def test_stored_conversation_and_allowance_go_on(version, tmp_path):
    members = scripted(
        ["Still waiting."], store=shutil.copy(HERE / f"store-{version}.sqlite", tmp_path), price=Price(1, 4)
    )
    assert list((await members.conversation("c")).pending) == ["c3"]
    result = await members.run("Well?", conversation="c")
    assert (result.trace.start.turn, result.shared_state) == (4, {"n": 1, "seen": ["photo"]})
    assert result.contract.messages[1].attachments[0].data == b"40"
    assert [each.used.calls for each in await members.allowances()] == [6]


@samples("remote")
def test_trace_with_a_remote_peer_folds(file):
    result = Trace.load(file).result()
    assert (result.status, result.path, result.usage.spend) == ("completed", ["triage", "billing"], Decimal("0.01"))
    assert [(write.key, write.state) for write in result.writes] == [("billing/k1", "confirmed")]


@samples("trace")
def test_trace_folds(file):
    check(Trace.load(file).result())


@samples("result")
def test_saved_result_folds_to_the_fields_that_were_saved(file):
    result, saved = Result.from_json(file.read_bytes()), json.loads(file.read_bytes())
    check(result)
    assert all(result.to_dict()[name] == saved[name] for name in ("answer", "gaps", "path", "usage", "writes"))


@samples("contract")
def test_contract_opens(file):
    check_contract(Contract.from_json(file.read_bytes()))


@samples("store")
def test_store_opens_and_its_waiting_run_goes_on(file, tmp_path):
    members = team(past_approval=True).replace(store=shutil.copy(file, tmp_path))
    check(members.resume_sync("sample"))
    assert members.resume_sync("waiting", {"a1": True}).writes[0].state == "confirmed"


@samples("trials")
def test_trials_open(file, tmp_path):
    header = json.loads(shutil.copy(file, tmp_path / "trials.jsonl").read_text().splitlines()[0])
    assert [trial.passed for trial in trials.Notebook(tmp_path, header["fingerprint"]).trials.values()] == [True]


def history(version):
    return WorkflowHistory.from_json("swarm-sample", (HERE / f"history-{version}.json").read_text())


@pytest.mark.parametrize("change", ["none", "the core plans otherwise", "the core and its events are gone"])
async def test_workflow_history_replays_whatever_becomes_of_the_core(change, monkeypatch):
    if change == "the core plans otherwise":
        monkeypatch.setattr(limits, "STRIKES", 1)
        assert (await team().run("Pay Ada.")).status == "failed"
    if change == "the core and its events are gone":
        monkeypatch.delattr(loop.Journal, "__init__")
        monkeypatch.delattr(Trace, "decode")
    replayed = await Replayer(workflows=[RunWorkflow]).replay_workflow(history(wire.VERSION))
    assert replayed.replay_failure is None


def result_of(recorded):
    return recorded.events[-1].workflow_execution_completed_event_attributes.result.payloads[0].data


def check_story(result):
    assert [(write.tool, write.state) for write in result.writes] == [("pay", "confirmed"), ("wire", "failed")]
    check_contract(result.contract)


def test_events_in_a_version_2_history_open():
    check_story(Trace.decode(wire.unpack(result_of(history(2)), wire.Page).events, "the sample").result())


async def test_events_in_a_version_1_history_open_and_go_on_from_the_approval():
    trace = version1.whole_result(result_of(history(1)))
    check_story(trace.result())

    members = team(past_approval=True)
    waiting = Trace(trace[: trace.events.index(trace.of(events.Decided)[0])])
    moved = loop.Journal(version1.carried_on(waiting, members.compiled.roster, (), waiting[-1].at))
    moved.advance(lambda: waiting[-1].at)
    result = await members.resume(Result(moved), {"a1": True})
    assert (result.writes[0].state, result.writes[0].key) == ("confirmed", trace.result().writes[0].key)
