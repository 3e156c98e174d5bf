"""Users' types as JSON Schema and as validators, by way of pydantic."""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec

from swarm.core import prompts
from swarm.core.roster import are_plain
from swarm.definitions import docstrings
from swarm.definitions.callables import Callee
from swarm.definitions.json_schema import stripped
from swarm.definitions.lenient import Mender
from swarm_budgets import SwarmError

Validator = Callable[[dict[str, Any]], dict[str, Any]]

_PLAIN = (str, int, float, bool)


class Invalid(SwarmError):
    """A model's arguments, payload or output do not fit. The message is for the model."""


class Shape:
    """A type that JSON data is checked against. As an output, one that is not `required` may be left out."""

    def __init__(self, kind: Any, what: str, *, required: bool = True) -> None:
        from pydantic import TypeAdapter

        self.kind = kind
        self.required = required
        with _unless_unusable(what, "Use JSON types, dataclasses or pydantic models."):
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.schema = stripped(self._adapter.json_schema(), "title")  # they repeat names, and cost tokens
        self._mender = Mender(self.schema)

    def read(self, data: Any) -> Any:
        """An instance of the type. Raises `Invalid`."""
        try:
            return self._read(data)
        except Invalid:
            mended = self._mender.mended(data)
            if mended == data:
                raise
        return self._read(mended)

    def _read(self, data: Any) -> Any:
        try:
            return self._adapter.validate_json(msgspec.json.encode(data))
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError):
                raise
            found = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()[:8])
            raise Invalid("; ".join(found)[:2_000]) from None

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True)


@contextmanager
def _unless_unusable(what: str, advice: str) -> Iterator[None]:
    from pydantic import PydanticUserError

    try:
        yield
    except (PydanticUserError, TypeError) as error:
        raise SwarmError(f"{what}: {str(error).split('. ')[0].splitlines()[0]}. {advice}") from None


class Described(NamedTuple):
    """What a function's signature and docstring say of it as a tool."""

    description: str
    schema: dict[str, Any]
    validate: Validator


def from_signature(fn: Callable[..., Any], name: str) -> Described:
    """The validator returns the function's keywords, with their defaults and with what a partial binds."""
    what = f"Tool {name!r}"
    callee = Callee(fn, what)
    parameters = _for_the_model(callee, what)
    kinds = {parameter.name: callee.type_of(parameter) for parameter in parameters}
    # Fields go by number, because parameters may have names that pydantic keeps for itself.
    fields = {f"p{number}": parameter for number, parameter in enumerate(parameters)}
    shape = Shape(_model(name, fields, kinds), what)
    schema = {key: value for key, value in shape.schema.items() if key != "additionalProperties"}

    doc = docstrings.parse(callee.docstring, callee.documented_names)
    for argument, entry in schema["properties"].items():
        texts = [entry.get("description"), *_notes(kinds.get(argument)), doc.parameters.get(argument)]
        if any(texts):
            entry["description"] = "\n".join(dict.fromkeys(filter(None, texts)))

    bound = _lasting_values(callee)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        values = shape.read(arguments)
        return {parameter.name: getattr(values, field) for field, parameter in fields.items()} | bound

    if not callee.bound and all(_is_plain(parameter, kinds[parameter.name]) for parameter in parameters):
        plain = PlainValidator({argument: kind.__name__ for argument, kind in kinds.items()}, validate)
        return Described(doc.description, schema, plain)
    return Described(doc.description, schema, validate)


@dataclass(frozen=True, slots=True)
class PlainValidator:
    """That of a function of bare texts, numbers and booleans, which runs none of the user's code."""

    kinds: dict[str, str]
    otherwise: Validator

    def __call__(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if are_plain(arguments, self.kinds):
            return {name: arguments[name] for name in self.kinds}
        return self.otherwise(arguments)


def _is_plain(parameter: inspect.Parameter, kind: Any) -> bool:
    """A default may be a pydantic `Field`, with limits of its own."""
    default = parameter.default
    return kind in _PLAIN and (default is parameter.empty or default is None or type(default) in _PLAIN)


def _for_the_model(callee: Callee, what: str) -> list[inspect.Parameter]:
    for parameter in callee.parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SwarmError(
                f"{what}: a model cannot fill {str(parameter)!r}. Use named parameters, or Tool.from_schema. "
                "A decorator needs functools.wraps, and goes below @tool."
            )
    return [parameter for parameter in callee.parameters if not callee.is_context(parameter)]


def _model(name: str, fields: dict[str, inspect.Parameter], kinds: dict[str, Any]) -> Any:
    from pydantic import ConfigDict, Field, create_model

    definitions: dict[str, Any] = {}
    for field, parameter in fields.items():
        default = ... if parameter.default is parameter.empty else parameter.default
        definitions[field] = (Annotated[kinds[parameter.name], Field(alias=parameter.name)], default)
    with _unless_unusable(f"Tool {name!r}", "Use JSON types or pydantic models, and Context for the rest."):
        return create_model(name, __config__=ConfigDict(extra="forbid"), **definitions)


def _notes(kind: Any) -> list[str]:
    """The words in `Annotated[str, "..."]`, which pydantic passes over, bare or in a `Doc`."""
    if get_origin(kind) in (Union, UnionType):
        return [note for member in get_args(kind) for note in _notes(member)]
    if get_origin(kind) is not Annotated:
        return []
    notes = [getattr(each, "documentation", each) for each in get_args(kind)[1:]]
    return [note for note in notes if isinstance(note, str)]


def _lasting_values(callee: Callee) -> dict[str, Any]:
    """What a partial binds tells one write from another, as the customer does, so it counts among the arguments.

    A write's identity must be the same later and in another process. So each value is taken as it is now, and one
    that is known only by its address, such as a connection, is left out.
    """
    values = {}
    for parameter in callee.all_parameters:
        if parameter.name not in callee.bound or callee.is_context(parameter):
            continue
        value = callee.bound[parameter.name]
        with suppress(Exception):  # what cannot be copied is a handle too
            if isinstance(value, str) or " at 0x" not in str(value):
                values[parameter.name] = value if isinstance(value, Hashable) else deepcopy(value)
    return values


def without(schema: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """An object's schema, less some of its properties."""
    rest = dict(schema)
    if names and "properties" in schema:
        rest["properties"] = {name: inner for name, inner in schema["properties"].items() if name not in names}
    if names and "required" in schema:
        rest["required"] = [name for name in schema["required"] if name not in names]
    return rest


def from_json_schema(schema: dict[str, Any], name: str, bound: Collection[str] = ()) -> Validator:
    """A validator for a schema, which also refuses the names in `bound`. Other documents are never fetched."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind = validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise SwarmError(f"Tool {name!r}: its schema is not JSON Schema: {error.message}.") from None
    validator = kind(schema, registry=Registry())
    mender = Mender(schema)

    def problems(arguments: dict[str, Any]) -> list[str]:
        found = [prompts.NOT_AN_ARGUMENT.format(name=each) for each in bound if each in arguments]
        for error in validator.iter_errors(arguments):
            found.append(f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[:300]}")
        return found

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if problems(arguments):
            arguments = mender.mended(arguments)
            if found := problems(arguments):
                raise Invalid("; ".join(found[:8]))
        return deepcopy(arguments)

    return validate
