"""Looking for values in the text that a model was shown."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from swarm_contracts.compact import quoted

_WORD = re.compile(r"[A-Za-z0-9]+")
_CELL = re.compile(r'[^ ,|:"()\[\]{}\n]+')
_ESCAPE = re.compile(r"\\+(?:u[0-9a-f]{4}|.)")


_KEPT_LINES = 4_096  # each briefing of a run repeats nearly all the lines of the one before

Term = str | tuple[str, str]  # a word, or two that follow each other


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
    def terms(self) -> set[Term]:
        return set[Term]([""]).union(*map(_terms_on, self._lines))

    @cached_property
    def _cells(self) -> set[str]:
        """What stands between separators. Most values are found here, with no search."""
        return set[str]().union(*map(_cells_on, self._lines))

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


@lru_cache(_KEPT_LINES)
def _terms_on(line: str) -> frozenset[Term]:
    # A word that follows an escape would be read with the escape's letter, so the line is read without those too.
    readings = [_WORD.findall(text) for text in {line, _ESCAPE.sub(" ", line)}]
    return frozenset(term for words in readings for term in (*words, *pairwise(words)))


@lru_cache(_KEPT_LINES)
def _cells_on(line: str) -> frozenset[str]:
    return frozenset(_CELL.findall(line))


def _joins(character: str) -> bool:
    return character.isascii() and character.isalnum()


class Item(NamedTuple):
    """A value to look for; with `beside`, on one line with that name."""

    text: str
    beside: str | None = None


class Wanted:
    """Items, each filed under one of its terms, so that a search costs what the text is long and not what is wanted."""

    def __init__(self) -> None:
        self.total = 0
        self.labels: dict[Item, str] = {}
        self._filed: dict[Term, Counter[Item]] = {}
        self._under: dict[Item, Term] = {}

    def add(self, item: Item, label: str) -> None:
        if item not in self.labels:
            terms = _terms_of(item.text if item.beside is None else item.beside)
            self.labels[item] = label
            self._under[item] = min(terms, key=lambda term: len(self._filed.get(term, ())), default="")
        self._filed.setdefault(self._under[item], Counter())[item] += 1
        self.total += 1

    def found_in(self, shown: Shown) -> Iterator[tuple[Item, int]]:
        """The items that are there, each with how often it was added."""
        for term in self._filed.keys() & shown.terms:
            for item, count in self._filed[term].items():
                if shown.holds(item):
                    yield item, count


def _terms_of(value: str) -> Sequence[Term]:
    """Some that any text with this value has. A pair rules out far more texts, but an escape may come between."""
    words = _WORD.findall(value)[:20]
    if len(words) > 1 and value.isprintable() and "\\" not in value:
        return list(pairwise(words))
    return words
