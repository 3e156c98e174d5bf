"""Turning what tools return into JSON data within the limits, so that any event can be stored."""

import json
from typing import Any

import msgspec

from swarm.core import limits, prompts
from swarm_contracts.compact import too_deep


def _convert(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored")


_encode = msgspec.json.Encoder(enc_hook=_convert).encode


def encoded(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which models and cut strings do produce
        return json.dumps(msgspec.to_builtins(value, enc_hook=_convert), ensure_ascii=False).encode(errors="replace")


def plain(value: Any, most: int = limits.RESULT_BYTES) -> Any:
    """A copy as JSON data. Raises ValueError, saying why, if there is none within the limits."""
    try:
        text = encoded(value)
        if len(text) > most:
            raise ValueError(prompts.TOO_LARGE.format(size=len(text), limit=most))
        copy = msgspec.json.decode(text)
    except (TypeError, RecursionError, msgspec.MsgspecError) as error:
        raise ValueError(prompts.NOT_DATA.format(error=error)) from None
    if nests_past(text, copy, limits.RESULT_DEPTH):
        raise ValueError(prompts.TOO_NESTED.format(limit=limits.RESULT_DEPTH))
    return copy


def nests_past(text: bytes, value: Any, most: int) -> bool:
    return len(text) > 2 * most and text.count(b"{") + text.count(b"[") > most and too_deep(value, most)


def clean(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
