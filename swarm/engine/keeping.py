"""Keeping one run's events in a store, under a lease."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio

from swarm.core.loop import Journal
from swarm.stores import Lease, Store, summary


class Keeper:
    """Appends to a stored run what its journal has gained."""

    def __init__(self, store: Store, lease: Lease) -> None:
        self._store, self._lease, self._kept = store, lease, 0

    async def load(self) -> Journal | None:
        trace = await anyio.to_thread.run_sync(self._store.load, self._lease.run_id)
        self._kept = len(trace or ())
        return Journal(trace.events) if trace else None

    async def keep(self, journal: Journal) -> None:
        count = len(journal.events)
        if count > self._kept:
            new = journal.events[self._kept :]
            await anyio.to_thread.run_sync(self._store.append, self._lease, self._kept, new, summary(journal.state))
            self._kept = count


@asynccontextmanager
async def leased(store: Store, run_id: str, cancel: Callable[[], None]) -> AsyncIterator[Keeper]:
    """Hold a run's lease for a block. `cancel` is called on this event loop if someone asks to cancel the run."""
    loop = asyncio.get_running_loop()

    def on_cancel() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(cancel)

    lease = Lease(run_id, on_cancel)
    try:
        await anyio.to_thread.run_sync(store.acquire, lease)
        yield Keeper(store, lease)
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(store.release, lease)
