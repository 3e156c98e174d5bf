"""Events as rows. Files, and what a turn takes over, are kept apart and once for each family of runs.

A family is a conversation, named or joined by `after=`. An event's `packed` column is empty if the event is whole, 0 if
its files are kept apart, and otherwise the number of its handover too.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from swarm.core.events import CaughtUp, Event, RunStarted, ToolFinished
from swarm.errors import StoreError
from swarm.records.run import Trace, encode
from swarm.stores import handovers
from swarm.stores.handovers import NOTHING_YET, Base, Handover, Swap
from swarm.stores.sql.database import Database, batches, marks
from swarm_contracts import Attachment

_CACHE_BYTES = 64_000_000
_ENTRY_BYTES = 1_000  # that each takes, however little it holds
_PER_FAMILY = 8  # its latest handover, and those of runs that wait; they share nearly all their data
_decode_handover = json.Decoder(Handover).decode


def family_of(start: RunStarted) -> str:
    return start.conversation or (start.earlier and start.earlier.conversation) or start.run_id


class _Built(NamedTuple):
    """A family's handovers up to one, applied."""

    number: int = 0
    stamp: str = ""  # tells it from that of a family which was deleted and begun again
    base: Base = Base()
    size: int = 0  # in memory, of all that the handovers brought, which it shares with those before it
    own_size: int = 0  # and of the rest


class EventRows:
    """Writes and reads events. It remembers where recent families stand, so a turn reads only what is new to it."""

    def __init__(self) -> None:
        self._built: OrderedDict[str, list[_Built]] = OrderedDict()  # each family's, as they were last used
        self._size = 0
        self._lock = threading.Lock()

    def insert(self, db: Database, run_id: str, family: str, position: int, events: Sequence[Event]) -> None:
        """A caller may send some events again."""
        for some in batches(list(enumerate(events, position))):
            values: list[object] = []
            for at, event in some:
                values += (run_id, at, *self._packed(db, family, event))
            rows = marks(len(some), "(?, ?, CAST(? AS bytea), ?)")
            db.rows(f"INSERT INTO swarm.events VALUES {rows} ON CONFLICT (run_id, position) DO NOTHING", *values)

    def _packed(self, db: Database, family: str, event: Event) -> tuple[bytes, int | None]:
        if not (isinstance(event, RunStarted | CaughtUp) or (isinstance(event, ToolFinished) and event.attachments)):
            return encode(event), None

        def put_away(file: Attachment) -> Attachment:
            digest = sha256(file.data).digest()
            if not db.rows("SELECT 1 FROM swarm.files WHERE family = ? AND digest = ?", family, digest):
                db.rows("INSERT INTO swarm.files VALUES (?, ?, ?)", family, digest, file.data)
            return replace(file, data=digest)

        if isinstance(event, RunStarted) and not (event.earlier or event.said.attachments):
            return encode(event), None
        db.lock(family)
        number = 0
        if isinstance(event, RunStarted | CaughtUp) and event.earlier:
            built = self._build(db, family, None)
            handover = handovers.swap_files(handovers.difference(built.base, event.earlier), put_away)
            number = built.number + 1
            stamp = os.urandom(8).hex()
            db.rows("INSERT INTO swarm.handovers VALUES (?, ?, ?, ?)", family, number, stamp, encode(handover))
            event = replace(event, earlier=NOTHING_YET)
        return encode(_with_files(event, put_away)), number

    def read(self, db: Database, run_id: str, position: int, where: str) -> list[Event]:
        """The first event says what format the others have, so it is always read."""
        rows = db.rows(
            """SELECT position, event, packed, family,
            (SELECT stamp FROM swarm.handovers WHERE handovers.family = runs.family AND number = packed)
            FROM swarm.events LEFT JOIN swarm.runs ON runs.run_id = events.run_id
            WHERE events.run_id = ? AND (position = 0 OR position >= ?) ORDER BY position""",
            *(run_id, position),
        )
        if not rows:
            return []
        events = []
        decoded = Trace.decode([row[1] for row in rows], where)
        for (at, _, packed, family, stamp), event in zip(rows, decoded, strict=True):
            if at >= position:
                events.append(event if packed is None else self._unpacked(db, family, event, packed, stamp))
        return events

    def _unpacked(self, db: Database, family: str, event: Event, number: int, stamp: str | None) -> Event:
        event = _with_files(event, _Files(db, family).fetch)
        if not number:
            return event
        with self._lock:
            known = next((each for each in self._built.get(family, ()) if each.stamp == stamp), None)
        built = known or self._build(db, family, number)
        if built.number != number:
            raise StoreError(f"The earlier turns of {family!r} are missing. It may just have been deleted.")
        return replace(event, earlier=built.base.earlier)

    def _build(self, db: Database, family: str, until: int | None) -> _Built:
        """Apply a family's handovers up to a number, or all of them."""
        with self._lock:
            usable = [each for each in self._built.get(family, ()) if until is None or each.number <= until]
        built = max(usable, key=lambda each: each.number, default=_Built())
        select = "SELECT number, stamp, handover FROM swarm.handovers WHERE family = ? AND number BETWEEN ? AND ?"
        rows = db.rows(f"{select} ORDER BY number", family, built.number, until or 2**31 - 1)
        if built.number and rows and rows[0][1] == built.stamp:
            rows = rows[1:]
        elif built.number:
            self.forget(family)
            built = _Built()
            rows = db.rows(f"{select} ORDER BY number", family, 0, until or 2**31 - 1)
        files = _Files(db, family)
        size = built.size
        for number, stamp, encoded in rows:
            handover = _decode_handover(encoded)
            size += handovers.size_in_memory(encoded)
            base = handovers.applied(built.base, handovers.swap_files(handover, files.fetch))
            built = _Built(number, stamp, base, size + files.size)
        if rows:
            built = built._replace(own_size=_ENTRY_BYTES + handovers.size_of_lists(built.base))
        if built.number:
            self._remember(family, built)
        return built

    def _remember(self, family: str, built: _Built) -> None:
        with self._lock:
            others = [each for each in self._take_out(family) if each.number != built.number]
            self._built[family] = [built, *others][:_PER_FAMILY]
            self._size += _size_of(self._built[family])
            while self._size > _CACHE_BYTES and len(self._built) > 1:
                self._take_out(next(iter(self._built)))

    def forget(self, family: str) -> None:
        with self._lock:
            self._take_out(family)

    def _take_out(self, family: str) -> list[_Built]:
        known = self._built.pop(family, [])
        self._size -= _size_of(known)
        return known


def _size_of(family: Sequence[_Built]) -> int:
    return max((each.size for each in family), default=0) + sum(each.own_size for each in family)


class _Files:
    """Reads each of a family's files once."""

    def __init__(self, db: Database, family: str) -> None:
        self._db = db
        self._family = family
        self._data: dict[bytes, bytes] = {}
        self.size = 0

    def fetch(self, file: Attachment) -> Attachment:
        digest = file.data
        if digest not in self._data:
            found = self._db.rows("SELECT data FROM swarm.files WHERE family = ? AND digest = ?", self._family, digest)
            if not found:
                raise StoreError(
                    f"The file {file.name!r} of {self._family!r} is missing. It may just have been deleted."
                )
            self._data[digest] = found[0][0]
            self.size += len(found[0][0])
        return replace(file, data=self._data[digest])


def _with_files(event: Event, swap: Swap) -> Event:
    if isinstance(event, RunStarted):
        return replace(event, said=handovers.with_files(event.said, swap))
    if isinstance(event, ToolFinished):
        return replace(event, attachments=tuple(map(swap, event.attachments)))
    return event
