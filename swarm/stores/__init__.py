"""Where durable runs are kept.

A store appends a run's events under a lease, so that only one process drives a run, and gives them back in order. That
is `protocol`, and all that a store of your own needs. `sharing` adds what runs have in common, such as conversations
and allowances, and `finding` the queries of operators. SQLite and PostgreSQL share their SQL, which is in `sql`.
"""

import os

from swarm.stores.addresses import WAYS, is_url, postgres_url
from swarm.stores.finding import Cost, Costs, Erased, FoundRun
from swarm.stores.protocol import Lease, Store, StoredRun, Summary, summary
from swarm.stores.sharing import Balance, Draw, Grants, Line, SharedStore, StoredConversation, Use, is_shared
from swarm_budgets import SwarmError

__all__ = [
    "Balance",
    "Cost",
    "Costs",
    "Draw",
    "Erased",
    "FoundRun",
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


def open_store(store: Store | str | os.PathLike[str] | None) -> Store | None:
    """A postgresql:// URL means PostgreSQL, and a path SQLite."""
    if isinstance(store, str) and is_url(store):
        url = postgres_url(store)
        from swarm.stores.postgres import PostgresStore

        return PostgresStore(url)
    if isinstance(store, str | os.PathLike):
        from swarm.stores.sqlite import SqliteStore

        return SqliteStore(store)
    if store is not None and not hasattr(store, "append"):
        raise SwarmError(f"store= takes text, a path or a Store, and was given a {type(store).__name__}. {WAYS}")
    return store
