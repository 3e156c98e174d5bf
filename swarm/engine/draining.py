"""The stored runs that this process is driving for a team, so that a shutdown can wait for them."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from swarm.engine.showing import Watcher


class AtWork:
    """The runs may be on any thread's event loop."""

    def __init__(self) -> None:
        self._runs: dict[Watcher, tuple[asyncio.AbstractEventLoop, Future[None]]] = {}
        self._background: WeakSet[asyncio.Task[Any]] = WeakSet()

    def in_background(self, task: asyncio.Task[Any]) -> None:
        """No caller waits for this task, as with a server's. Cancelling it leaves its run to be resumed."""
        self._background.add(task)

    @contextmanager
    def of(self, watcher: Watcher) -> Iterator[None]:
        watcher.is_background |= asyncio.current_task() in self._background
        over: Future[None] = Future()
        over.set_running_or_notify_cancel()
        self._runs[watcher] = (asyncio.get_running_loop(), over)
        try:
            yield
        finally:
            del self._runs[watcher]
            over.set_result(None)

    async def drain(self) -> None:
        """Have each leave off, and wait until all have given their leases back."""
        while runs := self._runs.copy():
            leaving = []
            for watcher, (loop, over) in runs.items():
                with suppress(RuntimeError):  # its loop has closed
                    loop.call_soon_threadsafe(watcher.leave)
                    leaving.append(asyncio.wrap_future(over))
            if not leaving:
                return
            await asyncio.wait(leaving)
