"""When two calls ask for the same write.

They must be calls of the same tool, with the same key or else the same validated arguments. A tool without a key may
also take its subject from the `Context`. So the engine reports which parts of the context each write read, and a later
call is the same write only if it would find the same there.

Nor is it the same if a write has come between that set the thing back: lock, unlock, lock is three writes. Where the
calls cannot show whether one did, the third does not run, and the programmer is asked to say.
"""

import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from decimal import Context, Decimal
from enum import Enum, auto
from hashlib import sha256
from typing import Any

import msgspec

from swarm.core.events import CallChecked
from swarm.core.roster import Place, ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import Branch, State, WriteEntry
from swarm_contracts.blocking import ToolUse
from swarm_contracts.facts import latest_named
from swarm_contracts.values import in_utc

PAYLOAD = "payload"
TASK = "task"
AGENT = "agent"
REQUEST = "request"  # that a nested team was given
DEPS = "ctx.deps"  # the roster lists the teams' deps among its namesakes, under this name that no tool can have
FACT = "fact:"  # followed by its name
STATE = "state"  # all of it
STATE_KEY = "state:"  # followed by one of its keys

_ID = re.compile(r"(?:\A|_)(?i:ids?)\Z|[a-z]I[dD]s?\Z")
_EXACT = Context(prec=200)


class Match(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNDECIDED = auto()  # the write is not made, and the run names that as a gap


def identity(tool: str, arguments: dict[str, Any], key: Any) -> str:
    """A digest of the tool's name, with its key or else all its validated arguments.

    Stored writes are found again by it, so it must never change.
    """
    subject = key if is_key(key) else arguments
    return sha256(canonical(tool, _normal(subject))).hexdigest()[:32]


def of_plain(tool: str, arguments: dict[str, Any], card: ToolCard) -> CallChecked:
    """What the check step would find of a write with plain arguments, in which no user code has a say."""
    key = arguments.get(card.key) if card.key else None
    return CallChecked(identity(tool, arguments, key), approval=False, keyed=is_key(key), bare=not arguments)


def is_key(key: Any) -> bool:
    """A key that is missing or empty says nothing, and would make all such writes one."""
    if isinstance(key, str):
        return bool(key.strip())
    if isinstance(key, list | tuple):
        return any(map(is_key, key))
    return key is not None


def is_same_tool(state: State, branch: Branch, place: Place, agent: str, tool: str) -> bool:
    """Whether the holder's tool of this name is the one that another agent called."""
    return state.roster.same_tool(tool, (*branch.team.place, branch.hold.agent), (*place, agent))


def match(state: State, branch: Branch, slot: ToolSlot, write: WriteEntry) -> Match:
    """Set a call against an earlier write of the same identity."""
    assert slot.checked
    if not is_same_tool(state, branch, write.team, write.agent, write.tool):
        return Match.DIFFERENT
    origin = write.origin
    if write.team != branch.team.place and not state.roster.same_tool(DEPS, write.team, branch.team.place):
        if origin.read is None:
            return Match.UNDECIDED
        if DEPS in origin.read:
            return Match.DIFFERENT
    if slot.checked.keyed:
        return Match.SAME
    if origin.read is None:  # it was cut off, so nobody knows what it read
        other_task = slot.checked.bare and origin.task != branch.task
        if other_task or origin.payload != branch.payload:
            return Match.UNDECIDED
        return Match.SAME
    changed = [part for part, then in origin.read.items() if digest(state, branch, part) not in then.split()]
    if not changed:
        return Match.SAME
    if PAYLOAD in changed or slot.checked.bare:
        return Match.DIFFERENT
    return Match.UNDECIDED  # it may write for that agent or task, or only log it


def after(between: ToolUse, first: ToolUse, card: ToolCard) -> Match:
    """What a call that equals `first` is, now that another write has come between. `card` is that of its tool."""
    shared = first.values.keys() & between.values.keys()
    differing = [name for name in shared if first.values[name] != between.values[name]]
    if any(map(names_an_id, differing)):  # that was about something else
        return Match.SAME
    if between.tool == first.tool:
        if differing and all(isinstance(first.values[name], bool) or name in card.choices for name in differing):
            return Match.DIFFERENT
        return Match.UNDECIDED if differing else Match.SAME
    if first.values == between.values:
        return Match.DIFFERENT if between.effect == first.effect else Match.UNDECIDED
    return Match.UNDECIDED if between.effect == first.effect and not differing else Match.SAME


def names_an_id(argument: str) -> bool:
    return _ID.search(argument) is not None


def digests(state: State, branch: Branch, parts: Iterable[str]) -> dict[str, str]:
    return {part: digest(state, branch, part) for part in parts}


def subject(before: dict[str, str], after: dict[str, str], *, bare: bool) -> dict[str, str]:
    """What a write was about, from the parts that it read, before and after its own change to `ctx.state`.

    Finding the state as the write found it, or as it left it, means the same write. If the write has arguments to say
    what it is about, a part that it changed is only where it keeps its records.
    """
    read = {}
    for part, found in before.items():
        if after[part] == found:
            read[part] = found
        elif bare:
            read[part] = f"{found} {after[part]}"
    return read


def digest(state: State, branch: Branch, part: str) -> str:
    """What a tool on this branch would find in one part of its context."""
    value: Any
    if part == PAYLOAD:
        value = branch.payload
    elif part == TASK:
        value = branch.task
    elif part == REQUEST:
        value = branch.team.request
    elif part == DEPS:  # `match` compares them by team
        value = None
    elif part == AGENT:
        value = branch.hold.agent
    elif part == STATE:
        value = state.user_state.values
    elif part.startswith(STATE_KEY):
        value = state.user_state.values.get(part.removeprefix(STATE_KEY))
    else:
        seen = (fact for fact in reversed(branch.facts) if branch.hold.may_see(fact.agent, fact.private))
        fact = latest_named(seen, part.removeprefix(FACT))
        value = fact and fact.value
    return sha256(canonical(part, _normal(value))).hexdigest()[:16]


def _normal(value: Any) -> Any:
    """JSON data in which 5, 5.0 and Decimal("5.00") are one amount."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return {str(key): _normal(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return [_normal(item) for item in sorted(value, key=repr)]
    if isinstance(value, list | tuple):
        return [_normal(item) for item in value]
    if type(value) is int:
        return str(value)
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)).normalize(_EXACT):f}"
    if hasattr(value, "model_dump"):
        return _normal(_fields_of(value))
    if is_dataclass(value) and any(hasattr(getattr(value, each.name), "model_dump") for each in fields(value)):
        return {each.name: _normal(getattr(value, each.name)) for each in fields(value)}
    return msgspec.to_builtins(in_utc(value), enc_hook=_text)


def _fields_of(model: Any) -> Any:
    """A pydantic model's data, with the fields that it hides, and without the ids and times that it made up itself."""
    dumped = model.model_dump()
    if not isinstance(dumped, dict):
        return dumped
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        made_up = field.default_factory and name not in model.model_fields_set and not isinstance(value, list | dict)
        if made_up and not hasattr(value, "model_dump"):
            dumped.pop(name, None)
        elif field.exclude or _holds_a_model(value):
            dumped[name] = value
    return dumped


def _holds_a_model(value: Any) -> bool:
    return hasattr(value, "model_dump") or (isinstance(value, list) and any(map(_holds_a_model, value)))


def _text(value: Any) -> str:
    """Every secret prints as the same stars."""
    if hasattr(value, "get_secret_value"):
        return str(value.get_secret_value())
    return str(value)
