"""Whatever a step or the core does, a run on Temporal ends in a named outcome, and can be cancelled."""

import asyncio
import os
import sys
from contextlib import suppress

import pytest

from swarm import Agent, Budget, Swarm, SwarmError, call, tool
from swarm.core.loop import Journal
from swarm.events import ToolFinished
from swarm.temporal import activities, planner
from swarm.temporal.mirror import Mirror
from tests.kit import playing, recorder, scripted, until
from tests.temporal.working import working


def new_id():
    return os.urandom(8).hex()


def paying(**options):
    pay, paid = recorder("pay", "money", **options)
    return scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])]), paid


def has_paid(journal):
    return any(isinstance(event, ToolFinished) for event in journal.events)


async def test_agent_that_exits_fails_its_run_and_not_the_worker(connect):
    def agent(ctx):
        return sys.exit("a library gave up") if ctx.contract.goal == "exit" else "Fine."

    cluster, team = await connect(), Swarm([Agent("a", run=agent)])
    async with working(cluster, team):
        results = [await cluster.run(team, text) for text in ("exit", "stay")]
    assert [result.status for result in results] == ["failed", "completed"]
    assert "a library gave up" in results[0].gaps[0]


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, RuntimeError])
async def test_whatever_escapes_a_step_fails_the_run(connect, monkeypatch, error):
    async def perform(*arguments):
        raise error("out of the blue")

    monkeypatch.setattr(activities.Performer, "perform", perform)
    cluster, (team, _) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert (result.status, "out of the blue" in result.gaps[0]) == ("failed", True)


@pytest.mark.parametrize("times", [1, 1_000])
async def test_exception_in_planning_fails_the_run_and_keeps_its_write(connect, monkeypatch, times):
    advance, faults = Journal.advance, [ZeroDivisionError("a bug")] * times

    def faulty(journal, now):
        if faults and has_paid(journal):
            raise faults.pop()
        return advance(journal, now)

    monkeypatch.setattr(Journal, "advance", faulty)
    cluster, (team, paid) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert (result.status, "a bug" in result.gaps[0], paid) == ("failed", True, ["x"])
    assert [write.state for write in result.writes] == ["confirmed"]


async def test_outcome_that_cannot_be_folded_leaves_its_write_unknown(connect, monkeypatch):
    record = Journal.record

    def faulty(journal, event, at):
        if isinstance(event, ToolFinished) and event.outcome == "ok":
            raise ZeroDivisionError("a bug")
        record(journal, event, at)

    monkeypatch.setattr(Journal, "record", faulty)
    cluster, (team, paid) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert (result.status, "a bug" in result.gaps[0], paid) == ("unknown", True, ["x"])


async def test_run_fails_even_if_the_planner_cannot_answer_at_all(connect, monkeypatch):
    monkeypatch.delattr(planner, "_next_moves")
    cluster, (team, paid) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go")
        assert (result.status, (await cluster.cancel(result.run_id)).status, paid) == ("failed", "failed", [])


async def test_waiting_run_outlasts_a_worker_that_cannot_read_it(connect, monkeypatch):
    cluster, (team, paid) = await connect(), paying(approval=True)
    async with working(cluster, team):
        waiting = await cluster.run(team, "go")
    async with working(cluster, team):
        with monkeypatch.context() as patch, pytest.raises(SwarmError, match="The worker cannot read this run"):
            patch.delattr(planner, "Journal")
            await cluster.resume(team, waiting.run_id, {"a1": True})
        result = await cluster.resume(team, waiting.run_id, {"a1": True})
    assert (result.status, paid) == ("completed", ["x"])


async def test_step_that_is_lost_again_and_again_fails_the_run(connect, monkeypatch):
    attempts = []

    async def reach(mirror, tail):
        attempts.append(tail)
        raise ZeroDivisionError

    monkeypatch.setattr(Mirror, "reach", reach)
    cluster, team = await connect(), Swarm([Agent("a", run=lambda ctx: "Fine.")])
    async with working(cluster, team):
        result = await cluster.run(team, "go", budget=Budget(seconds=None))
    assert (result.status, len(attempts), "5 times in a row" in result.gaps[0]) == ("failed", 5, True)


async def test_write_whose_worker_cannot_follow_the_run_is_not_unknown(connect, monkeypatch):
    reach = Mirror.reach

    async def faulty(mirror, tail):
        await reach(mirror, tail)
        if any(getattr(step, "key", None) for step in mirror.state.open.values()):
            raise ZeroDivisionError

    monkeypatch.setattr(Mirror, "reach", faulty)
    cluster, (team, paid) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert (paid, result.status == "unknown", [write.state for write in result.writes]) == ([], False, ["failed"])


