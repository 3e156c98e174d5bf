from decimal import Decimal

import pytest

from swarm import (
    Agent,
    Allowance,
    Budget,
    Context,
    Price,
    Reply,
    Swarm,
    SwarmError,
    Usage,
    call,
    delegate,
    tool,
    transfer,
)
from swarm.events import ModelStarted
from tests.kit import playing, recorder, scripted


@pytest.fixture
def counted(engine, tmp_path):
    """Gives a team the store that its allowances are counted in."""
    store = engine.store or tmp_path / "allowances.db"
    return lambda team: team.replace(store=store)


async def balances(team):
    return {each.allowance.name: each for each in await team.allowances()}


def runaway(**attributes):
    model = playing(lambda request: transfer("b" if request.agent == "a" else "a"), Price(1, 4), **attributes)
    return Swarm([Agent("a"), Agent("b")], "mesh", model=model)


@pytest.mark.parametrize("limit", [{"calls": 5}, {"tokens": 12_000}, {"spend": Decimal("0.012")}], ids=str)
async def test_runs_stop_at_the_allowance_that_they_share_and_name_it(engine, counted, limit):
    team = counted(runaway())
    [(name, amount)] = limit.items()
    both = [Allowance("service", calls=1_000, per="month"), Allowance("tenant", **limit)]
    results = [await engine.run(team, allowances=both, budget=Budget(hops=hops, repeats=None)) for hops in (2, 99, 99)]
    assert [(each.status, each.stopped_by) for each in results] == [("partial", "hops"), *[("partial", name)] * 2]
    assert "the allowance 'tenant'" in results[1].gaps[0]
    used = sum(getattr(each.usage, name) for each in results)
    assert (used <= amount, results[2].usage.calls) == (True, 0)
    for balance in (await balances(team)).values():
        assert (getattr(balance.used, name), balance.held.calls) == (used, 0)


async def test_last_of_an_allowance_buys_a_shorter_reply(engine, counted):
    model = playing(lambda request: Reply("Hello.", usage=Usage(100, 10)), Price(1, 100))
    team = counted(Swarm([Agent("a")], model=model))
    result = await engine.run(team, allowances=[Allowance("tenant", spend="0.05")])
    first, second = result.trace.of(ModelStarted)
    assert (result.answer, result.usage.calls) == ("Hello.", 1)
    assert second.reserved.spend <= Decimal("0.05") < first.reserved.spend


async def test_paid_write_waits_for_room_and_a_retry_makes_it_once_with_its_approval(engine, counted):
    send, sent = recorder("send", "sms", cost="0.50", approval=True)
    team = counted(scripted([call("send"), "Sent."], [Agent("a", tools=[send])], price=Price(0, 0)))
    waiting = await engine.run(team, allowances=[Allowance("tenant", spend="0.40")])
    stopped = await engine.resume(team, waiting, {"a1": True})
    assert (stopped.status, stopped.stopped_by, sent, stopped.usage.spend) == ("partial", "spend", [], 0)
    stopped = await engine.retry(team, stopped)
    assert (stopped.stopped_by, sent) == ("spend", [])
    result = await engine.retry(team, stopped, allowances=[Allowance("tenant", spend=1)])
    assert (result.status, sent, result.usage.repeats) == ("completed", ["x"], 0)
    assert (await balances(team))["tenant"].left.spend == Decimal("0.50")


async def test_branches_nested_teams_and_calls_from_code_all_draw_on_it(engine, counted):
    @tool
    async def think(ctx: Context):
        return await ctx.complete("Well?")

    def move(request):
        if request.purpose == "complete":
            return "Yes."
        again = str(len(request.text))
        moves = {"lead": [delegate("x", again), delegate("y", again)], "x": call("inner", request=again)}
        return moves.get(request.agent, call("think"))

    model = playing(move)
    inner = Swarm([Agent("z", tools=[think])], name="inner", model=model).as_tool()
    agents = [Agent("lead", delegates=["x", "y"]), Agent("x", tools=[inner]), Agent("y", tools=[think])]
    team = counted(Swarm(agents, model=model))
    result = await engine.run(team, allowances=[Allowance("tenant", calls=9)], budget=Budget(repeats=None))
    assert (result.status, result.stopped_by, result.usage.calls) == ("partial", "calls", 9)
    assert {step.purpose for step in result.trace.of(ModelStarted)} == {"turn", "complete"}
    assert "the allowance 'tenant'" in result.gaps[0]
    assert (await balances(team))["tenant"].used.calls == 9


async def test_later_turn_inherits_the_allowances(engine, counted):
    team = counted(scripted(["One.", "Two."]))
    first = await engine.run(team, allowances=[Allowance("tenant", calls=1)])
    assert (await engine.run(team, after=first)).stopped_by == "calls"
    assert (await engine.run(team, after=first, allowances=[])).answer == "Two."


@pytest.mark.parametrize("engine", ["process", "temporal"], indirect=True)
async def test_allowance_is_refused_without_a_store(engine):
    team = runaway()
    monthly = [Allowance("acme", calls=3, per="month")]
    with pytest.raises(SwarmError, match=r"'acme'.*Swarm\(store="):
        await engine.run(team, allowances=monthly)
    with pytest.raises(SwarmError, match=r"'acme'.*Swarm\(store="):
        await engine.retry(team, await engine.run(team, budget=Budget(hops=1)), allowances=monthly)
