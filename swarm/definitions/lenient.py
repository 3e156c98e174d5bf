"""Understanding two slips that models often make: a list or object sent as JSON text, and null for "left out".

This is tried only on data that has failed validation, and the outcome is validated again. It changes a value only
where the schema rules that value out, so text stays text wherever text is allowed.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from swarm.core import limits
from swarm.definitions.json_schema import target
from swarm_contracts.compact import too_deep

# One way to satisfy a schema: plain schemas that must all hold. With none, anything does.
Form = tuple[dict[str, Any], ...]

_ANYTHING: list[Form] = [()]
_MOST_FORMS = 256  # past this a schema is too tangled to say what it rules out
_TYPES = {str: "string", list: "array", dict: "object", type(None): "null"}


class Mender:
    """Mends data for one JSON Schema."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._root = schema
        self._known: dict[int, list[Form]] = {}

    def mended(self, data: Any) -> Any:
        """A copy with the slips put right."""
        return self._mend(data, self._forms(self._root), limits.ARGUMENT_DEPTH)

    def _mend(self, value: Any, forms: list[Form], levels: int) -> Any:
        if isinstance(value, str) and not _admitting(forms, value):
            value = _parsed(value, forms, levels)
        if not isinstance(value, list | dict) or levels <= 0:
            return value
        forms = _admitting(forms, value)
        if not forms or () in forms:
            return value
        if isinstance(value, dict):
            return self._mend_object(value, forms, levels)
        items = []
        for index, item in enumerate(value):
            inner = self._either([_item(part, index) for part in form] for form in forms)
            items.append(self._mend(item, inner, levels - 1))
        return items

    def _mend_object(self, value: dict[str, Any], forms: list[Form], levels: int) -> dict[str, Any]:
        if len(forms) > 1:
            forms = [form for form in forms if self._may_be(form, value)] or forms
        mended = {}
        for name, item in value.items():
            declaring = [form for form in forms if any(name in part.get("properties", ()) for part in form)]
            inner = self._either([_property(part, name) for part in form] for form in declaring or forms)
            optional = any(name not in _required(form) for form in declaring)
            if item is None and optional and not _admitting(inner, None):
                continue
            mended[name] = self._mend(item, inner, levels - 1)
        return mended

    def _may_be(self, form: Form, value: dict[str, Any]) -> bool:
        """Whether an object could be this member of a union, by its keys and its tags."""
        if not _required(form) <= value.keys():
            return False
        for name, item in value.items():
            inner = self._all_of([_property(part, name) for part in form])
            if item is not None and not any(all(item in _choices(part, item) for part in each) for each in inner):
                return False
        return True

    def _forms(self, schema: Any) -> list[Form]:
        if not isinstance(schema, dict):
            return [] if schema is False else _ANYTHING
        if id(schema) not in self._known:
            self._known[id(schema)] = _ANYTHING  # for a reference that leads straight back here
            referred = target(self._root, schema.get("$ref")) or True
            forms = _both([(schema,)], self._all_of([referred, *schema.get("allOf", ())]))
            for keyword in ("anyOf", "oneOf"):
                if keyword in schema:
                    forms = _both(forms, self._either([choice] for choice in schema[keyword]))
            self._known[id(schema)] = forms
        return self._known[id(schema)]

    def _all_of(self, schemas: list[Any]) -> list[Form]:
        forms = _ANYTHING
        for schema in schemas:
            forms = _both(forms, self._forms(schema))
        return forms

    def _either(self, choices: Iterable[list[Any]]) -> list[Form]:
        distinct = {tuple(map(id, form)): form for schemas in choices for form in self._all_of(schemas)}
        return list(distinct.values())


def _parsed(text: str, forms: list[Form], levels: int) -> Any:
    """The list, object or null that text spells, if one may stand here. Some clients encode it twice."""
    try:
        value = msgspec.json.decode(text)
        if isinstance(value, str):
            value = msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError, ValueError):
        return text
    if isinstance(value, list | dict | None) and _admitting(forms, value) and not too_deep(value, levels):
        return value
    return text


def _both(first: list[Form], second: list[Form]) -> list[Form]:
    if len(first) * len(second) > _MOST_FORMS:
        return _ANYTHING
    return [one + other for one in first for other in second]


def _admitting(forms: list[Form], value: Any) -> list[Form]:
    return [form for form in forms if all(_admits(part, value) for part in form)]


def _admits(schema: dict[str, Any], value: Any) -> bool:
    """Whether a schema allows values of this one's type."""
    types = schema.get("type")
    if isinstance(types, str):
        types = [types]
    if types is not None and _TYPES.get(type(value)) not in types:
        return False
    return any(type(each) is type(value) for each in _choices(schema, value))


def _choices(schema: dict[str, Any], otherwise: Any) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", [otherwise]))


def _required(form: Form) -> set[str]:
    return {name for part in form if isinstance(part.get("required"), list) for name in part["required"]}


def _property(schema: dict[str, Any], name: str) -> Any:
    if name in schema.get("properties", ()):
        return schema["properties"][name]
    for pattern, inner in schema.get("patternProperties", {}).items():
        with suppress(re.error):  # pydantic's patterns are in Rust's dialect
            if re.search(pattern, name):
                return inner
    return schema.get("additionalProperties", True)


def _item(schema: dict[str, Any], index: int) -> Any:
    first = schema.get("prefixItems", ())
    rest = schema.get("items", True)
    if isinstance(rest, list):  # as drafts before 2020 spell a tuple
        first = rest
        rest = schema.get("additionalItems", True)
    return first[index] if index < len(first) else rest
