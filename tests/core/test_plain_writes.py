"""A write in which no user code has a say takes no check step, and is the same write as if it had."""

from typing import Annotated

import pytest
from pydantic import Field

from swarm import Agent, Constraint, Guards, Swarm, call, tool
from swarm.events import CodeStarted
from swarm.testing import ScriptedModel, replay_sync


def pay(to: str, amount: float, urgent: bool = False) -> str:
    return "paid"


def pay_a_little(to: str, amount: Annotated[float, Field(le=5)], urgent: bool = False) -> str:
    return "paid"


def pay_less(to: str, urgent: bool, amount: float = Field(1.0, le=5)) -> str:
    return "paid"


PLAIN = {"to": "ann", "amount": 20.0, "urgent": True}


def team(*calls, fn=pay, guards=None, **options):
    model = ScriptedModel([*(call("pay", **arguments) for arguments in calls), "Done."])
    agent = Agent("a", tools=[tool(fn, name="pay", effect="money", **options)])
    return Swarm([agent], model=model, guards=guards or Guards())


def checks(result):
    return [step.job for step in result.trace.of(CodeStarted)].count("tool")


@pytest.mark.parametrize("options", [{}, {"key": "to"}])
def test_plain_write_takes_no_check_step_and_has_the_identity_of_a_checked_one(options):
    plain = team(PLAIN, **options).run_sync("Pay.")
    guarded = team(PLAIN, guards=Guards(tool=lambda call: None), **options).run_sync("Pay.")
    assert (checks(plain), checks(guarded)) == (0, 1)
    assert plain.writes[0].identity == guarded.writes[0].identity


@pytest.mark.parametrize("spelt", [{"amount": 20}, {"amount": "20.00"}, {"urgent": "true"}])
def test_the_same_write_spelt_otherwise_is_checked_and_made_once(spelt):
    result = team(PLAIN, PLAIN | spelt).run_sync("Pay.")
    assert (checks(result), len(result.writes)) == (1, 1)


@pytest.mark.parametrize(
    "setup",
    [{"fn": pay_a_little}, {"fn": pay_less}, {"approval": lambda amount: amount > 5}, {"when": lambda ctx: False}],
)
def test_a_limit_or_hook_of_the_tool_still_keeps_it_from_running(setup):
    result = team(PLAIN, **setup).run_sync("Pay.")
    assert (checks(result), list(result.writes)) == (1, [])


def test_a_rule_binds_a_plain_write():
    rule = Constraint("At most 5", on="money", argument="amount", max=5)
    result = team(PLAIN, PLAIN | {"amount": 5.0}).run_sync("Pay.", constraints=[rule])
    assert [write.arguments["amount"] for write in result.writes] == [5.0]


def test_a_guard_that_was_added_while_the_write_waited_is_asked():
    rule = Constraint("Ask me", on="money", unless_approved=True)
    paused = team(PLAIN).run_sync("Pay.", constraints=[rule])
    guarded = team(guards=Guards(tool=lambda call: "No payments today."))
    result = guarded.resume_sync(paused, {paused.pending[0].id: True})
    assert (result.status, list(result.writes)) == ("rejected", [])


def test_a_trace_that_has_the_check_step_still_replays():
    recorded = team(PLAIN, guards=Guards(tool=lambda call: None)).run_sync("Pay.")
    assert checks(replay_sync(team(), recorded.trace)) == 1
