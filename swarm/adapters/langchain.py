"""The adapter for LangChain's `create_agent`: the same graph, built again with our middleware innermost."""

import asyncio
import re
from collections.abc import Iterator
from copy import copy
from functools import partial, partialmethod
from inspect import signature
from typing import Any

from langchain.agents import create_agent, middleware
from langchain_core import messages
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from swarm.adapters.adapter import Adapter
from swarm.adapters.borrowed import without_retries
from swarm.adapters.langchain_graph import parts_of
from swarm.adapters.naming import names
from swarm.adapters.parts import (
    CALLS_A_MODEL,
    SEES_RESULTS,
    ForeignModel,
    ForeignTool,
    framed,
    kind_of,
    refuse,
)
from swarm.adapters.stay import Stay
from swarm.calling.user_call import call_user
from swarm.core.messages import Call, Native, Reply, Request
from swarm.definitions.context import Context
from swarm.definitions.model import OnText
from swarm.definitions.tools import ToolOptions
from swarm.errors import ToolError, describe
from swarm.models.connections import sdk_of
from swarm.models.failures import cut_short
from swarm.models.files import as_base64
from swarm.models.hosted import count
from swarm.records.replies import stop_named
from swarm_budgets import Usage
from swarm_contracts import Attachment

# The library's own middleware that makes no call by itself. The first kind leaves the model's answers alone too.
_QUIET = (
    "ModelCallLimitMiddleware", "ToolCallLimitMiddleware", "ModelFallbackMiddleware", "ModelRetryMiddleware",
    "ToolRetryMiddleware", "ToolErrorMiddleware", "ContextEditingMiddleware", "HumanInTheLoopMiddleware",
)  # fmt: skip
_GOVERNED = (*_QUIET, "ModelRefusalMiddleware")
_ON_ANSWERS = ("after_model", "after_agent", "wrap_model_call")
_HOOKS = (*_ON_ANSWERS, "before_model", "before_agent", "wrap_tool_call")
_OF_THE_GRAPH = re.compile(r"\bInjectedToolCallId\b|-> .*\bCommand\b")  # in a tool's signature
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_CLIENTS = ("root_async_client", "_async_client")  # ChatOpenAI's and ChatAnthropic's


class Adopted(Adapter):
    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._parts = parts = parts_of(graph)
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            raise refuse("An interrupt of its graph", "Give the tools approval in tool_options instead.")
        for each in parts.middleware:
            if type(each).__name__ in middleware.__all__ and type(each).__name__ not in _GOVERNED:
                raise refuse(f"Its {type(each).__name__}", "Build the agent without it.")
            if vars(each).get("thread_limit"):
                raise refuse(f"The thread_limit of {each.name}", "Give a conversation_budget, or a Constraint(times=).")
        self._tools = list(map(_function_tool, parts.tools))
        self._people = [each for each in parts.middleware if isinstance(each, middleware.HumanInTheLoopMiddleware)]
        self.name = None if graph.name == "LangGraph" else graph.name
        loud = (each for each in parts.middleware if type(each).__name__ not in _QUIET)
        self.checks_answers = bool(parts.response_format) or any(_hooks(each, _ON_ANSWERS) for each in loud)
        if parts.response_format and isinstance(parts.response_format.schema, type):
            self.output = parts.response_format.schema

    def tools(self) -> Iterator[ForeignTool]:
        for tool in self._tools:
            options = ToolOptions(final=True) if tool.return_direct else ToolOptions()
            if any(tool.name in each.interrupt_on for each in self._people):
                options["approval"] = True
            run = partial(_run_tool, _alone(tool, self._graph), tool.name)
            schema = convert_to_openai_tool(tool)["function"].get("parameters", {})
            yield ForeignTool(tool.name, tool.description, schema, run, _function(tool), options)

    def models(self) -> list[ForeignModel]:
        others = (
            each.models for each in self._parts.middleware if isinstance(each, middleware.ModelFallbackMiddleware)
        )
        return [_described(model, {}) for models in ([self._parts.model], *others) for model in models]

    def doubts(self) -> Iterator[tuple[str, str]]:
        own = [each for each in self._parts.middleware if type(each).__name__ not in _GOVERNED]
        parts = [(tool.name, _function(tool)) for tool in self._tools]
        parts += [(each.name, _hooks(each, _HOOKS)) for each in own]
        yield from ((name, CALLS_A_MODEL) for name, part in parts if names(part, BaseChatModel, Pregel))
        yield from ((each.name, SEES_RESULTS) for each in own if _hooks(each, ("wrap_tool_call",)))

    async def complete(self, request: Request) -> Reply:
        asked = [("system", request.instructions), *((each.role, each.text) for each in request.messages)]
        return await _Governed(self._parts.model, None).send(asked, request.max_output_tokens, None)

    async def run(self, stay: Stay) -> Any:
        parts = self._parts
        tools = [tool.model_copy(update={"return_direct": False}) for tool in self._tools]
        tools += [
            StructuredTool(name=each.name, description=each.description, args_schema=each.schema) for each in stay.tools
        ]
        graph = create_agent(
            parts.model,
            tools,
            system_prompt=parts.system_message,
            middleware=[*(_as_async(each) for each in parts.middleware if each not in self._people), _Governing(stay)],
            response_format=parts.response_format,
            state_schema=self._graph.builder.state_schema,
            context_schema=self._graph.context_schema,
            store=self._graph.store,
            name=self.name,
        )
        content: Any = stay.text
        if stay.files:
            content = [{"type": "text", "text": stay.text}, *map(_block, stay.files)]
        asked: Any = {"messages": [messages.HumanMessage(content)]}
        state = await graph.ainvoke(asked, self._graph.config, context=stay.ctx.deps)
        if "__interrupt__" in state:
            raise refuse("An interrupt of its graph", "Give the tools approval in tool_options instead.")
        if state.get("structured_response") is not None:
            return state["structured_response"]
        last = state["messages"][-1]
        return str(last.text) if isinstance(last, messages.AIMessage) else ""


