from dataclasses import dataclass

import pytest

from swarm import Agent, Context, ModelError, Swarm, SwarmError, call, tool, transfer
from swarm.testing import ScriptedModel, context


@dataclass
class Ticket:
    number: int


def test_context_holds_what_it_is_given():
    ctx = context("shop", payload=Ticket(7), text="Help.", facts={"tier": "gold"}, results={"find": {"total": 40}})
    assert (ctx.deps, ctx.payload, ctx.contract.payload) == ("shop", Ticket(7), {"number": 7})
    assert (ctx.contract.text, ctx.contract.value("tier")) == ("Help.", "gold")
    assert (ctx.result("find").ok, ctx.result("find").value, ctx.result("other")) == (True, {"total": 40}, None)


def test_progress_is_recorded_or_dropped():
    reported = []
    context(progress=reported).progress("half")
    context().progress("lost")
    assert reported == ["half"]


async def test_complete_parses_and_asks_again_as_in_a_run():
    with ScriptedModel({"judge": ["seven", '```json\n{"number": 7}\n```', "x", "y"]}) as model:
        ctx = context(agent="judge", model=model)
        assert await ctx.complete("Which?", output=Ticket) == Ticket(7)
        with pytest.raises(ModelError, match="did not fit"):
            await ctx.complete("Which?", output=Ticket)
    assert await ctx.complete("Hi", ScriptedModel(["Hello"])) == "Hello"
    with pytest.raises(SwarmError, match=r"swarm\.testing\.context"):
        await context().complete("Hi")


def test_context_with_one_or_two_parameters_is_given_to_a_tool():
    @tool
    def one(ctx: Context[str]) -> str:
        return ctx.deps

    @tool
    def two(ctx: "Context[str, Ticket]") -> int:
        return ctx.payload.number

    def desk(ctx: Context[str, Ticket]):
        return str([each.value for each in ctx.results]) if ctx.results else [call("one"), call("two")]

    front = Agent("front", run=lambda ctx: transfer("desk", payload={"number": 7}))
    team = Swarm([front, Agent("desk", "", [one, two], run=desk, accepts=Ticket)], "mesh", deps=lambda: "shop")
    assert team.run_sync("go").answer == "['shop', 7]"
