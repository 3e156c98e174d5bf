from dataclasses import dataclass
from typing import Annotated

import pytest

from swarm import Budget, Constraint, Swarm, SwarmError, call
from swarm.adapters import adopt
from tests.adapters.frameworks import agent_of, model_of, play, shop
from tests.servers.provider import Failure

REFUND = call("refund", order_id="1042", amount=1)


@pytest.fixture
def middleware():
    from langchain.agents import middleware

    return middleware


@pytest.fixture
def agent(server):
    return lambda *tools, **options: agent_of("langchain", model_of("langchain", server.url), tools, **options)


async def test_its_middleware_runs_in_the_order_given_sync_or_async(middleware, agent, server):
    seen = []

    def layer(name):
        class Layer(middleware.AgentMiddleware):
            def before_agent(self, state, runtime):
                seen.append(f"{name} begins")

            def wrap_tool_call(self, request, handler):
                seen.append(f"{name} tool")
                return handler(request)

        Layer.__name__ = name
        return Layer()

    @middleware.wrap_tool_call
    async def between(request, handler):
        seen.append("between tool")
        return await handler(request)

    @middleware.dynamic_prompt
    def prompt(request):
        return "Be brief."

    tools, declared, made = shop()
    original = agent(*tools, middleware=[layer("Z"), between, prompt, layer("A")])
    play(server, [REFUND, "Done."])
    await Swarm([adopt(original, **declared, allow=["Z", "between", "A"])]).run("go")
    assert (seen, len(made)) == (["Z begins", "A begins", "Z tool", "between tool", "A tool"], 1)
    assert "Be brief." in str(server.bodies[0])


async def test_deps_are_its_context_and_its_store_is_kept(agent, server):
    from langchain.tools import ToolRuntime
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.store.memory import InMemoryStore

    @dataclass
    class Customer:
        name: str

    def whoami(runtime: ToolRuntime[Customer]) -> str:
        """Say who asks."""
        return f"{runtime.context.name} of {runtime.store.get(('towns',), 'Ada').value['town']}"

    store = InMemoryStore()
    store.put(("towns",), "Ada", {"town": "Leeds"})
    original = agent(whoami, context_schema=Customer, store=store, checkpointer=InMemorySaver())
    play(server, [call("whoami"), "Done."])
    result = await Swarm([adopt(original, read_only=["whoami"])], deps=Customer).run("go", context="Ada")
    assert result.contract.value("whoami") == "Ada of Leeds"


async def test_human_in_the_loop_becomes_an_approval(middleware, agent, server):
    tools, declared, made = shop()
    team = Swarm([adopt(agent(*tools, middleware=[middleware.HumanInTheLoopMiddleware({"refund": True})]), **declared)])
    play(server, [REFUND, "Done."])
    waiting = await team.run("go")
    assert (waiting.pending[0].tool, made) == ("refund", [])
    assert (await team.resume(waiting, {waiting.pending[0].id: True})).answer == "Done."


async def test_its_retries_and_fallbacks_are_counted(middleware, agent, server):
    second = middleware.ModelFallbackMiddleware(model_of("langchain", server.url, name="second"))
    again = middleware.ModelRetryMiddleware(max_retries=5, initial_delay=0, retry_on=(Exception,))
    play(server, [Failure(404)] * 9)
    result = await Swarm([adopt(agent(middleware=[again, second]))]).run("go", budget=Budget(calls=3))
    assert (result.stopped_by, [body["model"] for body in server.bodies]) == (
        "calls",
        ["test-model", "second", "test-model"],
    )


async def test_return_direct_ends_the_turn_only_if_the_tool_ran(agent, server):
    from langchain.tools import tool

    (_, refund, _), _, _ = shop()
    team = Swarm([adopt(agent(tool(refund, return_direct=True)), effects={"refund": "refund"})])
    play(server, [REFUND, REFUND, "I may not."])
    assert (await team.run("go")).answer == "receipt 77"
    assert (await team.run("go", constraints=[Constraint("No refunds", ["refund"])])).answer == "I may not."


async def test_answer_that_its_middleware_wrote_for_a_failure_or_a_limit_is_not_completed(middleware, agent, server):
    tools, declared, _ = shop()
    again = middleware.ModelRetryMiddleware(max_retries=1, initial_delay=0, retry_on=(Exception,))
    play(server, [Failure(404), Failure(404), call("find_order", order_id="1")])
    failed = await Swarm([adopt(agent(middleware=[again]))]).run("go")
    stopped = await Swarm(
        [adopt(agent(*tools, middleware=[middleware.ModelCallLimitMiddleware(run_limit=1)]), **declared)]
    ).run("go")
    assert (failed.status, "does not know the model" in failed.gaps[0], stopped.status) == ("failed", True, "partial")


async def test_tool_has_the_graphs_config_and_its_result_stays_data(agent, server):
    from langchain_core.runnables import RunnableConfig
    from pydantic import BaseModel

    class Payee(BaseModel):
        iban: str

    def payees(config: RunnableConfig) -> list[Payee]:
        """List the payees."""
        return [Payee(iban=config["configurable"]["iban"])]

    play(server, [call("payees"), "Done."])
    result = await Swarm([adopt(agent(payees).with_config(configurable={"iban": "DE02"}))]).run("go")
    assert result.contract.value("payees") == [{"iban": "DE02"}]


async def test_fake_model_is_scripted():
    from langchain_core.language_models import GenericFakeChatModel

    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    result = await Swarm([adopt(agent_of("langchain", Fake(messages=iter(["Hello."]))))]).run("go")
    assert (result.answer, result.usage.calls, result.trace.start.roster.scripted) == ("Hello.", 1, True)


def test_what_cannot_be_bounded_is_refused_by_name(middleware, agent, server):
    from langchain.tools import InjectedState
    from langchain_core.language_models import SimpleChatModel
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    judge = model_of("langchain", server.url)

    def hand_off() -> Command:
        """Go elsewhere."""

    def history(state: Annotated[dict, InjectedState]) -> str:
        """Read the graph's state."""

    @middleware.after_model
    def review(state, runtime):
        judge.invoke("Is it safe?")

    summarising = judge | str

    def summarise(text: str) -> str:
        """Ask a chain."""
        return summarising.invoke(text)

    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    members = {"__module__": "langchain_acme", "_llm_type": property(str), "_call": lambda *_: ""}
    by_hand = StateGraph(MessagesState).add_node("a", lambda _: {}).add_edge(START, "a").compile()
    for name, original in {
        "provider's tool 'web_search'": agent({"type": "web_search"}),
        "'hand_off' makes of its graph": agent(hand_off),
        "'history' makes of its graph": agent(history),
        "SummarizationMiddleware": agent(middleware=[middleware.SummarizationMiddleware(judge)]),
        "'summarise' seems to call a model": agent(summarise),
        "'confirm' makes of its graph": agent(confirm),
        "PIIMiddleware": agent(middleware=[middleware.PIIMiddleware("email")]),
        "thread_limit": agent(middleware=[middleware.ToolCallLimitMiddleware(thread_limit=1)]),
        "may change a tool's result": agent(middleware=[middleware.wrap_tool_call(lambda call, run: run(call))]),
        "interrupt": agent(interrupt_before=["model"]),
        "setting 'n'": agent_of("langchain", model_of("langchain", server.url, n=2)),
        r"allow=\['review'\]": agent(middleware=[review]),
        r"may retry by itself.*allow=\['Acme'\]": agent_of("langchain", type("Acme", (SimpleChatModel,), members)()),
        "not as create_agent makes it": by_hand,
    }.items():
        with pytest.raises(SwarmError, match=name):
            adopt(original)
