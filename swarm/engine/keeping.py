"""Keeping one run's events in a store, under a lease."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio

from swarm.calling import threads
from swarm.calling.places import Places
from swarm.core.loop import Journal
from swarm.records.run import Trace
from swarm.stores import Lease, Store, summary

T = TypeVar("T")


async def load(store: Store, run_id: str) -> Trace | None:
    await threads.FOR_STORES.take()
    return await threads.outcome(threads.start(lambda: store.load(run_id), threads.FOR_STORES))


class Keeper:
    """The calls of a store for one run.

    A cancelled caller leaves its call running on a thread. So each call waits for the one before it: no append can
    overtake another, and a lease that was still being taken is released too.
    """

    def __init__(self, store: Store, lease: Lease) -> None:
        self._store = store
        self._lease = lease
        self._kept = 0
        self._latest: Future[Any] | None = None

    async def acquire(self) -> None:
        await self._call(lambda: self._store.acquire(self._lease))

    async def load(self) -> Journal | None:
        trace = await self._call(lambda: self._store.load(self._lease.run_id))
        if not trace:
            return None
        self._kept = len(trace)
        return Journal(trace.events)

    async def keep(self, journal: Journal) -> None:
        """Append what the journal has gained."""
        position = self._kept
        new = journal.events[position:]
        if new:
            shown = summary(journal.state)
            await self._call(lambda: self._store.append(self._lease, position, new, shown))
            self._kept = position + len(new)

    async def release(self) -> None:
        """It waits for no place, since another cancellation could come before it had begun."""
        taken = threads.FOR_STORES if threads.FOR_STORES.try_take() else None
        await threads.outcome(self._start(lambda: self._store.release(self._lease), taken))

    async def _call(self, fn: Callable[[], T]) -> T:
        await threads.FOR_STORES.take()
        return await threads.outcome(self._start(fn, threads.FOR_STORES))

    def _start(self, fn: Callable[[], T], taken: Places | None) -> Future[T]:
        before = self._latest

        def in_turn() -> T:
            if before:
                before.exception()
            return fn()

        self._latest = future = threads.start(in_turn, taken)
        return future


@asynccontextmanager
async def leased(store: Store, run_id: str, cancel: Callable[[], None]) -> AsyncIterator[Keeper]:
    """Hold a run's lease for a block. `cancel` is called on this event loop if someone asks to cancel the run."""
    loop = asyncio.get_running_loop()

    def on_cancel() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(cancel)

    keeper = Keeper(store, Lease(run_id, on_cancel))
    try:
        await keeper.acquire()
        yield keeper
    finally:
        with anyio.CancelScope(shield=True):
            await keeper.release()
