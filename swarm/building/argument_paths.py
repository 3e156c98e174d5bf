"""What a rule can name in a tool: the paths of its arguments, and the values of those that have a closed list."""

from collections.abc import Iterator

from swarm.core.contract.subjects import ANY
from swarm.definitions.json_schema import Schema, target
from swarm.definitions.tools import Tool
from swarm_contracts.shown import spelled

Choices = tuple[str, ...]

_DEEPEST = 16  # levels of a schema, since a type may refer to itself
_MOST_PATHS = 200
_MOST_CHOICES = 20


def argument_paths(tool: Tool) -> dict[str, Choices]:
    """All that a rule's `argument` can be for this tool. A derived value may be an object."""
    paths: dict[str, Choices] = {}
    for path, choices in _paths(tool.schema, tool.schema, "", _DEEPEST):
        if len(paths) == _MOST_PATHS:
            paths[ANY] = ()
            break
        if path not in paths:
            paths[path] = choices
        elif paths[path]:  # of a union, which is closed only if each member is
            paths[path] = choices and (*paths[path], *choices)
    return paths | dict.fromkeys((*tool.derived, *(f"{name}.{ANY}" for name in tool.derived)), ())


def _paths(schema: object, root: Schema, path: str, depth: int) -> Iterator[tuple[str, Choices]]:
    if not isinstance(schema, dict):
        return
    below = f"{path}." if path else ""
    inner = [part for key in ("anyOf", "oneOf", "allOf", "prefixItems") for part in schema.get(key, ())]
    if "items" in schema:
        inner.append(schema["items"])
    if "$ref" in schema:
        inner.append(target(root, schema["$ref"]))
    if depth == 0:
        yield below + ANY, ()
    elif inner or "properties" in schema:
        for part in inner:
            yield from _paths(part, root, path, depth - 1)
        for name, part in schema.get("properties", {}).items():
            yield from _paths(part if isinstance(part, dict) else {}, root, below + name, depth - 1)
    elif schema.get("type") == "object":
        yield below + ANY, ()
    elif path and schema.get("type") != "null":
        yield path, _choices(schema)


def _choices(schema: Schema) -> Choices:
    listed = (True, False) if schema.get("type") == "boolean" else schema.get("enum", ())
    if len(listed) > _MOST_CHOICES:
        return ()
    return tuple(spelled(value) for value in listed if value is not None)
