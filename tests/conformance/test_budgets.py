import asyncio
import itertools
import threading
from decimal import Decimal

import pytest

from swarm import Agent, Budget, Cap, ModelError, Price, Reply, Swarm, SwarmError, Usage, call, delegate, tool, transfer
from swarm.events import ModelStarted
from swarm.testing import FunctionModel
from tests.kit import playing, recorder, scripted, shown


def runaway(**attributes):
    """Two agents that hand over for ever, each time with a new fact."""
    count = itertools.count()
    model = playing(lambda r: transfer("b" if r.agent == "a" else "a", facts={"n": next(count)}), **attributes)
    return Swarm([Agent("a"), Agent("b")], "mesh", model=model)


@pytest.mark.parametrize(("name", "limit"), [("hops", 3), ("calls", 3), ("tokens", 4_000), ("spend", Decimal("0.005"))])
async def test_each_limit_stops_a_runaway_and_is_named(engine, name, limit):
    result = await engine.run(runaway(price=Price(1, 4)), budget=Budget(**{name: limit}))
    assert (result.status, result.stopped_by) == ("partial", name)
    assert 0 < getattr(result.usage, name) <= limit


async def test_deadline_interrupts_a_hung_model_and_charges_its_reservation(engine):
    team = Swarm([Agent("a")], model=playing(lambda _: asyncio.Event().wait()))
    result = await engine.run(team, budget=Budget(seconds=0.3))
    assert (result.status, result.stopped_by) == ("partial", "seconds")
    assert result.usage.tokens == result.trace.of(ModelStarted)[0].reserved.tokens


async def test_deadline_interrupts_a_hung_sync_tool(engine):
    release = threading.Event()
    team = scripted([call("hang")], [Agent("a", tools=[tool(lambda: release.wait(), name="hang", read_only=True)])])
    result = await engine.run(team, budget=Budget(seconds=0.5))
    release.set()
    assert (result.status, result.stopped_by) == ("partial", "seconds")


async def test_paid_tool_is_not_run_past_the_spend_limit(engine):
    search, searched = recorder("search", cost="0.02")
    agent = Agent("a", tools=[search], run=lambda ctx: call("search", item=str(len(ctx.results))))
    result = await engine.run(Swarm([agent]), budget=Budget(spend="0.05"))
    assert (result.stopped_by, result.usage.spend, searched) == ("spend", Decimal("0.04"), ["0", "1"])


async def test_agent_cap_binds_inside_the_runs_budget(engine):
    look, _ = recorder("look")
    team = scripted([call("look", item=n) for n in "12"], [Agent("a", tools=[look], cap=Cap(calls=2))])
    result = await engine.run(team)
    assert (result.stopped_by, result.usage.calls) == ("calls", 2)
    assert "Stopped at the limit of 2 calls for a." in result.gaps


async def test_budget_for_one_call_makes_one_of_two_branches_calls(engine):
    boss = Agent(
        "boss",
        delegates=["a", "b"],
        run=lambda ctx: "Over." if ctx.results else [delegate("a", "one"), delegate("b", "two")],
    )
    team = scripted({"boss": [], "a": ["A."], "b": ["B."]}, [boss], {})
    result = await engine.run(team, budget=Budget(calls=1))
    assert (result.usage.calls, len(team.model.requests), result.status) == (1, 1, "partial")


async def test_billed_attempt_costs_its_reservation_and_an_unbilled_one_only_a_call(engine):
    failures = [ModelError("no connection", billed=False, retry_after=0), ModelError("cut", retry_after=0)]
    result = await engine.run(scripted([*failures, Reply("Done.", usage=Usage(10, 5))]))
    assert (result.status, result.usage.calls) == ("completed", 3)
    assert result.usage.tokens == result.trace.of(ModelStarted)[1].reserved.tokens + 15


async def test_holder_is_warned_as_the_budget_runs_low(engine):
    look, _ = recorder("look")
    team = scripted([*(call("look", item=n) for n in "1234"), "Done."], [Agent("a", tools=[look])])
    await engine.run(team, budget=Budget(calls=5))
    assert "running low" not in shown(team, "a", 3)
    assert "running low" in shown(team, "a", 4)


async def test_nested_team_draws_on_the_outer_budget(engine):
    outer = scripted([call("inner", request="go"), "Done."], [Agent("a", tools=[runaway().as_tool("inner")])])
    result = await engine.run(outer, budget=Budget(calls=5))
    assert (result.usage.calls, result.stopped_by) == (5, "calls")


