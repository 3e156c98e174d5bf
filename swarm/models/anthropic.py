"""The adapter for Anthropic's Messages API."""

from collections.abc import AsyncIterable, Iterator
from typing import Any

from swarm.core.messages import Call, Message, Reply, Request
from swarm.definitions.model import OnText
from swarm.models import files
from swarm.models.hosted import HostedModel, Json, count, cut_short
from swarm_budgets import Usage
from swarm_contracts import Attachment

_COUNTED = ("model", "system", "messages", "tools", "thinking", "tool_choice", "output_config")
_CUT = ("max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "pause_turn")
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


class AnthropicModel(HostedModel):
    """With `cache`, the instructions and the growing request are marked for prompt caching."""

    sdk_provider = "anthropic"

    def __init__(self, name: str, *, cache: bool = True, **options: Any) -> None:
        super().__init__(name, **options)
        self._cache = cache
        if thinking := count(self.settings, "thinking", "budget_tokens"):  # the cap must stay above it
            self.min_output_tokens += thinking
            self.max_output_tokens = max(self.max_output_tokens, self.min_output_tokens)

    def connect(self, key: str) -> Any:
        from anthropic import AsyncAnthropic, Timeout

        timeout = Timeout(self.timeout, connect=5)
        client = AsyncAnthropic(
            api_key=key, base_url=self.base_url, max_retries=0, timeout=timeout, open_telemetry=False
        )
        client.auth_token = None  # one from the environment must not travel to a base_url
        return client

    def _body(self, request: Request) -> Json:
        messages: list[Json] = []
        for message in request.messages:
            role = "assistant" if message.role == "assistant" else "user"
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += self._blocks(message)
        mark = _BREAKPOINT if self._cache else {}
        messages[-1]["content"][-1] = messages[-1]["content"][-1] | mark
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in request.tools
        ]
        return {
            "model": self.name,
            "system": [{"type": "text", "text": request.instructions, **mark}],
            "messages": messages,
            "max_tokens": request.max_output_tokens,
            **({"tools": tools} if tools else {}),
            **self.settings,
        }

    def _blocks(self, message: Message) -> Iterator[Json]:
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
            if message.text.strip():
                yield {"type": "text", "text": message.text}
            yield from calls

    def _reply(self, response: Json) -> Reply:
        reason, given = response.get("stop_reason"), response.get("usage")
        blocks = [block for block in response["content"] if block["type"] != "text" or block["text"].strip()]
        if not reason:
            raise cut_short()
        read, written = count(given, "cache_read_input_tokens"), count(given, "cache_creation_input_tokens")
        usage = Usage(count(given, "input_tokens") + read + written, count(given, "output_tokens"), read, written)
        return Reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [Call(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"],
            usage if usage.input_tokens else None,
            "length" if reason in _CUT else "refusal" if reason == "refusal" else "end",
            self.native(blocks, reasoning=True) if any("thinking" in block["type"] for block in blocks) else None,
        )

    async def _post(self, path: str, body: Json, **options: Any) -> Any:
        return await (await self.client()).post(path, body=body, cast_to=object, **options)

    async def complete(self, request: Request) -> Reply:
        with self.failures():
            return self._reply(await self._post("/v1/messages", self._body(request)))

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        from anthropic import AsyncStream

        with self.failures():
            body = self._body(request) | {"stream": True}
            async with await self._post("/v1/messages", body, stream=True, stream_cls=AsyncStream[object]) as events:
                return self._reply(await _assemble(events, on_text))

    async def count_tokens(self, request: Request) -> int:
        """The provider's estimate of the request's input."""
        body = {key: value for key, value in self._body(request).items() if key in _COUNTED}
        with self.failures():
            return int((await self._post("/v1/messages/count_tokens", body))["input_tokens"])


def _file(file: Attachment) -> Json:
    if text := files.as_text(file):
        return {"type": "text", "text": text}
    source = {"type": "base64", "media_type": file.media_type, "data": files.as_base64(file)}
    return {"type": "image" if file.media_type.startswith("image/") else "document", "source": source}


async def _assemble(events: AsyncIterable[Json], on_text: OnText) -> Json:
    """The message that the events add up to."""
    blocks: dict[int, Json] = {}
    usage: Json = {}
    reason = None
    async for event in events:
        kind = event["type"]
        if kind == "message_start":
            usage = event["message"].get("usage") or {}
        elif kind == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta" and (field := _DELTAS.get(event["delta"]["type"])):
            block, piece = blocks[event["index"]], event["delta"][field]
            block[field] = (block.get(field) or "") + piece
            if field == "text":
                await on_text(piece)
        elif kind == "message_delta":  # its counts are totals
            reason = event["delta"].get("stop_reason")
            usage |= {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
    for block in blocks.values():
        if block["type"] == "tool_use":
            block["input"] = block.pop("partial_json", "") or block.get("input") or {}
    return {"content": [blocks[index] for index in sorted(blocks)], "stop_reason": reason, "usage": usage}
