"""The Chat Completions wire format."""

from collections.abc import AsyncIterable
from typing import TYPE_CHECKING, Any, Literal

from msgspec import json

from swarm.core.messages import Call, Message, Reply, Request
from swarm.definitions.model import OnText
from swarm.errors import ModelError
from swarm.models import files
from swarm.models.hosted import Json, count, cut_short
from swarm_budgets import Usage
from swarm_contracts import Attachment

if TYPE_CHECKING:
    from swarm.models.openai import OpenAIModel

PATH = "/chat/completions"
STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
CAP_FIELDS = ("max_tokens", "max_completion_tokens")
_STOPS: dict[str, Literal["length", "refusal"]] = {"length": "length", "content_filter": "refusal"}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")  # servers want these back


def body(model: "OpenAIModel", request: Request) -> Json:
    messages = [{"role": "system", "content": request.instructions}, *(_message(model, m) for m in request.messages)]
    tools = [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
        }
        for tool in request.tools
    ]
    caps = dict.fromkeys(model.cap_fields, request.max_output_tokens)
    return {"model": model.name, "messages": messages, **caps, **({"tools": tools} if tools else {})}


def _message(model: "OpenAIModel", message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.role == "user":
        parts = [{"type": "text", "text": message.text}, *map(_file, message.attachments)]
        return {"role": "user", "content": parts if message.attachments else message.text}
    native = model.own(message) or {}
    wire = {"role": "assistant", **native.get("message", {})}
    if message.text.strip():
        wire["content"] = message.text
    if message.calls:
        wire["tool_calls"] = [
            {
                **extra,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.encode(call.arguments).decode()},
            }
            for call, extra in zip(message.calls, native.get("calls") or [{}] * len(message.calls), strict=True)
        ]
    return wire


def _file(file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "text", "text": text}
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": files.as_url(file)}}
    return {"type": "file", "file": {"filename": file.name or "file.pdf", "file_data": files.as_url(file)}}


def reply(model: "OpenAIModel", response: Json, request: Request) -> Reply:
    if response.get("error"):  # gateways report an upstream failure with status 200
        raise ModelError(f"the server reported {response['error']}", retry_after=0)
    choice = response["choices"][0]
    message, reason = choice["message"], choice.get("finish_reason")
    if not reason or reason == "error":
        raise cut_short()
    asked = message.get("tool_calls") or []
    calls = [Call(c["function"].get("name") or "", c["function"].get("arguments") or "", c.get("id")) for c in asked]
    kept = {key: message[key] for key in _REASONING if message.get(key)}
    extras = [{key: value for key, value in call.items() if key == "extra_content"} for call in asked]
    text = message.get("content") or message.get("refusal") or ""
    return Reply(
        text if isinstance(text, str) else "".join(part.get("text") or "" for part in text),
        calls,
        _usage(response.get("usage")),
        "refusal" if message.get("refusal") else _STOPS.get(reason, "end"),
        model.native({"message": kept, "calls": extras}, reasoning=True) if kept or any(extras) else None,
    )


def _usage(usage: Json | None) -> Usage | None:
    if not (prompt := count(usage, "prompt_tokens")):
        return None
    with_reasoning = count(usage, "total_tokens") - prompt  # which some servers leave out of completion_tokens
    return Usage(
        prompt,
        max(count(usage, "completion_tokens"), with_reasoning),
        count(usage, "prompt_tokens_details", "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        count(usage, "prompt_tokens_details", "cache_write_tokens"),
    )


async def assemble(chunks: AsyncIterable[Json], on_text: OnText) -> Json:
    """The response that the chunks add up to."""
    message: Json = {}
    calls: list[Json] = []
    latest: dict[Any, Json] = {}  # by index, which some servers leave out or use for several calls
    reason = usage = None
    async for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            reason, delta = choice.get("finish_reason") or reason, choice.get("delta") or {}
            for key in ("content", "refusal", *_REASONING):
                if piece := delta.get(key):
                    message[key] = message[key] + piece if key in message and not isinstance(piece, dict) else piece
            await on_text(delta.get("content") or "")
            for piece in delta.get("tool_calls") or ():
                _add_piece(calls, latest, piece)
    calls.sort(key=lambda call: call["index"] or 0)
    return {"choices": [{"message": message | {"tool_calls": calls}, "finish_reason": reason}], "usage": usage}


def _add_piece(calls: list[Json], latest: dict[Any, Json], piece: Json) -> None:
    index, function = piece.get("index"), piece.get("function") or {}
    call = latest.get(index)
    if call is None or (
        function.get("name")
        and call["function"]["name"]
        and (index is None or piece.get("id") not in (None, "", call["id"]))
    ):
        call = latest[index] = {"index": index, "id": None, "function": {"name": "", "arguments": ""}}
        calls.append(call)
    call["id"] = call["id"] or piece.get("id")
    call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
    call["function"]["arguments"] += function.get("arguments") or ""
    if "extra_content" in piece:
        call["extra_content"] = piece["extra_content"]
