"""How a model is told to write a constraint, and what it can name in one."""

from collections.abc import Iterator
from typing import Any

from swarm.building.lineup import Lineup
from swarm.core import prompts
from swarm.core.subjects import ANY
from swarm.definitions.tools import Tool

Schema = dict[str, Any]

_DEEPEST = 16  # levels of a schema, since a type may refer to itself
_MOST_PATHS = 200


def rules(team: Lineup) -> Schema:
    """The schema of `constraints`. A team that changes nothing has only rules in words."""
    fields: Schema = {"text": {"type": "string"}}
    description = prompts.RULES
    if team.effects:
        text = {"type": "string"}
        texts = {"type": "array", "items": text}
        fields |= {"forbids": texts, "on": text, "argument": text, "only": texts, "never": texts}
        fields |= {"min": text, "max": text, "total": {"type": "number"}, "times": {"type": "integer"}}
        fields |= {"unless_approved": {"type": "boolean"}}
        description = prompts.RULE_FIELDS.format(subjects=_subjects(team))
    return {
        "type": "array",
        "description": description,
        "items": {"type": "object", "properties": fields, "required": ["text"]},
    }


def _subjects(team: Lineup) -> str:
    """Each effect with its tools and their arguments, as in `refund: issue_refund(order_id,amount)`."""
    by_effect: dict[str, dict[str, None]] = {}
    for tool in _writes(team):
        arguments = ",".join((*_own_paths(tool), *tool.derived))
        by_effect.setdefault(tool.effect or "", {})[f"{tool.name}({arguments})"] = None
    return "; ".join(f"{effect}: {' '.join(tools)}" for effect, tools in by_effect.items())


def _writes(team: Lineup) -> Iterator[Tool]:
    for tool in team.tools():
        if tool.effect:
            yield tool
        if inner := team.nested(tool):
            yield from _writes(inner)


def argument_paths(tool: Tool) -> tuple[str, ...]:
    """All that a rule's `argument` can be for this tool. A derived value may be an object."""
    return (*_own_paths(tool), *tool.derived, *(f"{name}.{ANY}" for name in tool.derived))


def _own_paths(tool: Tool) -> tuple[str, ...]:
    paths: dict[str, None] = {}
    for path in _paths(tool.schema, tool.schema, "", _DEEPEST):
        if len(paths) == _MOST_PATHS:
            paths[ANY] = None
            break
        paths[path] = None
    return tuple(paths)


def _paths(schema: Any, root: Schema, path: str, depth: int) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    below = f"{path}." if path else ""
    inner = [part for key in ("anyOf", "oneOf", "allOf", "prefixItems") for part in schema.get(key, ())]
    if "items" in schema:
        inner.append(schema["items"])
    if "$ref" in schema:
        inner.append(_referred(schema["$ref"], root))
    if depth == 0:
        yield below + ANY
    elif inner or "properties" in schema:
        for part in inner:
            yield from _paths(part, root, path, depth - 1)
        for name, part in schema.get("properties", {}).items():
            yield from _paths(part if isinstance(part, dict) else {}, root, below + name, depth - 1)
    elif schema.get("type") == "object":
        yield below + ANY
    elif path and schema.get("type") != "null":
        yield path


def _referred(reference: str, root: Schema) -> Any:
    found: Any = root
    for name in reference.split("/")[1:]:
        found = found.get(name, {}) if isinstance(found, dict) else {}
    return found
