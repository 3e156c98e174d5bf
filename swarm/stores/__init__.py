"""Where durable runs are kept."""

import os

from swarm.stores.protocol import Lease, Store, StoredRun, Summary, summary
from swarm.stores.sharing import Balance, Draw, Grants, Line, SharedStore, StoredConversation, Use, is_shared
from swarm_budgets import SwarmError

__all__ = [
    "Balance",
    "Draw",
    "Grants",
    "Lease",
    "Line",
    "SharedStore",
    "Store",
    "StoredConversation",
    "StoredRun",
    "Summary",
    "Use",
    "is_shared",
    "is_url",
    "open_store",
    "summary",
]  # fmt: skip


def is_url(store: object) -> bool:
    return isinstance(store, str) and "://" in store


def open_store(store: Store | str | os.PathLike[str] | None) -> Store | None:
    """A postgresql:// URL means PostgreSQL, and a path SQLite."""
    if isinstance(store, str) and is_url(store):
        scheme, _, rest = store.strip().partition("://")
        if scheme.casefold().partition("+")[0] not in ("postgresql", "postgres"):  # SQLAlchemy adds its driver
            raise SwarmError(f"store='{scheme}://...': give a postgresql:// URL, or the path of a SQLite file.")
        from swarm.stores.postgres import PostgresStore

        return PostgresStore(f"postgresql://{rest}")
    if isinstance(store, str | os.PathLike):
        from swarm.stores.sqlite import SqliteStore

        return SqliteStore(store)
    if store is not None and not hasattr(store, "append"):
        raise SwarmError(f"store={store!r}: give the path of a SQLite file, a postgresql:// URL, or a Store.")
    return store
