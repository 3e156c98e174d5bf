"""Writing one run's events to a store, under a lease."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from swarm.core.events import RunStarted
from swarm.core.loop import Journal
from swarm.engine.allowances import Allowances
from swarm.engine.storage import InOrder
from swarm.stores import Draw, Grants, Lease, SharedStore, Store, summary
from swarm.stores.sharing import Opening, can_open_runs, is_shared


class RunWriter:
    """Appends what a run's journal gains. `cancel` is called on this event loop if someone asks to cancel the run."""

    def __init__(self, store: Store, run_id: str, cancel: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def on_cancel() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(cancel)

        self.calls = InOrder()
        self.run_id = run_id
        self._store = store
        self._lease = Lease(run_id, on_cancel)
        self._kept = 0
        self.has_acquired = False

    async def take_over(self) -> Journal | None:
        """Take the lease, and read what is stored."""
        await self.calls.call(lambda: self._store.acquire(self._lease))
        self.has_acquired = True
        return await self.load()

    async def open_run(self, request: RunStarted) -> Opening | None:
        """Take the lease of a new run, and its place in any line, if the store has a short way to do so."""
        store = self._store
        if not can_open_runs(store):
            return None
        opening = await self.calls.call(lambda: store.open_run(self._lease, request))
        self.has_acquired = opening is not None
        return opening

    async def load(self) -> Journal | None:
        trace = await self.calls.call(lambda: self._store.load(self.run_id))
        if not trace:
            return None
        self._kept = len(trace)
        return Journal(trace.events)

    async def request(self) -> RunStarted | None:
        """What the run was queued with, until it has events."""
        store = self._store
        return await self.calls.call(lambda: store.request(self.run_id)) if is_shared(store) else None

    async def join_line(self, store: SharedStore, conversation: str, request: RunStarted | None) -> None:
        await self.calls.call(lambda: store.join_line(self._lease, conversation, request))

    async def withdraw(self, store: SharedStore) -> None:
        with anyio.CancelScope(shield=True):
            await self.calls.call_at_once(lambda: store.withdraw(self._lease))

    async def keep(self, journal: Journal, allowances: Allowances | None = None, *, is_last: bool = False) -> None:
        """The steps that these events start and finish are drawn from the allowances in the same call.

        The last events of a run that is stopping wait for no thread, or a cancellation could lose a write's result.
        """
        call = self.calls.call_at_once if is_last else self.calls.call
        position = self._kept
        new = journal.events[position:]
        if not new:
            return
        shown = summary(journal.state, journal.events)
        # With allowances it has holds to settle first, which whoever retries it must not find.
        self._lease.is_ending = bool(journal.state.ended and journal.state.closed and allowances is None)

        def with_draw(draw: Draw) -> Awaitable[Grants]:
            assert allowances
            return call(lambda: allowances.store.append_and_draw(self._lease, position, new, shown, draw))

        if not (allowances and await allowances.draw_along(new, with_draw)):
            await call(lambda: self._store.append(self._lease, position, new, shown))
        self._kept = position + len(new)

    async def release(self) -> None:
        if not self._lease.is_released:
            with anyio.CancelScope(shield=True):
                await self.calls.call_at_once(lambda: self._store.release(self._lease))
