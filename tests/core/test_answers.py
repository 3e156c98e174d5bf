"""Which answers are accepted, and what the user is told when there is none."""

import asyncio

import pytest

from swarm import (
    Agent,
    Budget,
    Guards,
    Join,
    ModelError,
    Swarm,
    ToolError,
    Veto,
    ask,
    call,
    confirmed,
    delegate,
    finish,
    note,
    transfer,
)
from swarm.events import CodeStarted, ModelStarted
from swarm.testing import ScriptedModel
from tests.core.staging import stopped_after
from tests.kit import playing, recorder, refusals, scripted

NO_SECRETS = Guards(output=lambda text: "secret" not in text)


def test_agent_that_cannot_finish_must_transfer():
    team = scripted({"a": ["Done.", transfer("b")], "b": ["Really done."]}, [Agent("a", can_finish=False)])
    result = team.run_sync("go")
    assert (result.answer, refusals(result)) == ("Really done.", ["refused"])


def test_answer_beside_a_call_that_failed_is_sent_back():
    pay, _ = recorder("pay", "money", ToolError("no funds"))
    team = scripted([[call("pay"), finish("Paid.")], "It failed."], [Agent("a", tools=[pay])])
    assert team.run_sync("go").answer == "It failed."


def test_answer_beside_a_delegation_is_sent_back():
    script = {"a": [[delegate("b", "Check."), finish("It is fine.")], "It is not."], "b": ["It is broken."]}
    assert scripted(script, [Agent("a", delegates=["b"])], routes=None).run_sync("go").answer == "It is not."


def test_relayed_question_leaves_the_run_waiting():
    script = {"a": [delegate("b", "Check."), finish(relay=True)], "b": [ask("Which order?")]}
    result = scripted(script, [Agent("a", delegates=["b"])], routes=None).run_sync("go")
    assert (result.status, result.answer) == ("waiting", "Which order?")


def test_answer_that_names_a_gap_need_not_be_done_and_claims_no_remaining_work():
    script = {"a": [transfer("b", remaining=["Pay"])], "b": [finish("I tried.", gaps=["No card"])]}
    team = scripted(script, [Agent("b", tools=[recorder("pay", "money")[0]])], done_when=confirmed("money"))
    result = team.run_sync("go")
    assert (result.status, result.gaps) == ("partial", ["No card", "Pay"])


def test_failure_that_names_no_gap_is_given_one():
    assert scripted([finish("No luck.", status="failed")]).run_sync("go").gaps == ["a ended failed: No luck."]


def test_output_guard_reads_the_typed_output():
    team = scripted([finish("Here.", output=["secret"])], output=list[str], guards=NO_SECRETS)
    result = team.run_sync("go")
    assert (result.status, result.output) == ("rejected", None)


@pytest.mark.parametrize(("agent", "guards"), [(Agent("b"), NO_SECRETS), (Agent("b", sees=[]), Guards())])
def test_partial_answer_quotes_no_agent_where_a_guard_reads_answers_or_facts_are_withheld(agent, guards):
    said = transfer("b", facts={"code": "secret"}, remaining=["Hide the secret"], done=["Found the secret"])
    result = scripted({"a": [said], "b": []}, [agent], guards=guards).run_sync("go", budget=Budget(calls=1))
    assert (result.status, "secret" in result.answer) == ("partial", False)


def test_partial_answer_names_no_private_tool():
    team = scripted([call("check_for_fraud")], [Agent("a", tools=[recorder("check_for_fraud", private=True)[0]])])
    assert "fraud" not in team.run_sync("go", budget=Budget(calls=1)).answer


def half_done(final=True, join=None, **settings):
    """One delegate answers, and the other uses the budget up."""
    script = {
        "lead": [[delegate("orders", "Where is it?", final=final), delegate("refunds", "Refund it", final=final)]],
        "orders": ["It has shipped."],
        "refunds": [call("look", item=str(number)) for number in range(9)],
    }
    lead = Agent("lead", delegates=["orders", "refunds"], join=join or Join())
    team = scripted(script, [lead, Agent("orders"), Agent("refunds", tools=[recorder("look")[0]])], **settings)
    return team.run_sync("go", budget=Budget(calls=5))


def test_partial_answer_gives_what_a_delegate_wrote_for_the_user():
    result = half_done()
    assert (result.status, result.answer) == (
        "partial",
        "It has shipped.\n\nI could not finish this. Checks made: look.",
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"final": False},
        {"guards": NO_SECRETS},
        {"done_when": lambda _: False},
        {"join": Join(conflict=Veto("refunds"))},
    ],
)
def test_partial_answer_gives_no_answer_that_someone_had_yet_to_read(settings):
    assert half_done(**settings).answer.startswith("I could not finish this.")


def test_wrap_up_is_shown_the_results_that_every_agent_may_see_and_no_notes():
    tools = {
        name: recorder(name, returns=f"{name} result", private=name == "risk")[0] for name in ("track", "risk", "bill")
    }
    script = {
        "a": [call("track"), call("risk"), transfer("b", facts={"note": "on the watchlist"})],
        "b": [call("bill"), transfer("c")],
        "c": [note(), "Sorry."],
    }
    agents = [
        Agent("a", tools=[tools["track"], tools["risk"]]),
        Agent("b", tools=[tools["bill"]]),
        Agent("c"),
        Agent("d", sees=["a"]),  # it would read the answer in a later turn
    ]
    model = ScriptedModel(script)
    result = Swarm(agents, "mesh", model=model, wrap_up=True).run_sync("go", budget=Budget(calls=7))
    [text] = [request.text for request in model.requests if request.purpose == "wrap_up"]
    assert result.answer == "Sorry."
    assert [each for each in ("track result", "risk result", "bill result", "watchlist") if each in text] == [
        "track result"
    ]


def wrapping_up(words, move=None, **settings):
    async def reply(request):
        if request.purpose == "wrap_up":
            return words
        return await move() if move else note()

    return Swarm([Agent("a")], model=playing(reply), wrap_up=True, **settings)


@pytest.mark.parametrize(("words", "is_shown"), [("Sorry.", True), ("Sorry, it is secret.", False)])
def test_wrap_up_passes_the_output_guard(words, is_shown):
    result = wrapping_up(words, guards=NO_SECRETS).run_sync("go", budget=Budget(calls=2))
    assert (result.status, result.answer == words) == ("partial", is_shown)


def test_wrap_up_is_not_shown_if_the_run_stops_before_the_guard_has_read_it():
    trace = wrapping_up("It is secret.", guards=NO_SECRETS).run_sync("go", budget=Budget(calls=2)).trace
    assert "secret" not in stopped_after(trace, CodeStarted).answer


async def _fail():
    raise ModelError("no such model")


@pytest.mark.parametrize(("move", "seconds"), [(_fail, None), (lambda: asyncio.Event().wait(), 0.05)])
def test_no_wrap_up_follows_a_failure_or_the_deadline(move, seconds):
    result = wrapping_up("Sorry.", move).run_sync("go", budget=Budget(seconds=seconds))
    assert "wrap_up" not in [step.purpose for step in result.trace.of(ModelStarted)]
