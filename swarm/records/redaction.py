"""Taking values out of a trace while it still folds.

Events are walked beside their declared types, which tell the trace's structure from what people, models and tools
said. Structure is: numbers, booleans, literals and enums that are declared as such, the fields in `_IDS`, and the
team's own names. All else is searched, so a field that is added to an event is searched with no change here.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import msgspec
from msgspec import inspect

from swarm.core.events import (
    AnyEvent,
    CallChecked,
    Change,
    CodeFinished,
    CodeStarted,
    Earlier,
    RemoteFinished,
    ToolFinished,
    ToolStarted,
)
from swarm.core.messages import Call, Native, ToolSpec
from swarm.core.remote_wire import Rule
from swarm.core.roster import Roster
from swarm.core.state.builtin_calls import BUILTINS, NOTES
from swarm.records.masking import BOUNDS, Masks
from swarm_budgets import Allowance, SwarmError
from swarm_contracts import Attachment, Constraint

# Fields that the runtime fills, and by which events refer to one another.
_IDS = frozenset(("branch", "child", "key", "identity", "id", "call_id", "digest", "stopped_by", "returns"))
# The caller may choose these, so they are structure only when they have the form of a random one.
_RUN_IDS = frozenset(("run_id", "conversation"))
_RANDOM_ID = re.compile(r"(?!\d+\Z)[0-9a-f]{16}")
# What stands here is not the name of an agent or a tool, even if it reads the same.
_PROSE = frozenset(("text", "answer", "reason", "task"))
_UNSEARCHABLE = (Native, Attachment)


# `CodeFinished.value` is declared as any data, but the fold reads these jobs' values.
_VALUE_OF_JOB: dict[str, Any] = {"count": int, "tool": CallChecked, "resolve": dict[str, str | None]}
_type_of = cache(inspect.type_info)
_Record = dict[str, Any]


class _Visit(Protocol):
    def __call__(self, value: Any, *, secret: bool = False) -> Any: ...


def redact(events: list[_Record], fields: Sequence[str | re.Pattern[str]]) -> list[_Record]:
    """Events, as JSON data, without the values of the named fields or the text that the patterns match."""
    masks = Masks(fields)

    def learn(value: Any, *, secret: bool = False) -> Any:
        masks.learn(value, secret=secret)
        return value

    names = {*BUILTINS, *_team_names(events)}
    _Walk(masks, names, learn).events(events)
    return _Walk(masks, names, masks.mask).events(events)


def _team_names(events: list[_Record]) -> Iterator[str]:
    for event in events:
        if not event.get("roster"):
            continue
        roster = msgspec.convert(event["roster"], Roster)
        yield from (roster.name, *roster.seats, *roster.effects)
        for seat in roster.seats.values():
            yield from seat.tools
            yield from (card.name for card in seat.models)


class _Walk:
    """Copies events, passing all that is not structure through `visit`."""

    def __init__(self, masks: Masks, names: set[str], visit: _Visit) -> None:
        self._masks = masks
        self._names = names
        self._visit = visit
        self._jobs: dict[int, str] = {}
        self._tools: dict[int, str] = {}

    def events(self, events: list[_Record]) -> list[_Record]:
        return [self._typed(event, _type_of(AnyEvent), "") for event in events]

    def _typed(self, value: Any, declared: inspect.Type, field: str) -> Any:
        match _fitting(value, declared):
            case inspect.StructType(cls=cls) if cls in _UNSEARCHABLE:
                return None
            case inspect.StructType(array_like=True, fields=fields):
                return [self._typed(item, each.type, each.name) for item, each in zip(value, fields, strict=False)]
            case inspect.StructType(cls=cls) if cls is Change:
                return self._change(value)
            case inspect.StructType() as struct:
                return self._struct(value, struct)
            case inspect.TupleType(item_types=kinds):
                return [self._typed(item, kind, field) for item, kind in zip(value, kinds, strict=True)]
            case inspect.CollectionType(item_type=inspect.StructType(cls=cls)) if cls in _UNSEARCHABLE:
                return []
            case inspect.CollectionType(item_type=kind):
                return [self._typed(item, kind, field) for item in value]
            case inspect.DictType(key_type=keys, value_type=kind) if not isinstance(kind, inspect.AnyType):
                return {self._typed(key, keys, ""): self._typed(item, kind, "") for key, item in value.items()}
            case inspect.StrType() if self._is_identifier(value, field):
                return value
            case inspect.StrType() | inspect.DictType() | None:
                return self._visit(value)
            case _:
                return value

    def _is_identifier(self, text: str, field: str) -> bool:
        if field in _RUN_IDS:
            return bool(_RANDOM_ID.fullmatch(text))
        return field in _IDS or (text in self._names and field not in _PROSE)

    def _struct(self, record: _Record, struct: inspect.StructType) -> _Record:
        if struct.cls is RemoteFinished and "events" in record:  # a peer numbers its steps as this run does
            own = self._struct({key: item for key, item in record.items() if key != "events"}, struct)
            return own | {"events": _Walk(self._masks, self._names, self._visit).events(record["events"])}
        declared = self._declared(record, struct)
        secret = self._secret_keys(record, struct)
        if struct.cls is CodeStarted:
            self._jobs[record["step"]] = record["job"]
        elif struct.cls is ToolStarted:
            self._tools[record["step"]] = record["tool"]

        copy = {}
        for key, item in record.items():
            if key == struct.tag_field:
                copy[key] = item
            elif key in secret and struct.cls is Allowance:  # it must be a number, so 0 stands in for a mask
                self._visit(item, secret=True)
                copy[key] = "0"
            elif key in secret:
                copy[key] = self._secret(item, listed=struct.cls is Constraint)
            elif struct.cls is Earlier and key == "tallies":
                rules = record["contract"]["constraints"]
                copy[key] = {at: self._amounts(rules[int(at)], amounts) for at, amounts in item.items()}
            elif struct.cls is Rule and key == "counted":
                copy[key] = self._amounts(record["constraint"], item)
            elif struct.cls is ToolSpec and key == "schema":  # it names fields beside their types, which are no values
                copy[key] = {}
            elif struct.cls is Call and key == "arguments":
                copy[key] = self._arguments(record["name"], item)
            elif struct.cls is ToolStarted and key == "arguments" and record.get("child"):
                hidden = self._masks.hidden(item)  # the fold reads a nested team's request by its key
                copy[key] = {name: self._visit(given, secret=name in hidden) for name, given in item.items()}
            else:
                copy[key] = self._typed(item, declared.get(key, inspect.AnyType()), key)
        if struct.cls is Constraint and copy != record:
            return _valid_constraint(copy, record)
        return copy

    def _declared(self, record: _Record, struct: inspect.StructType) -> dict[str, inspect.Type]:
        declared = {field.encode_name: field.type for field in struct.fields}
        if struct.cls is CodeFinished:
            declared["value"] = _type_of(_VALUE_OF_JOB.get(self._jobs.get(record["step"], ""), Any))
        elif struct.cls is Constraint:  # its numbers are the user's
            declared |= dict.fromkeys(BOUNDS, inspect.AnyType())
        return declared

    def _secret_keys(self, record: _Record, struct: inspect.StructType) -> set[str]:
        if struct.cls is ToolFinished:  # its value becomes a fact that is named after the tool
            return self._masks.described({**record, "name": self._tools.get(record["step"])})
        return self._masks.described(record)

    def _change(self, change: _Record) -> _Record:
        """The fold decides again which changes to `ctx.state` clash, so each keeps the places that it touches."""
        copy = dict(change)
        for key in change.keys() & {"put", "added"}:
            self._visit(change[key])  # some values are named only by the keys beside them
            copy[key] = self._patch(change[key], secret=False)
        if "removed" in change:
            copy["removed"] = [list(self._path(path)) for path in change["removed"]]
        if "problem" in change:
            copy["problem"] = self._visit(change["problem"])
        return copy

    def _patch(self, patch: _Record, *, secret: bool) -> _Record:
        hidden = self._masks.hidden(patch)
        copy = {}
        for key, value in patch.items():
            is_secret = secret or key in hidden
            if isinstance(value, dict):
                masked = self._patch(value, secret=is_secret)
            else:
                masked = self._visit(value, secret=is_secret)
            if type(value) in (int, float) and masked != value:  # numbers clash even when equal, so no two masks are
                masked = self._masks.mask(os.urandom(8).hex(), secret=True)
            copy[self._key(key, secret=secret)] = masked
        return copy

    def _path(self, path: list[str]) -> Iterator[str]:
        secret = False
        for key in path:
            yield self._key(key, secret=secret)
            secret = secret or bool(self._masks.hidden({key: None}))

    def _key(self, key: str, *, secret: bool) -> Any:
        """A key within a named value is masked where it stands. It may be a common word, so it is not sought."""
        if secret:
            return self._masks.mask(key, secret=True)
        return self._visit(key)

    def _amounts(self, rule: _Record, amounts: dict[str, str]) -> dict[str, str]:
        """What writes have counted towards a rule's total. The fold adds these up, so 0 stands in for a mask."""
        is_named = bool(self._masks.described(rule))
        copy = dict(amounts)
        for key, amount in amounts.items():
            if amount != "0" and self._visit(amount, secret=is_named) != amount:
                copy[key] = "0"
        return copy

    def _secret(self, value: Any, *, listed: bool) -> Any:
        if listed and isinstance(value, list):
            return [self._visit(item, secret=True) for item in value]
        return self._visit(value, secret=True)

    def _arguments(self, tool: str, arguments: Any) -> Any:
        """The fold reads the calls of the runtime's own tools again, so their keys and choices stay."""
        if tool not in BUILTINS or not isinstance(arguments, dict):
            return self._visit(arguments)
        declared: dict[str, inspect.Type] = dict.fromkeys(NOTES, inspect.AnyType())
        struct = _type_of(BUILTINS[tool])
        if isinstance(struct, inspect.StructType):
            declared |= {field.encode_name: field.type for field in struct.fields}
        hidden = self._masks.hidden(arguments)
        copy = self._visit({key: item for key, item in arguments.items() if key not in declared})
        for key, item in arguments.items():
            if key not in declared:
                continue
            kind = _fitting(item, declared[key])
            names_a_peer = key in ("to", "agent") and isinstance(item, str) and item in self._names
            if names_a_peer or isinstance(kind, inspect.LiteralType | inspect.BoolType | inspect.IntType):
                copy[key] = item
            else:
                copy[key] = self._visit(item, secret=key in hidden)
        return {key: copy[key] for key in (*arguments, *copy) if key in copy}


