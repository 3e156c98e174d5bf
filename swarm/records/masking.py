"""Learning the values of named fields from users' data and text, and masking them wherever they recur."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2s
from os import urandom
from typing import Any

import msgspec

from swarm.records.spellings import Sought, Span, canonical, readings
from swarm_contracts.compact import unpacked

BOUNDS = ("min", "max", "total", "only", "never")  # the values that a constraint holds of its `argument`

_QUOTED = r""""(?:[^"\\]|\\.)*(?:"|\\?\Z)|'(?:[^'\\]|\\.)*(?:'|\\?\Z)"""  # to its end, or to where the text was cut
_TOKEN = re.compile(_QUOTED + r"|[\[\]{}()]", re.DOTALL)
_BARE = re.compile(r"""(?:(?! [\w@.+/-]+:)[^,|)\]}\n…"\\])+""")  # up to the next field
_BARE_WORD = re.compile(r"""[^,|)\]}\s…"\\&']+""")
_CELL = re.compile(r"""(?<=[:,|\["' ])(?:true|false|[^\s,|"'])(?=[,|\]}"' ])""", re.IGNORECASE)
_FIELD_NAME = re.compile(r"[a-z][A-Za-z_]*\d?")


class Masks:
    """Show it everything with `learn`, then have everything masked with `mask`."""

    def __init__(self, fields: Sequence[str | re.Pattern[str]]) -> None:
        self._names = {field.casefold() for field in fields if isinstance(field, str)}
        self._patterns = [field for field in fields if not isinstance(field, str)]
        names = "|".join(re.escape(field) for field in fields if isinstance(field, str)) or "(?!)"
        # A field's name before its value: in JSON or a dict's repr, in the compact form, and as a keyword.
        self._label = re.compile(
            rf"""["'](?:{names})["']\s*[:=]\s*|(?<=[{{(, ])(?:{names}):(?! )|(?P<keyword>\b(?:{names})=)""",
            re.IGNORECASE,
        )
        # A field's name away from its value: in the head of a table, or as the name of a fact.
        self._heading = re.compile(rf"""[\[{{,"'](?:{names})["']?[,|{{}}]""", re.IGNORECASE)
        self._column = re.compile(rf"[\[{{ ](?:{names})[ |{{}}]", re.IGNORECASE)  # in a head that spaces separate
        self._sought = Sought()
        self._tiny: set[str] = set()  # single characters and booleans, which mean nothing away from their field's name
        self._read: set[str] = set()
        self._masked: dict[str, str] = {}
        self._salt = urandom(16)

    def hidden(self, record: dict[str, Any]) -> set[str]:
        """The keys of a record whose values are to go."""
        keys = {key for key in record if key.casefold() in self._names}
        return keys | self.described(record)

    def described(self, record: dict[str, Any]) -> set[str]:
        """The keys that hold the values of a fact, or the bounds of a constraint, about a named field."""
        keys = set()
        if str(record.get("name")).casefold() in self._names:
            keys.add("value")
        if self._names.intersection(str(record.get("argument")).casefold().split(".")):
            keys.update(BOUNDS)
        return keys & record.keys()

    def learn(self, value: Any, *, secret: bool = False) -> None:
        """Take note of the named fields' values within JSON data. With `secret`, all of it is one."""
        value = unpacked(value)
        if isinstance(value, list | tuple):
            for item in value:
                self.learn(item, secret=secret)
        elif isinstance(value, dict):
            record = {str(key): item for key, item in value.items()}
            hidden = self.hidden(record)
            for key, item in record.items():
                self.learn(key, secret=secret and not _FIELD_NAME.fullmatch(key))
                self.learn(item, secret=secret or key in hidden)
        elif secret:
            self._add(value)
        elif isinstance(value, str) and value not in self._read:
            self._read.add(value)
            for reading in readings(value):
                for start, end in self._labelled(reading.text):
                    self.learn(_parsed(reading.text[start:end]), secret=True)

    def _add(self, value: object) -> None:
        text = str(value).encode(errors="replace").decode().strip()
        if isinstance(value, bool):
            self._tiny |= {"true", "false"}
        elif len(text) == 1 and text.isascii():
            self._tiny.add(text.lower())
        elif text and value is not None:
            self._sought.add(text)

    def mask(self, value: Any, *, secret: bool = False) -> Any:
        """JSON data without what was learnt, and without what the patterns match. With `secret`, all of it goes."""
        if secret:
            return self._mask_for(str(value))
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if isinstance(value, dict):
            hidden = self.hidden(value)
            return {self.mask(key): self.mask(item, secret=key in hidden) for key, item in value.items()}
        if isinstance(value, bool | None):
            return value
        text = str(value)
        if text not in self._masked:
            self._masked[text] = self._masked_text(text)
        if self._masked[text] == text:
            return value
        return self._masked[text]

    def _masked_text(self, text: str) -> str:
        spans = [reading.original(span) for reading in readings(text) for span in self._found(reading.text)]
        pieces = []
        done = 0
        for start, end in _merged(spans):
            pieces += [text[done:start], self._mask_for(text[start:end])]
            done = end
        return "".join(pieces) + text[done:]

    def _found(self, text: str) -> Iterator[Span]:
        for pattern in self._patterns:
            yield from (match.span() for match in pattern.finditer(text))
        if not self._names:
            return
        yield from self._sought.find(text)
        for start, end in self._labelled(text):
            if text[start] in "\"'" and text[end - 1] == text[start]:
                yield start + 1, end - 1
            else:
                yield start, end
        if self._tiny and (self._heading.search(text) or ("|" in text and self._column.search(text))):
            yield from (match.span() for match in _CELL.finditer(text) if match[0].lower() in self._tiny)

    def _labelled(self, text: str) -> Iterator[Span]:
        """The values that follow a named field's name."""
        end = 0
        while label := self._label.search(text, end):
            start = end = label.end()
            if _TOKEN.match(text, start) and text[start] not in ")]}":
                end = _end_of_value(text, start)
            elif bare := (_BARE_WORD if label["keyword"] else _BARE).match(text, start):
                end = bare.end()
            if end > start:
                yield start, end

    def _mask_for(self, text: str) -> str:
        """Equal values get equal masks, so that repeats and losses can still be found."""
        return f"[redacted {blake2s(canonical(text).encode(), key=self._salt, digest_size=3).hexdigest()}]"


def _end_of_value(text: str, start: int) -> int:
    """Where the quote or bracket at `start` is closed."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in "[{(":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if not depth:
            return token.end()
    return len(text)


def _parsed(text: str) -> Any:
    """The value that JSON or a repr stands for. Anything else stands for itself."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    unreadable = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
    with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)
    return text.strip("\"'")


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged
