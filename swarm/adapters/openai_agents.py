"""The adapter for openai-agents: a clone of the agent, with a `Model` around its own and stand-ins for its tools."""

from collections.abc import AsyncIterator, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import agents
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.tool import resolve_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types import responses

from swarm.adapters.adapter import Adapter
from swarm.adapters.borrowed import without_retries
from swarm.adapters.naming import methods_of, names
from swarm.adapters.parts import (
    CALLS_A_MODEL,
    ForeignModel,
    ForeignTool,
    as_offered,
    framed,
    kind_of,
    refuse,
)
from swarm.adapters.stay import Stay
from swarm.calling.user_call import call_user
from swarm.core import prompts
from swarm.core.messages import Native, Reply, Request
from swarm.definitions.context import Context
from swarm.definitions.model import OnText
from swarm.definitions.moves import finish
from swarm.definitions.tools import ToolOptions
from swarm.errors import ToolError, describe
from swarm.models import openai_responses
from swarm.models.connections import sdk_of
from swarm.models.failures import cut_short
from swarm.models.hosted import count
from swarm.records import data
from swarm_budgets import SwarmError, Usage

_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
)


class Adopted(Adapter):
    def __init__(self, agent: agents.Agent[Any]) -> None:
        if type(agent).__module__.startswith("agents.") and type(agent) is not agents.Agent:
            raise refuse(f"A {type(agent).__name__}", "Give an agents.Agent.")
        for handoff in agent.handoffs:
            name = handoff.agent_name if isinstance(handoff, agents.Handoff) else handoff.name
            raise refuse(f"Its handoff to {name!r}", "Adopt both, this one as clone(handoffs=[]), and add the route.")
        for server in agent.mcp_servers:
            raise refuse(f"Its MCP server {server.name!r}", "Remove it, and give adopt tools=McpTools(...).")
        if agent.prompt:
            raise refuse("A prompt that is stored at the provider", "Give it as instructions.")
        if callable(agent.tool_use_behavior):
            raise refuse("Its tool_use_behavior function", "Name the tools with StopAtTools.")
        self._agent = agent
        self._tools = list(map(_function_tool, agent.tools))
        self._model = _model_of(agent)
        self.name = agent.name
        self.description = agent.handoff_description or ""
        is_text = agent.output_type in (None, str)
        self.checks_answers = bool(agent.output_guardrails) or not is_text
        if not (is_text or isinstance(agent.output_type, agents.AgentOutputSchemaBase)):
            self.output = agent.output_type

    def tools(self) -> Iterator[ForeignTool]:
        behavior = self._agent.tool_use_behavior
        for tool in self._tools:
            options = ToolOptions()
            if tool.needs_approval:
                options["approval"] = tool.needs_approval is True or self._approval(tool)
            if tool.timeout_seconds:
                options["timeout"] = tool.timeout_seconds
            if behavior == "stop_on_first_tool" or (
                isinstance(behavior, dict) and tool.name in behavior["stop_at_tool_names"]
            ):
                options["final"] = True
            run = partial(self._run_tool, tool)
            function = getattr(tool, "__wrapped__", None)
            yield ForeignTool(tool.name, tool.description, tool.params_json_schema, run, function, options)

    def _approval(self, tool: agents.FunctionTool) -> Any:
        async def is_needed(_ctx: Context, **arguments: Any) -> bool:
            assert callable(tool.needs_approval)
            return bool(await call_user(tool.needs_approval, agents.RunContextWrapper(_ctx.deps), arguments, ""))

        return is_needed

    async def _run_tool(self, tool: agents.FunctionTool, arguments: dict[str, Any], ctx: Context) -> Any:
        """With what the agent hides of its errors and results, since the run records those and shows them again."""
        text = data.encoded(arguments).decode()
        call_id = ctx.idempotency_key or tool.name
        context = ToolContext(
            ctx.deps, tool_name=tool.name, tool_call_id=call_id, tool_arguments=text, agent=self._agent
        )
        try:
            value = await set_function_tool_failure_error_function(copy(tool), None).on_invoke_tool(context, text)
        except agents.ModelBehaviorError as error:  # the arguments did not pass its validation
            raise ToolError(error.message) from None
        except Exception as error:
            reword = resolve_function_tool_failure_error_function(tool)
            if reword is None or isinstance(error, SwarmError):
                raise
            kind = next(each for each in type(error).__mro__ if each.__module__ == "builtins" and _is_broad(each))
            raise kind(await call_user(reword, context, error)) from error
        for guardrail in tool.tool_output_guardrails or ():
            verdict = (await guardrail.run(agents.ToolOutputGuardrailData(context, self._agent, value))).behavior
            if verdict["type"] != "allow":
                return verdict.get("message") or prompts.WITHHELD
        return value

    def models(self) -> list[ForeignModel]:
        return [_described(self._model, self._agent.model_settings)]

    def doubts(self) -> Iterator[tuple[str, str]]:
        agent = self._agent
        parts: dict[str, object] = {
            tool.name: getattr(tool, "__wrapped__", tool.on_invoke_tool) for tool in self._tools
        }
        for_tools = (each for tool in self._tools for each in (tool.tool_input_guardrails, tool.tool_output_guardrails))
        for guardrails in (agent.input_guardrails, agent.output_guardrails, *for_tools):
            parts |= {each.get_name(): each.guardrail_function for each in guardrails or ()}
        parts |= {"instructions": agent.instructions, "hooks": methods_of(agent.hooks)}
        return ((name, CALLS_A_MODEL) for name, part in parts.items() if names(part, agents.Runner))

    async def complete(self, request: Request) -> Reply:
        said = [{"role": each.role, "content": each.text} for each in request.messages]
        asked = _Asked(request.instructions, said, agents.ModelSettings(), [], None)
        return await _send(self._model, asked, agents.ModelTracing.DISABLED, request.max_output_tokens, None)

    async def run(self, stay: Stay) -> Any:
        async def stand_in(context: ToolContext[Any], arguments: str) -> str:
            return (await stay.call(context.tool_name, arguments, context.tool_call_id)).text

        tools: list[agents.Tool] = []
        for tool in map(copy, self._tools):  # its input guardrails stay with it, and the rest is the runtime's to do
            tool.on_invoke_tool = stand_in
            tool.needs_approval = False
            tool.timeout_seconds = tool.output_json_schema = tool._output_type_adapter = tool.tool_output_guardrails = (
                None
            )
            tools.append(tool)
        tools += [agents.FunctionTool(spec.name, spec.description, spec.schema, stand_in, False) for spec in stay.tools]
        agent = self._agent
        clone = agent.clone(
            model=_Governed(self._model, stay),
            model_settings=agent.model_settings,
            tools=tools,
            tool_use_behavior="run_llm_again",
            input_guardrails=[_first(each, stay.ctx) for each in agent.input_guardrails],
        )
        asked: Any = [openai_responses.from_user(stay.text, stay.files)] if stay.files else stay.text
        config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
        try:
            result = await agents.Runner.run(clone, asked, context=stay.ctx.deps, max_turns=None, run_config=config)
        except _TRIPWIRES as error:
            return finish(status="rejected", gaps=[str(error)])
        return result.final_output


