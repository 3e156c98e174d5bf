"""When a rule may go, and when agents are shown that the rules have changed."""

from swarm import Agent, Call, Constraint, note
from tests.kit import recorder, scripted, shown

PAYER = [Agent("a", tools=[recorder("pay", "money")[0]])]
NO_MONEY = Constraint("Spend nothing", forbids=["money"])
LIFT = note(lift={"Spend nothing": "you may spend now"})


def intake(text):
    if text == "Careful.":
        return [NO_MONEY]
    return LIFT if text == "Well, you may spend now." else []


def test_rule_from_the_history_dates_from_its_own_message():
    team = scripted(["Over."], PAYER, intake=intake)
    result = team.run_sync("Well, you may spend now.", history=[{"role": "user", "content": "Careful."}])
    assert not result.contract.constraints


def test_rule_is_not_lifted_beside_one_that_cannot_be_read():
    garbled = Call("note", {**LIFT.arguments, "constraints": [{"text": 7}]})
    team = scripted(["Ok."], PAYER, intake=lambda text: intake(text) or garbled)
    assert team.run_sync("You may spend now.", after=team.run_sync("Careful.")).contract.forbidden


def test_agent_that_keeps_control_is_shown_what_intake_has_recorded_or_lifted():
    team = scripted(["One.", "Two.", "Three."], PAYER, intake=intake)
    result = None
    for text in ("Hello.", "Careful.", "Well, you may spend now."):
        result = team.run_sync(text, after=result)
    assert ["Spend nothing" in shown(team, "a", turn) for turn in range(3)] == [False, True, False]
