"""The first release leaves runs on Temporal. They are migrated, its worker stops, and the current code goes on."""

import asyncio
import json
import signal
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowHistory

from swarm import SwarmError
from swarm.core.run.commands import ResumeRun
from swarm.events import ModelFinished, Resumed
from swarm.temporal import Cluster, version1
from tests.formats import record
from tests.kit import ROOT, SWARM, swarm, until, wait_for
from tests.servers import processes
from tests.temporal.working import working
from tests.upgrade import shop

AT_REST = ["ended", "large", "huge", "waiting", "waiting-again", "unknown"]
STALLED = ["running", "terminated", "writing"]
OLD_RUNS = {*AT_REST, *STALLED, "crashed", "queued"}

# The new workers' team has changed a little since the runs began.
team = shop.team.replace(agents=[replace(agent, description="At the counter.") for agent in shop.team.agents])


async def listed(cluster, wanted):
    async with asyncio.timeout(60):  # listings lag
        while not wanted(states := {run.run_id: run.state for run in await cluster.runs()}):
            await asyncio.sleep(0.1)
    return states


async def refusal(call):
    with pytest.raises(SwarmError) as raised:
        await call
    return str(raised.value)


async def upgrade(seen, start_new_worker):
    """Go through an upgrade with every mishap, and note what is seen on the way."""
    cluster = await Cluster.connect(seen.address, patience=1)
    handle = cluster.client.get_workflow_handle
    seen.before = await listed(cluster, lambda states: set(states) == OLD_RUNS and states["unknown"] == "unknown")
    seen.refusals = [await refusal(cluster.cancel("waiting")), await refusal(cluster.trace("large"))]
    seen.small = await cluster.trace("ended")
    seen.without_new_worker = await cluster.migrate(drain=0)
    seen.untouched = (await handle("swarm-waiting").describe()).status.name

    start_new_worker()
    patient = await Cluster.connect(seen.address, patience=120)
    seen.beside = await asyncio.gather(
        *(patient.run(team, "new", run_id=f"new-{number}", context=str(seen.folder)) for number in range(4))
    )
    await handle("swarm-terminated").terminate(reason="An operator had enough.")
    await until((seen.folder / "stalled crashed").exists)

    async def die(*arguments, **options):
        raise SwarmError("killed")

    killed = await Cluster.connect(seen.address, patience=1)
    killed.client.start_workflow = die
    seen.killed = await killed.migrate(drain=0)
    seen.halfway = await refusal(cluster.cancel("waiting"))
    seen.together = await asyncio.gather(cluster.migrate(drain=0), cluster.migrate(drain=0))

    # As if its write had begun between a migration's last look and the termination.
    await handle("swarm-writing").terminate(reason=version1.MOVED)


async def completion(address, run_id):
    await (await Cluster.connect(address)).client.get_workflow_handle(f"swarm-{run_id}").result()


