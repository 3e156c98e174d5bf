"""A tool's schema in a form that the server takes. One that it refuses would fail every call of the agent.

What is sent may allow more than the original. That is safe, since arguments are validated against the original.
"""

from typing import Any

from swarm.definitions.json_schema import Schema, mapped, target

_UNIONS = ("anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_UNIONS, "allOf", "not", "enum", "const", "$ref")
_DEFINITIONS = ("$defs", "definitions")
_MOST_EXPANSIONS = 200  # definitions that each name the next twice would otherwise grow without bound
_MOST_KEPT = 1024


class Schemas:
    """Adapts each schema once. A team hands over the same objects with every request."""

    def __init__(self, *, follows_refs: bool) -> None:
        self._follows_refs = follows_refs
        self._kept: dict[int, tuple[Schema, Schema]] = {}  # the original is held so that its id stays its own

    def adapted(self, schema: Schema) -> Schema:
        kept = self._kept.get(id(schema))
        if kept is None or kept[0] is not schema:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            kept = self._kept[id(schema)] = (schema, self._adapt(schema))
        return kept[1]

    def _adapt(self, schema: Schema) -> Schema:
        adapted = _one_object(schema, schema, ())
        if not self._follows_refs:
            adapted = {key: value for key, value in adapted.items() if key not in _DEFINITIONS}
            adapted = _Inliner(schema).inlined(adapted, ())
        return _with_items(adapted)


def _one_object(schema: Schema, root: Schema, seen: tuple[str, ...]) -> Schema:
    """A plain object with `properties`, which is all that OpenAI and Anthropic take at the top level."""
    every = [_one_object(part, root, seen) for part in _listed(schema.get("allOf"))]
    ref = schema.get("$ref")
    if isinstance(ref, str) and ref not in seen:
        every.append(_one_object(target(root, ref), root, (*seen, ref)))
    required = [name for part in (schema, *every) for name in _required(part)]
    parts = [schema, *every]
    for keyword in _UNIONS:
        if choices := [_one_object(part, root, seen) for part in _listed(schema.get(keyword))]:
            required += [name for name in _required(choices[0]) if all(name in _required(each) for each in choices)]
            parts += choices
    forms: dict[str, list[Any]] = {}
    for part in parts:
        for name, form in (part.get("properties") or {}).items():
            forms.setdefault(name, []).append(form)
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    flat["type"] = "object"
    # A property of the object itself holds in every choice, which can only narrow it.
    flat["properties"] = {name: _any_of(each) for name, each in forms.items()} | (schema.get("properties") or {})
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _with_items(schema: Schema) -> Schema:
    """OpenAI and Gemini refuse an array without `items`, such as a tuple."""
    schema = mapped(schema, _with_items)
    kind = schema.get("type")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
    if is_array and not isinstance(schema.get("items"), dict):
        places = _listed(schema.get("prefixItems") or schema.get("items"))
        if isinstance(schema.get("items"), list):  # a tuple as drafts before 2020 wrote it
            schema["prefixItems"] = places
        schema["items"] = _any_of(places)
    return schema


class _Inliner:
    """Writes definitions out where they are used, with only the keywords for choices that Ollama keeps."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._left = _MOST_EXPANSIONS

    def inlined(self, schema: Schema, within: tuple[str, ...]) -> Schema:
        schema = mapped(schema, lambda part: self.inlined(part, within))
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")
            schema.pop("discriminator", None)  # which points into the definitions
        if len(_listed(schema.get("allOf"))) == 1:
            schema = _listed(schema.pop("allOf"))[0] | schema
        ref = schema.pop("$ref", None)
        if not isinstance(ref, str):
            return schema
        found = target(self._root, ref)
        self._left -= 1
        if ref in within or self._left < 0:
            return {"type": found.get("type", "object")} | schema
        found = {key: value for key, value in found.items() if key not in _DEFINITIONS}
        return self.inlined(found, (*within, ref)) | schema


def _any_of(forms: list[Any]) -> Any:
    distinct = [form for index, form in enumerate(forms) if form not in forms[:index]]
    if len(distinct) > 1:
        return {"anyOf": distinct}
    return distinct[0] if distinct else {}


def _listed(value: object) -> list[Schema]:
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, dict)]


def _required(schema: Schema) -> list[str]:
    names = schema.get("required")
    return names if isinstance(names, list) else []
