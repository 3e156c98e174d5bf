"""Taking values out of a trace while it still folds."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from os import urandom
from typing import Any

from swarm_contracts.compact import leaves, unpacked

# Users' own data lies under these keys, and prose under those. All else is the trace's structure, and stays.
_DATA = frozenset(("arguments", "scope", "value", "payload", "output", "context", "options"))
_PROSE = frozenset((
    "text", "reason", "answer", "error", "task", "gaps", "remaining", "done", "lifted", "problems", "instructions",
    "transcript", "owed",
))  # fmt: skip
_UNSEARCHABLE = ("native", "attachments")
_SHORTEST = 3  # shorter values are masked in their fields, but not hunted in prose


def redact(events: list[dict[str, Any]], fields: Sequence[str | re.Pattern[str]]) -> list[dict[str, Any]]:
    """Equal values get equal masks, so that repeats and losses can still be found."""
    names = {field.casefold() for field in fields if isinstance(field, str)}
    patterns = [field for field in fields if not isinstance(field, str)]
    secrets = {
        str(leaf) for value in _named(events, names) for leaf in leaves(value) if not isinstance(leaf, bool | None)
    }
    if hunted := sorted((secret for secret in secrets if len(secret) >= _SHORTEST), key=len, reverse=True):
        patterns.append(re.compile("|".join(map(re.escape, hunted)), re.IGNORECASE))
    redactor = _Redactor(names, patterns)
    return [redactor.structure(event) for event in events]


def _named(value: Any, names: set[str], inside: bool = False) -> Iterator[Any]:
    value = unpacked(value) if inside else value
    if isinstance(value, list):
        for item in value:
            yield from _named(item, names, inside)
    elif isinstance(value, dict):
        if "value" in value and str(value.get("name", "")).casefold() in names:  # a fact of that name
            yield value["value"]
        for key, item in value.items():
            if inside and key.casefold() in names:
                yield item
            elif key != "roster":
                yield from _named(item, names, inside or key in _DATA)


class _Redactor:
    def __init__(self, names: set[str], patterns: list[re.Pattern[str]]) -> None:
        self._names, self._patterns, self._salt = names, patterns, urandom(16)

    def structure(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.structure(item) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {key: item for key, item in value.items() if key not in _UNSEARCHABLE}
        counted = value.get("type") == "code_finished" and isinstance(value.get("value"), int)
        for key, item in kept.items():
            if key == "value" and str(value.get("name", "")).casefold() in self._names:
                kept[key] = self._mask(item)
            elif key in _DATA or key in _PROSE:
                kept[key] = item if counted else self._data(item)
            elif key != "roster":
                kept[key] = self.structure(item)
        return kept

    def _data(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._data(item) for item in value]
        if isinstance(value, dict):
            fact = str(value.get("name", "")).casefold() in self._names
            hidden = self._names | {"value"} if fact else self._names
            return {self._data(k): self._mask(v) if k.casefold() in hidden else self._data(v) for k, v in value.items()}
        if isinstance(value, bool | None):
            return value
        text = str(value)
        for pattern in self._patterns:
            text = pattern.sub(lambda match: self._mask(match[0]), text)
        return value if text == str(value) else text

    def _mask(self, value: Any) -> str:
        return f"[redacted {blake2s(str(value).casefold().encode(), key=self._salt, digest_size=3).hexdigest()}]"
