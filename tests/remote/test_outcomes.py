"""What is undone or in doubt at a peer is so in the run that called it."""

import pytest

from swarm import Agent, Remote, Swarm, ToolError, call, serve, transfer
from swarm.testing import ScriptedModel
from tests.kit import in_turn, recorder, scripted
from tests.remote.kit import front
from tests.remote.stubs import served


def peer(script, *tools):
    return served(serve.app(scripted(script, [Agent("clerk", tools=tools)], name="billing")))


@pytest.mark.parametrize("restart", [False, True])
async def test_plain_function_that_gave_no_answer_at_a_peer_is_unknown_and_is_not_sent_again(restart):
    charge, charged = recorder("charge", returns=TimeoutError(), read_only=False)
    async with peer([call("charge"), "Charged."] * 2, charge) as url:
        team = front(url, restart=restart)
        first = await team.run("Charge me.")
        second = await team.run("Again.", after=first)
    assert (first.status, second.status, charged) == ("unknown", "unknown", ["x"])
    assert [(write.tool, write.state) for write in first.writes] == [("charge", "unknown")]


@pytest.mark.parametrize("read_only", [False, True])
async def test_peer_can_write_unless_its_tools_are_known_to_read(read_only):
    async with peer(["Hello."], recorder("charge", read_only=read_only)[0]) as url:
        result = await front(url).run("Hello.")
    assert result.trace.start.roster.seats["billing"].remote.can_write != read_only


@pytest.mark.parametrize(
    ("then", "gaps"),
    [([], ["Not done: refund, since it failed."]), ([call("refund")], []), ([transfer("billing")], [])],
    ids=["nothing", "made here", "made there"],
)
async def test_write_that_a_peer_did_not_make_is_a_gap_after_it_has_handed_back(then, gaps):
    refund, _ = recorder("refund", "refund", in_turn(ToolError("no"), "paid"))
    async with peer([call("refund"), transfer("triage"), call("refund"), "Refunded."], refund) as url:
        agents = [Agent("triage", tools=[refund]), Agent("billing", remote=Remote(url))]
        result = await Swarm(agents, "mesh", model=ScriptedModel([transfer("billing"), *then, "Refunded."])).run("Pay.")
    assert (result.status, result.gaps) == ("partial" if gaps else "completed", gaps)
