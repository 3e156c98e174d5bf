"""`adopt`: another framework's agent as an `Agent`."""

import asyncio
import importlib
from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from swarm.adapters import changed_deps
from swarm.adapters.adapter import Adapter
from swarm.adapters.borrowed import borrowed, signature
from swarm.adapters.parts import ForeignModel, ForeignTool
from swarm.adapters.stay import Stay
from swarm.core.messages import Call
from swarm.core.state.builtin_calls import BUILTINS
from swarm.definitions import schemas
from swarm.definitions.agent import Agent
from swarm.definitions.callables import Callee
from swarm.definitions.context import Context
from swarm.definitions.model import Model
from swarm.definitions.moves import finish
from swarm.definitions.tools import Tool, ToolOptions
from swarm.errors import ModelError
from swarm.records import data
from swarm_budgets import Price, SwarmError
from swarm_routing import did_you_mean

# By the package that an agent's class comes from.
_ADAPTERS = {"agents": "openai_agents", "pydantic_ai": "pydantic_ai", "langgraph": "langchain"}


def adopt(
    agent: object,
    name: str | None = None,
    *,
    effects: Mapping[str, str] | None = None,
    read_only: Collection[str] = (),
    tool_options: Mapping[str, ToolOptions] | None = None,
    price: Price | None = None,
    allow: Collection[str] = (),
    **options: Any,
) -> Agent:
    """An unchanged agent of openai-agents, pydantic-ai or LangChain's `create_agent`, or any `Adapter`, as a peer.

    `effects`, `read_only` and `tool_options` say of its tools what `@tool` would. `price` is that of its models, if it
    is not published. `allow` names the doubtful parts that you accept. The rest are `Agent`'s.
    """
    try:
        adapter = agent if isinstance(agent, Adapter) else _adapter_for(agent)
        name = name or adapter.name
        if not name:
            raise SwarmError("its agent has no name. Give it name=.")
        for option in options.keys() & {"run", "router", "remote", "for_model"}:
            raise SwarmError(f"its framework decides what it does. Leave {option}= out.")
        if price is not None and not isinstance(price, Price):
            raise SwarmError(f"price={price!r}. Give Price(input, output), in dollars per million tokens.")
        adopted = _Adopted(adapter, price, _names(allow))
        tools = adopted.tools(effects or {}, _names(read_only), tool_options or {})
    except SwarmError as error:
        raise SwarmError(f"adopt({name or type(agent).__name__!r}): {error}") from None
    given = options.pop("tools", ())
    defaults = {"description": adapter.description, "output": adapter.output, "model": adopted.first_model}
    tools += [given] if callable(given) else given
    return Agent(name, tools=tools, run=adopted.run, for_model=True, **defaults | options)


def _names(given: Collection[str]) -> Collection[str]:
    return [given] if isinstance(given, str) else given


def _adapter_for(agent: object) -> Adapter:
    for kind in type(agent).__mro__:
        if module := _ADAPTERS.get(kind.__module__.partition(".")[0]):
            try:
                adapter: Adapter = importlib.import_module(f"swarm.adapters.{module}").Adopted(agent)
            except ImportError as error:
                extra = module.replace("_", "-")
                raise SwarmError(f"{error}. Install peer-swarm[{extra}], for a release that is supported.") from None
            return adapter
    raise SwarmError("give an agent of openai-agents, pydantic-ai or LangChain's create_agent, or an Adapter.")


class _Adopted:
    def __init__(self, adapter: Adapter, price: Price | None, allowed: Collection[str]) -> None:
        self._adapter = adapter
        self._price = price
        self._allowed = allowed
        self._tools = list(adapter.tools())
        self._known: dict[object, Model] = {}
        for model in adapter.models():
            self._known[signature(model)] = self._borrow(model)
        self.first_model, *_ = self._known.values()
        for part, doubt in adapter.doubts():
            self._must_be_allowed(part, doubt)

    def _must_be_allowed(self, name: str, doubt: str) -> None:
        if name not in self._allowed:
            raise SwarmError(f"{name!r} {doubt}. Change it, or accept that with allow=[{name!r}].")

    def _borrow(self, model: ForeignModel) -> Model:
        """Those that it was adopted with are described once. Any other is for one call, and is not kept."""
        if model.client is None and model.kind == "provider":
            self._must_be_allowed(model.name, "has a client that may retry by itself, which the budget cannot count")
        return self._known.get(signature(model)) or borrowed(model, self._adapter, self._price)

    def tools(
        self, effects: Mapping[str, str], read_only: Collection[str], options: Mapping[str, ToolOptions]
    ) -> list[Tool]:
        known = [each.name for each in self._tools]
        if not isinstance(effects, Mapping):
            raise SwarmError(f"effects={effects!r}. Give each tool's effect, as in effects={{'send': 'email'}}.")
        for name in (*effects, *read_only, *options):
            if name not in known:
                raise SwarmError(f"its agent has no tool {name!r}. {did_you_mean(name, known)}")
        tools = []
        for each in self._tools:
            if each.name in BUILTINS:
                raise SwarmError(f"the runtime has a tool named {each.name!r} too. Rename the agent's.")
            chosen = each.options  # the same dict, so that its adapter can go by them
            chosen.update(options.get(each.name, ToolOptions()))
            if each.name in read_only:
                chosen["read_only"] = True
            if chosen.get("final") and self._adapter.checks_answers:
                raise SwarmError(f"{each.name!r} ends the turn, which would skip the agent's checks of its answers.")
            tools.append(_tool(each, effects.get(each.name), chosen))
        return tools

    async def run(self, ctx: Context) -> str | Call:
        adapter = self._adapter
        stay = Stay(ctx, [each.name for each in self._tools], self._borrow, adapter.checks_answers)
        answer = await adapter.run(stay)
        if isinstance(answer, Call):
            return answer
        if isinstance(stay.latest, ModelError):  # a framework may word that as an answer
            raise stay.latest
        if isinstance(answer, str) and (stay.latest is None or stay.latest.calls):
            return finish(
                answer, status="partial", gaps=[f"The framework of {ctx.agent} stopped it before its answer."]
            )
        if isinstance(answer, str):
            return answer
        return finish(data.encoded(answer).decode(), output=data.plain(answer))


def _tool(tool: ForeignTool, effect: str | None, options: ToolOptions) -> Tool:
    """Rules and approvals see the defaults too, since those are what the function gets."""
    schema: dict[str, Any] = {"type": "object", "properties": {}} | tool.schema
    check = schemas.from_json_schema(schema, tool.name)
    described = (each for each in schema["properties"].items() if isinstance(each[1], dict))
    defaults = {name: part["default"] for name, part in described if part.get("default") is not None}

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        return deepcopy(defaults) | check(arguments)

    async def run(_ctx: Context, **arguments: Any) -> Any:
        with changed_deps.kept(_ctx):
            return await tool.run(arguments, _ctx)

    def run_on_a_thread(_ctx: Context, **arguments: Any) -> Any:
        """The framework would give it a thread of its own, and the runtime could not tell when that had ended."""
        return asyncio.run(run(_ctx, **arguments))

    is_sync = tool.function is not None and not Callee(tool.function, f"Tool {tool.name!r}").is_async
    function = run_on_a_thread if is_sync else run
    return Tool(tool.name, tool.description, schema, function, validate, effect, options, stands_for=tool.function)
