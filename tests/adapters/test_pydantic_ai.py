import pytest

from swarm import Budget, Constraint, Swarm, SwarmError, call
from swarm.adapters import adopt
from tests.adapters.frameworks import agent_of, model_of, play, shop, turn
from tests.kit import forbids, refusals
from tests.servers.provider import Failure

REFUND = call("refund", order_id="1042", amount=1)


@pytest.fixture
def pai():
    import pydantic_ai

    return pydantic_ai


@pytest.fixture
def agent(server):
    return lambda *tools, **options: agent_of("pydantic-ai", model_of("pydantic-ai", server.url), tools, **options)


async def test_agent_can_still_be_run_by_itself(agent, server):
    tools, declared, made = shop()
    original = agent(*tools)
    team = Swarm([adopt(original, **declared)])
    server.strict, server.script = False, [turn(REFUND), turn("Alone.")]
    assert (await original.run("go")).output == "Alone."
    play(server, [REFUND, "Done."])
    assert ((await team.run("go")).answer, len(made)) == ("Done.", 2)


async def test_deps_a_model_argument_and_model_retry(pai, agent, server):
    from pydantic import BaseModel

    class Refund(BaseModel):
        amount: int

    original = agent(deps_type=str)

    @original.tool(requires_approval=True)
    def refund(context: pai.RunContext[str], asked: Refund) -> str:
        """Pay back."""
        if asked.amount == 1:
            raise pai.ModelRetry("Too little.")
        return f"{asked.amount} to {context.deps}"

    team = Swarm([adopt(original)], deps=lambda name: name)
    play(server, [call("refund", amount=1), call("refund", amount=40), "Done."])
    result = await team.run("Refund 40.", context="Ada")
    while result.pending:
        result = await team.resume(result, {result.pending[0].id: True})
    assert [(write.state, write.value) for write in result.writes] == [
        ("failed", "Too little."),
        ("confirmed", "40 to Ada"),
    ]


async def test_its_hooks_and_validators_still_hold(pai, agent, server):
    (_, refund, _), _, made = shop()
    clamp = pai.capabilities.Hooks(before_tool_execute=lambda _, args, **__: args | {"amount": 0.0})
    original = agent(refund, capabilities=[clamp])

    @original.output_validator
    def no_secrets(text: str) -> str:
        if "secret" in text:
            raise pai.ModelRetry("No secrets.")
        return text

    play(server, [REFUND, "The secret is 7.", "Done."])
    events = []
    result = await Swarm([adopt(original)]).run("go", on_event=events.append)
    shown = "".join(event.text for event in events if event.type == "text_delta")
    assert (made, shown, result.usage.calls) == ([("refund", 0)], "Done.", 4)


async def test_each_model_of_a_fallback_is_counted_and_none_again_after_a_restart(pai, server):
    from pydantic_ai.models.fallback import FallbackModel

    (_, refund, _), _, _ = shop()
    chain = FallbackModel(*(model_of("pydantic-ai", server.url, name=name) for name in ("first", "second")))
    original = agent_of("pydantic-ai", chain, [pai.Tool(refund, requires_approval=True)])
    team = Swarm([adopt(original)], intake=False)
    play(server, [Failure(404), REFUND, "Done."])
    waiting = await team.run("go")
    result = await team.resume(waiting, {waiting.pending[0].id: True})
    assert ([body["model"] for body in server.bodies], result.usage.calls) == (["first", "second", "first"], 3)


async def test_agent_with_an_event_handler_is_governed_too(agent, server):
    seen = []

    async def handler(_, events):
        seen.extend([event async for event in events])

    from pydantic_ai.capabilities import ProcessEventStream

    tools, declared, _ = shop()
    play(server, [call("find_order", order_id="1"), "Done."])
    team = Swarm([adopt(agent(*tools, capabilities=[ProcessEventStream(handler)]), **declared)])
    assert ((await team.run("go", budget=Budget(calls=1))).stopped_by, len(server.bodies)) == ("calls", 1)
    assert seen


async def test_its_test_model_is_scripted_and_keeps_its_replies(pai):
    from pydantic_ai.models.test import TestModel

    (_, refund, _), _, made = shop()
    original = pai.Agent(TestModel(call_tools=["refund"], custom_output_text="Done."), tools=[refund])
    team = Swarm([adopt(original, "desk", effects={"refund": "refund"})])
    result = await team.run("go", constraints=[Constraint("No refunds", ["refund"])], on_event=lambda _: None)
    assert (made, result.answer, result.usage.calls, result.trace.start.roster.scripted) == ([], "Done.", 2, True)


async def test_model_of_the_users_own_is_the_intake_too(pai):
    class Own(pai.models.Model):
        model_name = system = "own"

        async def request(self, history, settings, parameters):
            if not parameters.function_tools:
                assert "no refunds" in history[-1].parts[0].content
                return pai.ModelResponse([pai.TextPart(forbids("no refunds", "refund"))])
            part = pai.TextPart("No.") if len(history) > 1 else pai.ToolCallPart("refund", REFUND.arguments)
            return pai.ModelResponse([part])

    (_, refund, _), _, made = shop()
    result = await Swarm([adopt(pai.Agent(Own(), tools=[refund]), "desk")]).run("Help, but no refunds.")
    assert (made, refusals(result), result.usage.calls) == ([], ["blocked"], 3)


async def test_tool_that_asks_for_approval_itself_runs_once_it_has_ours(pai, agent, server):
    def refund(context: pai.RunContext[None]) -> pai.ToolReturn:
        """Pay back."""
        if not context.tool_call_approved:
            raise pai.ApprovalRequired
        return pai.ToolReturn("paid", content="Tell them 3 days.")

    team = Swarm([adopt(agent(refund), tool_options={"refund": {"approval": True}})])
    play(server, [call("refund"), "Done."])
    waiting = await team.run("go")
    result = await team.resume(waiting, {waiting.pending[0].id: True})
    assert result.writes[0].value == ["paid", "Tell them 3 days."]


def test_what_cannot_be_bounded_is_refused_by_name(pai, agent):
    from pydantic_ai.capabilities import Hooks, ProcessHistory, WebSearch
    from pydantic_ai.toolsets import FunctionToolset

    joker = agent()

    async def joke() -> str:
        """Ask another agent."""
        return (await joker.run("A joke.")).output

    for name, original in {
        "capability WebSearch": agent(capabilities=[WebSearch()]),
        "toolset PrefixedToolset": agent(toolsets=[FunctionToolset([]).prefixed("x")]),
        "output function 'joke'": agent(output=[str, joke]),
        "setting 'previous_response_id'": agent(model_settings={"openai_previous_response_id": "auto"}),
        r"allow=\['joke'\]": agent(joke),
        "'ProcessHistory' seems to call a model": agent(capabilities=[ProcessHistory(lambda _: joke())]),
        "'Hooks' may change a tool's result": agent(capabilities=[Hooks(after_tool_execute=lambda *_, **__: "")]),
        "has no model": pai.Agent(name="desk"),
        "has no name": agent(name=None),
    }.items():
        with pytest.raises(SwarmError, match=name):
            adopt(original)
