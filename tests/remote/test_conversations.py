"""Turns that overlap, in a conversation with a remote peer."""

import pytest

from swarm import Agent, Remote, Swarm, call, delegate, serve, tool, transfer
from swarm.testing import replay
from tests.remote.kit import Billing, front
from tests.remote.stubs import Plain, Stub, reserved, served


def anyone(caller, pending):
    return True


def delegating(url, tools=(), **settings):
    def run(ctx):
        if ctx.results:
            return getattr(ctx.results[0].value, "answer", ctx.results[0].outcome)
        if ctx.contract.text == "Here.":
            return call("refund", amount=60)
        return delegate("billing", ctx.contract.text)

    return Swarm([Agent("desk", run=run, tools=tools, delegates=["billing"]), Agent("billing", remote=url)], **settings)


@pytest.mark.parametrize("caller", [front, delegating])
async def test_a_later_turn_does_not_make_the_write_that_waits_at_the_peer(caller):
    billing = Billing(approval=True)
    async with billing.served(may_approve=anyone) as url:
        team = caller(url)
        waiting = await team.run("refund 60, email", conversation="c")
        for words in ("refund 60", "email"):
            later = await team.run(words, conversation="c")
            assert (later.status, later.answer) == ("completed", "skipped")
        await team.resume(waiting.run_id, {"a1": True})
        assert (billing.refunds, billing.emails) == ([60], [1])
        assert (await team.run("refund 60", conversation="c")).pending
    assert (await replay(team, later.trace)).answer == "skipped"


@pytest.mark.parametrize("caller", [front, delegating])
async def test_nor_one_that_waits_two_hops_away(caller):
    billing = Billing(approval=True)
    async with (
        billing.served(may_approve=anyone) as far,
        served(serve.app(delegating(far), may_approve=anyone)) as near,
    ):
        team = caller(near)
        waiting = await team.run("refund 60", conversation="c")
        assert (await team.run("refund 60", conversation="c")).answer == "skipped"
        await team.resume(waiting.run_id, {"a1": True})
    assert billing.refunds == [60]


async def test_a_call_that_waits_at_the_peer_does_not_stop_a_namesake_here():
    here = []
    refund = tool(lambda amount: here.append(amount), name="refund", effect="refund")
    async with Billing(approval=True).served() as url:
        team = delegating(url, [refund])
        assert (await team.run("refund 60", conversation="c")).pending
        await team.run("Here.", conversation="c")
    assert here == [60]


async def test_a_visit_that_was_given_up_while_the_peer_was_down_holds_up_no_later_turn(tmp_path):
    place = reserved()
    port = place[0].getsockname()[1]
    before = Billing(approval=True, store=tmp_path / "peer.db")
    async with served(serve.app(before.team, may_approve=anyone), place) as url:
        team = front(Remote(url))
        waiting = await team.run("refund 60", conversation="c")
    await team.cancel(waiting.run_id)
    after = Billing(approval=True, store=tmp_path / "peer.db")
    async with served(serve.app(after.team, may_approve=anyone), reserved(port)):
        again = await team.run("refund 60", conversation="c")
        await team.resume(again.run_id, {"a1": True})
    assert after.refunds == [60]


async def approved_after_a_later_turn(remote):
    """The first turn transfers to the peer only once its own call is approved."""

    def triage(ctx):
        if ctx.results:
            return transfer("billing")
        if ctx.contract.text == "refund 60":
            return call("verify")
        return "Noted."

    team = front(remote, triage=triage, tools=[tool(lambda: "ok", name="verify", approval=True)])
    await team.run("Hello.", conversation="c")
    waiting = await team.run("refund 60", conversation="c")
    await team.run("refund 7", conversation="c")
    return await team.resume(waiting.run_id, {"a1": True})


async def test_a_run_that_goes_on_after_later_turns_asks_the_peer_about_its_own_message():
    billing = Billing()
    async with billing.served() as url:
        result = await approved_after_a_later_turn(url)
    assert (result.status, billing.refunds) == ("completed", [60])


async def test_and_tells_it_what_was_said_since():
    stub = Stub(lambda letter: {"answer": "Done."})
    async with served(stub) as url:
        await approved_after_a_later_turn(url)
    sent = stub.letters[0]["assignment"]
    assert [said["text"] for said in sent["messages"]] == ["Hello.", "Noted.", "refund 60"]
    assert 'user: "refund 7"' in sent["reason"]


async def test_so_it_does_with_a_plain_agent():
    plain = Plain(lambda text, task: task.complete())
    async with plain.served() as url:
        await approved_after_a_later_turn(url)
    request, record = plain.heard[0].message.parts
    assert request.text == "refund 60" and 'user: "refund 7"' in record.text
