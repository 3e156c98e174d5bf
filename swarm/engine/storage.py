"""Where a team keeps things, and calling a store without holding up the event loop."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, Protocol, TypeVar

from swarm.building.compiled import Team
from swarm.calling import threads
from swarm.calling.places import Places
from swarm.engine.draining import AtWork
from swarm.records.run import Trace
from swarm.stores import SharedStore, Store, is_shared, open_store
from swarm.stores.finding import Catalogue, is_catalogue
from swarm_budgets import Allowance, SwarmError

T = TypeVar("T")


class Storage:
    """A team's store. Without one, its conversations live in a store in memory."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.at_work = AtWork()
        self._memory: Store | None = None
        self._lock = threading.Lock()

    @property
    def shared(self) -> SharedStore:
        """Where conversations and allowances live."""
        with self._lock:
            if self.in_use is None:
                self._memory = open_store(":memory:")
        store = self.in_use
        assert store is not None
        if not is_shared(store):
            raise SwarmError(
                f"A {type(store).__name__} cannot keep conversations or allowances. "
                "Give it the methods of swarm.stores.SharedStore, or use SQLite or PostgreSQL."
            )
        return store

    @cached_property
    def catalogue(self) -> Catalogue:
        """Where runs are found, added up and erased."""
        store = self.shared if self.store is None else self.store
        if is_catalogue(store):
            return store
        from swarm.stores.mirror import Mirror

        return Mirror(store)

    @property
    def in_use(self) -> Store | None:
        """Where a run with an id would be found."""
        if self.store is None:
            return self._memory
        return self.store

    def check_can_count(self, allowances: Sequence[Allowance] | None) -> None:
        """In one object's memory, each request, worker and restart would begin the count again."""
        if not allowances:
            return
        if self.store is None:
            raise SwarmError(
                f"The allowance {allowances[0].name!r} is counted in a store that all its runs share, "
                "and the team has none. Set Swarm(store='runs.db'), or a PostgreSQL URL for several machines."
            )
        _ = self.shared  # raises for a store that cannot keep them

    async def load(self, run_id: str) -> Trace | None:
        store = self.in_use
        if store is None:
            return None
        return await call(lambda: store.load(run_id))


class TeamWithStorage(Team, Protocol):
    """What an engine below `Swarm` knows of it."""

    @property
    def storage(self) -> Storage: ...


async def call(fn: Callable[[], T]) -> T:
    """On the threads that are kept for stores, so that the application's own pool is left to it."""
    return await InOrder().call(fn)


class InOrder:
    """The calls of a store for one run.

    A cancelled caller leaves its call running on a thread. So each call waits for the one before it: no append can
    overtake another, and a lease or a reservation that was still being taken is given back too.
    """

    def __init__(self) -> None:
        self._latest: Future[Any] | None = None

    async def call(self, fn: Callable[[], T]) -> T:
        if not threads.FOR_STORES.try_take():
            await threads.FOR_STORES.take()
        return await threads.outcome(self._start(fn, threads.FOR_STORES), may_be_brief=False)

    async def call_at_once(self, fn: Callable[[], T]) -> T:
        """For what must not be lost. It waits for no place, since another cancellation could come before it began."""
        taken = threads.FOR_STORES if threads.FOR_STORES.try_take() else None
        return await threads.outcome(self._start(fn, taken), may_be_brief=False)

    def _start(self, fn: Callable[[], T], taken: Places | None) -> Future[T]:
        before = self._latest

        def in_turn() -> T:
            if before:
                before.exception()
            return fn()

        self._latest = future = threads.start(in_turn, taken)
        return future
