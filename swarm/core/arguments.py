"""The arguments of the runtime's own tools, read as leniently as is safe."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from swarm.core import prompts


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


Wish = Transfer | Delegate | Finish | Ask | Recall
BUILTINS: dict[str, type[Wish] | None] = {
    "transfer": Transfer, "delegate": Delegate, "finish": Finish, "ask": Ask, "recall": Recall, "note": None,
}  # fmt: skip
_NOTE_ITEMS: dict[str, Any] = {
    "constraints": Rule | str,
    "lift": Lift,
    "facts": Assertion,
    "remaining": str,
    "done": str,
}
NOTES = frozenset(_NOTE_ITEMS)  # any of the runtime's tools may carry these


@dataclass(slots=True)
class Notes:
    """What one call adds to the contract."""

    constraints: list[Rule | str]
    lift: list[Lift]
    facts: list[Assertion]
    remaining: list[str]
    done: list[str]
    all_done: bool
    problems: list[str]
    unreadable: bool  # one of the problems may hide a constraint


def listed(value: Any) -> list[Any]:
    """Models often send one item, or null, where a list is wanted."""
    if isinstance(value, list):
        return value
    if value:
        return [value]
    return []


def known_as(name: str, names: tuple[str, ...]) -> str:
    """The name that a model means, whatever its letter case."""
    if name in names:
        return name
    return next((each for each in names if each.casefold() == name.strip().casefold()), name)


def read(name: str, arguments: dict[str, Any]) -> Wish | str | None:
    """The typed arguments of a builtin, or why they do not fit. A note has none but its additions."""
    shape = BUILTINS[name]
    if shape is None:
        return None
    if None in arguments.values():
        arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(arguments, shape, strict=False)
    except msgspec.ValidationError as error:
        return str(error)


def read_notes(arguments: dict[str, Any]) -> Notes:
    """Each field and item is read by itself, so that a slip in one loses nothing in another."""
    given: dict[str, list[Any]] = {name: [] for name in _NOTE_ITEMS}
    all_done = arguments.get("done") is True
    problems = []
    unreadable = False
    for name, shape in _NOTE_ITEMS.items():
        if name == "done" and all_done:
            continue
        for item in _items(name, arguments.get(name)):
            try:
                given[name].append(msgspec.convert(item, shape, strict=False))
            except msgspec.ValidationError as error:
                problems.append(prompts.BAD_NOTES.format(field=name, error=error))
                unreadable = unreadable or name == "constraints"
    return Notes(**given, all_done=all_done, problems=problems, unreadable=unreadable)


def _items(name: str, value: Any) -> list[Any]:
    if isinstance(value, str) and value.startswith("["):  # a list sent as JSON text
        try:
            return listed(msgspec.json.decode(value))
        except (msgspec.DecodeError, RecursionError):
            if name == "constraints":  # taken as a rule's words, it would be shown but not enforced
                return [None]
    if name == "facts" and isinstance(value, dict) and "name" not in value:
        return [{"name": key, "value": item} for key, item in value.items()]
    return listed(value)


def canonical(name: str, arguments: Any) -> bytes:
    """A call in a form that is equal for equal calls."""
    return msgspec.json.encode((name, arguments), order="sorted")


def transfer_key(branch: str, sender: str, to: str, payload: Any) -> tuple[object, ...]:
    """A transfer in a form that is equal for equal transfers."""
    if payload is None:
        return branch, sender, to
    return branch, sender, to, canonical(to, payload)