@pytest.fixture(scope="module")
def upgraded(old_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with processes.temporal(folder) as address, ExitStack() as new, ExitStack() as old:
        seen = SimpleNamespace(address=address, folder=folder)
        worker = ["-m", "swarm", "worker", "shop.py:team", "--temporal", address]
        with old_python(*worker) as doomed, old_python("shop.py", folder, address, "crashed"):
            assert doomed.wait() == -signal.SIGKILL
        old.enter_context(old_python(*worker))
        old.enter_context(old_python("shop.py", folder, address, *STALLED, "queued"))
        with old_python("shop.py", folder, address, *AT_REST) as caller:
            assert caller.wait() == 0
        wait_for(lambda: all((folder / f"stalled {run_id}").exists() for run_id in STALLED))
        seen.ledger = shop.ledger(folder)

        command = [*SWARM, "worker", "tests.upgrade.test_temporal:team", "--temporal", address]
        command += ["--queue", "swarm-shop", "--queue", "vault"]
        asyncio.run(upgrade(seen, lambda: new.enter_context(processes.started(command, cwd=ROOT))))
        seen.last = swarm("runs", "migrate", "--temporal", address, "--json")
        seen.again = swarm("runs", "migrate", "--temporal", address)
        with old_python("shop.py", folder, address, "forgotten") as caller:
            assert caller.wait() == 0
        asyncio.run(completion(address, "forgotten"))
        old.close()
        yield seen


@pytest.fixture
async def cluster(upgraded):
    return await Cluster.connect(upgraded.address, patience=60)


def keys(ledger, run_id):
    return [line.split()[1] for line in ledger if line.split()[0] == run_id]


def paid(upgraded, run_id):
    return keys(shop.ledger(upgraded.folder), run_id)


def test_unmigrated_runs_are_listed_and_name_the_command(upgraded):
    assert (upgraded.before["waiting"], upgraded.before["ended"]) == ("waiting", "completed")
    assert all("swarm runs migrate" in message for message in (*upgraded.refusals, upgraded.halfway))
    assert upgraded.small.result().answer == "Paid."


def test_nothing_is_stopped_while_no_new_worker_could_take_it(upgraded):
    report = upgraded.without_new_worker
    assert (report.moved, set(report.left), upgraded.untouched) == ([], OLD_RUNS, "RUNNING")
    assert "No worker serves the task queue 'swarm-shop'" in report.left["waiting"]


def test_new_runs_lose_no_step_to_the_old_worker_beside_them(upgraded):
    assert [(result.status, result.usage.calls) for result in upgraded.beside] == [("completed", 1)] * 4


def test_migration_that_was_killed_is_finished_by_the_next_even_by_two_at_once(upgraded):
    assert upgraded.killed.left["waiting"] == "killed"
    assert {run_id for report in upgraded.together for run_id in report.moved} == OLD_RUNS - {"writing"}


def test_run_is_left_alone_while_it_makes_a_write(upgraded):
    assert [list(report.left) for report in upgraded.together] == [["writing"]] * 2
    assert "making a write" in upgraded.together[0].left["writing"]


def test_command_moves_what_is_left_and_then_finds_nothing_to_do(upgraded):
    assert (upgraded.last.returncode, json.loads(upgraded.last.stdout)) == (0, {"moved": ["writing"], "left": {}})
    assert (upgraded.again.returncode, "Moved 0 runs" in upgraded.again.stdout) == (0, True)


async def migrated(cluster, run_id):
    await listed(cluster, lambda states: run_id in states)
    await cluster.migrate(drain=0)
    return await cluster.command(run_id, ResumeRun())


async def test_small_ended_run_moves_with_no_old_worker(cluster):
    assert (await migrated(cluster, "forgotten")).answer == "Paid."


async def test_run_that_no_old_worker_began_is_taken_from_its_input(upgraded):
    sample = WorkflowHistory.from_json("swarm-sample", (record.HERE / "history-1.json").read_text())
    launch = sample.events[0].workflow_execution_started_event_attributes.input.payloads[0].data
    cluster = await Cluster.connect(upgraded.address, task_queue="deserted", patience=60)
    await cluster.client.start_workflow(
        version1.WORKFLOW, launch, id="swarm-sample", task_queue="deserted", memo={"swarm": {"state": "running"}}
    )
    async with working(cluster, record.team()):
        result = await migrated(cluster, "sample")
    assert (result.status, result.pending[0].tool) == ("waiting", "pay")


async def test_waiting_run_takes_up_the_new_team_and_pays_once_it_is_approved(upgraded, cluster):
    trace = await cluster.trace("waiting")
    assert team.compiled.roster in [event.roster for event in trace.of(Resumed)]
    assert ([each.id for each in trace.result().pending], paid(upgraded, "waiting")) == (["a1"], [])
    result = await cluster.resume(team, "waiting", {"a1": True})
    assert (result.status, paid(upgraded, "waiting")) == ("completed", [result.writes[0].key])


async def test_waiting_run_can_be_cancelled(upgraded, cluster):
    assert ((await cluster.cancel("waiting-again")).status, paid(upgraded, "waiting-again")) == ("cancelled", [])


async def test_running_run_goes_on_by_itself(upgraded, cluster):
    await until(lambda: paid(upgraded, "running"))
    result = await cluster.resume(team, "running")
    assert (result.status, paid(upgraded, "running")) == ("completed", [result.writes[0].key])


async def test_step_that_no_old_worker_took_costs_nothing(upgraded, cluster):
    result = await cluster.resume(team, "queued")
    assert (result.trace.of(ModelFinished)[0].charged.tokens, len(paid(upgraded, "queued"))) == (0, 1)
    assert result.status == "completed"


async def test_run_killed_in_a_write_reads_it_back_by_its_old_key(upgraded, cluster):
    [key] = keys(upgraded.ledger, "crashed")
    result = await cluster.resume(team, "crashed")
    assert (result.status, paid(upgraded, "crashed")) == ("completed", [key])
    assert [(write.key, write.state) for write in result.writes] == [(key, "confirmed")]


async def test_write_that_an_old_worker_may_still_be_making_is_unknown_and_not_made_again(upgraded, cluster):
    result = await cluster.resume(team, "writing")
    assert (result.status, [write.state for write in result.writes]) == ("unknown", ["unknown"])
    assert paid(upgraded, "writing") == []


async def test_unknown_write_is_settled_by_its_old_key(upgraded, cluster):
    [key] = keys(upgraded.ledger, "unknown")
    result = await cluster.resume(team, "unknown", settled={key: True})
    assert (result.status, paid(upgraded, "unknown")) == ("completed", [key])


async def test_run_that_an_operator_terminated_stays_stopped(upgraded, cluster):
    assert ((await cluster.resume(team, "terminated")).status, paid(upgraded, "terminated")) == ("cancelled", [])


@pytest.mark.parametrize("run_id", ["ended", "large"])
async def test_ended_run_is_followed_by_a_next_turn(upgraded, cluster, run_id):
    later = await cluster.run(team, "Thanks.", after=run_id, context=str(upgraded.folder))
    assert (later.status, later.contract.messages[0].text) == ("completed", run_id)


@pytest.mark.parametrize("run_id", ["ended", "large", "huge"])
async def test_ended_run_is_listed_read_and_undone(upgraded, cluster, run_id):
    await listed(cluster, lambda states: states[run_id] == "completed")
    result = (await cluster.trace(run_id)).result()
    size = sum(len(fact.value) for fact in result.contract.facts if fact.name == "read")
    assert (result.answer, size) == ("Paid.", shop.PAGES * shop.PAGE_SIZES.get(run_id, 0))
    [key] = keys(upgraded.ledger, run_id)
    await cluster.undo(team, run_id)
    assert paid(upgraded, run_id) == [key, f"{key}-undo"]
