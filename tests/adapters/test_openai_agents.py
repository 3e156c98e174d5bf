from dataclasses import dataclass

import pytest

from swarm import Budget, Constraint, Swarm, SwarmError, call
from swarm.adapters import adopt
from tests.adapters.frameworks import agent_of, model_of, play, shop, turn
from tests.servers.provider import KEY, Failure

REFUND = call("refund", order_id="1042", amount=1)


@pytest.fixture
def agents():
    import agents

    return agents


@pytest.fixture
def agent(server):
    return lambda *tools, **options: agent_of("openai-agents", model_of("openai-agents", server.url), tools, **options)


async def test_agent_is_left_as_it_was(agents, agent, server):
    tools, declared, made = shop()
    original = agent(*tools)
    play(server, [REFUND, "Done."])
    await Swarm([adopt(original, **declared)]).run("go")
    server.script = [Failure(429), *map(turn, (REFUND, "Again."))]
    assert (await agents.Runner.run(original, "go")).final_output == "Again."
    assert len(made) == 2


async def test_model_by_name_and_the_agents_own_cap(agents, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    with pytest.raises(SwarmError, match="its model cannot be set up"):
        adopt(agents.Agent("desk", model="gpt-4o"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    play(server, ["Hello."])
    original = agents.Agent("desk", model="gpt-4o", model_settings=agents.ModelSettings(max_tokens=300, top_p=0.5))
    result = await Swarm([adopt(original)]).run("go")
    assert (result.usage.spend > 0, server.bodies[0]["max_output_tokens"], server.bodies[0]["top_p"]) == (
        True,
        300,
        0.5,
    )


async def test_deps_are_its_context(agents, agent, server):
    @dataclass
    class Customer:
        name: str

    def whoami(context: agents.RunContextWrapper[Customer]) -> str:
        """Say who asks."""
        return context.context.name

    original = agent(whoami).clone(instructions=lambda context, _: f"You serve {context.context.name}.")
    play(server, [call("whoami"), "Done."])
    result = await Swarm([adopt(original, read_only="whoami")], deps=Customer).run("go", context="Ada")
    assert (result.contract.value("whoami"), "You serve Ada." in str(server.bodies[0])) == ("Ada", True)


async def test_needs_approval_becomes_ours(agents, agent, server):
    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 100

    (_, refund, _), _, made = shop()
    team = Swarm([adopt(agent(agents.function_tool(refund, needs_approval=is_large)))])
    play(server, [REFUND, call("refund", order_id="1043", amount=250), "Done."])
    waiting = await team.run("Refund 250.")
    assert (made, waiting.pending[0].arguments["amount"]) == ([("refund", 1)], 250)
    assert (await team.resume(waiting, {waiting.pending[0].id: True})).answer == "Done."


async def test_its_guardrails_still_hold(agents, agent, server):
    (_, refund, _), _, made = shop()
    no_refunds = agents.tool_input_guardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("Closed."))
    no_secrets = agents.output_guardrail(lambda _, __, text: agents.GuardrailFunctionOutput(None, "secret" in text))
    original = agent(agents.function_tool(refund, tool_input_guardrails=[no_refunds]), output_guardrails=[no_secrets])
    play(server, [REFUND, "The secret is 7."])
    events = []
    result = await Swarm([adopt(original)], recover=True).run("go", on_event=events.append)
    shown = "".join(event.text for event in events if event.type == "text_delta")
    assert (result.status, made, "secret" in shown + result.answer) == ("rejected", [], False)


async def test_tool_that_ends_the_turn_does_so_only_if_it_ran(agents, agent, server):
    tools, declared, _ = shop()
    team = Swarm(
        [adopt(agent(*tools, tool_use_behavior=agents.StopAtTools(stop_at_tool_names=["refund"])), **declared)]
    )
    play(server, [REFUND, REFUND, "I may not."])
    assert (await team.run("go")).answer == "receipt 77"
    assert (await team.run("go", constraints=[Constraint("No refunds", ["refund"])])).answer == "I may not."


async def test_its_own_retries_are_counted_too(agents, agent, server, no_backoff):
    again = agents.ModelRetrySettings(max_retries=5, policy=lambda _: True, backoff={"initial_delay": 0})
    play(server, [Failure(400)] * 9)
    team = Swarm([adopt(agent(model_settings=agents.ModelSettings(retry=again)))])
    assert ((await team.run("go", budget=Budget(calls=4))).stopped_by, len(server.bodies)) == ("calls", 4)


def test_what_cannot_be_bounded_is_refused_by_name(agents, agent):
    judge = agent(name="judge")

    @agents.input_guardrail
    async def homework(context, _, text):
        return agents.GuardrailFunctionOutput(await agents.Runner.run(judge, text), False)

    for name, original in {
        "handoff to 'judge'": agent(handoffs=[judge]),
        "WebSearchTool": agent(agents.WebSearchTool()),
        "agent behind its tool 'second_opinion'": agent(judge.as_tool("second_opinion", "Ask.")),
        "stored at the provider": agent(prompt={"id": "p"}),
        "setting 'n'": agent(model_settings=agents.ModelSettings(extra_args={"n": 3})),
        r"unmetered=\['homework'\]": agent(input_guardrails=[homework]),
    }.items():
        with pytest.raises(SwarmError, match=name):
            adopt(original)
    assert adopt(agent(input_guardrails=[homework]), unmetered=["homework"]).name == "desk"
