"""JSON values as short one-line text, with nothing lost.

Strings go bare where that cannot be misread, and like records become a table whose keys stand once:

    [{"id": "a", "price": {"usd": 3}}, {"id": "b", "price": {"usd": 4}}]   ->   [id,price{usd}|a,3|b,4]
"""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec

# A bare string holds no separator or line break, and cannot pass for a number, a boolean or null.
_BARE = re.compile(r"(?!(?:true|false|null|[-+]?[\d.]+(?:[eE][-+]?\d+)?)\Z)\w(?:[\w@.+/ -]*[\w.])?\Z")
_CLOCK = re.compile(r"[\dT-]+:[\d:+.Z-]+\Z")
_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}
_LARGEST_EXPONENT = 4_300  # as many digits as Python writes out for an integer

Shape = tuple[tuple[str, "Shape | None"], ...]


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
    return line if line.isascii() else line.translate(_BREAKS)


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


def too_deep(value: Any, most: int) -> bool:
    """Whether lists and objects nest more than `most` levels."""
    level = [value]
    for _ in range(most + 1):
        nests = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nests:
            return False
        level = [item for nest in nests for item in nest]
    return True


def compact(value: Any) -> str:
    """A JSON value on one line."""
    if isinstance(value, str):
        return value if _CLOCK.match(value) else word(value)
    if isinstance(value, dict):
        if shape := _shared_shape(list(value.values())):
            rows = (f"{word(key)}:{_row(record, shape)}" for key, record in value.items())
            return "{" + "|".join((_header(shape), *rows)) + "}"
        return "{" + ",".join(f"{word(key)}:{compact(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + _items(value) + "]"
    return str(value) if isinstance(value, Decimal) else msgspec.json.encode(value).decode()


def _items(items: Sequence[Any]) -> str:
    if shape := _shared_shape(items):
        return "|".join((_header(shape), *(_row(record, shape) for record in items)))
    groups = all(isinstance(item, list) and item for item in items)
    if groups and (shape := _shared_shape([record for group in items for record in group])):
        rows = ("[" + "|".join(_row(record, shape) for record in group) + "]" for group in items)
        return "|".join((_header(shape), *rows))
    return ",".join(map(compact, items))


def _shared_shape(records: Sequence[Any]) -> Shape | None:
    if len(records) < 2 or not all(isinstance(r, dict) and r and r.keys() == records[0].keys() for r in records):
        return None
    return tuple((key, _shared_shape([record[key] for record in records])) for key in records[0])


def _header(shape: Shape) -> str:
    return ",".join(word(key) + ("{" + _header(inner) + "}" if inner else "") for key, inner in shape)


def _row(record: dict[str, Any], shape: Shape) -> str:
    return ",".join(_row(record[key], inner) if inner else compact(record[key]) for key, inner in shape)


def leaves(value: Any) -> Iterator[Any]:
    """The strings, numbers, booleans and nulls inside a value."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value
