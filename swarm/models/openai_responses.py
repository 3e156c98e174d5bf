"""The Responses wire format. Nothing is stored at the provider: each request holds its whole input."""

from collections.abc import AsyncIterable, Iterator
from typing import TYPE_CHECKING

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

PATH = "/responses"
STREAMING = {"stream": True}
COUNTED = ("model", "instructions", "input", "tools", "reasoning", "text", "tool_choice", "parallel_tool_calls")


def body(model: "OpenAIModel", request: Request) -> Json:
    return {
        "model": model.name,
        "instructions": request.instructions,
        "input": [item for message in request.messages for item in _items(model, message)],
        "tools": [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
                "strict": False,
            }
            for tool in request.tools
        ],
        "max_output_tokens": request.max_output_tokens,
        "store": False,
    }


def _items(model: "OpenAIModel", message: Message) -> Iterator[Json]:
    calls = (
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json.encode(call.arguments).decode(),
        }
        for call in message.calls
    )
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    elif message.role == "user":
        parts = [{"type": "input_text", "text": message.text}, *map(_file, message.attachments)]
        yield {"role": "user", "content": parts if message.attachments else message.text}
    elif native := model.own(message):
        yield from (item | next(calls) if item["type"] == "function_call" else item for item in native)
    else:
        if message.text.strip():
            yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message.text}]}
        yield from calls


def _file(file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "input_text", "text": text}
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": files.as_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": file.name or "file.pdf", "file_data": files.as_url(file)}


def reply(model: "OpenAIModel", response: Json, request: Request) -> Reply:
    status, output = response.get("status"), response["output"]
    if status == "failed":
        raise ModelError(f"the response failed: {(response.get('error') or {}).get('message')}", retry_after=0)
    if status not in ("completed", "incomplete"):
        raise cut_short()
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    given = response.get("usage")
    usage = Usage(
        count(given, "input_tokens"),
        count(given, "output_tokens"),
        count(given, "input_tokens_details", "cached_tokens"),
        count(given, "input_tokens_details", "cache_write_tokens"),
    )
    filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
    # llama.cpp calls a cut reply completed.
    cut = status == "incomplete" or usage.output_tokens == request.max_output_tokens
    reasons = any(item["type"] == "reasoning" for item in output)
    kept = [item for item in output if item["type"] != "message" or any(part.get("text") for part in item["content"])]
    return Reply(
        "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        [Call(item["name"], item["arguments"], item["call_id"]) for item in output if item["type"] == "function_call"],
        usage if usage.input_tokens else None,
        "refusal" if filtered or any(part["type"] == "refusal" for part in parts) else "length" if cut else "end",
        model.native(kept, reasoning=reasons) if reasons or any(item.get("phase") for item in output) else None,
    )


async def assemble(events: AsyncIterable[Json], on_text: OnText) -> Json:
    """The final response. Reasoning items are whole only in their own `done` events."""
    response: Json = {"output": []}
    items: list[tuple[int, Json]] = []
    async for event in events:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            await on_text(event["delta"])
        elif kind == "response.output_item.done":
            items.append((event.get("output_index", len(items)), event["item"]))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = event["response"]
        elif kind == "error":
            raise ModelError(f"the stream failed: {event.get('message')}", retry_after=0)
    return response | {
        "output": [item for _, item in sorted(items, key=lambda pair: pair[0])] or response.get("output") or []
    }
