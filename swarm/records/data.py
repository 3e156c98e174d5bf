"""Turning what tools return into JSON data within the limits, so that any event can be stored.

A dataclass, pydantic model, mapping, database row or object with `to_dict` becomes an object, and any other collection
a list. A DataFrame gives its columns by name, after its index unless that only counts from 0. A Series is a list if its
index only counts, values by label if that is unnamed and unique, and otherwise columns. Dates, times and durations are
ISO 8601 text, and NaN, infinity, NaT and NA are null. Of anything else nothing is kept: a read fails, and a write stays
confirmed without its result.
"""

import json
import re
from typing import Any

import msgspec

from swarm.core import limits, prompts
from swarm.definitions.foreign import as_data, record
from swarm.errors import describe
from swarm_contracts.compact import too_deep

# An escaped backslash, a pair of surrogates, or one alone.
_ESCAPES = re.compile(rb"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))")
_encode = msgspec.json.Encoder(enc_hook=as_data).encode


def encoded(value: Any) -> bytes:
    """A value as JSON. Raises TypeError or RecursionError if it has no such form."""
    try:
        try:
            return _encode(value)
        except UnicodeEncodeError:  # half a surrogate pair, which models and cut strings do produce
            return json.dumps(msgspec.to_builtins(value, enc_hook=as_data), ensure_ascii=False).encode(errors="replace")
    except (KeyboardInterrupt, RecursionError):
        raise
    except BaseException as error:  # reading a value runs its code, which may raise anything, even SystemExit
        raise TypeError(_reason(error)) from None


def _reason(error: BaseException) -> str:
    try:
        return describe(error).removeprefix("TypeError: ")
    except Exception:  # an exception's text is its own code too
        return type(error).__name__


def plain(value: Any, most: int = limits.RESULT_BYTES, what: str = prompts.THE_RESULT) -> Any:
    """A copy as JSON data. Raises ValueError, saying why, if there is none within the limits, and nothing else."""
    if type(value) is str and len(value) * 6 + 2 <= most and value.isascii():  # even if all of it needs escapes
        return value
    try:
        text = encoded(value)
        if len(text) > most:
            raise ValueError(prompts.TOO_LARGE.format(what=what, size=len(text), limit=most))
        copy = msgspec.json.decode(text)
        if isinstance(copy, (dict, list)) and len(_encode(copy)) < len(text):
            # Keys such as 1 and "1" are one key in JSON, and the copy has kept only the last.
            copy = json.loads(text, object_pairs_hook=_with_every_key)
    except (TypeError, RecursionError, msgspec.MsgspecError) as error:
        raise ValueError(prompts.NOT_DATA.format(what=what, error=_reason(error))) from None
    if nests_past(text, copy, limits.RESULT_DEPTH):
        raise ValueError(prompts.TOO_NESTED.format(what=what, limit=limits.RESULT_DEPTH))
    return copy


def _with_every_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return record([key for key, _ in pairs], [value for _, value in pairs])


def nests_past(text: bytes, value: Any, most: int) -> bool:
    return len(text) > 2 * most and text.count(b"{") + text.count(b"[") > most and too_deep(value, most)


def clean_json(text: bytes) -> bytes:
    """The same for JSON, in which JavaScript writes half an emoji as an escape that strict parsers refuse."""
    return _ESCAPES.sub(lambda found: b"?" if found[1] else found[0], text)


def clean(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
