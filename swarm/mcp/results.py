"""A server's result as a tool's value. Each part is either in it, or named in it as left out."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec
from mcp.types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from swarm.core import prompts
from swarm.errors import ToolError


def value_of(result: CallToolResult) -> Any:
    """The structured content, with any text that says more than it does; or else the text. Raises `ToolError`."""
    texts = [_text(part, alone=len(result.content) == 1) for part in result.content]
    data = result.structured_content
    if result.is_error:
        if data is not None and _canonical(data) not in map(_read, texts):
            texts.append(_canonical(data).decode())
        raise ToolError("\n".join(texts) or prompts.MCP_FAILED)
    if data is None:
        return "\n".join(texts)

    # Servers are asked to repeat structured content as text, for older clients.
    repeats = {_canonical(piece) for piece in _pieces(data)}
    more = [text for text in texts if text and _canonical(text) not in repeats and _read(text) not in repeats]
    if not more:
        is_wrapped = isinstance(data, dict) and list(data) == ["result"]  # as servers send a value that is no object
        return data["result"] if is_wrapped else data
    record = data if isinstance(data, dict) else {"result": data}
    key = "text"
    while key in record:
        key = f"_{key}"
    return record | {key: "\n".join(more)}


def left_out(what: str, media_type: str | None, data: bytes) -> str:
    """What stands in a result for a part that a tool cannot hand to a model."""
    return prompts.MCP_LEFT_OUT.format(what=what, media_type=media_type or "application/octet-stream", size=len(data))


def _text(part: ContentBlock, *, alone: bool) -> str:
    if isinstance(part, TextContent):
        return part.text
    if isinstance(part, ResourceLink):
        details = part.model_dump(
            include={"uri", "name", "title", "description", "mime_type", "size"}, exclude_none=True
        )
        return prompts.MCP_LINK.format(details=msgspec.json.encode(details).decode())
    if not isinstance(part, EmbeddedResource):
        return left_out(part.type, part.mime_type, _decoded(part.data))
    resource = part.resource
    if not isinstance(resource, TextResourceContents):
        return left_out(resource.uri, resource.mime_type, _decoded(resource.blob))
    if alone:  # it is the result, and there is no other to tell it from
        return resource.text
    return prompts.MCP_RESOURCE.format(uri=resource.uri, text=resource.text)


def _decoded(data: str) -> bytes:
    try:
        return b64decode(data)
    except ValueError:
        return data.encode(errors="replace")


def _pieces(data: Any) -> Iterator[Any]:
    """What a part of text may be a copy of: the whole, a field's value, or an item of a list."""
    yield data
    left = list(data.values()) if isinstance(data, dict) else [data]
    while left:
        piece = left.pop()
        yield piece
        if isinstance(piece, list):
            left += piece


def _canonical(data: Any) -> bytes:
    return msgspec.json.encode(data, order="sorted")


def _read(text: str) -> bytes | None:
    try:
        return _canonical(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return None
