"""Reading one entry of `history=`: a message of Chat Completions or Anthropic's Messages, or an item of Responses.

What the user and the assistant said, called and were told is read whole. System prompts and reasoning are left out.
Anything else raises ValueError with its name, since a conversation with a hole in it would mislead the agents.
"""

import base64
import mimetypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from swarm.core import limits
from swarm.core.messages import Call
from swarm_contracts import Attachment

Json = dict[str, Any]


class Spoken(NamedTuple):
    by_user: bool
    text: str
    files: tuple[Attachment, ...]


class Returned(NamedTuple):
    """A call's result. `name` serves if the call itself is not in the history."""

    call_id: str | None
    name: str | None
    text: str
    files: tuple[Attachment, ...] = ()
    failed: bool = False


Piece = Spoken | Call | Returned

_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_FILES = ("image_url", "file", "input_image", "input_file", "image", "document")
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_HOSTED_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call")
# Where other forms keep some of what was said. Any further key, such as a timestamp, is the caller's own business.
_OTHER_FORMS = {
    "parts": "Gemini, pydantic-ai or the Vercel AI SDK",
    "toolInvocations": "the Vercel AI SDK",
    "experimental_attachments": "the Vercel AI SDK",
    "toolCalls": "AG-UI",
    "images": "Ollama",
    "blocks": "LlamaIndex",
    "attachments": "the Assistants API",
    "audio": "a spoken reply",
}
_LANGCHAIN = ("human", "ai", "system", "tool", "constructor")


def pieces(entry: Any) -> list[Piece]:
    """What an entry holds, in order."""
    if not isinstance(entry, dict):
        raise ValueError(f"it is a {type(entry).__name__}, not a message")
    for key, form in _OTHER_FORMS.items():
        if entry.get(key):
            raise ValueError(f"it has {key!r}, as in {form}, which is not read")
    if "role" in entry or entry.get("type") in (None, "message"):
        return list(_message(entry))
    return list(_item(entry))


def _item(item: Json) -> Iterator[Piece]:
    """An item of Responses that is no message."""
    kind = item["type"]
    if kind == "function_call":
        yield Call(item["name"], item["arguments"], item["call_id"])
    elif kind == "custom_tool_call":
        yield Call(item["name"], {"input": item["input"]}, item["call_id"])
    elif kind in ("function_call_output", "custom_tool_call_output"):
        yield _returned(item["call_id"], item.get("name"), item["output"])
    elif kind == "mcp_call":
        yield Call(item["name"], item["arguments"], item["id"])
        if item.get("error") or item.get("output") is not None:
            yield _returned(item["id"], None, item.get("error") or item["output"], failed=bool(item.get("error")))
    elif kind in _HOSTED_CALLS:
        found = {key: value for key, value in item.items() if key not in ("type", "id") and value is not None}
        yield _returned(None, kind.removesuffix("_call"), found, failed=item.get("status") == "failed")
    elif kind in _LANGCHAIN:
        raise ValueError(f"its type is {kind!r}, as in LangChain, whose convert_to_openai_messages converts it")
    elif kind not in ("reasoning", "mcp_list_tools"):
        raise ValueError(f"it is an item of type {kind!r}, which is not read")


def _message(message: Json) -> Iterator[Piece]:
    role = message["role"]
    content = message.get("content")
    if role in ("system", "developer"):
        return
    if role not in ("user", "assistant", "tool", "function"):
        raise ValueError(f"its role is {role!r}")
    others = [key for key, value in message.items() if key != "role" and value]
    if others and "content" not in message and {"tool_calls", "function_call", "refusal"}.isdisjoint(others):
        raise ValueError(f"it has {others[0]!r} but no 'content'")
    if role in ("tool", "function"):
        yield _returned(message.get("tool_call_id"), message.get("name") or message.get("tool_name"), content)
        return
    yield from _content(content, by_user=role == "user")
    if message.get("refusal"):
        yield from _content(message["refusal"], by_user=False)
    if legacy := message.get("function_call"):
        yield Call(legacy["name"], legacy["arguments"])
    for asked in message.get("tool_calls") or ():
        if asked.get("type") == "custom":
            yield Call(asked["custom"]["name"], {"input": asked["custom"]["input"]}, asked["id"])
        else:
            yield Call(asked["function"]["name"], asked["function"]["arguments"], asked.get("id"))


