import time

import pytest

from swarm import (
    Agent,
    Budget,
    Cap,
    Constraint,
    Guards,
    ModelError,
    Price,
    Reply,
    RuleRouter,
    Swarm,
    SwarmError,
    ask,
    call,
    delegate,
    finish,
    transfer,
)
from swarm.events import Transferred
from swarm.testing import replay
from tests.kit import playing, recorder, refusals, scripted, shown, until

DOWN = ModelError("it is down", billed=False)
ONE_WAY = {"a": ["b"]}


async def test_failed_holder_hands_back_on_a_one_way_route_with_the_cause_and_all_it_found(engine):
    (look, _), (pay, paid) = recorder("look", returns="K-77"), recorder("pay", "money")
    script = {"a": [transfer("b"), transfer("b")], "b": [[call("look"), call("pay")], DOWN, call("pay"), "Done."]}
    team = scripted(script, [Agent("b", tools=[look, pay])], ONE_WAY, recover=True, returns="never")
    result = await engine.run(team)
    assert (result.status, result.path, result.usage.hops, paid) == ("completed", ["a", "b", "a", "b"], 3, ["x"])
    assert [each.recovery for each in result.trace.of(Transferred)] == [False, True, False]
    assert ("it is down" in shown(team, "a"), "K-77" in shown(team, "a")) == (True, True)
    assert (await replay(team, result.trace)).path == result.path


@pytest.mark.parametrize("how", ["code", "instructions", "empty replies"])
def test_any_failure_of_the_holders_own_hands_back(how):
    agent = Agent("b", run=lambda _: 1 / 0) if how == "code" else Agent("b", (lambda _: 1 / 0) if how[0] == "i" else "")
    team = scripted({"a": [transfer("b"), "Sorry."], "b": [Reply()] * 5}, [agent], ONE_WAY, recover=True)
    assert team.run_sync("go").path == ["a", "b", "a"]


@pytest.mark.parametrize(("hops", "path", "answer"), [(2, ["a", "b", "a"], "Mine."), (1, ["a", "b"], "I cannot.")])
async def test_holder_that_finishes_as_failed_hands_back_or_else_keeps_its_words(engine, hops, path, answer):
    script = {"a": [transfer("b"), "Mine."], "b": [finish("I cannot.", status="failed", gaps=["No ledger."])]}
    team = scripted(script, routes=ONE_WAY, recover=True)
    result = await engine.run(team, budget=Budget(hops=hops))
    assert (result.path, result.answer, "I cannot. No ledger." in shown(team, "a")) == (path, answer, hops == 2)


async def test_move_that_a_tool_returned_as_the_run_stopped_is_made_on_a_retry(engine):
    escalate, _ = recorder("escalate", returns=lambda _: transfer("b", constraints=[Constraint("No email", ["email"])]))
    (dear, _), (mail, sent) = recorder("dear", cost="1"), recorder("mail", "email")
    script = {"a": [[call("escalate"), call("dear")], "Stuck."], "b": [call("mail"), "Done."]}
    team = scripted(script, [Agent("a", tools=[escalate, dear]), Agent("b", tools=[mail])], price=Price(0, 0))
    stopped = await engine.run(team, budget=Budget(spend="0.5"))
    result = await engine.retry(team, stopped, Budget(spend=2))
    assert (stopped.stopped_by, result.path, result.answer, sent) == ("spend", ["a", "b"], "Done.", [])


async def test_failure_goes_back_along_the_chain_and_each_sender_has_its_payload_again(engine):
    def middle(ctx):
        assert ctx.payload == [7]
        return transfer("c", payload={"n": 1}) if ctx.contract.sender == "a" else 1 / 0

    script = {"a": [transfer("b", payload=[7]), "Sorry."], "b": [], "c": [DOWN]}
    team = scripted(script, [Agent("b", run=middle, accepts=list[int])], {"a": ["b"], "b": ["c"]}, recover=True)
    result = await engine.run(team)
    assert (result.path, "ZeroDivisionError" in shown(team, "a")) == (["a", "b", "c", "b", "a"], True)


@pytest.mark.parametrize(
    ("settings", "budget", "status"),
    [
        ({"recover": False}, None, "failed"),
        ({"recover": True}, Budget(hops=1), "failed"),
        ({"recover": True, "guards": Guards(tool=lambda _: "No.")}, None, "rejected"),
        ({"recover": True, "guards": Guards(tool=lambda _: 1 / 0)}, None, "failed"),
    ],
)
def test_control_stays_without_recover_without_a_hop_and_after_a_guard(settings, budget, status):
    script = {"a": [transfer("b")], "b": [call("look"), DOWN]}
    result = scripted(script, [Agent("b", tools=[recorder("look")[0]])], ONE_WAY, **settings).run_sync(
        "go", budget=budget
    )
    assert (result.status, result.path) == (status, ["a", "b"])


def test_agent_that_has_failed_twice_is_given_control_no_more():
    agents = [Agent("a", router=RuleRouter({"b": "go"})), Agent("b")]
    result = scripted({"a": [], "b": [DOWN] * 2}, agents, ONE_WAY, recover=True).run_sync("go")
    assert (result.status, result.path) == ("waiting", ["a", "b", "a", "b", "a"])


