"""Adding up the chunks of a Chat Completions stream to the response that would have come unstreamed."""

from collections.abc import AsyncIterable

from swarm.definitions.model import OnText
from swarm.models.failures import Attempt
from swarm.models.hosted import Json
from swarm.models.openai_chat import REASONING, text_of

_GROWING = ("text", "summary")  # the fields of a reasoning detail that arrive in pieces


async def assemble(chunks: AsyncIterable[Json], on_text: OnText, attempt: Attempt) -> Json:
    message: Json = {"content": ""}
    calls = _Calls()
    reason = None
    usage = None
    names: Json = {}
    error = None
    closed = False
    async for chunk in chunks:
        usage = chunk.get("usage") or usage
        names |= {key: chunk[key] for key in ("id", "model") if chunk.get(key)}
        choices = chunk.get("choices") or ()
        # Some servers give no reason, or an empty one. Their usage comes last, and shows that the reply is whole.
        closed = bool(chunk.get("usage")) and all(choice.get("finish_reason") == "" for choice in choices)
        for choice in choices:
            reason = choice.get("finish_reason") or reason
            error = choice.get("error") or error
            delta = choice.get("delta") or {}
            if any(value for key, value in delta.items() if key != "role"):
                attempt.generated = True
                closed = False
            text = text_of(delta.get("content"))
            message["content"] += text
            await on_text(text)
            for key in ("refusal", *REASONING):
                _add_field(message, key, delta.get(key))
            for piece in delta.get("tool_calls") or ():
                calls.add(piece)
    if reason is None and closed:
        reason = ""
    message["tool_calls"] = calls.whole()
    return {"choices": [{"message": message, "finish_reason": reason, "error": error}], "usage": usage, **names}


def _add_field(message: Json, key: str, piece: object) -> None:
    if isinstance(piece, str):
        message[key] = message.get(key, "") + piece
    elif isinstance(piece, list):
        for fragment in piece:
            _add_detail(message.setdefault(key, []), fragment)
    elif piece:
        message[key] = piece


def _add_detail(details: list[Json], fragment: Json) -> None:
    """A signature covers a whole block of reasoning, so the fragments of one index go back as one."""
    place = (fragment.get("index"), fragment.get("type"))
    block = next((each for each in reversed(details) if (each.get("index"), each.get("type")) == place), None)
    grows = any(fragment.get(field) for field in _GROWING)
    # Encrypted blocks come whole, and text after a signature begins another block; both may reuse an index.
    if block is None or "data" in fragment or (grows and block.get("signature")):
        details.append(dict(fragment))
        return
    for field, value in fragment.items():
        if field in _GROWING:
            block[field] = (block.get(field) or "") + (value or "")
        elif value:
            block[field] = value


class _Calls:
    """Tool calls, from pieces with an index that some servers leave out or use for several calls."""

    def __init__(self) -> None:
        self._calls: list[Json] = []
        self._latest: dict[int | None, Json] = {}

    def add(self, piece: Json) -> None:
        index = piece.get("index")
        given = piece.get("function") or {}
        call = self._latest.get(index)
        if call is None or _begins_another(piece, call):
            call = self._latest[index] = {"index": index, "id": None, "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        function = call["function"]
        call["id"] = call["id"] or piece.get("id")
        function["name"] = function["name"] or given.get("name") or ""
        arguments = given.get("arguments")
        if isinstance(arguments, dict):  # already parsed, and so whole
            function["arguments"] = arguments or function["arguments"]
        elif arguments:
            function["arguments"] += arguments
        if "extra_content" in piece:
            call["extra_content"] = piece["extra_content"]

    def whole(self) -> list[Json]:
        return sorted(self._calls, key=lambda call: call["index"] or 0)


def _begins_another(piece: Json, call: Json) -> bool:
    if not ((piece.get("function") or {}).get("name") and call["function"]["name"]):
        return False
    return piece.get("index") is None or piece.get("id") not in (None, "", call["id"])
