"""JSON values as short one-line text, with nothing lost.

Spaces separate, since a tokenizer joins a space to the next word and counts a comma by itself. Strings go bare where
that cannot be misread. Like records become a table whose keys stand once, as does a value that every record has:

    [{"id": "a", "price": {"usd": 3}}, {"id": "b", "price": {"usd": 4}}]   ->   [id price{usd}|a 3|b 4]
    [{"id": "a", "day": "2031-05-04"}, {"id": "b", "day": "2031-05-04"}]   ->   [each(day:2031-05-04) id|a|b]

An object whose keys repeat a field of its records is written as a list of them:

    {"a": {"id": "a", "usd": 3}, "b": {"id": "b", "usd": 4}}               ->   {by(id)[id usd|a 3|b 4]}
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec

# A bare string holds no separator or line break, and cannot pass for a number, a boolean or null.
_BARE = re.compile(r"(?!(?:true|false|null|[-+]?[\d.]+(?:[eE][-+]?\d+)?)\Z)\w(?:[\w@.+/ -]*[\w.])?\Z")
_LITERALS = ("true", "false", "null")
_CLOCK = re.compile(r"[\dT-]+:[\d:+.Z-]+\Z")
BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}  # JSON lets these line breaks stand unescaped
_LARGEST_EXPONENT = 4_300  # as many digits as Python writes out for an integer
_ROW_OR_TEXT = re.compile(r'\||"(?:[^"\\]++|\\.)*+"')
_SHORT_LINE = 200
_LEAST_SAVED = 10  # characters, for which it pays to take a value out of a table's rows

Shape = tuple[tuple[str, "Shape | None"], ...]


class _Table(NamedTuple):
    header: str
    rows: list[str]


def _number(text: str) -> Decimal:
    """A few bytes of exponent can stand for gigabytes of digits, which whoever reads the number might write out."""
    number = Decimal(text)
    if not number.is_finite() or abs(number.adjusted()) > _LARGEST_EXPONENT:
        raise ValueError("the number is out of range")
    return number


_decode = msgspec.json.Decoder(float_hook=_number).decode


def quoted(text: str) -> str:
    """Text as a JSON string on one line, so that nothing in it can begin a line of its own."""
    try:
        line = msgspec.json.encode(text).decode()
    except UnicodeEncodeError:  # half a surrogate pair, which only an escape can spell
        line = json.dumps(text)
    return line if line.isascii() else line.translate(BREAKS)


def word(text: str) -> str:
    """A name or key, quoted only if it has to be."""
    return text if _BARE.match(text) else quoted(text)


def unpacked(value: Any) -> Any:
    """The value that a string of JSON stands for. Any other value, and JSON past the limits, stays as it is."""
    if isinstance(value, str) and value[:1] in ("{", "[") and value.count("{") + value.count("[") < 5_000:
        try:
            inner = _decode(value)
        except (msgspec.DecodeError, ArithmeticError, RecursionError, ValueError):
            return value
        return value if too_deep(inner, 64) else inner
    return value


def too_deep(value: object, most: int) -> bool:
    """Whether lists and objects nest more than `most` levels."""
    level = [value]
    for _ in range(most + 1):
        nests = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nests:
            return False
        level = [item for nest in nests for item in nest]
    return True


def compact(value: object) -> str:
    """A JSON value on one line."""
    if isinstance(value, str) and _BARE.match(value):  # by itself, it may hold spaces
        return value
    return _cell(value)


def in_rows(line: str) -> str:
    """A long value with each row of its tables on a line, indented so that it cannot pass for another value."""
    if len(line) <= _SHORT_LINE:
        return line
    return _ROW_OR_TEXT.sub(lambda match: "\n " if match[0] == "|" else match[0], line)


def pairs(record: Mapping[str, Any]) -> str:
    """An object's fields, without its braces."""
    return " ".join([f"{_field(key)}:{_cell(item)}" for key, item in record.items()])


def _key(text: str) -> str:
    if (text.isidentifier() and text.isascii() and text not in _LITERALS) or (" " not in text and _BARE.match(text)):
        return text
    return quoted(text)


_field = lru_cache(maxsize=1024)(_key)  # the same few come up in every result


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value if ":" in value and _CLOCK.match(value) else _key(value)
    if isinstance(value, dict):
        return "{" + _fields(value) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + _items(value) + "]"
    if isinstance(value, Decimal):
        return str(value)
    return msgspec.json.encode(value).decode()


def _fields(value: dict[str, Any]) -> str:
    records = list(value.values())
    if len(records) < 2 or not isinstance(records[0], dict):
        return pairs(value)
    first_key = next(iter(value))
    for name, item in records[0].items():
        if item == first_key and all(isinstance(r, dict) and r.get(name) == key for key, r in value.items()):
            return f"by({_key(name)})[{_items(records)}]"
    if table := _table(records):
        rows = (f"{_key(key)}:{row}" for key, row in zip(value, table.rows, strict=True))
        return "|".join((table.header, *rows))
    return pairs(value)


def _items(items: Sequence[Any]) -> str:
    if table := _table(items):
        return "|".join((table.header, *table.rows))
    if all(isinstance(item, list) and item for item in items):
        records = [record for group in items for record in group]
        # With one column, a group of rows would look like a row that holds a list.
        if table := _table(records, least_columns=2):
            rows = iter(table.rows)
            groups = ("[" + "|".join(islice(rows, len(group))) + "]" for group in items)
            return "|".join((table.header, *groups))
    return " ".join(map(_cell, items))


def _table(records: Sequence[Any], least_columns: int = 1) -> _Table | None:
    shape = _shared_shape(records)
    if shape is None or len(shape) < least_columns:
        return None
    shared: list[str] = []
    headings = []
    columns = []
    for key, inner in shape:
        if inner:
            column = [_row(record[key], inner) for record in records]
        else:
            column = [_cell(record[key]) for record in records]
            can_go = len(shape) - len(shared) > least_columns
            if can_go and len(set(column)) == 1 and (len(column[0]) + 1) * (len(column) - 1) >= _LEAST_SAVED:
                shared.append(f"{_key(key)}:{column[0]}")
                continue
        headings.append(_heading(key, inner))
        columns.append(column)
    if shared:
        headings.insert(0, f"each({' '.join(shared)})")
    return _Table(" ".join(headings), [" ".join(cells) for cells in zip(*columns, strict=True)])


def _shared_shape(records: Sequence[Any]) -> Shape | None:
    if len(records) < 2 or not all(isinstance(r, dict) and r and r.keys() == records[0].keys() for r in records):
        return None
    return tuple((key, _shared_shape([record[key] for record in records])) for key in records[0])


def _heading(key: str, inner: Shape | None) -> str:
    if inner is None:
        return _key(key)
    return _key(key) + "{" + " ".join(_heading(*field) for field in inner) + "}"


def _row(record: dict[str, Any], shape: Shape) -> str:
    return " ".join([_row(record[key], inner) if inner else _cell(record[key]) for key, inner in shape])


def leaves(value: Any) -> Iterator[Any]:
    """The strings, numbers, booleans and nulls inside a value."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value
