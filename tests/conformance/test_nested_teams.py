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
    Join,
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
from swarm.events import ModelStarted, WaitStarted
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
    assert (await engine.run(outer)).answer == "Done."
    assert f"Stopped at the limit of {limit}" in shown(outer, "a")


async def test_its_guard_ends_it_and_not_the_run(engine):
    outer = around(scripted([], guards=Guards(input=lambda _: "Not for us.")), [ask_inner(), "Done."])
    assert ((await engine.run(outer)).answer, "Not for us." in shown(outer, "a")) == ("Done.", True)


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


def desks(cancel, asks, eu, us, **arguments):
    """Two nested teams that share a tool."""

    def clerk(ctx):
        return "Done." if ctx.results else call(cancel.name, **arguments)

    teams = [Swarm([Agent("clerk", tools=[cancel], run=clerk)], deps=deps) for deps in (eu, us)]
    return scripted([*asks, "Done."], [Agent("a", tools=[teams[0].as_tool("eu"), teams[1].as_tool("us")])])


@pytest.mark.parametrize("same", [False, True])
async def test_write_on_other_dependencies_is_another_write_and_needs_its_own_approval(engine, same):
    cancelled = []

    @tool(effect="orders", key="order", approval=True)
    def cancel(order: str, ctx: Context) -> None:
        cancelled.append(ctx.deps)

    asks = [call(name, request="Cancel 7.") for name in ("eu", "us")]
    team = desks(cancel, asks, lambda _: "eu", (lambda _: "eu") if same else (lambda _: "us"), order="7")
    result = await engine.run(team)
    assert [each.team for each in result.pending] == [("a", "eu")]
    result = await engine.resume(team, result, {"a1": True})
    if not same:
        result = await engine.resume(team, result, {"a2": True})
    assert (result.status, cancelled) == ("completed", ["eu"] if same else ["eu", "us"])


def test_write_that_reads_its_teams_request_is_made_for_each_request():
    cancelled = []

    @tool(effect="orders")
    def cancel(ctx: Context) -> None:
        cancelled.append(ctx.contract.text)

    desks(cancel, [call("eu", request=request) for request in ("One.", "Two.")], None, None).run_sync("go")
    assert cancelled == ["One.", "Two."]


async def test_request_is_not_put_again_while_a_write_made_for_it_is_unknown(engine):
    pay, paid = recorder("pay", "money", OSError())
    inner = scripted([call("pay", item="1"), "Hm.", call("pay", item="2"), "Hm."], [Agent("clerk", tools=[pay])])
    outer = around(inner, [ask_inner(), ask_inner(), "Hm.", ask_inner(), "Hm."])
    later = await engine.run(outer, "Again.", after=await engine.run(outer))
    assert (paid, later.status, refusals(later)) == (["1"], "unknown", ["unknown"])


@pytest.mark.parametrize("kind", ["team", "join"])
async def test_deadline_stands_still_while_the_run_waits_for_a_person(engine, kind):
    pay, paid = recorder("pay", "money", approval=True)
    clerk = Agent("clerk", tools=[pay])
    if kind == "team":
        team = around(scripted([call("pay"), "Paid."], [clerk]), [ask_inner(), "Done."], cap=Cap(seconds=100))
    else:
        lead = Agent("a", delegates=["clerk"], join=Join(seconds=100))
        team = scripted({"a": [delegate("clerk", "Pay."), "Done."], "clerk": [call("pay"), "Paid."]}, [lead, clerk], {})
    waiting = await engine.run(team)
    result = await engine.resume(team, waiting, {"a1": True})
    assert (waiting.status, result.status, paid) == ("waiting", "completed", ["x"])
    first, second = (wait.seconds for wait in result.trace.of(WaitStarted))
    assert first == 100 >= second
    assert (await replay(team, result.trace)).answer == "Done."


async def test_rule_against_the_team_stops_the_write_that_it_waits_to_make(engine):
    pay, paid = recorder("pay", "money", approval=True)
    outer = around(scripted([call("pay"), "No."], [Agent("clerk", tools=[pay])]), [ask_inner(), "No."])
    result = await engine.resume(
        outer, await engine.run(outer), {"a1": True}, constraints=[Constraint("No", ["inner"])]
    )
    assert (paid, refusals(result)) == ([], ["blocked"])


@pytest.mark.parametrize(("script", "effects"), [(["I cannot."], []), ([call("pay"), "Paid."], ["inner", "money"])])
def test_teams_effect_stands_only_with_one_of_its_writes(script, effects):
    inner = scripted(script, [Agent("clerk", tools=[recorder("pay", "money")[0]])])
    assert sorted(around(inner, [ask_inner(), "Done."]).run_sync("go").contract.effects) == effects


@pytest.mark.parametrize(("again", "status", "sent"), [("Do it.", "partial", []), ("Do the rest.", "completed", ["x"])])
def test_team_that_was_stopped_halfway_is_a_gap_after_a_retry_until_it_finishes(again, status, sent):
    pay, paid = recorder("pay", "money")
    mail, mailed = recorder("mail", "email")
    inner = scripted([call("pay"), call("mail"), "Both."], [Agent("clerk", tools=[pay, mail])])
    outer = around(inner, [ask_inner(), ask_inner(again), "All done."])
    result = outer.retry_sync(outer.run_sync("go", budget=Budget(calls=2)), Budget(calls=60))
    assert (result.status, paid, mailed) == (status, ["x"], sent)


def test_result_guard_is_not_passed_by_asking_for_a_write_that_the_team_made():
    pay, _ = recorder("pay", "money", "POISON")
    inner = scripted([call("pay"), "Paid."], [Agent("clerk", tools=[pay])])
    guards = Guards(result=lambda result: "POISON" not in result.text)
    outer = around(inner, [ask_inner(), call("pay"), "Done."], pay, guards=guards)
    assert (outer.run_sync("go").status, "POISON" in shown(outer, "a")) == ("completed", False)
