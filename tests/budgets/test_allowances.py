import asyncio
import time
from calendar import timegm

import pytest

from swarm import Agent, Allowance, Budget, Price, StoreError, Swarm, SwarmError, call
from swarm.stores.sqlite import SqliteStore
from tests.kit import playing, recorder, scripted, until


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": ""}, "give a name"),
        ({"name": "a"}, "limits nothing"),
        ({"name": "a", "calls": 1, "per": "week"}, "'hour', 'day', 'month'"),
        ({"name": "a", "tokens": 1.5}, "whole number"),
        ({"name": "a", "spend": "lots"}, "not an amount"),
        ({"name": "a", "spend": 10**9}, "at most"),
    ],
)
def test_mistaken_allowance_raises_with_the_way_out(arguments, message):
    with pytest.raises(SwarmError, match=message):
        Allowance(**arguments)


@pytest.mark.parametrize(
    ("allowances", "message"),
    [
        (Allowance("a", calls=1), "give a list"),
        ([Allowance("a", calls=1), Allowance("a", calls=2)], "twice"),
        ([Allowance("a", spend=1)], "needs the price"),
    ],
)
def test_mistaken_allowances_of_a_run_raise_before_any_call(allowances, message):
    with pytest.raises(SwarmError, match=message):
        scripted([]).run_sync("go", allowances=allowances)


@pytest.mark.parametrize("per", ["hour", "day", "month"])
async def test_retry_goes_on_in_the_next_period(per, store, monkeypatch):
    now = timegm((2031, 1, 31, 23, 59, 59))
    monkeypatch.setattr(time, "time", lambda: now)
    team = scripted(["One.", "Two."], store=store)
    allowances = [Allowance("tenant", calls=1, per=per)]
    await team.run("go", allowances=allowances)
    stopped = await team.retry(await team.run("go", allowances=allowances))
    assert stopped.gaps == [f"Stopped at the allowance 'tenant' of 1 call per {per}."]
    now += 1
    assert (await team.retry(stopped)).answer == "Two."


async def test_run_waits_for_what_others_hold_and_a_cancelled_wait_costs_nothing():
    release = asyncio.Event()
    entered = []

    async def slow(request):
        entered.append(request)
        await release.wait()
        return "Done."

    team = Swarm([Agent("a")], model=playing(slow, Price(0, 10), max_output_tokens=1_000), store=":memory:")
    allowances = [Allowance("tenant", spend="0.015")]
    runs = [asyncio.create_task(team.run("go", allowances=allowances)) for _ in range(3)]
    await until(lambda: entered)
    late = await team.run("go", allowances=allowances, budget=Budget(seconds=0.2))
    assert (late.stopped_by, late.usage.calls, len(entered)) == ("seconds", 0, 1)
    release.set()
    results = await asyncio.gather(*runs)
    [balance] = await team.allowances()
    assert [each.status for each in results] == ["completed"] * 3
    assert (balance.used.spend, balance.held.spend) == (sum(each.usage.spend for each in results), 0)


async def test_nothing_is_spent_while_the_store_is_down(tmp_path):
    class Down(SqliteStore):
        def append_and_draw(self, *arguments):
            raise StoreError("It is down.")

    team = scripted(["Hello."], store=Down(tmp_path / "runs.db"))
    with pytest.raises(StoreError):
        await team.run("go", allowances=[Allowance("tenant", calls=5)])
    assert team.model.requests == []


async def test_room_that_one_run_has_set_aside_goes_to_another_that_needs_it(store):
    release = asyncio.Event()
    wait, waited = recorder("wait", returns=lambda _: None)

    async def slow(request):
        if waited:
            await release.wait()
        return call("wait", item=str(len(waited)))

    allowances = [Allowance("tenant", calls=90)]
    budget = Budget(calls=None, repeats=None)
    first = Swarm([Agent("a", tools=[wait])], model=playing(slow), store=store)
    running = asyncio.create_task(first.run("go", allowances=allowances, budget=budget))
    await until(lambda: waited)
    second = Swarm([Agent("a", tools=[recorder("look")[0]])], model=playing(lambda _: call("look")), store=store)
    greedy = asyncio.create_task(second.run("go", allowances=allowances, budget=budget))
    while (await first.allowances())[0].used.calls < 89:
        await asyncio.sleep(0.05)
    release.set()
    assert [each.usage.calls for each in await asyncio.gather(running, greedy)] == [2, 88]