def _block(file: Attachment) -> dict[str, str]:
    block = {"type": "image", "base64": as_base64(file), "mime_type": file.media_type}
    return (
        block if file.media_type.startswith("image/") else block | {"type": "file", "filename": file.name or "file.pdf"}
    )


# Tools.


def _function_tool(tool: Any) -> BaseTool:
    if not isinstance(tool, BaseTool):
        raise refuse(
            f"The provider's tool {tool.get('type') or tool.get('name')!r}", "Call such a service from a tool."
        )
    injected = ToolNode([tool])._injected_args[tool.name]
    if (
        injected.state
        or names(_function(tool), Command, interrupt)
        or _OF_THE_GRAPH.search(str(signature(_function(tool))))
    ):
        raise _not_of_the_graph(tool.name)
    return tool


def _not_of_the_graph(name: str) -> Exception:
    way_out = "A tool runs outside the graph. Use routes= to hand off, approval to ask, and the context for values."
    return refuse(f"The use that {name!r} makes of its graph", way_out)


def _function(tool: BaseTool) -> Any:
    """The one that an async call runs."""
    own = vars(tool).get("coroutine") or vars(tool).get("func")
    return own or (tool._run if type(tool)._arun is BaseTool._arun else tool._arun)


def _alone(tool: BaseTool, graph: Any) -> Any:
    """A graph of its own, which gives a tool the context and the store, and leaves its result as it was returned."""
    raising = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    async def run(request: Any, _: object) -> messages.ToolMessage:
        arguments = node._inject_tool_args(request.tool_call, request.runtime, tool)["args"]
        try:
            raising._parse_input(dict(arguments), request.tool_call["id"])
        except ValidationError as error:
            raise ToolError(describe(error)) from None
        value = await raising.ainvoke(arguments, request.runtime.config)
        return messages.ToolMessage("", tool_call_id=request.tool_call["id"], artifact=[value])

    node = ToolNode([tool], awrap_tool_call=run, handle_tool_errors=False)
    alone = StateGraph(MessagesState, graph.context_schema).add_node(node).add_edge(START, "tools")
    return alone.compile(store=graph.store).with_config(graph.config)


async def _run_tool(alone: Any, name: str, arguments: dict[str, Any], ctx: Context) -> Any:
    asked = messages.AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": ctx.idempotency_key or name}])
    try:
        result = (await alone.ainvoke({"messages": [asked]}, context=ctx.deps))["messages"][-1]
    except ToolException as error:
        raise ToolError(str(error)) from None
    if not isinstance(result, messages.ToolMessage) or isinstance(result.artifact[0], Command):
        raise _not_of_the_graph(name)
    return result.artifact[0]


# Middleware.


def _hooks(each: Any, hooks: tuple[str, ...]) -> list[Any]:
    both = (*hooks, *(f"a{name}" for name in hooks))
    base = middleware.AgentMiddleware
    return [getattr(each, name) for name in both if getattr(type(each), name) is not getattr(base, name)]


def _as_async(each: Any) -> Any:
    """An agent that was only ever invoked synchronously may have wrappers that LangChain would not await."""
    base = middleware.AgentMiddleware
    bridges = {
        f"a{name}": partialmethod(_on_a_thread, name)
        for name in ("wrap_model_call", "wrap_tool_call")
        if _hooks(each, (name,)) and getattr(type(each), f"a{name}") is getattr(base, f"a{name}")
    }
    if not bridges:
        return each
    bridged = copy(each)
    bridged.__class__ = type(type(each).__name__, (type(each),), bridges)
    return bridged


