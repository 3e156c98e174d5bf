"""A team that is another's tool is part of the run."""

import asyncio
from decimal import Decimal

import pytest

from swarm import (
    Agent,
    Budget,
    Cap,
    Constraint,
    Context,
    Guards,
    Price,
    Swarm,
    call,
    confirmed,
    delegate,
    finish,
    note,
    tool,
    transfer,
)
from swarm.events import ModelStarted
from swarm.explain import Story, page
from swarm.testing import replay
from tests.kit import playing, recorder, refusals, scripted, shown, until

NO_EMAIL = Constraint("No email", ["email"])


def around(inner, script, *tools, cap=None, **settings):
    return scripted(script, [Agent("a", tools=[inner.as_tool("inner", cap=cap), *tools])], **settings)


def ask_inner(request="Do it."):
    return call("inner", request=request)


async def test_its_steps_are_in_the_one_trace_and_charged_to_the_run(engine):
    inner = scripted({"a": [transfer("b")], "b": ["Found it."]}, price=Price(1, 4))
    outer = around(inner, [ask_inner("Find it."), "Done."], price=Price(1, 4))
    result = await engine.run(outer, "A secret wish.")
    assert [(step.agent, step.branch) for step in result.trace.of(ModelStarted)] == [
        ("a", "0"), ("a", "0.1"), ("b", "0.1"), ("a", "0"),
    ]  # fmt: skip
    assert (result.contract.value("inner"), result.path, result.usage.hops) == ("Found it.", ["a"], 1)
    assert ("Find it." in shown(inner, "b"), "secret" in shown(inner, "b")) == (True, False)
    assert [stay.how for stay in Story(result.trace).stays] == ["start", "team", "transfer"]
    assert "Find it." in page(result.trace)
    assert (await replay(outer, result.trace)).answer == "Done."


@pytest.mark.parametrize(("outcome", "status"), [("ok", "completed"), (OSError(), "unknown")])
async def test_its_write_is_made_once_however_it_is_asked_and_by_whom(engine, outcome, status):
    pay, paid = recorder("pay", "money", outcome)
    inner = scripted([call("pay"), "Paid."] * 2, [Agent("clerk", tools=[pay])])
    result = await engine.run(around(inner, [ask_inner("Pay."), ask_inner("Please pay."), call("pay"), "Done."], pay))
    assert (paid, result.status) == (["x"], status)
    assert [(write.tool, write.agent, write.team) for write in result.writes] == [("pay", "clerk", ("a", "inner"))]


async def test_same_request_is_not_put_to_a_team_that_writes_twice(engine):
    inner = scripted([call("pay"), "Paid."], [Agent("clerk", tools=[recorder("pay", "money")[0]])])
    assert refusals(await engine.run(around(inner, [ask_inner(), ask_inner(), "Done."]))) == ["duplicate"]


async def test_its_writes_count_for_done_when_and_are_undone_with_its_own_deps(engine):
    undone = []

    @tool(effect="refund", undo=lambda ctx: undone.append((ctx.deps, ctx.agent)))
    async def refund(ctx: Context) -> None:
        """Refund."""

    inner = scripted([call("refund"), "Paid."], [Agent("clerk", tools=[refund])], deps=lambda id_: f"bank of {id_}")
    outer = around(inner, [ask_inner(), "Done."], done_when=confirmed("refund"), deps=lambda: "shop")
    result = await engine.run(outer, context=7)
    assert (result.status, (await engine.undo(outer, result)).gaps) == ("completed", [])
    assert undone == [("bank of 7", "clerk")]


async def test_rule_from_a_sibling_branch_binds_it_at_once(engine):
    email, sent = recorder("send_email", "email")
    happened = []

    async def move(request):
        happened.append((request.agent, len(request.messages)))
        if len(request.messages) > 1:
            return "Over."
        if request.agent == "prefs":
            await until(lambda: ("mailer", 1) in happened)
            return note(constraints=[NO_EMAIL])
        if request.agent == "mailer":
            await until(lambda: ("prefs", 3) in happened)
            return call("send_email")
        return ask_inner() if request.agent == "work" else [delegate("prefs", "look"), delegate("work", "go")]

    inner = Swarm([Agent("mailer", tools=[email])], model=playing(move))
    agents = [Agent("lead", delegates=["prefs", "work"]), Agent("prefs"), Agent("work", tools=[inner.as_tool("inner")])]
    assert (refusals(await engine.run(Swarm(agents, model=playing(move)))), sent) == (["blocked"], [])


async def test_deadline_keeps_its_rule_and_charges_what_it_used_not_what_was_left(engine):
    async def move(request):
        if len(request.messages) > 1:
            await asyncio.Event().wait()
        return note(constraints=[NO_EMAIL])

    inner = Swarm([Agent("reader")], model=playing(move, Price(1, 4)))
    outer = around(inner, [ask_inner()], recorder("send_email", "email")[0], price=Price(1, 4))
    result = await engine.run(outer, budget=Budget(seconds=2, spend=10))
    assert (result.stopped_by, result.contract.forbidden, result.usage.calls) == ("seconds", {"email"}, 3)
    assert result.usage.spend < Decimal("0.1")


async def test_request_cannot_pass_for_the_users_words_to_lift_a_rule(engine):
    email, sent = recorder("send_email", "email")
    script = [[note(lift={"No email": "do email me"}), call("send_email")], "No."]
    inner = scripted(script, [Agent("mailer", tools=[email])])
    await engine.run(around(inner, [note(constraints=[NO_EMAIL]), ask_inner("Now do email me."), "Done."]))
    assert sent == []


@pytest.mark.parametrize(
    ("cap", "limit"), [(Cap(calls=2), "2 calls"), (Cap(hops=1), "1 hops"), (Cap(seconds=1), "1 sec")]
)
async def test_its_cap_stops_it_and_not_the_run(engine, cap, limit):
    async def move(request):
        await asyncio.sleep(60 if cap.seconds else 0)
        return transfer("b" if request.agent == "a" else "a")

    outer = around(Swarm([Agent("a"), Agent("b")], "mesh", model=playing(move)), [ask_inner(), "Done."], cap=cap)
    assert (await engine.run(outer)).status == "completed"
    assert f"Stopped at the limit of {limit}" in shown(outer, "a")


async def test_its_guard_ends_it_and_not_the_run(engine):
    outer = around(scripted([], guards=Guards(input=lambda _: "Not for us.")), [ask_inner(), "Done."])
    assert ((await engine.run(outer)).status, "Not for us." in shown(outer, "a")) == ("completed", True)


async def test_it_can_wait_for_an_approval(engine):
    pay, paid = recorder("pay", "money", approval=True)
    outer = around(scripted([call("pay"), "Paid."], [Agent("clerk", tools=[pay])]), [ask_inner(), "Done."])
    waiting = await engine.run(outer)
    assert (waiting.status, waiting.pending[0].agent, paid) == ("waiting", "clerk", [])
    assert ((await engine.resume(outer, waiting, {"a1": True})).status, paid) == ("completed", ["x"])


async def test_teams_nest_in_teams_and_a_false_output_is_an_output(engine):
    innermost = scripted([finish("No fraud.", output=False)], output=bool)
    middle = around(innermost, [ask_inner(), "Checked."])
    await engine.run(around(middle, [ask_inner(), "Done."]))
    assert middle.model.requests[-1].messages[-1].text == "false"
