"""When two calls ask for the same write."""

from decimal import Decimal
from hashlib import sha256
from typing import Any

import msgspec

from swarm.core.arguments import canonical


def identity(tool: str, arguments: dict[str, Any], key: Any) -> str:
    """A digest of the tool's name, with its key or else all its validated arguments.

    Stored writes are found again by it, so it must never change.
    """
    subject = arguments if key is None else key
    return sha256(canonical(tool, _normal(subject))).hexdigest()[:32]


def _normal(value: Any) -> Any:
    """JSON data in which 5, 5.0 and Decimal("5.00") are one amount."""
    if isinstance(value, str):
        return msgspec.to_builtins(value, enc_hook=str)
    if isinstance(value, dict):
        return {str(key): _normal(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return [_normal(item) for item in sorted(value, key=repr)]
    if isinstance(value, list | tuple):
        return [_normal(item) for item in value]
    if type(value) is int:
        return str(value)
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)).normalize():f}"
    if hasattr(value, "model_dump"):
        return _normal(value.model_dump())
    return msgspec.to_builtins(value, enc_hook=str)
