"""The adapter for Anthropic's Messages API."""

from collections.abc import AsyncIterable, Iterator
from decimal import Decimal
from typing import Any, Literal

from msgspec.structs import replace

from swarm.core.messages import Call, Message, Reply, Request
from swarm.definitions.json_schema import stripped
from swarm.definitions.model import OnText
from swarm.models import caching, files
from swarm.models.connections import Client
from swarm.models.failures import Attempt, Reported, ending
from swarm.models.hosted import HostedModel, Json, count
from swarm_budgets import Price, SwarmError, Usage
from swarm_contracts import Attachment

_COUNTED = ("model", "system", "messages", "tools", "thinking", "tool_choice", "output_config")
_UNFINISHED = ("schema_enforcement_failed", "pause_turn")  # nothing in such a reply may run
_US_FACTOR = Decimal("1.1")
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_MARKS: dict[object, Json] = {
    False: {},
    True: {"cache_control": {"type": "ephemeral"}},
    "1h": {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
}


class AnthropicModel(HostedModel):
    """With `cache`, the instructions, the briefing and the request so far are cached: for five minutes, or "1h"."""

    sdk_provider = "anthropic"
    path = "/v1/messages"

    def __init__(self, name: str, *, cache: bool | Literal["1h"] = True, **options: Any) -> None:
        super().__init__(name, **options)
        if cache not in (True, False, "1h"):
            raise SwarmError(f"{self!r}: cache={cache!r}. Give True for five minutes, '1h', or False.")
        self._cache = cache

    def _as_used(self, price: Price) -> Price:
        return caching.for_an_hour(price) if self._cache == "1h" else price

    def connect(self, key: str, **options: Any) -> Client:
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(api_key=self.needed(key), open_telemetry=False, **self.address(), **options)

    def body(self, request: Request, *, streamed: bool) -> Json:
        messages: list[Json] = []
        for position, message in enumerate(request.messages):
            role = "assistant" if message.role == "assistant" else "user"
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += self._blocks(message, is_first=position == 0)
        mark = _MARKS[self._cache]
        messages[-1]["content"][-1] = messages[-1]["content"][-1] | mark
        body: Json = {
            "model": self.name,
            "system": [{"type": "text", "text": request.instructions, **mark}],
            "messages": messages,
            "max_tokens": request.max_output_tokens,
        }
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": self.schemas.adapted(tool.schema)}
                for tool in request.tools
            ]
        if streamed:
            body["stream"] = True
        body |= self.settings_for(request)
        if schema := self.schema_for(request):
            form = {"type": "json_schema", "schema": stripped(schema, "maxItems")}  # which it does not take
            body["output_config"] = {**body.get("output_config", {}), "format": form}
        return body

    def _blocks(self, message: Message, *, is_first: bool) -> Iterator[Json]:
        calls = (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in message.calls
        )
        if message.role == "tool":
            yield {
                "type": "tool_result",
                "tool_use_id": message.call_id,
                "content": message.text,
                "is_error": message.failed,
            }
        elif native := self.own(message):
            yield from (block | next(calls) if block["type"] == "tool_use" else block for block in native)
        else:
            yield from map(_file, message.attachments)
            stable, rest = caching.blocks(message) if self._cache and is_first else ([], message.text)
            for number, text in enumerate(stable, 1):  # it looks for earlier marks at the ends of the blocks before
                yield {"type": "text", "text": text, **(_MARKS[self._cache] if number == len(stable) else {})}
            if rest.strip():
                yield {"type": "text", "text": rest}
            yield from calls

    async def assemble(self, events: AsyncIterable[Json], on_text: OnText, attempt: Attempt) -> Json:
        blocks: dict[int, Json] = {}
        message: Json = {"usage": {}}
        async for event in events:
            kind = event["type"]
            attempt.generated = True  # the input is billed from the first event on
            if kind == "message_start":
                message = {key: event["message"].get(key) for key in ("id", "model")}
                message["usage"] = event["message"].get("usage") or {}
            elif kind == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif kind == "content_block_delta" and (field := _DELTAS.get(event["delta"]["type"])):
                block = blocks[event["index"]]
                piece = event["delta"][field]
                block[field] = (block.get(field) or "") + piece
                if field == "text":
                    await on_text(piece)
            elif kind == "message_delta":  # its counts are totals
                message["stop_reason"] = event["delta"].get("stop_reason")
                message["usage"] |= {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
        for block in blocks.values():
            if block["type"] == "tool_use":
                block["input"] = block.pop("partial_json", "") or block.get("input") or {}
        return message | {"content": [blocks[index] for index in sorted(blocks)]}

    def reply(self, response: Json, request: Request) -> Reply:
        if response.get("error"):
            raise Reported(response["error"])
        blocks = [block for block in response["content"] if block["type"] != "text" or block["text"].strip()]
        reason = response.get("stop_reason") or None
        usage = self._usage(response.get("usage") or {})
        stop = "length" if reason in _UNFINISHED else ending(reason, usage)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [Call(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"]
        thinks = any("thinking" in block["type"] for block in blocks)
        return Reply(text, calls, usage, stop, self.native(blocks, reasoning=True) if thinks else None)

    def _usage(self, given: Json) -> Usage | None:
        read = count(given, "cache_read_input_tokens")
        written = count(given, "cache_creation_input_tokens")
        usage = Usage(count(given, "input_tokens") + read + written, count(given, "output_tokens"), read, written)
        if not usage.input_tokens:
            return None
        # A workspace can choose the US by default. A user who asks for it has given a price that allows for it.
        if given.get("inference_geo") == "us" and "inference_geo" not in self.settings and (price := self.price):
            return replace(usage, billed=price.times(_US_FACTOR).cost(usage))
        return usage

    async def count_tokens(self, request: Request) -> int | None:
        """The provider's estimate of the request's input, or None behind a gateway that has no counter."""
        return await self.ask_counter("/v1/messages/count_tokens", request, _COUNTED)


def _file(file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "text", "text": text}
    source = {"type": "base64", "media_type": file.media_type, "data": files.as_base64(file)}
    return {"type": "image" if file.media_type.startswith("image/") else "document", "source": source}