async def test_holder_from_the_last_turn_hands_back_too(engine):
    team = scripted({"a": [transfer("b"), "I will do it."], "b": [ask("Which?"), DOWN]}, routes=ONE_WAY, recover=True)
    assert (await engine.run(team, "This.", after=await engine.run(team))).path == ["b", "a"]


@pytest.mark.parametrize(("recover", "path"), [(True, ["a"]), (False, ["b"])])
async def test_later_turn_does_not_start_at_an_agent_that_failed(engine, recover, path):
    team = scripted({"a": [transfer("b"), "Hello."], "b": [DOWN, "Hello."]}, routes=ONE_WAY, recover=recover)
    failed = await engine.run(team, budget=Budget(hops=1))
    assert (failed.status, (await engine.run(team, "Well?", after=failed)).path) == ("failed", path)


async def test_retry_goes_on_as_the_same_run_with_its_writes_and_usage(engine):
    pay, paid = recorder("pay", "money")
    team = scripted([call("pay"), DOWN, call("pay"), "Done."], [Agent("a", tools=[pay])])
    failed = await engine.run(team)
    result = await engine.retry(team, failed)
    assert (result.status, result.run_id, result.usage.calls, paid) == ("completed", failed.run_id, 4, ["x"])
    assert [said.text for said in result.contract.messages] == ["go", "Done."]
    assert (failed.status, (await replay(team, result.trace)).answer) == ("failed", "Done.")


async def test_retry_with_more_budget_does_not_pay_again_for_the_reply_that_met_the_limit(engine):
    team = scripted({"a": [transfer("b", constraints=[Constraint("Be brief")])], "b": ["Done."]})
    stopped = await engine.run(team, budget=Budget(hops=0))
    assert (await engine.retry(team, stopped)).stopped_by == "hops"
    result = await engine.retry(team, stopped, Budget(hops=1))
    assert (result.status, result.usage.calls, result.contract.budget.hops) == ("completed", 2, 0)


async def test_retry_cannot_pass_the_conversations_budget(engine):
    team = scripted([call("look"), "Done."], [Agent("a", tools=[recorder("look")[0]])])
    stopped = await engine.run(team, conversation_budget=Cap(calls=1))
    assert (await engine.retry(team, stopped, Budget(calls=9))).usage.calls == 1


async def test_retry_after_the_holder_gave_up_or_a_branch_failed(engine):
    script = {"a": [delegate("b", "look"), "I could not.", delegate("b", "look"), "Done."], "b": [DOWN, "Found."]}
    team = scripted(script, [Agent("a", delegates=["b"])], {})
    partial = await engine.run(team)
    assert (partial.status, (await engine.retry(team, partial)).status) == ("partial", "completed")


async def test_cancelled_run_is_retried_and_streams():
    team = scripted(["Done."], intake=lambda _: [Constraint("Be brief")])
    async with team.stream("go") as first:
        pass
    async with team.stream_retry(first.result) as again:
        kinds = [event.type async for event in again]
    assert (first.result.status, again.result.answer, kinds[:2]) == ("cancelled", "Done.", ["resumed", "retried"])
    assert "Be brief" in shown(team, "a")


@pytest.mark.parametrize("ending", ["Done.", ask("Which?"), finish("No.", status="rejected"), call("pay")])
async def test_only_a_failed_cancelled_or_partial_run_can_be_retried(engine, ending):
    team = scripted([ending], [Agent("a", tools=[recorder("pay", "money", approval=True)[0]])])
    result = await engine.run(team)
    with pytest.raises(SwarmError, match=r"can be retried|Resume it"):
        await engine.retry(team, result)
    assert refusals(result) == []


def test_file_is_counted_before_it_is_sent_though_a_notice_follows_it():
    async def dear(request):
        return 900_000

    report, _ = recorder("report", returns=b"%PDF-1.7")
    model = playing(lambda request: "Read." if len(request.messages) > 1 else call("report"), count_tokens=dear)
    team = Swarm([Agent("a", tools=[report])], model=model)
    result = team.retry_sync(team.run_sync("go", budget=Budget(tokens=500_000)))
    assert (result.stopped_by, result.usage.calls) == ("tokens", 1)


async def test_run_that_was_followed_cannot_be_retried(engine):
    pay, paid = recorder("pay", "money", cost="1")
    team = Swarm([Agent("a", tools=[pay], run=lambda ctx: "Paid." if ctx.results else call("pay"))])
    old = await engine.run(team, budget=Budget(spend=0))
    await engine.run(team, after=old)
    with pytest.raises(SwarmError, match="not its conversation's latest"):
        await engine.retry(team, old, Budget(spend=5))
    assert (paid, (await engine.resume(team, old)).status) == (["x"], "partial")


async def test_run_whose_approval_expired_does_not_go_on_once_it_was_followed(engine):
    (ask_first, _), (pay, paid) = recorder("ask_first", "x", approval=True, expires=1), recorder("pay", "money")
    script = [[call("ask_first"), call("pay")], call("pay"), "Paid.", "Paid again."]
    team = scripted(script, [Agent("a", tools=[ask_first, pay])])
    old = await engine.run(team)
    await until(lambda: time.time() > old.pending[0].expires_at)
    await engine.run(team, after=old)
    assert ((await engine.resume(team, old)).status, paid) == ("cancelled", ["x"])
