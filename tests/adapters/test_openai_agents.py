import asyncio
from dataclasses import dataclass, field
from datetime import date

import pytest

from swarm import Budget, Constraint, Swarm, SwarmError, call, finish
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


async def test_answer_waits_for_a_write_whose_guardrail_is_slow(agents, agent, server):
    async def slow(_):
        await asyncio.sleep(1)
        return agents.ToolGuardrailFunctionOutput.allow()

    (_, refund, _), _, made = shop()
    original = agent(agents.function_tool(refund, tool_input_guardrails=[agents.tool_input_guardrail(slow)]))
    play(server, [[REFUND, finish("Refunded.")], "Refunded."])
    result = await Swarm([adopt(original, effects={"refund": "refund"})]).run("go")
    assert (result.status, made) == ("completed", [("refund", 1)])


@pytest.mark.parametrize("is_frozen_at_first", [True, False])
async def test_write_that_its_guardrail_stops_is_a_gap_also_after_an_approval(
    agents, agent, server, is_frozen_at_first
):
    frozen = [is_frozen_at_first]
    verdicts = {
        True: agents.ToolGuardrailFunctionOutput.reject_content("Frozen."),
        False: agents.ToolGuardrailFunctionOutput.allow(),
    }
    (_, refund, _), _, made = shop()
    check = agents.tool_input_guardrail(lambda _: verdicts[frozen[-1]])
    team = Swarm([adopt(agent(agents.function_tool(refund, tool_input_guardrails=[check], needs_approval=True)))])
    play(server, [REFUND, "Refunded."])
    result = await team.run("go")
    frozen.append(True)
    for pending in result.pending:
        result = await team.resume(result, {pending.id: True})
    assert (result.status, result.gaps, made) == ("partial", ["Not done: refund, since it was refused."], [])


async def test_what_a_tool_set_in_the_context_outlasts_an_approval(agents, agent, server):
    @dataclass
    class Bank:
        day: date | None = None
        accounts: list[str] = field(default_factory=list)

    paid = []

    def choose(context: agents.RunContextWrapper[Bank], account: str) -> str:
        """Choose the account to pay from."""
        context.context.accounts.append(account)
        context.context.day = date(2027, 1, 4)
        return "chosen"

    def pay(context: agents.RunContextWrapper[Bank]) -> str:
        """Pay."""
        paid.append(context.context)
        return "paid"

    team = Swarm([adopt(agent(choose, agents.function_tool(pay, needs_approval=True)))], deps=lambda: Bank())
    play(server, [call("choose", account="savings"), call("pay"), "Paid.", call("pay"), "Paid."])
    waiting = await team.run("go")
    waiting = await team.run("Again.", after=await team.resume(waiting, {waiting.pending[0].id: True}))
    await team.resume(waiting, {waiting.pending[0].id: True})
    assert paid == [Bank(date(2027, 1, 4), ["savings"]), Bank()]


async def test_input_guardrail_reads_the_latest_message_before_the_model_does(agents, agent, server):
    async def no_homework(_, __, text):
        await asyncio.sleep(0.2)
        return agents.GuardrailFunctionOutput(None, "homework" in text)

    team = Swarm([adopt(agent(input_guardrails=[agents.input_guardrail(no_homework)]))])
    play(server, ["It has shipped."])
    refused = await team.run("Do my homework.")
    assert (refused.status, server.bodies) == ("rejected", [])
    assert (await team.run("Where is my order?", after=refused)).status == "completed"


async def test_what_it_hides_of_results_and_errors_is_not_recorded(agents, agent, server):
    def profile() -> str:
        """Read the profile."""
        return "ssn 123-45-6789"

    def orders() -> str:
        """Read the orders."""
        raise ValueError("db login hunter2")

    hide = agents.tool_output_guardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("Withheld."))
    tools = (
        agents.function_tool(profile, tool_output_guardrails=[hide]),
        agents.function_tool(orders, failure_error_function=lambda *_: "Try later."),
    )
    play(server, [[call("profile"), call("orders")], "Done."])
    result = await Swarm([adopt(agent(*tools))]).run("go")
    assert result.status == "completed"
    assert [text for text in ("6789", "hunter2", "Withheld.", "Try later.") if text in result.to_json()] == [
        "Withheld.",
        "Try later.",
    ]


def test_what_cannot_be_bounded_is_refused_by_name(agents, agent):
    judge = agent(name="judge")

    @agents.input_guardrail
    async def homework(context, _, text):
        return agents.GuardrailFunctionOutput(await agents.Runner.run(judge, text), False)

    async def research(questions: list[str]) -> list:
        """Ask another agent each of these."""
        return await asyncio.gather(*(agents.Runner.run(judge, each) for each in questions))

    for name, original in {
        "'research' seems to call a model": agent(research),
        "handoff to 'judge'": agent(handoffs=[judge]),
        "WebSearchTool": agent(agents.WebSearchTool()),
        "agent behind its tool 'second_opinion'": agent(judge.as_tool("second_opinion", "Ask.")),
        "stored at the provider": agent(prompt={"id": "p"}),
        "setting 'n'": agent(model_settings=agents.ModelSettings(extra_args={"n": 3})),
        r"allow=\['homework'\]": agent(input_guardrails=[homework]),
    }.items():
        with pytest.raises(SwarmError, match=name):
            adopt(original)
    assert adopt(agent(input_guardrails=[homework]), allow=["homework"]).name == "desk"
