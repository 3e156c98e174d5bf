"""`ctx.state`: what a step changed in it, and what happens when two steps change the same part at once.

A step works on a copy, and its finishing event holds only the difference. Differences in separate keys, at any depth,
go together, and so do additions to one list. Anything else in one place is a clash.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import json

from swarm.core import limits
from swarm.core.events import Change

Values = dict[str, Any]
Path = tuple[str, ...]
_MISSING: Any = object()


class Edit(NamedTuple):
    """One place that a change touched."""

    path: Path
    value: Any
    adds: bool = False  # to the end of a list


class Snapshot(NamedTuple):
    """The state as a step is given it, after so many edits."""

    values: Values
    seen: int


@dataclass(slots=True)
class UserState:
    """A run's `ctx.state`. Its dicts and lists are replaced and never changed, so holding one is a snapshot."""

    values: Values
    edits: list[Edit] = field(default_factory=list)
    clashes: dict[Path, None] = field(default_factory=dict)  # where a write overwrote a change that it had not seen

    def snapshot(self) -> Snapshot:
        return Snapshot(self.values, len(self.edits))

    def clashing(self, change: Change) -> list[Path]:
        """Where others have changed what this change touches."""
        unseen = self.edits[change.seen :]
        return [edit.path for edit in edits(change) if any(_clash(edit, other) for other in unseen)]

    def keep(self, change: Change) -> None:
        self.values = changed(self.values, change)
        self.edits += edits(change)


def excess(values: Values) -> str | None:
    """What is wrong with a state that has passed its limit."""
    size = len(json.encode(values))
    if size > limits.STATE_BYTES:
        return f"it would have {size:,} bytes, and the limit is {limits.STATE_BYTES:,}"
    return None


def difference(old: Values, new: Values, seen: int = 0) -> Change:
    """The change that turns one into the other."""
    removed: list[Path] = []
    put, added = _compare(old, new, (), removed)
    return Change(seen, put, added, tuple(removed))


def _compare(old: Values, new: Values, path: Path, removed: list[Path]) -> tuple[Values, Values]:
    put: Values = {}
    added: Values = {}
    removed += [(*path, key) for key in old if key not in new]
    for key, value in new.items():
        before = old.get(key, _MISSING)
        if _same(before, value):
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            inner_put, inner_added = _compare(before, value, (*path, key), removed)
            if inner_put:
                put[key] = inner_put
            if inner_added:
                added[key] = inner_added
        elif isinstance(value, dict) and before is _MISSING:
            put[key], inner_added = _compare({}, value, (*path, key), removed)
            if inner_added:
                added[key] = inner_added
        elif isinstance(value, list) and before is _MISSING:
            added[key] = value
        elif isinstance(value, list) and isinstance(before, list) and _same(before, value[: len(before)]):
            added[key] = value[len(before) :]
        else:
            put[key] = value
    return put, added


def _same(one: Any, other: Any) -> bool:
    """To Python, 1 and True are equal."""
    return one is other or (one == other and json.encode(one) == json.encode(other))


def changed(values: Values, change: Change) -> Values:
    for path in change.removed:
        values = _without(values, path)
    return _merged(_merged(values, change.put, adds=False), change.added, adds=True)


def _without(values: Values, path: Path) -> Values:
    key = path[0]
    if len(path) == 1:
        return {name: value for name, value in values.items() if name != key}
    if isinstance(values.get(key), dict):
        return values | {key: _without(values[key], path[1:])}
    return values


def _merged(values: Any, patch: Values, *, adds: bool) -> Values:
    merged = dict(values) if isinstance(values, dict) else {}
    for key, value in patch.items():
        if isinstance(value, dict):
            merged[key] = _merged(merged.get(key), value, adds=adds)
        elif adds and isinstance(merged.get(key), list):
            merged[key] = merged[key] + value
        else:
            merged[key] = value
    return merged


def edits(change: Change) -> list[Edit]:
    removals = [Edit(path, _MISSING) for path in change.removed]
    return [*removals, *_leaves(change.put, (), adds=False), *_leaves(change.added, (), adds=True)]


def _leaves(patch: Values, path: Path, *, adds: bool) -> Iterator[Edit]:
    for key, value in patch.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key), adds=adds)
        else:
            yield Edit((*path, key), value, adds)


def _clash(one: Edit, other: Edit) -> bool:
    if one.path != other.path:  # one may lie within the other
        return one.path[: len(other.path)] == other.path[: len(one.path)]
    if one.adds or other.adds:
        return one.adds != other.adds
    # Two steps that each add one to a count come to the same number, and one of them would be lost.
    return type(one.value) in (int, float) or not _same(one.value, other.value)
