"""The arguments of the runtime's own tools, read as leniently as is safe."""

from typing import Any, Literal

import msgspec
from msgspec import Struct


class Transfer(Struct, frozen=True):
    to: str
    reason: str = ""
    payload: Any = None


class Delegate(Struct, frozen=True):
    agent: str
    task: str
    payload: Any = None
    after: list[str] | str = []
    final: bool = False


class Finish(Struct, frozen=True):
    answer: str = ""
    output: Any = None
    status: Literal["completed", "partial", "failed", "rejected", "stale", "unknown", "waiting"] = "completed"
    gaps: list[str] | str = []
    relay: bool = False


class Ask(Struct, frozen=True):
    question: str


class Recall(Struct, frozen=True):
    id: str
    offset: int = 0


class Rule(Struct, frozen=True):
    text: str = ""
    forbids: list[str] | str | None = None


class Assertion(Struct, frozen=True):
    name: str
    value: Any = None
    confidence: float | None = None
    kind: str | None = None


class Lift(Struct, frozen=True):
    constraint: str
    quote: str = ""


BUILTINS: dict[str, type[Struct] | None] = {
    "transfer": Transfer, "delegate": Delegate, "finish": Finish, "ask": Ask, "recall": Recall, "note": None,
}  # fmt: skip
ENDING = ("transfer", "finish", "ask")
NOTES: dict[str, Any] = {
    "constraints": list[Rule | str],
    "lift": list[Lift],
    "facts": list[Assertion],
    "remaining": list[str],
    "done": list[str],
}


def listed(value: Any) -> list[Any]:
    """Models often send one item, or null, where a list is wanted."""
    return value if isinstance(value, list) else [value] if value else []


def read(name: str, arguments: dict[str, Any]) -> tuple[Any, str | None]:
    """The typed arguments of a builtin, or why they do not fit."""
    shape = BUILTINS[name]
    if shape is None:
        return None, None
    if None in arguments.values():
        arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(arguments, shape, strict=False), None
    except msgspec.ValidationError as error:
        return None, str(error)


def canonical(name: str, arguments: Any) -> bytes:
    """A call in a form that is equal for equal calls."""
    return msgspec.json.encode((name, arguments), order="sorted")


def transfer_key(branch: str, sender: str, to: str, payload: Any) -> tuple[object, ...]:
    """A transfer in a form that is equal for equal transfers."""
    return branch, sender, to, payload if payload is None else canonical(to, payload)