def _is_broad(kind: type) -> bool:
    return kind is Exception or kind.__base__ is Exception


def _first(guardrail: agents.InputGuardrail[Any], ctx: Context) -> agents.InputGuardrail[Any]:
    """It runs before the model can say or do anything, on the latest message and not on the whole briefing."""
    text = ctx.contract.task or ctx.contract.messages[-1].text

    def check(context: Any, agent: Any, _: object) -> Any:
        return guardrail.guardrail_function(context, agent, text)

    return agents.InputGuardrail(check, guardrail.get_name(), run_in_parallel=False)


def _function_tool(tool: agents.Tool) -> agents.FunctionTool:
    if not isinstance(tool, agents.FunctionTool):
        raise refuse(
            f"Its {type(tool).__name__}", "Call such a service from a function tool, with a cost in tool_options."
        )
    if tool._is_agent_tool or tool._is_codex_tool:
        raise refuse(f"The agent behind its tool {tool.name!r}", "Adopt that one too, and name it in delegates=.")
    if tool.defer_loading or tool.qualified_name != tool.name:
        raise refuse(f"The search for its tool {tool.name!r}", "Give it with no namespace and no defer_loading.")
    return tool


def _model_of(agent: agents.Agent[Any]) -> agents.Model:
    model = agent.model
    if not isinstance(model, agents.Model):
        try:
            model = agents.MultiProvider().get_model(model)
        except Exception as error:
            raise SwarmError(f"its model cannot be set up: {describe(error)}") from None
    if isinstance(model, agents.OpenAIResponsesWSModel):
        raise refuse("A model on a WebSocket", "Use OpenAIResponsesModel.")
    if client := _client_of(model):
        model = copy(model)
        vars(model)["_client"] = without_retries(client)
    return model