def _fitting(value: Any, declared: inspect.Type) -> inspect.Type | None:
    """The declared type, or the member of a union, that a JSON value is of. None if it is just data."""
    match declared:
        case inspect.UnionType(types=members):
            # Where text or something else may stand, take it for text.
            ordered = sorted(members, key=lambda member: not isinstance(member, inspect.StrType))
            return next(filter(None, (_fitting(value, member) for member in ordered)), None)
        case inspect.Metadata(type=inner):
            return _fitting(value, inner)
        case inspect.StructType(array_like=True):
            fits = isinstance(value, list)
        case inspect.StructType(tag_field=tag_field, tag=tag):
            fits = isinstance(value, dict) and (tag_field is None or value.get(tag_field) == tag)
        case inspect.DictType():
            fits = isinstance(value, dict)
        case inspect.TupleType() | inspect.CollectionType():
            fits = isinstance(value, list)
        case inspect.LiteralType(values=values):
            fits = value in values
        case inspect.StrType():
            fits = isinstance(value, str)
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType():
            fits = isinstance(value, int | float)
        case _:
            fits = isinstance(declared, inspect.EnumType | inspect.DecimalType)
    return declared if fits else None


def _valid_constraint(masked: _Record, original: _Record) -> _Record:
    """A mask is no number or date. A constraint that cannot hold one loses that bound, or all but its words."""
    unbounded = {key: item for key, item in masked.items() if key not in BOUNDS or item == original[key]}
    for candidate in (masked, unbounded):
        with suppress(msgspec.ValidationError, SwarmError):
            msgspec.convert(candidate, Constraint)
            return candidate
    return {key: item for key, item in masked.items() if key in ("text", "forbids", "agent", "since", "by")}
