"""`ctx.state`."""

import asyncio

import pytest

from swarm import Agent, Context, Swarm, SwarmError, ToolError, call, delegate, tool, transfer
from swarm.events import ToolFinished
from tests.kit import refusals, scripted, shown


@tool
async def choose(flight: str, ctx: Context):
    ctx.state["flight"] = flight
    return "Chosen."


def canceller(**options):
    cancelled = []

    @tool(effect="cancel", **options)
    async def cancel(ctx: Context):
        cancelled.append(ctx.state.pop("flight"))
        return "Cancelled."

    return cancel, cancelled


async def test_state_lasts_through_a_transfer_an_approval_and_a_turn_and_no_model_sees_it(engine):
    cancel, cancelled = canceller(approval=True)
    script = {"a": [call("choose", flight="LH1"), transfer("b")], "b": ["Sure?", call("cancel"), "Done."]}
    team = scripted(script, [Agent("a", tools=[choose]), Agent("b", tools=[cancel])])
    first = await engine.run(team, state={"flight": "XX0", "pin": "4711-secret"})
    waiting = await engine.run(team, "yes", after=first, state={"sure": True})
    result = await engine.resume(team, waiting, {"a1": True})
    assert (cancelled, result.shared_state) == (["LH1"], {"pin": "4711-secret", "sure": True})
    assert not any("4711-secret" in request.text for request in team.model.requests)


async def test_write_that_takes_its_subject_from_the_state_is_made_once_for_each(engine):
    cancel, cancelled = canceller()
    moves = [call("choose", flight="A"), call("cancel"), call("cancel"), call("choose", flight="B"), call("cancel")]
    team = scripted([*moves, call("choose", flight="A"), call("cancel"), "Done."], [Agent("a", tools=[choose, cancel])])
    result = await engine.run(team)
    assert (cancelled, refusals(result)) == (["A", "B"], ["duplicate", "duplicate"])


async def test_write_that_only_keeps_its_records_in_the_state_is_still_known_again(engine):
    @tool(effect="money")
    async def refund(order_id: str, ctx: Context):
        ctx.state.setdefault("refunded", []).append(order_id)

    team = scripted([*(call("refund", order_id=order) for order in "aba"), "Done."], [Agent("a", tools=[refund])])
    result = await engine.run(team)
    assert (result.status, result.shared_state, refusals(result)) == (
        "completed",
        {"refunded": ["a", "b"]},
        ["duplicate"],
    )


async def test_change_of_a_tool_that_fails_is_dropped(engine):
    @tool
    async def half(ctx: Context):
        ctx.state["half"] = True
        raise ToolError("No.")

    assert (await engine.run(scripted([call("half"), "Sorry."], [Agent("a", tools=[half])]))).shared_state == {}


def meeting(count):
    """Has so many steps in flight at once."""
    arrived = []

    async def meet():
        arrived.append(None)
        while len(arrived) < count:
            await asyncio.sleep(0.01)

    return meet


async def test_reads_side_by_side_lose_no_change(engine):
    meet = meeting(3)

    @tool(read_only=True)
    async def add(item: str, ctx: Context):
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        ctx.state.setdefault("cart", []).append(item)
        await meet()

    team = scripted([[call("add", item=item) for item in "xyz"], "Done."], [Agent("a", tools=[add])])
    result = await engine.run(team)
    assert (result.status, result.usage.repeats, result.shared_state["count"]) == ("completed", 0, 3)
    assert sorted(result.shared_state["cart"]) == ["x", "y", "z"]


@pytest.mark.parametrize("clash", [False, True])
async def test_writes_of_two_branches_merge_or_name_their_clash(engine, clash):
    meet = meeting(2)

    @tool(effect="book")
    async def book(what: str, ctx: Context):
        ctx.state.setdefault("booked", {})[what] = True
        ctx.state.setdefault("log", []).append(what)
        ctx.state["verified"] = True
        if clash:
            ctx.state["last"] = what
        await meet()

    script = {"lead": [[delegate("car", "go"), delegate("room", "go")], "Booked."]}
    script |= {name: [call("book", what=name), "Done."] for name in ("car", "room")}
    agents = [Agent("lead", delegates=["car", "room"]), Agent("car", tools=[book]), Agent("room", tools=[book])]
    result = await engine.run(scripted(script, agents, {}))
    state = result.shared_state
    assert (state["booked"], sorted(state["log"])) == ({"car": True, "room": True}, ["car", "room"])
    assert result.gaps == (["A write replaced a change to ctx.state['last'] that it had not seen."] if clash else [])
    assert state.get("last") == (state["log"][-1] if clash else None)


async def test_python_agent_and_nested_team_share_the_state(engine):
    def inner(ctx):
        ctx.state["seen"] = ctx.state["flight"]
        return "Looked."

    look = Swarm([Agent("inner", run=inner)], name="look").as_tool()
    team = scripted([call("choose", flight="A"), call("look", request="go"), "Ok."], [Agent("a", tools=[choose, look])])
    assert (await engine.run(team)).shared_state == {"flight": "A", "seen": "A"}


@pytest.mark.parametrize(("value", "why"), [(object(), "JSON"), ("x" * 300_000, "256,000")], ids=["object", "large"])
async def test_change_that_cannot_be_kept_fails_the_run_and_keeps_the_write(engine, value, why):
    @tool(effect="money")
    async def pay(ctx: Context):
        ctx.state["receipt"] = value

    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])])
    result = await engine.run(team)
    assert (result.status, result.writes[0].state, result.shared_state) == ("failed", "confirmed", {})
    assert "ctx.state" in result.gaps[0] and why in result.gaps[0]


async def test_event_holds_only_what_its_step_changed(engine):
    team = scripted([call("choose", flight="A"), "Ok."], [Agent("a", tools=[choose])])
    result = await engine.run(team, state={"large": "x" * 1_000})
    assert result.trace.of(ToolFinished)[0].changed.put == {"flight": "A"}
    assert "xxx" not in shown(team, "a")


async def test_keys_that_would_take_the_state_past_its_limit_are_refused(engine):
    team = Swarm([Agent("a", run=lambda ctx: "Hi.")])
    first = await engine.run(team, state={"a": "x" * 200_000})
    with pytest.raises(SwarmError, match=r"400,015 bytes, and the limit is 256,000"):
        await engine.run(team, after=first, state={"b": "x" * 200_000})
    assert (await engine.run(team, after=first, state={"a": None, "b": "x" * 200_000})).status == "completed"


async def test_steps_side_by_side_cannot_take_the_state_past_its_limit_together(engine):
    both = asyncio.Barrier(2)

    @tool(read_only=True)
    async def keep(key: str, ctx: Context):
        ctx.state[key] = "x" * 200_000
        await both.wait()

    result = await engine.run(
        scripted([[call("keep", key="a"), call("keep", key="b")], "Kept."], [Agent("a", tools=[keep])])
    )
    assert (result.status, len(result.shared_state), "256,000" in result.gaps[0]) == ("failed", 1, True)
