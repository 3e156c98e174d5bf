"""Finding values in text, however the text spells them.

A value is seldom quoted as it is. JSON, `repr` and URLs escape it, often one inside the other. So rather than list
every way to escape a value, we undo a text's escapes one layer at a time, and search each `Reading`. What is left to
allow for is letter case, the many ways to write one number, and a value that was cut off.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import unquote

Span = tuple[int, int]

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U00(?:0[0-9a-f]|10)[0-9a-f]{4}"
    r"""|\\x[0-9a-f]{2}|\\[\\"'/bfnrt]|%[0-7][0-9a-fA-F]|(?:%[89a-fA-F][0-9a-fA-F])+|&(?:#\d{1,6}|#x\w{1,5}|[a-z]+);"""
)
_LAYERS = 8
_SPACE = re.compile(r"[\s_+]")  # a URL's query, and a fact's name in an answer, swap these for one another

_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_GROUPED = re.compile(r"\d{1,3}(?:[,' \xa0\u202f_]\d{3})+(?:\.\d+)?")  # 125,000.50
_CONTINENTAL = re.compile(r"\d{1,3}(?:[. \xa0\u202f]\d{3})+(?:,\d+)?|\d+,\d+")  # 125.000,50
_DIALLED = re.compile(r"\d(?:[ ().-]{0,2}\d){6,}")  # a card or telephone number

_SHORT = 3  # a shorter value counts only as a word of its own
_FRAGMENT = 8  # so much of a value's start or end counts with no sign of a cut
_WINDOW = 24  # so much counts from anywhere in a value
_CLIPPED = 100  # no shorter text has been clipped without an ellipsis


class Reading(NamedTuple):
    """A text with some layers of escapes undone. Its character `i` begins at `starts[i]` in the original."""

    text: str
    starts: Sequence[int]

    def original(self, span: Span) -> Span:
        return self.starts[span[0]], self.starts[span[1]]


def readings(text: str) -> Iterator[Reading]:
    """The text as it is, and then after each layer of escapes."""
    reading = Reading(text, range(len(text) + 1))
    yield reading
    for _ in range(_LAYERS):
        inner = _unescaped(reading)
        if inner.text == reading.text:
            return
        reading = inner
        yield reading


def _unescaped(reading: Reading) -> Reading:
    pieces = []
    starts: list[int] = []
    done = 0
    for match in _ESCAPE.finditer(reading.text):
        meant = _meant(match[0])
        if meant == match[0]:
            continue
        pieces += [reading.text[done : match.start()], meant]
        starts += reading.starts[done : match.start()]
        starts += [reading.starts[match.start()]] * len(meant)
        done = match.end()
    if not pieces:
        return reading
    return Reading("".join(pieces) + reading.text[done:], [*starts, *reading.starts[done:]])


def _meant(escape: str) -> str:
    if escape.startswith("%"):
        return unquote(escape)
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape == "\\/":
        return "/"
    halves = escape.encode().decode("unicode_escape")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def canonical(text: str) -> str:
    """A form that the spellings of one value share."""
    *_, innermost = readings(text)
    if _NUMBER.fullmatch(innermost.text) and not innermost.text.startswith("00"):
        return str(Decimal(innermost.text).as_integer_ratio()) if len(text) < _CLIPPED else innermost.text
    return _folded(innermost.text.casefold())


def _folded(text: str) -> str:
    """In lower case, with every character still in its place."""
    return _SPACE.sub(" ", text.replace("İ", "i").lower().replace("ς", "σ"))


class _Ends:
    """Finds values by their starts. Given values and text backwards, it finds them by their ends."""

    def __init__(self, *, ellipsis: str, cut: str) -> None:
        """Both are patterns for what follows a value that was cut off: in any text, and in a long one."""
        self._ellipsis = re.compile(ellipsis)
        self._cut = re.compile(f"{ellipsis}|{cut}")
        self._starts: set[str] = set()
        self._whole: set[str] = set()

    def add(self, value: str) -> None:
        self._whole.add(value)
        self._starts.update(value[:length] for length in range(_SHORT, min(len(value), _WINDOW) + 1))

    def find(self, text: str) -> Iterator[Span]:
        cut = self._cut if len(text) >= _CLIPPED else self._ellipsis
        for start in range(len(text) - _SHORT + 1):
            end = start + _SHORT
            if text[start:end] not in self._starts:
                continue
            while end < len(text) and text[start : end + 1] in self._starts:
                end += 1
            fragment = end - start >= _FRAGMENT and not text[end : end + 1].isalnum()
            if fragment or cut.match(text, end):
                yield start, end
            else:
                yield from ((start, stop) for stop in range(start, end + 1) if text[start:stop] in self._whole)


class Sought:
    """Values of two characters or more, to be found in any text."""

    def __init__(self) -> None:
        half_an_escape = r"(?:\\+\w{0,4})?"
        self._heads = _Ends(ellipsis=half_an_escape + r"(?:…|\.\.)", cut=half_an_escape + r'(?:[);.]|"?\Z|"…)')
        self._tails = _Ends(ellipsis=r"…|\.\.", cut=r'\Z|" :')
        self._windows: set[str] = set()
        self._words: set[str] = set()
        self._numbers: set[Decimal] = set()
        self._dialled: set[str] = set()

    def add(self, value: str) -> None:
        value = value.strip()
        if _NUMBER.fullmatch(value.lstrip("+-")):
            self._numbers.add(Decimal(value).copy_abs())
        if _DIALLED.fullmatch(value.lstrip("+(")):
            self._dialled.add(_digits(value))
        if len(value) < _SHORT:
            self._words.add(value)
            return
        spellings = {reading.text for reading in readings(value)}
        spellings |= {value.upper(), unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value)}
        spellings.add(value.encode().decode("latin-1"))  # as the repr of its bytes reads
        for spelling in set(map(_folded, spellings)):
            self._heads.add(spelling)
            self._tails.add(spelling[::-1])
            self._windows.update(spelling[at : at + _WINDOW] for at in range(len(spelling) - _WINDOW + 1))

    def find(self, text: str) -> Iterator[Span]:
        """Where the values, or telling parts of them, stand. The spans may overlap."""
        folded = _folded(text)
        size = len(folded)
        yield from self._heads.find(folded)
        yield from ((size - end, size - start) for start, end in self._tails.find(folded[::-1]))
        if self._windows:
            yield from ((at, at + _WINDOW) for at in range(size) if folded[at : at + _WINDOW] in self._windows)
        for word in self._words:
            if word in text and not word.isdecimal():
                yield from (match.span() for match in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", text))
        if self._numbers:
            yield from (span for span, number in _numbers(text) if number in self._numbers)
        yield from (match.span() for match in _DIALLED.finditer(text) if _digits(match[0]) in self._dialled)


def _numbers(text: str) -> Iterator[tuple[Span, Decimal]]:
    """Every number that a text can be read to hold. A comma may part two numbers, or stand inside one."""
    for match in _NUMBER.finditer(text):
        yield match.span(), Decimal(match[0])
    for match in _GROUPED.finditer(text):
        yield match.span(), Decimal(re.sub(r"[^\d.]", "", match[0]))
    for match in _CONTINENTAL.finditer(text):
        yield match.span(), Decimal(re.sub(r"[^\d,]", "", match[0]).replace(",", "."))


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)
