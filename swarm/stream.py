"""Watching a run as it happens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

import anyio

from swarm.building.compiled import CompiledTeam
from swarm.core.events import Event, RunStarted
from swarm.engine import session
from swarm.engine.local import Watcher
from swarm.records.run import Result
from swarm.stores import Store
from swarm_budgets import SwarmError


class Stream:
    """The events of one run. Nothing is queued: the run waits for its reader. Leaving the block cancels the run."""

    def __init__(self, team: CompiledTeam, store: Store | None, first: Callable[[], Awaitable[RunStarted]]) -> None:
        self._team = team
        self._store = store
        self._first = first
        self._task: asyncio.Task[Result] | None = None

    async def __aenter__(self) -> Self:
        first = await self._first()
        self._send, self._receive = anyio.create_memory_object_stream[Event]()
        self._watcher = Watcher(self._show)
        # A plain task and no task group, so that the block may sit in a generator, as web frameworks need.
        self._task = asyncio.create_task(self._run(first))
        return self

    async def _run(self, first: RunStarted) -> Result:
        with self._send:
            return await session.start(self._team, self._store, first, self._watcher)

    async def _show(self, event: Event) -> None:
        with suppress(anyio.BrokenResourceError):
            await self._send.send(event)

    async def __aexit__(self, *exception: object) -> None:
        assert self._task
        self._watcher.cancel()
        self._receive.close()
        with anyio.CancelScope(shield=True):
            await asyncio.shield(self._task)

    def __aiter__(self) -> Self:
        if self._task is None:
            raise SwarmError("Open the stream first: `async with team.stream(text) as run:`.")
        return self

    async def __anext__(self) -> Event:
        return await self._receive.__anext__()

    @property
    def result(self) -> Result:
        """The result, once the events have run out or the block has been left."""
        if self._task is None or not self._task.done():
            raise SwarmError(
                "The run has not ended. Read `result` after the last event, or after the `async with` block."
            )
        return self._task.result()
