"""Watching a run as it happens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, Self

import anyio

from swarm.core.events import Event
from swarm.engine.showing import OnEvent, Watcher
from swarm.records.run import Output, Result
from swarm_budgets import SwarmError

Begin = Callable[[Watcher], Awaitable[Result]]


class Stream(Generic[Output]):
    """The events of one run. Nothing is queued: the run waits for its reader. Leaving the block cancels the run."""

    def __init__(self, checked: Callable[[], Awaitable[Begin]], on_event: OnEvent | None = None) -> None:
        """`checked` raises for the caller's mistakes, or returns what begins the run."""
        self._checked = checked
        self._on_event = on_event
        self._task: asyncio.Task[Result] | None = None

    async def __aenter__(self) -> Self:
        begin = await self._checked()
        self._send, self._receive = anyio.create_memory_object_stream[Event]()
        self._watcher = Watcher(self._show, self._on_event)
        # A plain task and no task group, so that the block may sit in a generator, as web frameworks need.
        self._task = asyncio.create_task(self._run(begin))
        return self

    async def _run(self, begin: Begin) -> Result:
        with self._send:
            return await begin(self._watcher)

    async def _show(self, event: Event) -> None:
        with suppress(anyio.BrokenResourceError):
            await self._send.send(event)

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        assert self._task
        if kind is asyncio.CancelledError:
            self._watcher.task_cancelled()
        else:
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
    def result(self) -> Result[Output]:
        """The result, once the events have run out or the block has been left."""
        if self._task is None or not self._task.done():
            raise SwarmError(
                "The run has not ended. Read `result` after the last event, or after the `async with` block."
            )
        return self._task.result()
