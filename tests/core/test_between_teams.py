"""What passes between a nested team and its caller."""

import asyncio

import pytest

from swarm import Agent, Budget, Cap, Constraint, Swarm, ask, call, finish, note
from swarm.events import Ended, ToolFinished
from tests.kit import playing, recorder, refusals, scripted, shown

ASK_THE_DESK = call("desk", request="Help.")
NO_MONEY = Constraint("No money", forbids=["money"])


def teams(inner_script, outer_script, tools=(), **options):
    inner = scripted({"x": inner_script}, [Agent("x", tools=tools)])
    return inner, scripted(outer_script, [Agent("a", tools=[inner.as_tool("desk"), *tools], **options)])


def test_rule_binds_the_other_team_whichever_recorded_it():
    pay, paid = recorder("pay", "money")
    rule = note(constraints=[NO_MONEY])
    _, inward = teams([call("pay"), "No."], [rule, ASK_THE_DESK, "Over."], [pay])
    _, outward = teams([rule, "Noted."], [ASK_THE_DESK, call("pay"), "Over."], [pay])
    assert ([refusals(team.run_sync("go")) for team in (inward, outward)], paid) == ([["blocked"], ["blocked"]], [])


def test_nested_team_cannot_lift_a_rule_even_with_the_users_own_words():
    lift = note(lift={"No money": "money is fine now"})
    _, team = teams(
        [lift, "Over."], [note(constraints=[NO_MONEY]), "Noted.", ASK_THE_DESK, "Over."], [recorder("pay", "money")[0]]
    )
    result = team.run_sync("Money is fine now.", after=team.run_sync("No money."))
    assert result.contract.forbidden


@pytest.mark.parametrize(
    ("private", "sees", "is_shown"), [(False, None, True), (True, None, False), (False, [], False)]
)
def test_other_teams_write_is_shown_as_a_duplicate_only_where_nothing_is_withheld(private, sees, is_shown):
    pay, _ = recorder("pay", "money", "receipt 7", private=private)
    _, team = teams([call("pay"), "Paid."], [ASK_THE_DESK, call("pay"), "Over."], [pay], sees=sees)
    assert (refusals(team.run_sync("go")), "receipt 7" in shown(team, "a")) == (["duplicate"], is_shown)


@pytest.mark.parametrize(
    ("script", "status", "outcome"),
    [
        ([ask("Which?")], "waiting", "ok"),
        ([finish("No.", status="failed")], "failed", "failed"),
        ([call("pay"), finish("Half.", status="partial")], "partial", "ok"),
        ([call("pay"), call("mail"), "Done."], "unknown", "ok"),
    ],
)
def test_call_of_a_team_that_did_not_complete_counts_if_it_asked_or_wrote(script, status, outcome):
    tools = [recorder("pay", "money")[0], recorder("mail", "email", OSError("lost"))[0]]
    trace = teams(script, [ASK_THE_DESK, "Over."], tools)[1].run_sync("go").trace
    assert (trace.of(Ended)[0].status, trace.of(ToolFinished)[-1].outcome) == (status, outcome)


def test_callers_cap_binds_the_team_that_it_calls():
    inner, team = teams([note(facts={"n": n}) for n in range(5)], [ASK_THE_DESK, "Over."], cap=Cap(calls=3))
    assert (team.run_sync("go").stopped_by, len(inner.model.requests)) == ("calls", 2)


def test_team_is_stopped_at_its_own_deadline():
    inner = Swarm([Agent("x")], model=playing(lambda _: asyncio.Event().wait()))
    team = scripted([ASK_THE_DESK, "Over."], [Agent("a", tools=[inner.as_tool("desk", cap=Cap(seconds=0.01))])])
    result = team.run_sync("go", budget=Budget(seconds=20))
    assert (result.answer, result.trace.of(Ended)[0].stopped_by) == ("Over.", "seconds")
