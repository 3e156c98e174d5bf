"""Mending what a server sends before the SDK checks it, since the SDK refuses a whole message for one odd part."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from mcp.types import ContentBlock
from pydantic import TypeAdapter, ValidationError

from swarm.mcp.results import left_out

_log = logging.getLogger("swarm.mcp")
_PART: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)


async def mend(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Middleware for the SDK's client."""
    result = await send(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": [tool for tool in map(_tool, result["tools"]) if tool]}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        parts = result.get("content") or []
        if not isinstance(parts, list):
            parts = [parts]
        return result | {"content": [_part(part) for part in parts]}
    return result


def _tool(listed: Any) -> dict[str, Any] | None:
    """What we use of a tool's entry, in the form that the protocol asks for."""
    if not isinstance(listed, dict) or not isinstance(listed.get("name"), str):
        _log.warning("An MCP server lists a tool without a name, which cannot be called: %.200r", listed)
        return None
    schema = _object(listed.get("inputSchema")) | {"type": "object"}
    if "properties" in schema:
        schema["properties"] = {name: _object(inner) for name, inner in _object(schema["properties"]).items()}
    required = schema.get("required", [])
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        del schema["required"]
    if not isinstance(schema.get("$schema", ""), str):
        del schema["$schema"]
    return {
        "name": listed["name"],
        "description": str(listed.get("description") or ""),
        "inputSchema": schema,
        "annotations": {"readOnlyHint": _object(listed.get("annotations")).get("readOnlyHint") is True},
    }


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _part(part: Any) -> Any:
    """A part of a result, or else what can be said of one that the protocol does not know."""
    fields = _object(part)
    if "type" in fields:
        try:
            _PART.validate_python(part, by_name=False)
            return part
        except ValidationError:
            pass
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if fields.get("type", "text") == "text" and "text" in fields:
        return {"type": "text", "text": str(fields["text"])}
    note = left_out(str(fields.get("type", "data")), fields.get("mimeType"), msgspec.json.encode(part))
    return {"type": "text", "text": note}
