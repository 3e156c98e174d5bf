import asyncio
import subprocess
import sys

import pytest
from pydantic import BaseModel

from swarm import (
    Agent,
    Constraint,
    Fresh,
    Guards,
    Join,
    Reply,
    RuleRouter,
    Swarm,
    SwarmError,
    Usage,
    call,
    finish,
    transfer,
)  # fmt: skip
from swarm.testing import FunctionModel, ScriptedModel
from tests.kit import playing, recorder, scripted, shown

MODEL = playing(lambda _: "Done.")
TRIAGE, REFUNDS = Agent("triage"), Agent("refunds")


@pytest.mark.parametrize(
    ("agents", "settings", "message"),
    [
        (
            [TRIAGE, REFUNDS],
            {"routes": {"triage": ["refund"]}},
            "routes: 'refund' is not an agent. Did you mean 'refunds'",
        ),
        ([TRIAGE, REFUNDS], {}, "say who may transfer to whom"),
        ([TRIAGE, Agent("Triage")], {"routes": "mesh"}, "Two agents are named"),
        ([TRIAGE, REFUNDS], {"routes": {"refunds": ["triage"]}}, "'refunds' cannot be reached from 'triage'"),
        ([TRIAGE, Agent("b", can_finish=False)], {"routes": {"triage": ["b"]}}, "'b' has no way to finish"),
        ([TRIAGE], {"routes": "star"}, "give a dict"),
        ([TRIAGE], {"model": None}, "it has no model"),
        ([TRIAGE], {"carry": "transcrip"}, "Did you mean 'transcript'"),
        ([TRIAGE], {"guards": [print]}, r"Guards\(input=fn\)"),
        ([], {}, "one or more Agents"),
        ([Agent("a", sees=["b"])], {}, "sees names 'b'"),
        ([Agent("a", needs=["db"])], {}, "the team has no deps="),
        ([Agent("a", router=RuleRouter({"c": "x"})), REFUNDS], {"routes": "mesh"}, "the router names 'c'"),
        ([Agent("a", delegates=["refunds"], join=Join(conflict=["fraud"])), REFUNDS], {}, "join names 'fraud'"),
        ([Agent("a", "", recorder("pay", "money", requires=[Fresh("balance", 5)])[0])], {}, "requires 'balance'"),
    ],
)
def test_mistake_raises_when_the_team_is_built(agents, settings, message):
    with pytest.raises(SwarmError, match=message):
        Swarm(agents, **{"model": MODEL} | settings)


def test_missing_dependency_raises_before_the_run():
    team = Swarm([Agent("a", needs=["db"])], model=MODEL, deps=lambda: {"cache": 1})
    with pytest.raises(SwarmError, match="'a' needs 'db'"):
        team.run_sync("go")


async def test_1000_runs_at_once_share_no_state_and_report_their_own_usage():
    async def reply(request):
        await asyncio.sleep(0)
        number = int(request.text.split("#")[1])
        move = [call("pay", item=str(number)), transfer("b")] if request.agent == "a" else [finish(request.text)]
        return Reply(calls=move, usage=Usage(1, number))

    pay, paid = recorder("pay", "money", lambda item: f"receipt-{item}.")
    team = Swarm([Agent("a", tools=[pay]), Agent("b")], "mesh", model=FunctionModel(reply))
    results = await asyncio.gather(*(team.run(f"#{n}#", constraints=[Constraint(f"Rule {n}.")]) for n in range(1_000)))
    assert len(set(paid)) == len({result.run_id for result in results}) == 1_000
    for number, result in enumerate(results):
        assert (result.usage.calls, result.usage.tokens) == (2, 2 + 2 * number)
        assert (result.answer.count("receipt-"), result.answer.count("Rule")) == (1, 1)
        assert f"receipt-{number}." in result.answer and f"Rule {number}." in result.answer


def test_chat_history_starts_a_conversation():
    history = [
        {"role": "system", "content": "Old orders."},
        {"role": "user", "content": [{"type": "text", "text": "Find order 7."}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": '{"id": 7}'}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": '{"item": "kettle"}'},
        {"role": "assistant", "content": "Refund it?"},
    ]
    team = scripted(["Done."])
    team.run_sync("yes", history=history)
    assert all(part in shown(team, "a") for part in ("Find order 7.", "find(id:7) = {item:kettle}", "Refund it?"))
    assert "Old orders." not in shown(team, "a")
    with pytest.raises(SwarmError, match=r"history\[0\]: it has no 'role'"):
        team.run_sync("yes", history=[{"content": "Hi."}])


class Line(BaseModel):
    sku: str


class Order(BaseModel):
    lines: list[Line]


def test_typed_output_may_come_as_json_text_and_its_schema_resolves():
    team = scripted(['```json\n{"lines": [{"sku": "k"}]}\n```'], output=Order)
    assert team.run_sync("go").output == Order(lines=[Line(sku="k")])
    assert "Line" in team.model.requests[0].tools[-1].schema["$defs"]


def test_message_that_a_guard_kept_out_reaches_no_later_turn():
    team = scripted(["Done."], guards=Guards(input=lambda text: "No card numbers." if "4111" in text else None))
    team.run_sync("Sorry.", after=team.run_sync("My card is 4111."))
    assert "4111" not in shown(team, "a")


def test_code_that_raises_fails_the_run_without_leaking_a_key():
    def broken(ctx):
        raise RuntimeError("postgres://app:hunter2@db/x refused sk-abcdefghijklmnopqrstuvwx")

    result = Swarm([Agent("a", run=broken)]).run_sync("go")
    assert (result.status, "RuntimeError" in result.gaps[0]) == ("failed", True)
    assert not any(secret in result.to_json() for secret in ("hunter2", "abcdefgh"))


def test_single_has_every_tool_and_instruction_in_one_agent():
    (look, _), (pay, paid) = recorder("look"), recorder("pay", "money")
    model = ScriptedModel([call("look"), call("pay"), "Done."])
    result = (
        Swarm([Agent("a", "Find.", [look]), Agent("b", "Pay.", [pay, look])], "mesh", model=model)
        .single()
        .run_sync("go")
    )
    assert (result.status, result.usage.hops, paid) == ("completed", 0, ["x"])
    assert "As a: Find.\nAs b: Pay." in model.requests[0].instructions


def test_nested_team_obeys_the_outer_constraints():
    email, sent = recorder("send_email", "email")
    inner = scripted([call("send_email"), "Not sent."], [Agent("mailer", tools=[email])])
    outer = scripted([call("mail", request="write"), "Done."], [Agent("a", tools=[inner.as_tool("mail")])])
    result = outer.run_sync("go", constraints=[Constraint("No email", ["email"])])
    assert (sent, result.contract.value("mail"), result.usage.calls) == ([], "Not sent.", 4)


@pytest.mark.parametrize(("script", "message"), [([], "no reply for call 1"), (["One.", "Two."], "unused replies")])
def test_scripted_model_fails_on_a_missing_or_unused_reply(script, message):
    with pytest.raises(AssertionError, match=message), ScriptedModel(script) as model:
        Swarm([Agent("a")], model=model).run_sync("go")


def test_importing_loads_no_sdk_cli_library_or_extra():
    heavy = (
        "openai anthropic cyclopts rich networkx mcp temporalio onnxruntime numpy pydantic opentelemetry genai_prices"
    )
    program = f"import sys, swarm, swarm.testing; print(set({heavy.split()}) & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
