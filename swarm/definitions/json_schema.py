"""Finding the way round a JSON Schema: what a reference leads to, and which of its parts are schemas themselves."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_DATA = ("default", "const", "enum", "examples", "discriminator", "dependentRequired")


def target(root: Schema, reference: object) -> Schema:
    """What a pointer into the schema leads to. Any other reference allows anything."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return {}
    found: Any = root
    try:
        for step in reference.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            found = found[int(key) if isinstance(found, list) else key]
    except (LookupError, TypeError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def mapped(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with each direct subschema changed. Data, such as a default, is left alone."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for key, value in schema.items():
        if key in BY_NAME and isinstance(value, dict):
            copy[key] = {name: changed(each) for name, each in value.items()}
        elif key not in _DATA:
            copy[key] = changed(value)
    return copy


def stripped(schema: Schema, keyword: str) -> Schema:
    """A copy without this keyword, at any depth."""
    return mapped({key: value for key, value in schema.items() if key != keyword}, lambda part: stripped(part, keyword))
