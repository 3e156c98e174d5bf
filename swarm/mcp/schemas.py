"""Using a server's schema as far as it can be used. The server checks the arguments too, so a doubt is left to it."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from swarm.definitions.json_schema import BY_NAME
from swarm.definitions.schemas import Invalid, Validator, from_json_schema

_log = logging.getLogger("swarm.mcp")


def usable(schema: dict[str, Any], name: str) -> tuple[dict[str, Any], Validator]:
    """The schema to show a model, and the check of a call's arguments."""
    fault = _fault(schema)
    if fault is not None:
        place = ".".join(map(str, fault)) or "its root"
        _log.warning(
            "The schema of the MCP tool %r cannot be read at %s. Only the server checks its calls.", name, place
        )
        return _without_faults(schema), deepcopy
    check = from_json_schema(schema, name)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return check(arguments)
        except Invalid:
            raise
        except Exception:  # some faults show only in use, such as a reference that leads nowhere
            return deepcopy(arguments)

    return schema, validate


def _fault(schema: dict[str, Any]) -> list[str | int] | None:
    """The path to something that the schema's dialect, or Python's regular expressions, cannot read."""
    try:
        dialect = validator_for(schema, Draft202012Validator)
        checker = dialect(dialect.META_SCHEMA, format_checker=dialect.FORMAT_CHECKER)
        error = next(checker.iter_errors(schema), None)
    except (ValueError, OverflowError, RecursionError):  # the checker itself gave up, and does not say where
        return []
    return None if error is None else list(error.absolute_path)


def _without_faults(schema: dict[str, Any]) -> dict[str, Any]:
    """A provider may refuse a whole request for one bad schema. So each bad keyword moves into a description."""
    schema = deepcopy(schema)
    while (path := _fault(schema)) is not None:
        if not _move_to_description(schema, path):
            return {"type": "object", "description": msgspec.json.encode(schema).decode()}
    return schema


def _move_to_description(schema: dict[str, Any], path: Sequence[str | int]) -> bool:
    """Move the innermost keyword on a path. False if that cannot be done."""
    found: tuple[dict[str, Any], str] | None = None
    node: Any = schema
    is_map = False  # the keys of `node` are names, not keywords
    for step in path:
        is_keyword = isinstance(step, str) and not is_map
        if is_keyword:
            found = (node, str(step))
        is_map = is_keyword and step in BY_NAME
        node = node[step]
    if found is None:
        return False
    holder, keyword = found
    if keyword == "description" and isinstance(holder[keyword], str):  # no description can stand here
        return False
    moved = f"{keyword}: {msgspec.json.encode(holder.pop(keyword)).decode()}"
    holder["description"] = f"{holder.get('description', '')} {moved}".strip()
    return True
