"""A server's result as a tool's value. Each part is either in it, or named in it as left out."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec
from mcp.types import (
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from swarm.core import limits, prompts
from swarm.errors import ToolError
from swarm.records.returned import media_type_of
from swarm_contracts import Attachment


def value_of(result: CallToolResult, *, with_files: bool) -> Any:
    """The structured content, with any text and files that add to it; or else the parts. Raises `ToolError`."""
    parts = list(_parts(result, with_files))
    texts = [part for part in parts if isinstance(part, str)]
    files = [part for part in parts if isinstance(part, Attachment)]
    data = result.structured_content
    if result.is_error:
        if data is not None and _canonical(data) not in map(_read, texts):
            texts.append(_canonical(data).decode())
        raise ToolError("\n".join(texts) or prompts.MCP_FAILED)
    if data is None and files:
        return parts[0] if len(parts) == 1 else parts  # in order, so that a caption stays beside its picture
    if data is None:
        return "\n".join(texts)

    # Servers are asked to repeat structured content as text, for older clients.
    repeats = {_canonical(piece) for piece in _pieces(data)}
    more = [text for text in texts if text and _canonical(text) not in repeats and _read(text) not in repeats]
    if not more and not files:
        if isinstance(data, dict) and list(data) == ["result"]:  # as servers send a value that is no object
            return data["result"]
        return data
    record = data if isinstance(data, dict) else {"result": data}
    if more:
        record = _with(record, "text", "\n".join(more))
    if files:
        record = _with(record, "files", files)
    return record


def _with(record: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    while key in record:
        key = f"_{key}"
    return record | {key: value}


def _parts(result: CallToolResult, with_files: bool) -> Iterator[str | Attachment]:
    """An error can only be text. A file past the limit is left out, so that the call does not fail for it."""
    room = limits.ATTACHMENT_BYTES
    for part in result.content:
        file = _file(part) if with_files else None
        if file and not result.is_error and len(file.data) <= room:
            room -= len(file.data)
            yield file
        else:
            yield _text(part, alone=len(result.content) == 1)


def _file(part: ContentBlock) -> Attachment | None:
    """It goes by the bytes, since a provider refuses a whole request for one file that is not what it claims to be."""
    if isinstance(part, ImageContent):
        content = _decoded(part.data)
        name = ""
    elif isinstance(part, EmbeddedResource) and isinstance(part.resource, BlobResourceContents):
        content = _decoded(part.resource.blob)
        name = part.resource.uri
    else:
        return None
    if media_type := media_type_of(content):
        return Attachment(content, media_type, name)
    return None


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
