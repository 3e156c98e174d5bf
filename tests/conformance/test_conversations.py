from dataclasses import dataclass

import pytest

from swarm import Agent, Cap, Constraint, Context, Guards, Result, ask, call, finish, note, tool, transfer
from swarm.events import Noted
from swarm.testing import ScriptedModel
from tests.kit import recorder, refusals, scripted, shown, taken_back

NO_EMAIL = Constraint("No email", ["email"])


@pytest.mark.parametrize(("restart", "path"), [(False, ["b"]), (True, ["a", "b"])])
async def test_answer_goes_to_the_agent_that_asked_unless_turns_restart(engine, restart, path):
    script = {"a": [transfer("b")] * 2, "b": [ask("Which city?"), "Sunny."]}
    team = scripted(script, routes={"a": ["b"]}, restart=restart)
    asked = await engine.run(team, "Weather?")
    assert (asked.status, asked.answer, asked.pending) == ("waiting", "Which city?", [])
    result = await engine.run(team, "Oslo", after=asked)
    assert (result.status, result.path) == ("completed", path)
    assert [shown(team, "b").count(text) for text in ("Weather?", "Which city?", "Oslo")] == [1, 1, 1]


async def test_saved_result_goes_on_with_its_facts_and_constraints(engine):
    (look, looked), (email, sent) = recorder("look", returns="K-77"), recorder("send_email", "email")
    team = scripted([call("look"), "Found.", call("send_email"), "No."], [Agent("a", tools=[look, email])])
    saved = (await engine.run(team, constraints=[NO_EMAIL])).to_json()
    result = await engine.run(team, "Mail it.", after=Result.from_json(saved))
    assert (looked, sent, result.contract.value("look"), result.usage.calls) == (["x"], [], "K-77", 2)
    assert [said.text for said in result.contract.messages] == ["go", "Found.", "Mail it.", "No."]
    first, second = team.model.requests[1:3]
    assert second.messages[: len(first.messages)] == first.messages


async def test_conversation_budget_spans_turns(engine):
    team = scripted(["One.", "Two."])
    result = await engine.run(team, conversation_budget=Cap(calls=2))
    for status in ("completed", "partial"):
        result = await engine.run(team, "More.", after=result)
        assert result.status == status
    assert result.stopped_by == "calls"


async def test_later_message_of_the_user_lifts_a_constraint_that_a_script_recorded(engine):
    email, sent = recorder("send_email", "email")
    script = [note(constraints=[NO_EMAIL]), call("send_email"), "Not sent.", call("send_email"), "Sent."]
    intake = ScriptedModel(["none", "none", taken_back("do email me")])
    team = scripted(script, [Agent("a", tools=[email])], intake=intake)
    first = await engine.run(team, "Don't email me.")
    later = await engine.run(team, "Actually, do email me.", after=first)
    assert (refusals(first), refusals(later), sent) == (["blocked"], [], ["x"])
    assert later.trace.of(Noted)[-1].lifted == (("No email", "do email me"),)


async def test_only_the_caller_lifts_the_callers_constraint(engine):
    email, sent = recorder("send_email", "email")
    script = ["Hi.", [note(lift={"No email": "email me"}), call("send_email")], "No.", call("send_email"), "Sent."]
    team = scripted(script, [Agent("a", tools=[email])])
    result = await engine.run(team, "Do email me.", after=await engine.run(team, constraints=[NO_EMAIL]))
    assert sent == []
    await engine.run(team, "Please.", after=result, lift=[NO_EMAIL])
    assert sent == ["x"]


@dataclass
class Verdict:
    amount: int


async def test_typed_output_is_validated_and_retried(engine):
    team = scripted(
        ["Nine.", finish("Nine.", output={"amount": "many"}), finish("Nine.", output={"amount": 9})], output=Verdict
    )
    result = await engine.run(team)
    assert (result.output, refusals(result)) == (Verdict(9), ["sent_back"] * 2)


async def test_deps_reach_tools_and_instructions_but_no_model_or_trace(engine):
    @tool
    def check(ctx: Context[dict]) -> bool:
        return ctx.deps["password"] == "hunter2-7"

    agent = Agent("a", lambda ctx: f"Serve {ctx.deps['user']}.", [check], needs=["user"])
    team = scripted(
        [call("check"), "Done."], [agent], deps=lambda id_: {"user": f"user {id_}", "password": f"hunter2-{id_}"}
    )
    result = await engine.run(team, context=7)
    assert result.contract.value("check") is True
    assert "Serve user 7." in shown(team, "a")
    assert "hunter2" not in result.to_json() + repr(team.model.requests)


@pytest.mark.parametrize(("stage", "calls"), [("input", 0), ("tool", 1), ("transfer", 2), ("output", 3)])
async def test_guard_rejects_with_its_reason(engine, stage, calls):
    look, looked = recorder("look")
    script = {"a": [call("look"), transfer("b")], "b": ["A secret."]}
    result = await engine.run(
        scripted(script, [Agent("a", tools=[look])], guards=Guards(**{stage: lambda _: "Not here."}))
    )
    assert (result.status, result.gaps[0], result.usage.calls, bool(looked)) == (
        "rejected",
        "Not here.",
        calls,
        calls > 1,
    )
    assert "secret" not in result.answer
