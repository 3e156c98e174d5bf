"""What users stored with any release opens whole in this one."""

import json
import shutil
from decimal import Decimal
from typing import get_args

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from swarm import Contract, Result, Trace
from swarm.compare import trials
from swarm.core import events, limits
from swarm.stores import sqlite
from swarm.temporal import RunWorkflow, wire
from swarm_contracts import contract
from tests.formats.record import HERE, team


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


def test_each_current_version_has_a_sample_and_the_trace_has_every_kind_of_event():
    versions = {"trace": events.FORMAT, "result": events.FORMAT, "contract": contract.FORMAT, "store": sqlite.VERSION}
    versions |= {"trials": trials.FORMAT, "history": wire.WORKFLOW.rpartition(".v")[2]}
    assert all(list(HERE.glob(f"{kind}-{version}.*")) for kind, version in versions.items())
    assert {type(event) for event in Trace.load(HERE / f"trace-{events.FORMAT}.jsonl")} == set(
        get_args(events.AnyEvent)
    )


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


@samples("history")
async def test_workflow_history_replays_and_a_core_that_plans_otherwise_is_caught(file, monkeypatch):
    replayer, history = Replayer(workflows=[RunWorkflow]), WorkflowHistory.from_json("swarm-sample", file.read_text())
    await replayer.replay_workflow(history)
    monkeypatch.setattr(limits, "STRIKES", 1)
    with pytest.raises(NondeterminismError):
        await replayer.replay_workflow(history)
