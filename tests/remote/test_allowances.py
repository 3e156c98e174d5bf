"""A grant in the allowances, when its exchange has to be repeated."""

import asyncio

import pytest

from swarm import Allowance, Budget
from swarm.events import RemoteStarted
from swarm.stores import Lease, summary
from swarm.stores.sqlite import SqliteStore
from swarm.testing import replay
from tests.kit import until
from tests.remote.kit import front
from tests.remote.stubs import Stub, served

TEN = Allowance("ten", calls=10)
EIGHT = Budget(calls=8)
USED_THREE = {"answer": "Done.", "used": {"calls": 3}}


async def calls(team):
    return {each.allowance.name: (each.used.calls, each.held.calls) for each in await team.allowances()}


def answers_the_repeat(letter):
    if letter.get("again"):
        return USED_THREE
    return "garbage"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_after_a_shutdown_the_report_puts_the_allowance_right(kind, tmp_path, request):
    store = request.getfixturevalue("postgres") if kind == "postgres" else tmp_path / "runs.db"
    back = asyncio.Event()

    async def answer(letter):
        await back.wait()
        return USED_THREE

    stub = Stub(answer)
    async with served(stub) as url:
        team = front(url, store=store)
        task = asyncio.create_task(team.run("Go.", run_id="r", budget=EIGHT, allowances=[TEN]))
        await until(lambda: stub.letters)
        await team.drain()
        await asyncio.wait([task])
        assert await calls(team) == {"ten": (8, 0)}
        back.set()
        restarted = front(url, store=store)
        result = await restarted.resume("r")
    assert (result.answer, result.usage.calls, await calls(restarted)) == ("Done.", 3, {"ten": (3, 0)})


async def test_after_silence_others_get_only_the_rest_and_a_retry_needs_no_more_room():
    stub = Stub(answers_the_repeat)
    async with served(stub) as url:
        team = front(url, store=":memory:")
        silent = await team.run("Go.", budget=EIGHT, allowances=[TEN])
        other = await team.run("Go.", budget=EIGHT, allowances=[TEN])
        assert (other.usage.calls, await calls(team)) == (2, {"ten": (10, 0)})
        assert (await team.retry(silent)).answer == "Done."
    assert await calls(team) == {"ten": (5, 0)}


@pytest.mark.parametrize(("room", "sent", "used"), [(True, 1, 3), (False, 0, 0)])
async def test_a_grant_that_was_not_drawn_before_a_crash_is_drawn_for_the_repeat(room, sent, used, tmp_path):
    stub = Stub(lambda letter: USED_THREE, tools=[])
    async with served(stub) as url:
        trace = (await front(url, store=":memory:").run("Go.", run_id="r", budget=EIGHT, allowances=[TEN])).trace
        (step,) = trace.of(RemoteStarted)
        cut = type(trace)(trace.events[: trace.events.index(step) + 1])
        store = SqliteStore(tmp_path / "runs.db")
        team = front(url, store=store)
        if not room:
            await team.run("Go.", budget=EIGHT, allowances=[TEN])
            used += 3
        lease = Lease("r")
        store.acquire(lease)
        store.append(lease, 0, cut.events, summary(cut.journal().state))
        store.release(lease)
        stub.letters.clear()
        result = await team.resume("r")
    assert (len(stub.letters), await calls(team)) == (sent, {"ten": (used, 0)})
    assert result.stopped_by == (None if room else "calls")
    assert (await replay(team, result.trace)).status == result.status


async def test_a_retry_under_another_allowance_needs_room_there():
    stub = Stub(answers_the_repeat)
    async with served(stub) as url:
        team = front(url, store=":memory:")
        silent = await team.run("Go.", budget=EIGHT, allowances=[TEN])
        stopped = await team.retry(silent, allowances=[TEN, Allowance("small", calls=2)])
        assert (stopped.status, len(stub.letters)) == ("unknown", 1) and "'small'" in stopped.gaps[0]
        assert (await team.retry(stopped, allowances=[TEN, Allowance("small", calls=9)])).answer == "Done."
    assert await calls(team) == {"small": (3, 0), "ten": (3, 0)}
