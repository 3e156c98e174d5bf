"""Users' types as JSON Schema and as validators, by way of pydantic."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Annotated, Any, get_origin, get_type_hints

import msgspec

from swarm.definitions.context import Context
from swarm_budgets import SwarmError

_MAPS_OF_SCHEMAS = ("properties", "$defs", "patternProperties")
_DATA = ("default", "const", "enum", "examples")


class Invalid(SwarmError):
    """A model's arguments, payload or output do not fit. The message is for the model."""


class Shape:
    """A type that JSON data is checked against."""

    def __init__(self, kind: Any, what: str) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.schema: dict[str, Any] = _without_titles(self._adapter.json_schema())
        except (PydanticUserError, TypeError) as error:
            reason = str(error).split(". ")[0].splitlines()[0]
            raise SwarmError(f"{what}: {reason}. Use JSON types, dataclasses or pydantic models.") from None

    def read(self, data: Any) -> Any:
        """An instance of the type. Raises `Invalid`."""
        from pydantic import ValidationError

        try:
            return self._adapter.validate_json(msgspec.json.encode(data))
        except ValidationError as error:
            found = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()[:8])
            raise Invalid("; ".join(found)[:2_000]) from None

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True)


def _without_titles(schema: Any) -> Any:
    """Titles repeat names, and cost tokens on every call."""
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    lean = {}
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS:
            lean[key] = {name: _without_titles(inner) for name, inner in value.items()}
        elif key != "title":
            lean[key] = value if key in _DATA else _without_titles(value)
    return lean


def hints(fn: Callable[..., Any]) -> dict[str, Any]:
    """The types of a function's parameters."""
    inner = getattr(fn, "func", fn)
    try:
        return get_type_hints(inner if inspect.isroutine(inner) else type(inner).__call__, include_extras=True)
    except NameError as error:
        raise SwarmError(
            f"{getattr(fn, '__name__', fn)}: {error}. Define that type at the top of the module."
        ) from None


def is_context(kind: Any) -> bool:
    return kind is Context or get_origin(kind) is Context


def from_signature(
    fn: Callable[..., Any], name: str
) -> tuple[str, dict[str, Any], Callable[[dict[str, Any]], dict[str, Any]]]:
    """A function's description, the schema of its arguments, and a validator that returns its keywords."""
    from docstring_parser import parse
    from pydantic import ConfigDict, Field, PydanticUserError, create_model

    doc, types = parse(inspect.getdoc(getattr(fn, "func", fn)) or ""), hints(fn)
    fields: dict[str, Any] = {}
    names: list[str] = []
    for parameter in inspect.signature(fn).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SwarmError(
                f"Tool {name!r}: a model cannot fill {str(parameter)!r}. Use named parameters, or Tool.from_schema."
            )
        if not is_context(kind := types.get(parameter.name, Any)):
            # Fields go by number, because parameters may have names that pydantic keeps for itself.
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"p{len(names)}"] = (Annotated[kind, Field(alias=parameter.name)], default)
            names.append(parameter.name)
    try:
        model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    except PydanticUserError as error:
        reason = str(error).split(". ")[0]
        raise SwarmError(
            f"Tool {name!r}: {reason}. Use JSON types or pydantic models, and Context for the rest."
        ) from None
    shape = Shape(model, f"Tool {name!r}")
    schema = {key: value for key, value in shape.schema.items() if key != "additionalProperties"}
    for entry in doc.params:
        if entry.description and entry.arg_name in schema["properties"]:
            schema["properties"][entry.arg_name].setdefault("description", entry.description)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        values = shape.read(arguments)
        return {each: getattr(values, f"p{number}") for number, each in enumerate(names)}

    return "\n".join(filter(None, (doc.short_description, doc.long_description))), schema, validate


def from_json_schema(schema: dict[str, Any], name: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """A validator for a schema. References to other documents are never fetched."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind = validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise SwarmError(f"Tool {name!r}: its schema is not JSON Schema: {error.message}.") from None
    validator = kind(schema, registry=Registry())

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        found = [
            f"{'.'.join(map(str, e.path)) or 'arguments'}: {e.message[:300]}" for e in validator.iter_errors(arguments)
        ]
        if found:
            raise Invalid("; ".join(found[:8]))
        return deepcopy(arguments)

    return validate