def _content(content: Any, *, by_user: bool) -> Iterator[Piece]:
    """Anthropic's form has results and calls among a message's parts: the results first, and the calls last."""
    said = []
    calls = []
    for part in _parts(content):
        if part.get("type") == "tool_use":
            calls.append(Call(part["name"], part["input"], part["id"]))
        elif part.get("type") == "tool_result":
            yield _returned(part["tool_use_id"], None, part.get("content"), failed=bool(part.get("is_error")))
        else:
            said.append(part)
    text, files = _text_and_files(said)
    if text or files:
        yield Spoken(by_user, text, files)
    yield from calls


def _returned(call_id: str | None, name: str | None, content: Any, *, failed: bool = False) -> Returned:
    """A result is text or parts. Programs also keep there the very data that their tool returned."""
    if not (content is None or isinstance(content, str) or _are_parts(content)):
        content = msgspec.json.encode(content).decode()
    text, files = _text_and_files(_parts(content))
    return Returned(call_id, name, text, files, failed)


def _are_parts(content: Any) -> bool:
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        return False
    return any(part.keys() == {"text"} or part.get("type") in (*_TEXTS[1:], *_FILES) for part in content)


def _parts(content: Any) -> list[Json]:
    parts = []
    for part in content if isinstance(content, list) else [content or ""]:
        if not isinstance(part, str | dict):
            raise ValueError(f"its content holds a {type(part).__name__}, not text")
        parts.append({"text": part} if isinstance(part, str) else part)
    return parts


def _text_and_files(parts: list[Json]) -> tuple[str, tuple[Attachment, ...]]:
    texts = []
    files = []
    for part in parts:
        kind = part.get("type")
        if kind in _FILES or (kind is None and ("image_url" in part or "file" in part)):
            files.append(_file(part))
        elif kind in _TEXTS and ("text" in part or "refusal" in part):
            texts.append(part.get("text") or part.get("refusal"))
        elif kind not in _REASONING:
            raise ValueError(f"it has a part of type {kind or next(iter(part), None)!r}, which is not read")
    text = "\n".join(filter(None, texts))
    if len(text.encode()) > limits.MESSAGE_BYTES:
        raise ValueError(f"it has {len(text.encode()):,} bytes, and the limit is {limits.MESSAGE_BYTES:,}")
    if (size := sum(len(file.data) for file in files)) > limits.ATTACHMENT_BYTES:
        raise ValueError(f"its files have {size:,} bytes, and the limit is {limits.ATTACHMENT_BYTES:,}")
    return text, tuple(file.in_utf8() for file in files)


def _file(part: Json) -> Attachment:
    holder = part.get("file") or part
    name = holder.get("filename") or part.get("title") or ""
    source = part.get("source") or {}
    if source.get("type") == "base64":
        return Attachment(base64.b64decode(source["data"]), source["media_type"], name)
    if source.get("type") == "text":
        return Attachment(source["data"].encode(), source["media_type"], name)
    url = holder.get("file_data") or part.get("image_url") or ""
    if isinstance(url, dict):
        url = url["url"]
    head, _, body = url.partition(";base64,")
    if body:
        return Attachment(base64.b64decode(body), head.removeprefix("data:").partition(";")[0], name)
    media_type = mimetypes.guess_type(name)[0]
    if holder.get("file_data") and media_type:  # bare base64, whose type only its name tells
        return Attachment(base64.b64decode(url, validate=True), media_type, name)
    raise ValueError("it links to a file, whose cost cannot be bounded; put the file in as a data: URL")