async def test_wrap_up_call_is_set_aside_inside_the_limit(engine):
    def move(request):
        return "I got halfway." if request.purpose == "wrap_up" else transfer("b" if request.agent == "a" else "a")

    team = Swarm([Agent("a"), Agent("b")], "mesh", model=playing(move), wrap_up=True)
    result = await engine.run(team, budget=Budget(calls=4))
    assert (result.status, result.answer, result.usage.calls) == ("partial", "I got halfway.", 4)


async def test_failed_model_falls_back_to_the_next(engine):
    def down(request):
        raise ModelError("down", billed=False)

    result = await engine.run(Swarm([Agent("a")], model=[FunctionModel(down), playing(lambda _: "Spare here.")]))
    assert (result.answer, result.usage.calls) == ("Spare here.", 2)


@pytest.mark.parametrize("more", [Budget(calls=60), Cap(calls=60)])
async def test_retry_keeps_the_limits_that_its_budget_does_not_name(engine, more):
    team = runaway(price=Price(1, 4))
    stopped = await engine.run(team, budget=Budget(calls=2, spend="0.005", hops=None))
    result = await engine.retry(team, stopped, more)
    assert (stopped.stopped_by, result.stopped_by) == ("calls", "spend")
    assert result.usage.spend <= Decimal("0.005")
    assert (result.contract.budget.hops, result.contract.budget.calls) == (None, 60 - result.usage.calls)


async def test_retry_lifts_a_limit_that_it_names_as_none(engine):
    team = runaway(price=Price(1, 4))
    stopped = await engine.run(team, budget=Budget(calls=12, spend="0.003"))
    result = await engine.retry(team, stopped, Budget(spend=None))
    assert (stopped.stopped_by, result.stopped_by, result.usage.calls) == ("spend", "calls", 12)


async def test_later_conversation_budget_keeps_the_limits_that_it_does_not_name(engine):
    team = Swarm([Agent("a", run=lambda ctx: "Hi.")])
    first = await engine.run(team, conversation_budget=Cap(calls=5, hops=4, tokens=900))
    second = await engine.run(team, after=first, conversation_budget=Budget(hops=2, tokens=None))
    assert second.trace.start.conversation_budget == Cap(calls=5, hops=2)


def buyer(price=None):
    """It orders reports at $1 for ever."""
    report, bought = recorder("report", cost="1")
    count = itertools.count()
    requests = []

    def order(request):
        requests.append(request)
        return call("report", item=str(next(count)))

    return Swarm([Agent("a", tools=[report])], model=playing(order, price)), bought, requests


@pytest.mark.parametrize(("price", "reports"), [(None, 5), (Price(1, 4), 4)])
async def test_default_budget_stops_at_five_dollars_of_what_has_a_price(engine, price, reports):
    team, bought, _ = buyer(price)
    result = await engine.run(team, budget=Budget(hops=3))
    assert (result.stopped_by, result.gaps[0]) == ("spend", "Stopped at the default limit of $5.")
    assert (len(bought), result.usage.spend <= 5) == (reports, True)


async def test_default_dollars_are_told_only_once_they_run_low_and_bar_no_route(engine):
    team, _, requests = buyer()
    await engine.run(team)
    assert ["$" in request.text for request in requests] == [False] * 4 + [True] * 2
    assert not any(request.spend_limited for request in requests)


async def test_default_dollars_cover_a_nested_team_and_outlast_a_retry(engine):
    inner, bought, _ = buyer()
    outer = Swarm([Agent("lead", tools=[inner.as_tool("buy")])], model=playing(lambda _: call("buy", request="All.")))
    stopped = await engine.run(outer, budget=Budget(calls=3))
    result = await engine.retry(outer, stopped, Budget(calls=30))
    assert (len(bought), result.usage.spend) == (5, 5)


async def test_default_dollars_stop_a_model_that_has_no_price_but_says_what_it_billed(engine):
    count = itertools.count()

    def reply(request):
        return Reply(calls=(call("look", item=str(next(count))),), usage=Usage(1, 1, billed=Decimal(2)))

    result = await engine.run(Swarm([Agent("a", tools=[recorder("look")[0]])], model=FunctionModel(reply)))
    assert (result.stopped_by, result.usage.calls) == ("spend", 3)


async def test_five_dollars_that_were_named_refuse_a_model_without_a_price(engine):
    team, _, _ = buyer()
    with pytest.raises(SwarmError, match="needs the price"):
        await engine.run(team, budget=Budget(spend=5))
    with pytest.raises(SwarmError, match="needs the price"):
        await engine.retry(team, await engine.run(team), Budget(spend=9))
