"""A worker's copy of a run's state, so that an activity's input need hold only the latest events."""

import asyncio

import anyio
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from swarm.core.loop import Journal
from swarm.core.state.state import State
from swarm.temporal import copies, wire

_QUERY_ATTEMPTS = 5


class Mirror:
    """Follows one execution of a workflow. It folds what the planner recorded, and plans nothing."""

    def __init__(self, handle: WorkflowHandle[object, bytes]) -> None:
        self._handle = handle
        self._lock = asyncio.Lock()
        self._journal: Journal | None = None
        self._first = b""
        self._count = 0

    @property
    def state(self) -> State:
        """One object throughout, which changes as the mirror catches up."""
        assert self._journal
        return self._journal.state

    async def reach(self, tail: wire.Page) -> None:
        """Catch up at least to the end of this page."""
        async with self._lock:
            while self._count < tail.offset:
                self._extend(await self._next_page(), tail.total)
            self._extend(tail, tail.total)

    async def refresh(self) -> None:
        """Catch up with all that the run has recorded by now. It costs a query, and raises if none gets through."""
        async with self._lock:
            while True:
                page = await self._next_page()
                self._extend(page, page.total)
                if self._count >= page.total:
                    return

    async def _next_page(self) -> wire.Page:
        failures = 0
        while True:
            try:
                return wire.unpack(await self._handle.query("page", self._count, result_type=bytes), wire.Page)
            except RPCError:  # the worker that had the workflow may just have died
                failures += 1
                if failures == _QUERY_ATTEMPTS:
                    raise
                await anyio.sleep(failures)

    def _extend(self, page: wire.Page, until: int) -> None:
        lines = page.events[self._count - page.offset : max(0, until - page.offset)]
        if self._journal is None:
            self._journal = Journal(copies.decode(lines))
            self._first = lines[0]
        else:
            for event in copies.decode_later(self._first, lines):
                self._journal.record(event, event.at)
        self._count += len(lines)
