"""Where durable runs are kept."""

import os

from swarm.stores.protocol import Lease, Store, StoredRun, Summary, summary
from swarm_budgets import SwarmError

__all__ = ["Lease", "Store", "StoredRun", "Summary", "open_store", "summary"]


def open_store(store: Store | str | os.PathLike[str] | None) -> Store | None:
    """A path means SQLite."""
    if isinstance(store, str | os.PathLike):
        from swarm.stores.sqlite import SqliteStore

        return SqliteStore(store)
    if store is not None and not hasattr(store, "append"):
        raise SwarmError(f"store={store!r}: give the path of a SQLite file, or a Store.")
    return store
