"""What a turn takes over, written as its difference from what the turn before took over.

A trace holds all that its turn was handed, so that it opens alone. Stored like that, a conversation would grow with the
square of its length. But nearly all of it only grows at the end, so a difference is how much is kept, and what follows.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from swarm.core.events import Change, Earlier
from swarm.core.messages import Message
from swarm.core.state import user_state
from swarm_contracts import Attachment, Contract, Fact, Log, Said

NOTHING_YET = Earlier("", Contract(owner=""))
Swap = Callable[[Attachment], Attachment]
Parts = dict[str, tuple[Any, ...]]
Piece = str | tuple[int, int]  # a new line, or a range of the old ones
HasFiles = TypeVar("HasFiles", Said, Fact, Message)


class Handover(Struct, frozen=True, omit_defaults=True):
    """A stored format."""

    rest: Earlier  # each long part has only what follows the items that are kept
    kept: dict[str, int]
    state: Change
    briefing: tuple[Piece, ...] = ()  # the text of the request's first message, if that is new


class Base(NamedTuple):
    """What a difference is taken from."""

    earlier: Earlier = NOTHING_YET
    briefing: str = ""  # the latest that any turn handed on


def difference(base: Base, new: Earlier) -> Handover:
    old = base.earlier
    before = _parts(old)
    parts = _parts(new)
    kept = {name: _in_common(before.get(name, ()), items) for name, items in parts.items()}
    parts = {name: items[kept[name] :] for name, items in parts.items()}
    briefing: tuple[Piece, ...] = ()
    if parts["request"] and not kept["request"]:  # it was rendered afresh, mostly of the same lines
        first, *others = parts["request"]
        briefing = _pieces(base.briefing.split("\n"), first.text.split("\n"))
        parts["request"] = (replace(first, text=""), *others)
    return Handover(_with(new, parts, {}), kept, user_state.difference(old.state, new.state), briefing)


def applied(base: Base, handover: Handover) -> Base:
    old = base.earlier
    before = _parts(old)
    parts = {
        name: before.get(name, ())[: handover.kept.get(name, 0)] + rest for name, rest in _parts(handover.rest).items()
    }
    if handover.briefing:
        lines = base.briefing.split("\n")
        text = "\n".join(
            each if isinstance(each, str) else "\n".join(lines[slice(*each)]) for each in handover.briefing
        )
        first, *others = parts["request"]
        parts["request"] = (replace(first, text=text), *others)
    earlier = _with(handover.rest, parts, user_state.changed(old.state, handover.state))
    return Base(earlier, parts["request"][0].text if parts["request"] else base.briefing)


def size_in_memory(encoded: bytes) -> int:
    """About the bytes that its objects take. Many small ones take several times their JSON, and so does wide text."""
    text = len(encoded) if encoded.isascii() else 4 * len(encoded)
    return text + 64 * (encoded.count(b",") + encoded.count(b"[")) + 200 * encoded.count(b"{")


def size_of_lists(base: Base) -> int:
    """The bytes that `applied` makes anew each time. The items in them are shared."""
    earlier = base.earlier
    tables = (base.briefing, earlier.state, *earlier.state.values(), *earlier.tallies.values())
    return sum(map(sys.getsizeof, (*_parts(earlier).values(), *tables)))


def swap_files(handover: Handover, swap: Swap) -> Handover:
    parts = _parts(handover.rest)
    for name in ("messages", "facts", "request"):
        parts[name] = tuple(with_files(item, swap) for item in parts[name])
    return replace(handover, rest=_with(handover.rest, parts, {}))


def with_files(item: HasFiles, swap: Swap) -> HasFiles:
    if not item.attachments:
        return item
    return replace(item, attachments=tuple(map(swap, item.attachments)))


def _parts(earlier: Earlier) -> Parts:
    """All that grows with a conversation."""
    parts: Parts = {
        "messages": tuple(earlier.contract.messages[:]),
        "facts": tuple(earlier.contract.facts[:]),
        "facts_before": earlier.facts_before,
        "transcript": earlier.transcript,
        "keyed": earlier.keyed,
        "request": earlier.thread.messages if earlier.thread else (),
    }
    return parts | {f"tally {position}": tuple(tally.items()) for position, tally in earlier.tallies.items()}


def _with(earlier: Earlier, parts: Parts, state: user_state.Values) -> Earlier:
    return replace(
        earlier,
        contract=replace(earlier.contract, messages=Log(list(parts["messages"])), facts=Log(list(parts["facts"]))),
        facts_before=parts["facts_before"],
        transcript=parts["transcript"],
        keyed=parts["keyed"],
        thread=earlier.thread and replace(earlier.thread, messages=parts["request"]),
        tallies={position: dict(parts[f"tally {position}"]) for position in earlier.tallies},
        state=state,
    )


def _in_common(old: Sequence[object], new: Sequence[object]) -> int:
    """Items that are the same object compare at once, and they mostly are."""
    count = min(len(old), len(new))
    if old[:count] == new[:count]:
        return count
    return next(position for position in range(count) if old[position] != new[position])


def _pieces(old: list[str], new: list[str]) -> tuple[Piece, ...]:
    first_at = {line: position for position, line in reversed(list(enumerate(old)))}
    pieces: list[Piece] = []
    position = 0
    while position < len(new):
        start = first_at.get(new[position])
        if start is None:
            pieces.append(new[position])
            position += 1
            continue
        end = start
        while position < len(new) and end < len(old) and old[end] == new[position]:
            end += 1
            position += 1
        pieces.append((start, end))
    return tuple(pieces)
