"""Events as OpenTelemetry spans and metrics, by the GenAI conventions.

Their names are still in development upstream.
"""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from msgspec import json
from opentelemetry import metrics, trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from swarm.core import events as ev
from swarm.core.messages import Message, Request
from swarm.core.state.state import State
from swarm_budgets import LIMITS, Spent

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# The conventions' names, where ours differ.
_PROVIDERS = {
    "google": "gcp.gemini", "gemini": "gcp.gemini", "vertex": "gcp.vertex_ai", "azure": "azure.ai.openai",
    "aws": "aws.bedrock", "bedrock": "aws.bedrock", "mistral": "mistral_ai", "xai": "x_ai",
}  # fmt: skip

_FINISH_REASONS = {"end": "stop", "refusal": "content_filter", "length": "length"}
_tracer = trace.get_tracer("peer-swarm")
_meter = metrics.get_meter("peer-swarm")
_INFERENCE = "gen_ai.client.inference"
_usage = {
    name: _meter.create_counter(f"{_INFERENCE}.usage.{name}", "{token}", "Tokens of all model calls")
    for name in ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens")
}
_sizes = {
    name: _meter.create_histogram(
        f"{_INFERENCE}.operation.{name}",
        "{token}",
        "Tokens of one model call",
        explicit_bucket_boundaries_advisory=[4**power for power in range(14)],
    )
    for name in ("input_tokens", "output_tokens")
}
_duration = _meter.create_histogram(
    f"{_INFERENCE}.duration",
    "s",
    "Duration of one model call",
    explicit_bucket_boundaries_advisory=[2**power / 100 for power in range(14)],
)
_transfers = _meter.create_counter("swarm.transfers", "{transfer}", "Transfers and delegations")
_runs = _meter.create_counter("swarm.runs", "{run}", "Runs, by outcome")
_spend = _meter.create_histogram("swarm.run.spend", "{USD}", "What one run spent")


def is_on() -> bool:
    providers = (trace.get_tracer_provider(), metrics.get_meter_provider())
    return any(not type(provider).__name__.lstrip("_").startswith(("Proxy", "NoOp")) for provider in providers)


def _captures() -> bool:
    return os.environ.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")


def asked(request: Request) -> None:
    span = trace.get_current_span()
    if span.is_recording() and _captures():
        _describe(span, request.instructions, request.messages)


def _describe(span: Span, instructions: str, messages: Iterable[Message]) -> None:
    span.set_attribute("gen_ai.system_instructions", json.encode([{"type": "text", "content": instructions}]).decode())
    span.set_attribute("gen_ai.input.messages", json.encode(list(map(_sent, messages))).decode())


def headers() -> dict[str, str]:
    """Only W3C Trace Context. Baggage may hold what is not for another party."""
    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier


def continued(received: Mapping[str, str]) -> AbstractContextManager[object]:
    """An application that instruments its server has a span for the request already."""
    callers = trace.get_current_span(TraceContextTextMapPropagator().extract(received))
    if trace.get_current_span().get_span_context().is_valid or not callers.get_span_context().is_valid:
        return nullcontext()
    return trace.use_span(callers, record_exception=False, set_status_on_exception=False)


def _ns(event: ev.Event) -> int:
    return int(event.at * 1e9)


def _amounts(prefix: str, amounts: Any) -> dict[str, Any]:
    values = {name: getattr(amounts, name) for name in LIMITS}
    return {f"{prefix}.{n}": float(v) if n == "spend" else v for n, v in values.items() if v is not None}


