"""Looking for values in the text that a model was shown."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from swarm_contracts.compact import quoted

_WORD = re.compile(r"[A-Za-z0-9]+")
_CELL = re.compile(r'[^ ,|:"()\[\]{}\n]+')
_ESCAPE = re.compile(r"\\+(?:u[0-9a-f]{4}|.)")


def spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "null"
    return str(value).lower()


class Shown:
    """A text in which values are looked for verbatim, as whole words, plain or as JSON escapes them."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def words(self) -> set[str]:
        words = set(_WORD.findall(self.text))
        if "\\" in self.text:  # a word that follows an escape has been read with the escape's letter
            words.update(_WORD.findall(_ESCAPE.sub(" ", self.text)))
        return words

    @cached_property
    def _cells(self) -> set[str]:
        """What stands between separators. Most values are found here, with no search."""
        return set(_CELL.findall(self.text))

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def has(self, value: object) -> bool:
        text = spelled(value)
        if self._has_whole(text):
            return True
        escaped = quoted(text)[1:-1]
        return escaped != text and (self._has_whole(escaped) or self._has_whole(quoted(escaped)[1:-1]))

    def holds(self, item: "Item") -> bool:
        if item.beside is None:
            return item.text in self._cells or self.has(item.text)
        return self.near(item.beside, item.text)

    def _has_whole(self, form: str) -> bool:
        at = self.text.find(form)
        while at >= 0:
            before = self.text[max(0, at - 2) : at]
            after = self.text[at + len(form) : at + len(form) + 1]
            starts = not (_joins(form[:1]) and _joins(before[-1:])) or before[:1] == "\\"
            if starts and not (_joins(form[-1:]) and _joins(after)):
                return True
            at = self.text.find(form, at + 1)
        return False

    def near(self, name: str, value: object) -> bool:
        """Whether a value stands on a line with this name."""
        escaped = quoted(name)[1:-1]
        return any(Shown(line).has(value) for line in self._lines if escaped in line)


def _joins(character: str) -> bool:
    return character.isascii() and character.isalnum()


class Item(NamedTuple):
    """A value to look for; with `beside`, on one line with that name."""

    text: str
    beside: str | None = None


class Wanted:
    """Items, each filed under one of its words, so that a search costs what the text is long and not what is wanted."""

    def __init__(self) -> None:
        self.total = 0
        self.labels: dict[Item, str] = {}
        self._filed: dict[str, Counter[Item]] = {}
        self._under: dict[Item, str] = {}

    def add(self, item: Item, label: str) -> None:
        if item not in self.labels:
            words = _WORD.findall(item.text if item.beside is None else item.beside)[:20]
            self.labels[item] = label
            self._under[item] = min(words, key=lambda word: len(self._filed.get(word, ())), default="")
        self._filed.setdefault(self._under[item], Counter())[item] += 1
        self.total += 1

    def found_in(self, shown: Shown) -> Iterator[tuple[Item, int]]:
        """The items that are there, each with how often it was added."""
        for word in (shown.words | {""}) & self._filed.keys():
            for item, count in self._filed[word].items():
                if shown.holds(item):
                    yield item, count
