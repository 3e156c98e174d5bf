"""A team's own words for what the runtime says to users."""

import pytest

from swarm import Agent, Budget, Constraint, Deny, Guards, Swarm, SwarmError, call
from swarm.testing import ScriptedModel, replay
from tests.kit import forbids, recorder, scripted

GERMAN = {
    "unfinished": "Das habe ich nicht geschafft.",
    "declined": "Dabei kann ich nicht helfen.",
    "awaiting": "Das muss jemand freigeben.",
    "so_far": "Erledigt: {items}.",
    "looked_up": "",
    "unconfirmed": "Unklar: {items}.",
    "undone": "Rückgängig: {items}.",
    "held_back": "Nicht ausgeführt: {calls}.",
    "go_ahead": "Trotzdem?",
    "tool:pay": "Zahlung {1}",
}


def team(script, *, returns="ok", settings=None, **options):
    tools = [recorder("pay", "money", returns, **options)[0], recorder("look")[0]]
    return scripted(script, [Agent("a", tools=tools)], sentences=GERMAN, **settings or {})


async def test_the_runtime_speaks_in_the_teams_words():
    members = team([call("look"), call("pay")], undo=lambda: None)
    stopped = await members.run("Los", budget=Budget(calls=2))
    assert stopped.answer == "Das habe ich nicht geschafft. Erledigt: Zahlung {1}."
    assert (await replay(members, stopped.trace)).answer == stopped.answer
    assert (await members.undo(stopped)).answer == "Rückgängig: Zahlung {1}."
    assert (await team([call("pay")], approval=True).run("Los")).answer == "Das muss jemand freigeben."


async def test_a_doubt_in_the_teams_words_goes_once_it_is_settled():
    members = team([call("pay"), "Fertig."], returns=OSError())
    result = await members.run("Los")
    assert result.answer == "Fertig. Unklar: Zahlung {1}."
    assert (await members.resume(result, settled={result.writes[0].key: True})).answer == "Fertig."


async def test_the_question_about_a_call_that_was_held_back_is_in_the_teams_words():
    intake = ScriptedModel([forbids("Nicht zahlen", "pay")])
    result = await team([call("pay"), "Gut."], settings={"intake": intake}).run("Nicht zahlen")
    assert result.answer.endswith("Nicht ausgeführt: Zahlung {1}. Trotzdem?")


@pytest.mark.parametrize("stage", ["input", "tool", "result", "output"])
@pytest.mark.parametrize(("answer", "said"), [("Bitte {kein} Passwort.",) * 2, (None, GERMAN["declined"])])
async def test_a_guard_gives_its_own_answer_and_its_reason_stays_from_the_user(stage, answer, said):
    guards = Guards(**{stage: lambda _: Deny("rule 7", answer=answer)})
    result = await team([call("look"), "Fertig."], settings={"guards": guards}).run("Los")
    assert (result.status, result.answer, result.gaps[0]) == ("rejected", said, "rule 7")


@pytest.mark.parametrize(
    ("sentences", "told"),
    [
        ({"decline": "Nein."}, "Did you mean 'declined'"),
        ({"tool:pya": "Zahlung"}, "no sentence 'tool:pya'"),
        ({"so_far": "{item}"}, "its blanks are: {items}"),
        ({"so_far": "{items:d}"}, "its blanks are"),
        ({"declined": "Nein :-{"}, "Write a brace"),
        ({"unconfirmed": ""}, "must be told"),
        ({"held_back": "Gehalten."}, "needs {calls}"),
    ],
)
def test_a_sentence_that_could_not_be_said_is_refused_at_once(sentences, told):
    with pytest.raises(SwarmError, match=told):
        team(["Hallo."]).replace(sentences=sentences)


async def test_a_settled_write_leaves_the_answer_though_the_team_now_words_it_otherwise():
    before = team([call("pay"), "Bezahlt."], returns=ConnectionResetError())
    result = await before.run("Zahl.")
    assert result.answer == "Bezahlt. Unklar: Zahlung {1}."
    after = before.replace(sentences=GERMAN | {"unconfirmed": "Offen: {items}."})
    await after.resume(result, constraints=[Constraint("Sei kurz")])  # the run takes the new words in
    settled = await after.resume(result, settled={result.writes[0].key: True})
    assert (settled.status, settled.answer, settled.gaps) == ("completed", "Bezahlt.", [])


@pytest.mark.parametrize(("calls", "is_told"), [(20, False), (22, False), (19, True), (40, True)])
async def test_a_later_turn_is_told_its_budget_unless_it_has_as_much_as_before_or_a_little_more(calls, is_told):
    model = ScriptedModel(["Eins.", "Zwei."])
    desk = Swarm([Agent("a")], model=model)
    first = await desk.run("Hallo.", budget=Budget(calls=20))
    await desk.run("Noch einmal.", after=first, budget=Budget(calls=calls))
    assert (f"{calls} calls" in model.requests[-1].messages[-1].text) == is_told
