"""How a model is told to write a constraint, and what it can name in one."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarm.building.lineup import Lineup
from swarm.core import prompts
from swarm.core.subjects import ANY
from swarm.definitions.agent import Agent
from swarm.definitions.tools import Tool

Schema = dict[str, Any]

_DEEPEST = 16  # levels of a schema, since a type may refer to itself
_MOST_PATHS = 200


def rules(team: Lineup, reader: Agent | None) -> Schema:
    """The schema of `constraints`. A team that changes nothing has only rules in words."""
    fields: Schema = {"text": {"type": "string"}}
    description = prompts.RULES
    if team.may_write:
        text = {"type": "string"}
        texts = {"type": "array", "items": text}
        fields |= {"forbids": texts, "on": text, "argument": text, "only": texts, "never": texts}
        fields |= {"min": text, "max": text, "total": {"type": "number"}, "times": {"type": "integer"}}
        fields |= {"unless_approved": {"type": "boolean"}}
        description = prompts.RULE_FIELDS.format(subjects=_subjects(team, reader))
    return {
        "type": "array",
        "description": description,
        "items": {"type": "object", "properties": fields, "required": ["text"]},
    }


def _subjects(team: Lineup, reader: Agent | None) -> str:
    """Each effect with its tools and their arguments, as in `refund: issue_refund(order_id amount)`."""
    by_effect: dict[str, list[Tool]] = {}
    for tool in _writes(team):
        by_effect.setdefault(tool.effect or "", []).append(tool)
    own = [f"{effect}: {_signatures(tools, reader)}" for effect, tools in by_effect.items()]
    return "; ".join(dict.fromkeys((*own, *_at_peers(team))))


def _at_peers(team: Lineup) -> Iterator[str]:
    for remote in team.remotes.values():
        if remote not in team.cards:
            continue
        for tool in team.cards[remote].tools:
            if tool.effect:
                yield f"{tool.effect}: {tool.name}({_folded(tool.arguments)})"


def _signatures(tools: Sequence[Tool], reader: Agent | None) -> str:
    """What all the tools take is said once. The rest stays by tool, since a rule blocks one that lacks its argument."""
    signatures: dict[tuple[str, tuple[str, ...]], None] = {}
    for tool in tools:
        paths = _own_paths(tool)
        if paths and _is_shown(tool, reader):
            paths = (prompts.OWN_ARGUMENTS,)
        signatures[tool.name, (*paths, *tool.derived)] = None
    first, *others = (paths for _, paths in signatures)
    shared = []
    if others:
        shared = [path for path in first if path != prompts.OWN_ARGUMENTS and all(path in each for each in others)]
    text = " ".join(f"{name}({_folded([path for path in paths if path not in shared])})" for name, paths in signatures)
    if shared:
        text += prompts.SHARED_ARGUMENTS.format(arguments=_folded(shared))
    return text


def _is_shown(tool: Tool, reader: Agent | None) -> bool:
    """Whether the tool's own schema is in each of the reader's requests."""
    return reader is not None and reader.toolbox.get(tool.name) is tool and "when" not in tool.options


def _folded(paths: Sequence[str]) -> str:
    """Paths with one parent name it once, as in `card.{id amount}`."""
    by_parent: dict[str, list[str]] = {}
    for path in paths:
        name = path.rpartition(".")[2]
        by_parent.setdefault(path.removesuffix(name), []).append(name)
    parts = []
    for parent, names in by_parent.items():
        if parent and len(names) > 1:
            parts.append(parent + "{" + " ".join(names) + "}")
        else:
            parts += [parent + name for name in names]
    return " ".join(parts)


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


def _paths(schema: object, root: Schema, path: str, depth: int) -> Iterator[str]:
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


def _referred(reference: str, root: Schema) -> object:
    found: object = root
    for name in reference.split("/")[1:]:
        if not isinstance(found, dict):
            return {}
        found = found.get(name, {})
    return found
