"""The arguments of the runtime's own tools, read as leniently as is safe."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

import msgspec
from msgspec import Struct

from swarm.core import prompts
from swarm_contracts.values import Value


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
    about: list[str] | str = []


class Ask(Struct, frozen=True):
    question: str
    about: list[str] | str = []


class Recall(Struct, frozen=True):
    id: str
    offset: int = 0


class Rule(Struct, frozen=True):
    text: str = ""
    forbids: list[str] | str | None = None
    on: str | None = None
    argument: str | None = None
    only: list[Value] | Value | None = None
    never: list[Value] | Value | None = None
    min: Value | None = None
    max: Value | None = None
    total: Value | None = None
    source: list[str] | str | None = None
    times: int | None = None
    unless_approved: bool | None = None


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
    "done": str | int,
}
_ENFORCING = ("forbids", "only", "never", "min", "max", "total", "times", "unless_approved")
NOTES = frozenset(_NOTE_ITEMS)  # any of the runtime's tools may carry these


@dataclass(slots=True)
class Notes:
    """What one call adds to the contract."""

    constraints: list[Rule | str]
    lift: list[Lift]
    facts: list[Assertion]
    remaining: list[str]
    done: list[str | int]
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
        unknown = [key[:100] for key in arguments if key not in NOTES]
        return prompts.NOT_FOR_NOTE.format(names=prompts.quotes(unknown[:20])) if unknown else None
    if shape is not Transfer:  # it has no list, and is by far the most common
        arguments = _with_lists_read(arguments, ("after", "gaps", "about"))
    try:
        return msgspec.convert(arguments, shape, strict=False)
    except msgspec.ValidationError as error:
        given = {key: value for key, value in arguments.items() if value is not None}  # null stands for "left out"
        return str(error) if len(given) == len(arguments) else read(name, given)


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
                given[name].append(msgspec.convert(_mended(name, item), shape, strict=False))
            except msgspec.ValidationError as error:
                problems.append(prompts.BAD_NOTES.format(field=name, error=error))
                unreadable = unreadable or name == "constraints"
    return Notes(**given, all_done=all_done, problems=problems, unreadable=unreadable)


def _mended(name: str, item: Any) -> Any:
    """An item without the slips that models make: an object or a list sent as JSON text, and null for "left out"."""
    if name in ("remaining", "done"):
        return item
    if isinstance(item, str) and item.lstrip().startswith("{"):
        item = _decoded(item)
    if not isinstance(item, dict):
        return item
    item = {key: value for key, value in item.items() if value is not None}
    if name != "constraints":
        return item
    for key in sorted(item.keys() - Rule.__struct_fields__):
        if "on" in item or "argument" in item or get_close_matches(key, _ENFORCING):  # it may be a bound, misspelt
            raise msgspec.ValidationError(prompts.NO_SUCH_FIELD.format(name=key[:100]))
    return _with_lists_read(item, ("forbids", "only", "never"))


def _with_lists_read(given: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    for name in names:
        value = given.get(name)
        if isinstance(value, str) and value.lstrip().startswith("[") and isinstance(items := _decoded(value), list):
            given = given | {name: items}
    return given


def _decoded(text: str) -> Any:
    """None if it is no JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None


def _items(name: str, value: Any) -> list[Any]:
    opens = ("[", "{") if name in ("constraints", "lift", "facts") else "["
    if isinstance(value, str) and value.lstrip().startswith(opens):  # sent as JSON text
        decoded = _decoded(value)
        if decoded is not None:
            value = decoded
        elif name == "constraints":  # taken as a rule's words, it would be shown but not enforced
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