class Telemetry:
    """The open spans of one run: the run's, one for each holder, and one for each model or tool call."""

    def __init__(self, state: State) -> None:
        self._state, start = state, state.start
        self._content = _captures()
        self._conversation = (start.earlier and start.earlier.conversation) or start.run_id
        attributes = {"gen_ai.workflow.name": start.roster.name, "swarm.run.id": start.run_id}
        attributes |= _amounts("swarm.budget", state.ledger.cap)
        self._run = self._span("invoke_workflow", start.roster.name, None, int(state.now * 1e9), attributes)
        if self._content:
            self._run.set_attribute("gen_ai.input.messages", _message("user", start.said.text))
        self._steps: dict[int, tuple[Span, ev.Started]] = {}
        self._holders: dict[str, Span] = {}
        self._call_ids: dict[str, list[str | None]] = {}  # of the latest reply on each branch
        self._used = state.used_so_far()
        for branch in state.live.values():
            self._hold(branch.id, branch.hold.agent, int(state.now * 1e9), {})

    def _span(self, operation: str, name: str, parent: Span | None, at: int, attributes: dict[str, Any]) -> Span:
        return _tracer.start_span(
            f"{operation} {name}",
            trace.set_span_in_context(parent) if parent else None,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._conversation, **attributes},
            start_time=at,
        )

    def _hold(self, branch: str, agent: str, at: int, attributes: dict[str, Any], parent: Span | None = None) -> None:
        parent = parent or self._holders.get(branch.rpartition(".")[0], self._run)
        attributes = {"gen_ai.agent.name": agent, "swarm.branch": branch, **attributes}
        self._holders[branch] = self._span("invoke_agent", agent, parent, at, attributes)

    async def within(self, step: ev.Started, perform: Callable[[ev.Started], Awaitable[ev.Finished]]) -> ev.Finished:
        """Perform a step with its span as the current one, so that the tool's or SDK's own spans nest under it."""
        span = self._steps[step.step][0] if step.step in self._steps else self._holders[step.branch]
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            return await perform(step)

    def see(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.ModelFinished | ev.CodeFinished) and event.reply and event.reply.calls:
                self._call_ids[event.branch] = [call.id for call in event.reply.calls]
            if isinstance(event, ev.ModelStarted | ev.ToolStarted):
                self._started(event)
            elif isinstance(event, ev.ModelFinished | ev.ToolFinished) and event.step in self._steps:
                self._finished(event, *self._steps.pop(event.step))
            elif isinstance(event, ev.RemoteFinished):
                self._reported(event)
            elif isinstance(event, ev.Transferred | ev.Forked):
                self._transferred(event)
            elif isinstance(event, ev.Answered) and event.outcome != "ok":
                attributes = {"gen_ai.tool.name": event.tool, "swarm.outcome": event.outcome}
                self._holders[event.branch].add_event("swarm.call.not_run", attributes, _ns(event))
            elif isinstance(event, ev.Retried):
                self._run.set_attribute("swarm.retried", True)
            elif isinstance(event, ev.Ended):
                self._ended(event)

    def _model(self, step: ev.ModelStarted) -> dict[str, Any]:
        roster = self._state.team_on(step.branch).roster
        cards = (*roster.seats[step.agent].models, *roster.readers, *self._state.roster.readers)
        card = next((each for each in cards if each.name == step.model), None)
        provider = (card and card.provider) or "custom"
        return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": step.model}

    def _started(self, step: ev.ModelStarted | ev.ToolStarted) -> None:
        parent = self._holders[step.branch]
        if isinstance(step, ev.ModelStarted):
            attributes = {"gen_ai.request.max_tokens": step.max_output, "swarm.reserved.tokens": step.reserved.tokens}
            if step.within in self._steps:  # a tool's own call
                parent = self._steps[step.within][0]
            span = self._span("chat", step.model, parent, _ns(step), self._model(step) | attributes)
            span.set_attribute("swarm.purpose", step.purpose)
            if self._content and step.prompt:
                _describe(span, step.prompt.instructions, [Message("user", step.prompt.text)])
        else:
            about = {
                "gen_ai.tool.name": step.tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": self._call_id(step),
            }
            if self._content:
                about["gen_ai.tool.call.arguments"] = json.encode(step.arguments).decode()
            span = self._span("execute_tool", step.tool, parent, _ns(step), about | {"swarm.tool.mode": step.mode})
        self._steps[step.step] = span, step
        if isinstance(step, ev.ToolStarted) and step.child:
            self._hold(step.child, self._state.teams[step.child].roster.entry, _ns(step), {}, span)

    def _call_id(self, step: ev.ToolStarted) -> str:
        """The id that the model gave the call; for any other call, its step."""
        ids = self._call_ids.get(step.branch, [])
        if step.mode == "run" and step.call is not None and step.call < len(ids):
            return ids[step.call] or str(step.step)
        return str(step.step)

    def _finished(self, event: ev.ModelFinished | ev.ToolFinished, span: Span, step: ev.Started) -> None:
        self._used += event.charged
        span.set_attribute("swarm.spend", float(event.charged.spend))
        kind = event.outcome if isinstance(event, ev.ToolFinished) else "model_error"
        error = {"error.type": kind} if event.error else {}
        if error:
            span.set_attributes(error)
            span.set_status(StatusCode.ERROR, event.error if self._content else None)
        if isinstance(event, ev.ModelFinished) and isinstance(step, ev.ModelStarted):
            labels = self._model(step) | {"gen_ai.operation.name": "chat"}
            _duration.record(event.at - step.at, labels | error)
            if event.reply:
                self._replied(span, event.reply, labels)
        elif self._content and isinstance(event, ev.ToolFinished) and not error:
            span.set_attribute("gen_ai.tool.call.result", json.encode(event.value).decode())
        span.end(_ns(event))

    def _reported(self, event: ev.RemoteFinished) -> None:
        self._used += event.charged
        attributes = _amounts("swarm.charged", event.charged) | {"swarm.remote.reported": event.report is not None}
        if holder := self._holders.get(event.branch):
            holder.add_event("swarm.remote", attributes, _ns(event))

    def _replied(self, span: Span, reply: Any, labels: dict[str, Any]) -> None:
        reason = "tool_calls" if reply.calls and reply.stop == "end" else _FINISH_REASONS[reply.stop]
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        for name, value in (("model", reply.model), ("id", reply.id)):
            if value:
                span.set_attribute(f"gen_ai.response.{name}", value)
        if usage := reply.usage:
            counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
            for name, count in zip(_usage, counts, strict=True):
                span.set_attribute(f"gen_ai.usage.{name}", count)
                _usage[name].add(count, labels | {"gen_ai.token.modality": "unknown"})
                if name in _sizes:
                    _sizes[name].record(count, labels)
        if self._content:
            span.set_attribute(
                "gen_ai.output.messages", _message("assistant", reply.text, reply.calls, finish_reason=reason)
            )

    def _transferred(self, event: ev.Transferred | ev.Forked) -> None:
        self._used += Spent(hops=2 if isinstance(event, ev.Forked) else 1, repeats=int(event.repeat))
        edge = {"swarm.transfer.from": event.sender, "swarm.transfer.to": event.to}
        _transfers.add(1, edge)
        attributes = edge | {"swarm.transfer.repeat": event.repeat} | _amounts("swarm.used", self._used)
        attributes["swarm.used.seconds"] = self._state.ledger.seconds
        if self._content:
            attributes["swarm.transfer.reason"] = event.task if isinstance(event, ev.Forked) else event.reason
        if isinstance(event, ev.Transferred):
            sender = self._holders.pop(event.branch)
            if event.recovery:
                attributes["swarm.transfer.recovery"] = True
                sender.set_attribute("error.type", "failed")
                sender.set_status(StatusCode.ERROR)
            sender.end(_ns(event))
        self._hold(event.child if isinstance(event, ev.Forked) else event.branch, event.to, _ns(event), attributes)

    def _ended(self, event: ev.Ended) -> None:
        outcome = {"swarm.status": str(event.status)} | (
            {"swarm.stopped_by": event.stopped_by} if event.stopped_by else {}
        )
        holder = self._holders.pop(event.branch, None)
        if holder is None:  # a later outcome of a run that had ended
            return
        holder.set_attributes(outcome)
        holder.end(_ns(event))
        if event.branch != ev.ROOT:
            return
        used = self._state.used()
        self._run.set_attributes(outcome | _amounts("swarm.used", used))
        if event.status in ("failed", "unknown"):
            self._run.set_attribute("error.type", str(event.status))
            self._run.set_status(StatusCode.ERROR)
        if self._content:
            self._run.set_attribute("gen_ai.output.messages", _message("assistant", event.answer, finish_reason="stop"))
        if not event.paused:
            _runs.add(1, outcome | {"gen_ai.workflow.name": self._state.roster.name})
            _spend.record(float(used.spend), {"gen_ai.workflow.name": self._state.roster.name})

    def close(self) -> None:
        """End every span that is still open."""
        for span in (*(span for span, _ in self._steps.values()), *self._holders.values(), self._run):
            span.end(int(self._state.now * 1e9))


def _message(role: str, text: str, calls: Iterable[Any] = (), **more: str) -> str:
    return json.encode([{"role": role, "parts": _parts(text, calls), **more}]).decode()


def _parts(text: str, calls: Iterable[Any]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    return parts + [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments} for each in calls
    ]


def _sent(message: Message) -> dict[str, Any]:
    """Without its files, which would swamp a span."""
    if message.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message.call_id, "response": message.text}],
        }
    return {"role": message.role, "parts": _parts(message.text, message.calls)}