async def test_step_that_will_not_stop_is_given_up_after_the_deadline(connect, monkeypatch):
    released = asyncio.Event()

    async def perform(*arguments):
        while not released.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.05)

    monkeypatch.setattr(activities.Performer, "perform", perform)
    monkeypatch.setattr(planner, "GRACE_SECONDS", 1)
    cluster, (team, _) = await connect(), paying()
    async with working(cluster, team):
        result = await cluster.run(team, "go", budget=Budget(seconds=1))
        released.set()
    assert (result.status, result.stopped_by) == ("partial", "seconds")


async def test_deps_that_never_come_do_not_outlast_the_deadline(connect):
    async def deps():
        await asyncio.Event().wait()

    cluster, team = await connect(), scripted(["Hi."], deps=deps)
    async with working(cluster, team):
        result = await cluster.run(team, "go", budget=Budget(seconds=1))
    assert (result.stopped_by, result.usage.tokens) == ("seconds", 0)


def hanging():
    """A team whose model never answers, and the list of its calls."""
    calls = []

    async def hang(request):
        calls.append(request)
        await asyncio.Event().wait()

    return Swarm([Agent("a")], model=playing(hang)), calls


async def test_any_number_of_waiters_leave_room_for_a_cancel(connect):
    cluster, (team, calls), run_id = await connect(), hanging(), new_id()
    waits, execute = [], cluster._update

    async def update(run_id, name, *arguments):
        waits.append(name)
        return await execute(run_id, name, *arguments)

    cluster._update = update
    async with working(cluster, team):
        callers = []
        for count in range(1, 26):
            callers.append(asyncio.create_task(cluster.run(team, "go", run_id=run_id, budget=Budget(seconds=None))))
            await until(lambda count=count: calls and waits.count("wait") >= count)
        results = [await cluster.cancel(run_id), *await asyncio.gather(*callers)]
    assert ({result.status for result in results}, len(calls)) == ({"cancelled"}, 1)


async def test_temporals_own_cancel_ends_the_run_as_cancelled(connect):
    cluster, (team, calls), run_id = await connect(), hanging(), new_id()
    async with working(cluster, team):
        running = asyncio.create_task(cluster.run(team, "go", run_id=run_id))
        await until(lambda: calls)
        await cluster.client.get_workflow_handle(f"swarm-{run_id}").cancel()
        assert (await running).status == "cancelled"


async def test_undo_that_hangs_can_be_cancelled(connect):
    began = []

    async def pay_back():
        began.append(True)
        await asyncio.Event().wait()

    pay = tool(lambda: "ok", name="pay", effect="money", undo=pay_back)
    cluster, team = await connect(), scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])])
    async with working(cluster, team):
        result = await cluster.run(team, "go")
        undoing = asyncio.create_task(cluster.undo(team, result.run_id))
        await until(lambda: began)
        assert ((await cluster.cancel(result.run_id)).status, (await undoing).status) == ("unknown", "unknown")


@pytest.mark.parametrize(("drained", "status", "payments"), [(False, "cancelled", 0), (True, "completed", 1)])
async def test_cancelling_the_callers_task_cancels_the_run_unless_it_has_drained(connect, drained, status, payments):
    asked, go_on = asyncio.Event(), asyncio.Event()
    pay, paid = recorder("pay", "money")

    async def slow(request):
        asked.set()
        await go_on.wait()
        return "Paid." if paid else call("pay")

    cluster, team, run_id = await connect(), Swarm([Agent("a", tools=[pay])], model=playing(slow)), new_id()
    async with working(cluster, team):
        running = asyncio.create_task(cluster.run(team, "Pay.", run_id=run_id))
        await asked.wait()
        if drained:
            await cluster.drain()
        running.cancel()
        await asyncio.wait([running])
        go_on.set()
        assert ((await cluster.resume(team, run_id)).status, len(paid)) == (status, payments)


async def test_worker_of_another_team_on_the_same_queue_performs_no_step(connect):
    (team, paid), cluster = paying(), await connect()
    async with working(cluster, team.replace(name="shop")):
        result = await cluster.run(team.replace(name="hr"), "Pay.")
    assert (result.status, result.usage.calls, paid) == ("failed", 0, [])
    assert "belongs to the team 'hr'" in result.gaps[0]
