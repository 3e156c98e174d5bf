"""The Chat Completions wire format."""

from msgspec import json

from swarm.core import prompts
from swarm.core.messages import Call, Message, Native, Reply, Request
from swarm.errors import ModelError
from swarm.models import files, gateways
from swarm.models.failures import Reported, ending
from swarm.models.hosted import HostedModel, Json, count
from swarm_budgets import Usage
from swarm_contracts import Attachment

REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")  # servers want these back


def body(model: HostedModel, request: Request) -> Json:
    messages = [_message(model, message) for message in request.messages]
    if model.dialect.alternates:
        messages = _alternating(messages)
    body: Json = {"model": model.name, "messages": [{"role": "system", "content": request.instructions}, *messages]}
    if functions := functions_for(model, request):
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def _message(model: HostedModel, message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.role == "user" and not message.attachments:
        return {"role": "user", "content": message.text}
    if message.role == "user":
        parts = [{"type": "text", "text": message.text}, *(_file(model, file) for file in message.attachments)]
        return {"role": "user", "content": parts}
    native = model.own(message) or {}
    wire = {"role": "assistant", **native.get("message", {})}
    if model.dialect.reasoning_field:
        wire.setdefault(model.dialect.reasoning_field, "")
    if message.text.strip():
        wire["content"] = message.text
    if message.calls:
        wire["tool_calls"] = [
            {**extra, "id": call.id, "type": "function", "function": function_of(call)}
            for call, extra in zip(message.calls, native.get("calls") or [{}] * len(message.calls), strict=True)
        ]
    return wire


def function_of(call: Call) -> Json:
    return {"name": call.name, "arguments": json.encode(call.arguments).decode()}


def functions_for(model: HostedModel, request: Request) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "parameters": model.schemas.adapted(tool.schema)}
        for tool in request.tools
    ]


def _alternating(messages: list[Json]) -> list[Json]:
    """The same conversation, in which a user's message follows only one of the model's."""
    ordered: list[Json] = []
    for message in messages:
        before = ordered[-1]["role"] if ordered else None
        if message["role"] == "user" and before == "user":
            message = {"role": "user", "content": _joined(ordered.pop()["content"], message["content"])}
        elif message["role"] == "user" and before == "tool":
            # Added to the result instead, the user's words would read as a tool's data.
            ordered.append({"role": "assistant", "content": _said_to_the_user(ordered)})
        ordered.append(message)
    return ordered


def _said_to_the_user(messages: list[Json]) -> str:
    """The question or answer among the latest calls, so that the user's next words reply to that."""
    latest = next(message for message in reversed(messages) if message["role"] != "tool")
    for call in latest.get("tool_calls", ()):
        if call["function"]["name"] in ("ask", "finish"):
            given = json.decode(call["function"]["arguments"])
            return str(given.get("question") or given.get("answer") or prompts.RESULTS_READ)
    return prompts.RESULTS_READ


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _file(model: HostedModel, file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "text", "text": text}
    if file.media_type.startswith("image/") or model.dialect.pdf_part == "image_url":
        return {"type": "image_url", "image_url": {"url": files.as_url(file)}}
    if model.dialect.pdf_part is None:
        raise ModelError("its server takes no PDF. Attach the text, or the pages as images.", billed=False)
    return {"type": "file", "file": {"filename": file.name or "file.pdf", "file_data": files.as_url(file)}}


def reply(model: HostedModel, response: Json, request: Request) -> Reply:
    usage = _usage(model, response.get("usage"))
    if response.get("error"):  # gateways report an upstream failure with status 200
        raise Reported(response["error"], usage)
    if not response["choices"]:
        raise ModelError("the server sent a response with no reply in it", retry_after=0, usage=usage)
    choice = response["choices"][0]
    if choice.get("error"):
        raise Reported(choice["error"], usage)
    message = choice.get("message") or {}  # Gemini sends none with a reply that it filtered
    stop = ending(choice.get("finish_reason"), usage)
    if choice["finish_reason"] == "" and usage and usage.output_tokens >= request.max_output_tokens:
        stop = "length"  # Snowflake never gives a reason
    asked = message.get("tool_calls") or []
    calls = [Call(c["function"].get("name") or "", c["function"].get("arguments") or "", c.get("id")) for c in asked]
    text = text_of(message.get("content")) or message.get("refusal") or ""
    if message.get("refusal"):
        stop = "refusal"
    return Reply(text, calls, usage, stop, _native(model, message))


def text_of(content: str | list[Json] | None) -> str:
    """The answer in a message's content. In a list of parts, reasoning has a type of its own."""
    parts = ({"text": part} if isinstance(part, str) else part for part in _parts(content or ""))
    return "".join(part.get("text") or "" for part in parts if part.get("type", "text") in ("text", "output_text"))


def _native(model: HostedModel, message: Json) -> Native | None:
    kept = {key: message[key] for key in REASONING if message.get(key)}
    asked = message.get("tool_calls") or []
    extras = [{key: value for key, value in call.items() if key == "extra_content"} for call in asked]
    reasons = bool(kept) or any(extras)
    if message.get("reasoning_content") == "":  # a server that sends it empty may still want it back
        kept["reasoning_content"] = ""
    if not (kept or reasons):
        return None
    return model.native({"message": kept, "calls": extras}, reasoning=reasons)


def _usage(model: HostedModel, usage: Json | None) -> Usage | None:
    prompt = count(usage, "prompt_tokens")
    if not usage or not prompt:
        return None
    with_reasoning = count(usage, "total_tokens") - prompt  # which some servers leave out of completion_tokens
    return Usage(
        input_tokens=prompt,
        output_tokens=max(count(usage, "completion_tokens"), with_reasoning),
        cache_read_tokens=count(usage, "prompt_tokens_details", "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        billed=gateways.bill(usage) if model.dialect.routes else None,
    )
