"""Finding and adding up the runs of a store that can only list and load them, such as a user's own."""

import threading
from collections.abc import Sequence

from swarm.stores.finding import By, Costs, Erased, FoundRun, Order, Query
from swarm.stores.protocol import Store, StoredRun
from swarm.stores.sharing import is_shared
from swarm.stores.sqlite import SqliteStore


class Mirror:
    """A `Catalogue` in memory. Each question lists the store, and reads the runs that have changed since the last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = SqliteStore(":memory:")
        self._seen: dict[str, StoredRun] = {}
        self._lock = threading.Lock()

    def find(self, query: Query, order: Order, limit: int | None, offset: int) -> list[FoundRun]:
        return self._current().find(query, order, limit, offset)

    def costs(self, query: Query, by: By, limit: int | None) -> Costs:
        return self._current().costs(query, by, limit)

    def erase(self, caller: str, team: str | None, allowances: Sequence[str]) -> Erased:
        store = self._store
        theirs = self.find(Query(caller=caller, team=team), "newest", None, 0)
        conversations = {run.conversation for run in theirs if run.conversation is not None}
        count = sum(map(store.delete_conversation, conversations)) if is_shared(store) else 0
        kind = type(store).__name__
        unreached = [
            f"Run {run.run_id!r} stays: it is in no conversation, and a {kind} deletes only those."
            for run in theirs
            if run.conversation is None
        ]
        if is_shared(store):
            unreached.append(f"Their allowances stay, because a {kind} has no way to delete one.")
        self._current()
        return Erased(len(conversations), count, 0, [], unreached)

    def _current(self) -> SqliteStore:
        store = self._store
        with self._lock:
            listed = {run.run_id: run for run in store.runs()}
            for run_id in self._seen.keys() - listed.keys():
                self._rows.reflect(run_id, None, ())
                del self._seen[run_id]
            for run in listed.values():
                if self._seen.get(run.run_id) != run:
                    request = store.request(run.run_id) if is_shared(store) else None
                    self._rows.reflect(run.run_id, run, [request] if request else store.load(run.run_id) or ())
                    self._seen[run.run_id] = run
        return self._rows
