import asyncio

import pytest

from swarm import Agent, Budget, Constraint, Fresh, RunBusy, SwarmError, call
from swarm.events import Decided
from tests.kit import in_turn, recorder, refusals, scripted


def paying(script, **options):
    pay, paid = recorder("pay", "money", **{"approval": True} | options)
    return scripted(script, [Agent("a", tools=[pay])]), paid


async def test_approved_call_runs_once_and_records_who_approved(engine):
    team, paid = paying([call("pay", item="9"), "Paid."])
    waiting = await engine.run(team)
    assert (waiting.status, paid, waiting.pending[0].arguments) == ("waiting", [], {"item": "9"})
    for _ in range(2):
        result = await engine.resume(team, waiting, {"a1": True}, by="finance")
        assert (result.status, paid, result.usage.calls) == ("completed", ["9"], 2)
    assert [event.by for event in result.trace.of(Decided)] == ["finance"]
    messages = team.model.requests[-1].messages
    assert [message.role for message in messages] == ["user", "assistant", "tool"]


async def test_two_approvals_at_once_make_one_write(engine):
    team, paid = paying([call("pay"), "Paid."])
    waiting = await engine.run(team)
    outcomes = await asyncio.gather(*(engine.resume(team, waiting, {"a1": True}) for _ in "12"), return_exceptions=True)
    assert paid == ["x"]
    assert all(isinstance(outcome, RunBusy) or outcome.answer == "Paid." for outcome in outcomes)


async def test_denied_call_does_not_run_and_is_not_asked_about_again(engine):
    team, paid = paying([call("pay"), call("pay"), "I may not."])
    result = await engine.resume(team, await engine.run(team), {"a1": False})
    assert (result.answer, paid, refusals(result)) == ("I may not.", [], ["denied", "denied"])


async def test_approval_covers_those_arguments_once(engine):
    team, paid = paying([call("pay", item="9"), call("pay", item="9"), call("pay", item="90")], repeatable=True)
    result = await engine.resume(team, await engine.run(team), {"a1": True})
    assert (paid, [pending.id for pending in result.pending]) == (["9"], ["a2"])
    result = await engine.resume(team, result, {"a2": True})
    assert (paid, result.pending[0].arguments) == (["9", "9"], {"item": "90"})


async def test_predicate_asks_only_for_some_arguments(engine):
    team, paid = paying([call("pay", item="5"), call("pay", item="500")], approval=lambda item: int(item) > 100)
    assert ((await engine.run(team)).status, paid) == ("waiting", ["5"])


async def test_approval_expires(engine):
    team, paid = paying([call("pay"), "Too late."], expires=0.05)
    waiting = await engine.run(team)
    await asyncio.sleep(0.1)
    result = await engine.resume(team, waiting, {"a1": True})
    assert (paid, refusals(result)) == ([], ["denied"])


async def test_waiting_costs_no_seconds(engine):
    team, paid = paying([call("pay"), "Paid."])
    waiting = await engine.run(team, budget=Budget(seconds=1))
    await asyncio.sleep(1.05)
    assert ((await engine.resume(team, waiting, {"a1": True})).status, paid) == ("completed", ["x"])


async def test_constraint_added_while_waiting_blocks_the_approved_write(engine):
    team, paid = paying([call("pay"), "Frozen."])
    freeze = Constraint("The account is frozen", ["money"])
    result = await engine.resume(team, await engine.run(team), {"a1": True}, constraints=[freeze])
    assert (paid, refusals(result)) == ([], ["blocked"])


async def test_freshness_is_checked_when_the_approved_write_runs(engine):
    balance, _ = recorder("balance", returns=in_turn(100, 0))
    pay, paid = recorder("pay", "money", approval=True, requires=[Fresh("balance", 0.05)])
    team = scripted([call("balance"), call("pay"), "It changed."], [Agent("a", tools=[balance, pay])])
    waiting = await engine.run(team)
    await asyncio.sleep(0.1)
    assert ((await engine.resume(team, waiting, {"a1": True})).status, paid) == ("stale", [])


async def test_mistaken_decisions_raise_and_change_nothing(engine):
    team, paid = paying([call("pay"), "Paid."])
    waiting = await engine.run(team)
    for decisions, message in (({"a7": True}, "does not wait for 'a7'"), ({"a1": "no"}, "'no' is not an answer")):
        with pytest.raises(SwarmError, match=message):
            await engine.resume(team, waiting, decisions)
    with pytest.raises(SwarmError, match="waits for the decisions"):
        await engine.run(team, "And another thing.", after=waiting)
    assert ((await engine.resume(team, waiting)).status, paid) == ("waiting", [])


async def test_another_team_cannot_go_on_with_a_run(engine):
    pay, paid = recorder("pay", "money", approval=True)
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])], name="hr")
    waiting = await engine.run(team)
    with pytest.raises(SwarmError, match="belongs to the team 'hr'"):
        await engine.resume(team.replace(name="shop"), waiting, {"a1": True})
    assert paid == []
