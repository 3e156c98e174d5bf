"""Getting a part's data through the SDK unchanged.

The SDK holds data in protobuf, where every number is a float: 1042 comes out as 1042.0, and a long id loses its last
digits. So on its way through the SDK, in either direction, data is sealed in a string.
"""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import Part
from google.protobuf.json_format import MessageToDict

from swarm.records import data

_SEAL = "peer-swarm.sealed"
_SEALED = re.compile(rf'\{{"{re.escape(_SEAL)}": ?"([A-Za-z0-9+/=]*)"\}}')
_EXACT = 2**53


def mended(body: bytes) -> bytes:
    """A request or a reply with its data sealed. Times are left out: nobody reads them, and some have no zone."""
    try:
        content = json.loads(data.clean_json(body), parse_float=_number)
        for holder in _holders(content):
            holder.pop("timestamp", None)
            parts = holder.get("parts")
            for part in parts if isinstance(parts, list) else ():
                if isinstance(part, dict) and part.get("data") is not None:
                    part["data"] = _sealed(json.dumps(part["data"]).encode())
        return json.dumps(content).encode()
    except (ValueError, RecursionError):  # the SDK says what is wrong with it
        return body


def _number(text: str) -> float:
    """A peer on the same SDK has written its whole numbers so."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < _EXACT else number


def _holders(value: object) -> Iterator[dict[str, Any]]:
    """The objects of the protocol that may have parts or a time, in either version."""
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, dict):
            yield each
            for name in ("params", "result", "task", "status", "message", "artifacts", "history"):
                yield from _holders(each.get(name))


def _sealed(encoded: bytes) -> dict[str, str]:
    return {_SEAL: base64.b64encode(encoded).decode()}


def value_of(part: Part) -> Any:
    """The data of a part of something that was `mended`."""
    value = MessageToDict(part.data)
    if isinstance(value, dict) and _SEAL in value:
        return json.loads(base64.b64decode(value[_SEAL]))
    return value


def part_with(value: object) -> Part:
    """For a reply that will be `unsealed`."""
    return new_data_part(_sealed(data.encoded(value)))


def unsealed(reply: str, *, only_objects: bool) -> str:
    """A2A 0.3 takes no other data than an object, and the SDK puts the rest under "value"."""

    def opened(found: re.Match[str]) -> str:
        text = base64.b64decode(found[1]).decode()
        return f'{{"value":{text}}}' if only_objects and not text.startswith("{") else text

    return _SEALED.sub(opened, reply)