async def _on_a_thread(each: Any, name: str, request: Any, handler: Any) -> Any:
    loop = asyncio.get_running_loop()

    def handle(request: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(handler(request), loop).result()

    return await call_user(getattr(each, name), request, handle)


class _Governing(middleware.AgentMiddleware[Any, Any]):
    def __init__(self, stay: Stay) -> None:
        self._stay = stay

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        own = request.system_message.content if request.system_message else ""
        content: Any = "\n".join(filter(None, (self._stay.instructions, own))) if isinstance(own, str) else None
        system = messages.SystemMessage(content or [{"type": "text", "text": self._stay.instructions}, *own])
        return await handler(request.override(model=_Governed(request.model, self._stay), system_message=system))

    async def awrap_tool_call(self, request: Any, handler: Any) -> messages.ToolMessage:
        call = request.tool_call
        result = await self._stay.call(call["name"], call["args"], call["id"])
        status = "success" if result.ok else "error"
        return messages.ToolMessage(result.text, tool_call_id=call["id"], name=call["name"], status=status)


# Models.


def _client_of(model: Any) -> tuple[str, Any]:
    """With the name of its attribute."""
    clients = ((name, getattr(model, name, None)) for name in _CLIENTS)
    return next(((name, client) for name, client in clients if sdk_of(client)), ("", None))


def _described(model: Any, options: dict[str, Any]) -> ForeignModel:
    if not isinstance(model, BaseChatModel):
        raise refuse(f"A {type(model).__name__} as its model", "Give create_agent the chat model itself.")
    settings = vars(model) | options
    bases = tuple(each.__module__ for each in BaseChatModel.__mro__)
    kind = kind_of(model, scripted=("langchain_core.language_models.fake",), library="langchain_", bases=bases)
    name = settings.get("model_name") or settings.get("model") or settings.get("model_id") or type(model).__name__
    cap = next(filter(None, map(settings.get, _CAPS)), None)
    api: Any = "responses" if settings.get("use_responses_api") else "chat"
    return ForeignModel(str(name), _client_of(model)[1], api, cap, settings, kind)


class _Governed:
    """Passes for the model while the graph chooses how to ask for its output, and then for that model with tools."""

    def __init__(self, model: Any, stay: Stay | None, tools: Any = (), options: dict[str, Any] | None = None) -> None:
        self._model = model
        self._stay = stay
        self._tools = tools
        self._options = options or {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def bind_tools(self, tools: Any = (), **options: Any) -> "_Governed":
        return _Governed(self._model, self._stay, tools, options)

    bind = bind_tools

    async def ainvoke(self, history: list[messages.BaseMessage]) -> messages.BaseMessage:
        assert self._stay
        for tool in self._tools:
            if not isinstance(tool, BaseTool):
                _function_tool(tool)
        said = [(each.content, each.additional_kwargs, getattr(each, "tool_calls", None)) for each in history]
        asked = [framed(said), list(map(convert_to_openai_tool, self._tools)), self._options.get("response_format")]
        reply = await self._stay.model_call(_described(self._model, self._options), asked, partial(self.send, history))
        if reply.native:
            message = messages.messages_from_dict([reply.native.data])[0]
            message.id = None  # the graph would put it in the place of an earlier reply with the same id
            return message
        calls = [{"name": call.name, "args": call.arguments, "id": call.id} for call in reply.calls]
        return messages.AIMessage(reply.text, tool_calls=calls)

    async def send(self, history: list[Any], cap: int, on_text: OnText | None) -> Reply:
        model = self._bound(cap)
        message: Any = None
        if on_text is None:
            message = await model.ainvoke(history)
        else:
            chunks = []
            async for chunk in model.astream(history):
                await on_text(str(chunk.text))
                chunks.append(chunk)
            message = messages.message_chunk_to_message(chunks[0] + chunks[1:])
        calls = [Call(each["name"], each["args"], each["id"]) for each in message.tool_calls]
        calls += [Call(each["name"] or "", each["args"] or "", each["id"]) for each in message.invalid_tool_calls]
        about = message.response_metadata
        reason = about.get("finish_reason") or about.get("stop_reason") or about.get("status")
        if reason is None and _client_of(self._model)[1]:
            raise cut_short()
        used = message.usage_metadata
        cached = count(used, "input_token_details", "cache_read"), count(used, "input_token_details", "cache_creation")
        usage = Usage(count(used, "input_tokens"), count(used, "output_tokens"), *cached)
        stop = "length" if reason == "incomplete" else stop_named(reason) or "end"
        return Reply(str(message.text), calls, usage, stop, Native("langchain", messages.message_to_dict(message)))

    def _bound(self, cap: int) -> Any:
        """A copy that makes one attempt within the cap, and reports its usage."""
        fields = type(self._model).model_fields
        options = {name: value for name, value in self._options.items() if name not in _CAPS}
        changes: dict[str, Any] = {name: cap for name in _CAPS if name in fields}
        if not changes:
            options["max_tokens"] = cap
        if "stream_usage" in fields:
            changes["stream_usage"] = True
        model = self._model.model_copy(update=changes) if changes else self._model
        attribute, client = _client_of(model)
        if client:
            vars(model)[attribute] = client = without_retries(client)
            if sdk_of(client) == "openai":
                vars(model)["async_client"] = client.chat.completions
        return model.bind_tools(self._tools, **options) if self._tools else model.bind(**options)