def _client_of(model: agents.Model) -> Any:
    if isinstance(model, agents.OpenAIResponsesModel | agents.OpenAIChatCompletionsModel) and sdk_of(model._client):
        return model._client
    return None


def _described(model: agents.Model, settings: agents.ModelSettings) -> ForeignModel:
    kind = kind_of(model, scripted=("agents.testing",), library="agents.", bases=("agents.models.interface",))
    name = str(vars(model).get("model", type(model).__name__))
    api: Any = "responses" if isinstance(model, agents.OpenAIResponsesModel) else "chat"
    return ForeignModel(name, _client_of(model), api, settings.max_tokens, vars(settings), kind)


class _Asked(NamedTuple):
    """The first arguments of a model's methods."""

    instructions: str
    input: Any
    settings: agents.ModelSettings
    tools: list[agents.Tool]
    output: agents.AgentOutputSchemaBase | None


class _Governed(agents.Model):
    def __init__(self, model: agents.Model, stay: Stay) -> None:
        self._model = model
        self._stay = stay

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: agents.ModelSettings,
        tools: list[agents.Tool],
        output_schema: agents.AgentOutputSchemaBase | None,
        handoffs: Any,
        tracing: agents.ModelTracing,
        **_: Any,
    ) -> agents.ModelResponse:
        instructions = "\n".join(filter(None, (self._stay.instructions, system_instructions)))
        asked = _Asked(instructions, input, model_settings, tools, output_schema)
        offered = [
            as_offered(tool.name, tool.description, tool.params_json_schema) for tool in map(_function_tool, tools)
        ]
        output = output_schema and not output_schema.is_plain_text() and output_schema.json_schema()
        send = partial(_send, self._model, asked, tracing)
        model = _described(self._model, model_settings)
        reply = await self._stay.model_call(model, [instructions, framed(input), offered, output], send)
        used = reply.usage or Usage()
        usage = agents.Usage(1, used.input_tokens, output_tokens=used.output_tokens)
        usage.total_tokens = used.input_tokens + used.output_tokens
        items = reply.native.data if reply.native else _items(reply)
        response = agents.ModelResponse([], usage, None)
        response.output = responses.Response.construct(output=items).output  # as leniently as the SDK read them
        return response

    def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
        raise NotImplementedError("Runner.run does not stream")


async def _send(
    model: agents.Model, asked: _Asked, tracing: agents.ModelTracing, cap: int, on_text: OnText | None
) -> Reply:
    asked = asked._replace(settings=replace(asked.settings, max_tokens=cap, include_usage=True))
    unchained: dict[str, Any] = dict.fromkeys(("previous_response_id", "conversation_id", "prompt"))
    response: Any = None
    try:
        if on_text is None:
            response = await model.get_response(*asked, [], tracing, **unchained)
        else:
            async for event in model.stream_response(*asked, [], tracing, **unchained):
                if isinstance(event, responses.ResponseTextDeltaEvent):
                    await on_text(event.delta)
                elif isinstance(event, responses.ResponseCompletedEvent):
                    response = event.response
    except agents.ModelBehaviorError as error:
        if error._terminal_usage is None or error._terminal_usage.output_tokens < cap:
            raise
        return Reply(usage=_usage(error._terminal_usage), stop="length")
    if response is None:
        raise cut_short()
    items = [item.model_dump(mode="json", exclude_unset=True) for item in response.output]
    text, calls, stop = openai_responses.read(items)
    return Reply(text, calls, _usage(response.usage), stop, Native("openai-agents", items))


def _usage(usage: Any) -> Usage | None:
    if usage is None:
        return None
    details = usage.input_tokens_details and usage.input_tokens_details.model_dump()
    cached = count(details, "cached_tokens"), count(details, "cache_write_tokens")
    return Usage(usage.input_tokens, usage.output_tokens, *cached)


def _items(reply: Reply) -> list[dict[str, Any]]:
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    said = {"type": "message", "id": FAKE_RESPONSES_ID, "role": "assistant", "status": "completed", "content": content}
    items: list[dict[str, Any]] = [said] if reply.text else []
    return items + list(map(openai_responses.call_item, reply.calls))
