"""The adapter for pydantic-ai: one capability, innermost in the run, that wraps its models and runs no tool."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from inspect import isroutine
from typing import Any, Self, get_origin

import pydantic_ai as pai
from pydantic import ValidationError
from pydantic_ai import capabilities, exceptions, messages, models, toolsets
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from swarm.adapters.adapter import Adapter
from swarm.adapters.naming import methods_of, names
from swarm.adapters.parts import (
    CALLS_A_MODEL,
    SEES_RESULTS,
    ForeignModel,
    ForeignTool,
    as_offered,
    kind_of,
    refuse,
)
from swarm.adapters.stay import Stay
from swarm.core.messages import Call, Native, Reply, Request, Stop
from swarm.definitions.context import Context
from swarm.definitions.model import OnText
from swarm.definitions.tools import ToolOptions
from swarm.errors import ModelError, ToolError, describe
from swarm.models.connections import CLOSE, sdk_of
from swarm.models.failures import cut_short
from swarm.records import data
from swarm_budgets import SwarmError, Usage
from swarm_contracts import Attachment

# The library's own capabilities that make no call by themselves. The first kind leave the model's answers alone too.
_QUIET = (
    "ToolSearch", "PendingMessageDrainCapability", "Instrumentation", "Thinking", "Caching", "ProcessHistory",
    "PrepareTools", "ReinjectSystemPrompt", "ModelInstructions", "ModelFallback", "RetryOnModelErrors", "SelectModel",
    "IncludeToolReturnSchemas", "SetToolMetadata", "RaiseContentFilterError", "UseThreadExecutor",
)  # fmt: skip
_GOVERNED = (*_QUIET, "Hooks", "PrepareOutputTools", "ProcessEventStream")
_ON_RESULTS = frozenset(("after_tool_execute", "wrap_tool_execute", "on_tool_execute_error", "get_wrapper_toolset"))
_STOPS: dict[object, Stop] = {"length": "length", "content_filter": "refusal"}
_SCRIPTED = ("pydantic_ai.models.test", "pydantic_ai.models.function")


class Adopted(Adapter):
    def __init__(self, agent: pai.Agent[Any, Any]) -> None:
        if not isinstance(agent, pai.Agent):
            raise refuse(f"A {type(agent).__name__}", "Give the pydantic_ai.Agent itself.")
        self._agent = agent
        self._model = _model_of(agent)
        self.name = agent.name
        self.description = agent.description or ""
        self._capabilities: list[Any] = []
        agent.root_capability.apply(self._capabilities.append)
        kinds = [type(each) for each in self._capabilities]
        for kind in kinds:
            if kind.__module__.startswith("pydantic_ai") and kind.__name__ not in _GOVERNED:
                raise refuse(f"Its capability {kind.__name__}", "Remove it. Call a service from a function tool.")
        self._toolsets = list(map(_function_toolset, agent.toolsets))
        self._tools = {name: tool for toolset in self._toolsets for name, tool in toolset.tools.items()}
        _refuse_output_functions(agent.output_type)
        is_quiet = all(kind.__name__ in _QUIET for kind in kinds)
        self.checks_answers = agent.output_type is not str or bool(agent._output_validators) or not is_quiet
        if agent.output_type is not str and (
            isinstance(agent.output_type, type) or get_origin(agent.output_type) is list
        ):
            self.output = agent.output_type

    def tools(self) -> Iterator[ForeignTool]:
        timeouts = {name: toolset.timeout for toolset in self._toolsets for name in toolset.tools}
        for tool in self._tools.values():
            options = ToolOptions(approval=True) if tool.requires_approval else ToolOptions()
            if timeout := tool.timeout or timeouts[tool.name]:
                options["timeout"] = timeout
            schema = tool.function_schema.json_schema
            yield ForeignTool(
                tool.name,
                tool.description or "",
                schema,
                partial(self._run_tool, tool, options),
                tool.function,
                options,
            )

    async def _run_tool(
        self, tool: pai.Tool[Any], options: ToolOptions, arguments: dict[str, Any], ctx: Context
    ) -> Any:
        context = pai.RunContext(
            deps=ctx.deps,
            model=self._model,
            usage=pai.RunUsage(),
            agent=self._agent,
            prompt=ctx.contract.task or ctx.contract.goal,
            tool_name=tool.name,
            tool_call_id=ctx.idempotency_key,
            tool_call_approved=options.get("approval") is True,
        )
        try:
            valid = tool.function_schema.validator.validate_json(data.encoded(arguments))
        except ValidationError as error:
            raise ToolError(describe(error)) from None
        try:
            value = await tool.function_schema.call(valid, context)
        except (pai.ModelRetry, exceptions.ToolFailed) as error:
            raise ToolError(str(error)) from None
        except (pai.ApprovalRequired, pai.CallDeferred) as error:
            raise ToolError(
                f"it raised {type(error).__name__}. Give it approval=True in adopt's tool_options."
            ) from None
        if isinstance(value, pai.ToolReturn) and value.content:
            more = [value.content] if isinstance(value.content, str) else value.content
            return list(map(_as_ours, (value.return_value, *more)))
        return _as_ours(value.return_value if isinstance(value, pai.ToolReturn) else value)

    def models(self) -> list[ForeignModel]:
        settings = self._agent.model_settings
        return [_described(each, None if callable(settings) else settings) for each in _leaves(self._model)]

    def doubts(self) -> Iterator[tuple[str, str]]:
        parts: list[tuple[str, object]] = [(name, tool.function) for name, tool in self._tools.items()]
        parts += [(each.function.__name__, each.function) for each in self._agent._output_validators]
        parts += [(type(each).__name__, [each, *methods_of(each)]) for each in self._capabilities]
        yield from ((name, CALLS_A_MODEL) for name, part in parts if names(part, pai.Agent))
        for each in self._capabilities:
            is_hooks = isinstance(each, capabilities.Hooks)
            hooks = each._registry if is_hooks else [method.__name__ for method in methods_of(each)]
            if not _ON_RESULTS.isdisjoint(hooks):
                yield type(each).__name__, SEES_RESULTS

    async def complete(self, request: Request) -> Reply:
        asked = [
            messages.ModelResponse([messages.TextPart(each.text)])
            if each.role == "assistant"
            else messages.ModelRequest.user_text_prompt(each.text, instructions=request.instructions)
            for each in request.messages
        ]
        model = _leaves(self._model)[0]
        return await _send(model, asked, None, models.ModelRequestParameters(), request.max_output_tokens, None)

    async def run(self, stay: Stay) -> Any:
        added = [pai.Tool.from_schema(_never, spec.name, spec.description, spec.schema) for spec in stay.tools]
        files = [pai.BinaryContent(file.data, media_type=file.media_type) for file in stay.files]
        try:
            result = await self._agent.run(
                [stay.text, *files] if files else stay.text,
                instructions=stay.instructions,
                deps=stay.ctx.deps,
                toolsets=[toolsets.FunctionToolset(added)],
                capabilities=[_Governing(stay, self._tools)],
                usage_limits=pai.UsageLimits(request_limit=None),
                infer_name=False,
            )
        except* exceptions.ModelAPIError as failures:  # one for each model of a chain
            raise ModelError(str(failures.exceptions[-1])) from None
        return result.output


def _as_ours(value: object) -> object:
    return Attachment(value.data, value.media_type) if isinstance(value, pai.BinaryContent) else value


def _never(**_: Any) -> None:
    raise AssertionError("the runtime answers its own tools")


def _model_of(agent: pai.Agent[Any, Any]) -> models.Model:
    if agent.model is None:
        raise SwarmError("its agent has no model. Give it one where it is made.")
    try:
        return models.infer_model(agent.model)
    except Exception as error:
        raise SwarmError(f"its model cannot be set up: {describe(error)}") from None


def _function_toolset(toolset: Any) -> toolsets.FunctionToolset[Any]:
    if not isinstance(toolset, toolsets.FunctionToolset):
        way_out = "Its tools must be known beforehand: use a FunctionToolset, or give adopt tools=McpTools(...)."
        raise refuse(f"Its toolset {toolset.label}", way_out)
    for tool in toolset.tools.values():
        if tool.defer_loading:
            raise refuse(f"The search for its tool {tool.name!r}", "Give it without defer_loading.")
    return toolset


def _refuse_output_functions(output: Any) -> None:
    """One is a tool that the run would not see."""
    if isroutine(output):
        raise refuse(f"Its output function {output.__name__!r}", "Make it a tool, with final=True in tool_options.")
    if isinstance(output, list | tuple):
        parts = list(output)
    elif isinstance(output, pai.ToolOutput):
        parts = [output.output]
    else:
        parts = [output.outputs] if isinstance(output, pai.NativeOutput | pai.PromptedOutput) else []
    for part in parts:
        _refuse_output_functions(part)


def _leaves(model: models.Model) -> list[models.Model]:
    if isinstance(model, FallbackModel):
        return [leaf for each in model.models for leaf in _leaves(each)]
    return _leaves(model.wrapped) if isinstance(model, WrapperModel) else [model]


def _client_of(model: models.Model) -> Any:
    client = model.provider and model.provider.client
    return client if sdk_of(client) else None


def _described(model: models.Model, settings: Any) -> ForeignModel:
    merged = {**(model.settings or {}), **(settings or {})}
    named = {name.removeprefix("openai_").removeprefix("anthropic_"): value for name, value in merged.items()}
    bases = ("pydantic_ai.models", "pydantic_ai.models._abstract")
    kind = kind_of(model, scripted=_SCRIPTED, library="pydantic_ai.", bases=bases)
    api: Any = "responses" if any(each.__name__ == "OpenAIResponsesModel" for each in type(model).__mro__) else "chat"
    return ForeignModel(model.model_name, _client_of(model), api, merged.get("max_tokens"), named, kind)


@dataclass
class _Governing(capabilities.AbstractCapability[Any]):
    stay: Stay
    own: dict[str, pai.Tool[Any]]

    def get_ordering(self) -> capabilities.CapabilityOrdering:
        return capabilities.CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: models.Model) -> models.Model:
        """Each model of a chain is wrapped by itself, so that each attempt is counted."""
        if not isinstance(model, FallbackModel | WrapperModel):
            return _Governed(model, self.stay)
        model = copy(model)
        if isinstance(model, FallbackModel):
            model.models = list(map(self.get_wrapper_model, model.models))
        else:
            model.wrapped = self.get_wrapper_model(model.wrapped)
        return model

    async def prepare_tools(self, ctx: Any, tool_defs: list[pai.ToolDefinition]) -> list[pai.ToolDefinition]:
        """Approvals are now the runtime's."""
        return [replace(each, kind="function") if each.kind == "unapproved" else each for each in tool_defs]

    def get_wrapper_toolset(self, toolset: toolsets.AbstractToolset[Any]) -> toolsets.AbstractToolset[Any]:
        """Not `wrap_tool_execute`, within which the hooks of other capabilities would be left out."""
        return _StandIns(toolset, self.stay, self.own)


