"""The Responses wire format. Nothing is stored at the provider: each request holds its whole input."""

from collections.abc import AsyncIterable, Iterator, Sequence

from swarm.core.messages import Call, Message, Reply, Request, Stop
from swarm.definitions.model import OnText
from swarm.models import caching, files, gateways
from swarm.models.failures import Attempt, Reported, cut_short, unknown_ending
from swarm.models.hosted import HostedModel, Json, count
from swarm.models.openai_chat import function_of, functions_for
from swarm_budgets import Usage
from swarm_contracts import Attachment

COUNTED = ("model", "instructions", "input", "tools", "reasoning", "text", "tool_choice", "parallel_tool_calls")
_BREAKPOINT: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


def body(model: HostedModel, request: Request) -> Json:
    return {
        "model": model.name,
        "instructions": request.instructions,
        "input": [item for message in request.messages for item in _items(model, message)],
        "tools": [{"type": "function", **function, "strict": False} for function in functions_for(model, request)],
        "max_output_tokens": request.max_output_tokens,
        "store": False,
    }


def with_breakpoints(body: Json, request: Request) -> Json:
    """OpenAI marks the end by itself, and matches only at marks: here also the briefing's last two stable blocks."""
    items = list(body["input"])
    stable, rest = caching.blocks(request.messages[0])
    if stable:
        parts = [{"type": "input_text", "text": text} for text in stable]
        parts[-2:] = [part | _BREAKPOINT for part in parts[-2:]]
        parts += [{"type": "input_text", "text": rest}, *map(_file, request.messages[0].attachments)]
        items[0] = {"role": "user", "content": parts}
    if request.instructions:  # the field `instructions` can hold no mark
        text = {"type": "input_text", "text": request.instructions}
        items.insert(0, {"role": "developer", "content": [text | _BREAKPOINT]})
    return {key: value for key, value in body.items() if key != "instructions"} | {"input": items}


def _items(model: HostedModel, message: Message) -> Iterator[Json]:
    calls = map(call_item, message.calls)
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    elif message.role == "user":
        yield from_user(message.text, message.attachments)
    elif native := model.own(message):
        yield from (item | next(calls) if item["type"] == "function_call" else item for item in native)
    else:
        if message.text.strip():
            yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message.text}]}
        yield from calls


def call_item(call: Call) -> Json:
    return {"type": "function_call", "call_id": call.id, **function_of(call)}


def from_user(text: str, attachments: Sequence[Attachment]) -> Json:
    content = [{"type": "input_text", "text": text}, *map(_file, attachments)] if attachments else text
    return {"role": "user", "content": content}


def _file(file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "input_text", "text": text}
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": files.as_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": file.name or "file.pdf", "file_data": files.as_url(file)}


def reply(model: HostedModel, response: Json, request: Request) -> Reply:
    usage = _usage(model, response.get("usage"))
    status = response.get("status")
    if status == "failed" or response.get("error"):
        raise Reported(response.get("error") or "the response failed", usage)
    output = response["output"]
    if status in (None, "queued", "in_progress"):
        raise cut_short()
    if status not in ("completed", "incomplete"):
        raise unknown_ending(status, usage)
    text, calls, stop = read(output)
    if stop == "refusal" or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        stop = "refusal"
    elif status == "incomplete" or (usage and usage.output_tokens == request.max_output_tokens):
        stop = "length"  # llama.cpp calls a cut reply completed
    reasons = any(item["type"] == "reasoning" for item in output)
    if not reasons and not any(item.get("phase") for item in output):
        return Reply(text, calls, usage, stop)
    kept = [item for item in output if item["type"] != "message" or any(part.get("text") for part in item["content"])]
    return Reply(text, calls, usage, stop, model.native(kept, reasoning=reasons))


def read(output: list[Json]) -> tuple[str, list[Call], Stop]:
    """The text and the calls in a response's items, and whether they end in a refusal."""
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    calls = [
        Call(item["name"], item["arguments"], item["call_id"]) for item in output if item["type"] == "function_call"
    ]
    return text, calls, "refusal" if any(part["type"] == "refusal" for part in parts) else "end"


def _usage(model: HostedModel, usage: Json | None) -> Usage | None:
    if not usage or not count(usage, "input_tokens"):
        return None
    return Usage(
        input_tokens=count(usage, "input_tokens"),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "input_tokens_details", "cached_tokens"),
        cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
        billed=gateways.bill(usage) if model.dialect.routes else None,
    )


async def assemble(events: AsyncIterable[Json], on_text: OnText, attempt: Attempt) -> Json:
    """The final response. Reasoning items are whole only in their own `done` events."""
    response: Json = {"output": []}
    items: list[tuple[int, Json]] = []
    async for event in events:
        kind = event.get("type") or ""
        if kind.startswith("response.output_") or kind.endswith(".delta"):
            attempt.generated = True
        if kind == "response.output_text.delta":
            await on_text(event["delta"])
        elif kind == "response.output_item.done":
            items.append((event.get("output_index", len(items)), event["item"]))
        elif kind == "error":
            raise Reported(event)
        elif kind in _ENDINGS:
            response = event["response"]
    items.sort(key=lambda pair: pair[0])
    return response | {"output": [item for _, item in items] or response.get("output") or []}
