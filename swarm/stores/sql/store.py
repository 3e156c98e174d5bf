"""The methods of a store, each as a transaction."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from swarm.core.events import CaughtUp, Decided, Event, RunStarted, ToolStarted, WriteSettled
from swarm.errors import StoreError
from swarm.records.run import Trace
from swarm.stores.finding import By, Costs, Erased, FoundRun, Order, Query
from swarm.stores.protocol import Lease, StoredRun, Summary
from swarm.stores.sharing import Balance, Draw, Grants, Line, Opening, StoredConversation
from swarm.stores.sql import allowances, backfill, erasing, finding, lines, runs
from swarm.stores.sql.database import Database, Row, as_text, batches
from swarm.stores.sql.events import EventRows, family_of
from swarm.stores.sql.renewing import Held, Renewer
from swarm_budgets import Spent

T = TypeVar("T")


class Access(Enum):
    """What a piece of work needs of the database."""

    READ = auto()
    WRITE = auto()  # its commit survives a killed process
    SYNC = auto()  # and a power cut, as do all before it
    RENEW = auto()  # it must not wait for a connection, and nothing is lost with it


class SqlStore(ABC):
    """A `SharedStore` and a `Catalogue`. `name` says which one in errors, and so holds no password."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._events = EventRows()
        self._renewer = Renewer(self._renew)

    @abstractmethod
    def _do(self, work: Callable[[Database], T], access: Access) -> T:
        """Run `work`, in one transaction if it writes. Raises `StoreError`."""

    # Leases.

    def acquire(self, lease: Lease) -> None:
        token: int | None = None

        def take(db: Database) -> None:
            nonlocal token
            token = runs.acquire(db, lease.run_id, token)

        self._do(take, Access.WRITE)
        lease.token = token
        self._renewer.add([lease])

    def open_run(self, lease: Lease, request: RunStarted) -> Opening | None:
        conversation = request.conversation
        token = time.time_ns()
        taken = Lease(lease.run_id)  # it has the token once an attempt may have worked

        def open_(db: Database) -> Opening | None:
            teams = lines.team_of(db, conversation) if conversation is not None else ()
            own = runs.acquire_new(db, lease.run_id, token, taken.token)
            if not own:
                return None
            taken.token = token
            if conversation is None:
                return Opening()
            if own[0][0] is not None:
                line = lines.line(db, conversation)
            elif all(team == as_text(request.roster.name) for (team,) in teams):
                line = lines.take_ticket(db, taken, conversation, request)
            else:
                runs.release(db, taken)
                return None
            events = self._read(db, line.latest, 0) if line.latest and line.first == lease.run_id else None
            return Opening(line, Trace(events) if events else None)

        opening = self._do(open_, Access.WRITE)
        if opening:
            lease.token = token
            self._renewer.add([lease])
        return opening

    def _renew(self, held: list[Held]) -> None:
        """One round trip. A busy event loop makes this thread wait for its turn after each."""
        leases = [each for each in held if isinstance(each, Lease)]

        def renew(db: Database) -> list[Sequence[Row]]:
            allowances.renew(db, [each for each in held if isinstance(each, str)])
            return [runs.renew(db, some) for some in batches(leases)]

        going_on = {tuple(row) for rows in self._do(renew, Access.RENEW) for row in rows}
        for lease in leases:
            if (lease.run_id, lease.token) not in going_on and self._renewer.has(lease) and not lease.is_ending:
                lease.on_cancel()

    def release(self, lease: Lease) -> None:
        if self._renewer.has(lease):
            self._renewer.remove([lease])
            with suppress(StoreError):  # at worst the lease runs out
                self._do(lambda db: runs.release(db, lease), Access.WRITE)

    def ask_to_cancel(self, run_id: str) -> None:
        self._do(lambda db: db.rows("UPDATE swarm.runs SET cancel = 1 WHERE run_id = ?", run_id), Access.WRITE)

    # Events.

    def append(self, lease: Lease, position: int, events: Sequence[Event], summary: Summary) -> None:
        # Events may be sent again, and by then the next turn could have taken the lead.
        lets_go = lease.is_ending and not any(map(_takes_the_lead, events))

        def append(db: Database) -> None:
            self._append(db, lease, position, events, summary)
            if lets_go:
                runs.release(db, lease)

        self._do(append, _access_for(events))
        if lets_go:
            self._renewer.remove([lease])
            lease.is_released = True

    def _append(self, db: Database, lease: Lease, position: int, events: Sequence[Event], summary: Summary) -> None:
        family, conversation = runs.describe(db, lease, summary, events)
        if conversation is not None and any(map(_takes_the_lead, events)):
            lines.make_latest(db, conversation, lease.run_id)
        self._events.insert(db, lease.run_id, family, position, events)

    def load(self, run_id: str) -> Trace | None:
        events = self._do(lambda db: self._read(db, run_id, 0), Access.READ)
        return Trace(events) if events else None

    def events_since(self, run_id: str, position: int) -> tuple[Sequence[Event], str | None]:
        def read(db: Database) -> tuple[Sequence[Event], str | None]:
            state, has_more = runs.state_at(db, run_id, position)
            return self._read(db, run_id, position) if has_more else (), state

        return self._do(read, Access.READ)

    def _read(self, db: Database, run_id: str, position: int) -> list[Event]:
        return self._events.read(db, run_id, position, f"run {run_id!r} in {self.name}")

    def runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        return self._do(lambda db: runs.listed(db, state, limit), Access.READ)

    def prune(self, before: float) -> int:
        """In small transactions. PostgreSQL has room for only so many locks, and on SQLite others wait for each."""
        count = 0
        since: float | None = -math.inf
        while since is not None:
            deleted, since = self._do(partial(runs.prune, since=since, before=before), Access.WRITE)
            count += deleted
        self._do(lambda db: allowances.prune(db, min(before, time.time())), Access.WRITE)
        return count

    def pack(self, run_id: str) -> bool:
        """Store a run of version 1 as today's are, with nothing that other turns have too. False if it is already."""
        whole = "SELECT 1 FROM swarm.events WHERE run_id = ? AND position = 0 AND packed IS NULL"

        def rewrite(db: Database) -> bool:
            db.rows("SELECT 1 FROM swarm.runs WHERE run_id = ? FOR UPDATE", run_id)
            if not db.rows(whole, run_id):
                return False
            trace = Trace(self._read(db, run_id, 0))
            if trace.start.earlier is None and not trace.start.said.attachments:
                return False
            db.rows("DELETE FROM swarm.events WHERE run_id = ?", run_id)
            db.rows("UPDATE swarm.runs SET family = ? WHERE run_id = ?", family_of(trace.start), run_id)
            self._events.insert(db, run_id, family_of(trace.start), 0, trace.events)
            return True

        return self._do(rewrite, Access.WRITE)

    # An operator's questions.

    def find(self, query: Query, order: Order, limit: int | None, offset: int) -> list[FoundRun]:
        self.read_in()
        return self._for_questions()._do(lambda db: finding.find(db, query, order, limit, offset), Access.READ)

    def costs(self, query: Query, by: By, limit: int | None) -> Costs:
        self.read_in()
        return self._for_questions()._do(lambda db: finding.costs(db, query, by, limit), Access.READ)

    def _for_questions(self) -> "SqlStore":
        """One may read every run, and the runs at work must not wait for that."""
        return self

    def erase(self, caller: str, team: str | None, allowances: Sequence[str]) -> Erased:
        self.read_in()
        erased, families = self._do(lambda db: erasing.erase(db, caller, team, allowances), Access.SYNC)
        for family in families:
            self._events.forget(family)
        return erased

    def read_in(self) -> None:
        """Work out the details of the runs that an earlier release stored. Each is read once."""
        while self._do(lambda db: db.rows(f"{backfill.UNREAD} LIMIT 1"), Access.READ):
            self._do(lambda db: backfill.read_some(db, lambda run_id: self._read(db, run_id, 0)), Access.WRITE)

    def reflect(self, run_id: str, run: StoredRun | None, events: Sequence[Event]) -> None:
        """For a `Mirror`."""
        self._do(lambda db: backfill.reflect(db, run_id, run, events), Access.WRITE)

    # Conversations.

    def join_line(self, lease: Lease, conversation: str, request: RunStarted | None) -> None:
        self._do(lambda db: lines.join(db, lease, conversation, request), Access.WRITE)

    def withdraw(self, lease: Lease) -> None:
        self._do(lambda db: lines.withdraw(db, lease), Access.WRITE)

    def line(self, conversation: str) -> Line:
        return self._do(lambda db: lines.line(db, conversation), Access.READ)

    def request(self, run_id: str) -> RunStarted | None:
        return self._do(lambda db: lines.request(db, run_id), Access.READ)

    def turns(self, conversation: str) -> list[StoredRun]:
        return self._do(lambda db: lines.turns(db, conversation), Access.READ)

    def conversations(self, prefix: str = "", limit: int | None = None) -> list[StoredConversation]:
        return self._do(lambda db: lines.listed(db, prefix, limit), Access.READ)

    def delete_conversation(self, conversation: str) -> int:
        self._events.forget(conversation)
        return self._do(lambda db: lines.delete(db, conversation), Access.SYNC)

    # Allowances.

    def draw(self, draw: Draw) -> Grants:
        return self._drawing(draw, lambda db: allowances.draw(db, draw), Access.WRITE)

    def append_and_draw(
        self, lease: Lease, position: int, events: Sequence[Event], summary: Summary, draw: Draw
    ) -> Grants:
        def both(db: Database) -> Grants:
            self._append(db, lease, position, events, summary)
            return allowances.draw(db, draw)  # last, because every other run waits for that row until the commit

        return self._drawing(draw, both, _access_for(events))

    def _drawing(self, draw: Draw, work: Callable[[Database], Grants], access: Access) -> Grants:
        self._renewer.remove(draw.leave)
        try:
            grants = self._do(work, access)
            self._renewer.add(id_ for id_ in draw.reserve if isinstance(grants[id_], Spent))
            return grants
        finally:  # one that could not be settled expires, so nobody waits for it
            self._renewer.remove(draw.settle)

    def balances(self, at: float) -> list[Balance]:
        return self._do(lambda db: allowances.balances(db, at), Access.READ)


def _access_for(events: Sequence[Event]) -> Access:
    """The record of a write must outlast anything that the write does, and a person's word its acknowledgement."""
    for event in events:
        if isinstance(event, Decided | WriteSettled) or (isinstance(event, ToolStarted) and event.key):
            return Access.SYNC
    return Access.WRITE


def _takes_the_lead(event: Event) -> bool:
    return isinstance(event, CaughtUp) or (isinstance(event, RunStarted) and event.turn > 0)