@dataclass
class _StandIns(toolsets.WrapperToolset[Any]):
    stay: Stay
    own: dict[str, pai.Tool[Any]]

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: pai.RunContext[Any], tool: Any) -> str:
        arguments = tool_args
        if name in self.own:
            schema = self.own[name].function_schema
            replies = (each for each in reversed(ctx.messages) if isinstance(each, messages.ModelResponse))
            given = next(
                call.args_as_dict() for call in next(replies).tool_calls if call.tool_call_id == ctx.tool_call_id
            )
            if _yields(schema.validator, given, tool_args):  # no hook has changed them, and they are validated again
                arguments = given
            elif schema.single_arg_name:
                arguments = tool_args[schema.single_arg_name]
        return (await self.stay.call(name, data.plain(arguments), ctx.tool_call_id)).text


def _yields(validator: Any, given: dict[str, Any], validated: dict[str, Any]) -> bool:
    try:
        return bool(validator.validate_json(data.encoded(given)) == validated)
    except ValidationError:
        return False


class _Governed(WrapperModel):
    def __init__(self, wrapped: models.Model, stay: Stay) -> None:
        super().__init__(wrapped)
        self._stay = stay

    async def __aenter__(self) -> Self:
        """To leave a model closes its connections, which the runtime's own calls share."""
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    async def request(
        self, history: list[messages.ModelMessage], settings: Any, parameters: models.ModelRequestParameters
    ) -> messages.ModelResponse:
        for tool in parameters.native_tools:
            raise refuse(f"Its {type(tool).__name__}", "Call such a service from a function tool.")
        tools = [
            as_offered(each.name, each.description, each.parameters_json_schema)
            for each in (*parameters.function_tools, *parameters.output_tools)
        ]
        instructions = parameters.instruction_parts or getattr(history[-1], "instructions", None)
        asked = [instructions, [each.parts for each in history], tools, parameters.output_object]
        send = partial(_send, self.wrapped, history, settings, parameters)
        try:
            reply = await self._stay.model_call(_described(self.wrapped, settings), asked, send)
        except ModelError as error:  # as what its fallbacks wait for
            raise exceptions.ModelAPIError(self.model_name, str(error)) from None
        if reply.native:
            response = messages.ModelMessagesTypeAdapter.validate_json(data.encoded(reply.native.data))[0]
            assert isinstance(response, messages.ModelResponse)
            return response
        calls = [messages.ToolCallPart(call.name, call.arguments, call.id or "") for call in reply.calls]
        return messages.ModelResponse([messages.TextPart(reply.text), *calls] if reply.text else calls)

    @asynccontextmanager
    async def request_stream(
        self, history: list[messages.ModelMessage], settings: Any, parameters: Any, run_context: Any = None
    ) -> AsyncIterator[models.StreamedResponse]:
        response = await self.request(history, settings, parameters)
        yield models.CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)


async def _send(
    model: models.Model, history: Any, given: Any, parameters: Any, cap: int, on_text: OnText | None
) -> Reply:
    settings: Any = {**(model.settings or {}), **(given or {}), "max_tokens": cap}
    if _client_of(model):
        settings |= {"max_retries": 0, "extra_headers": settings.get("extra_headers", {}) | CLOSE}
    if on_text is None:
        response = await model.request(history, settings, parameters)
    else:
        async with model.request_stream(history, settings, parameters) as stream:
            async for event in stream:
                if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
                    await on_text(event.part.content)
                elif isinstance(event, messages.PartDeltaEvent) and isinstance(event.delta, messages.TextPartDelta):
                    await on_text(event.delta.content_delta)
        response = stream.get()
        if _client_of(model) and "finish_reason" not in (response.provider_details or {}):
            raise cut_short()
    used = response.usage
    return Reply(
        response.text or "",
        [Call(each.tool_name, each.args or {}, each.tool_call_id) for each in response.tool_calls],
        Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens),
        _STOPS.get(response.finish_reason, "end"),
        Native("pydantic-ai", messages.ModelMessagesTypeAdapter.dump_python([response], mode="json")),
    )
