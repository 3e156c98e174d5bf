"""Running async code for a caller that is not async."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from swarm.calling.threads import in_thread

T = TypeVar("T")


def run_blocking(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run a coroutine to its end: here, or on a thread if this one already has an event loop."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(start())
    running: Future[Any] = Future()

    async def watched() -> T:
        running.set_result(asyncio.current_task())
        return await start()

    outcome = in_thread(lambda: asyncio.run(watched()))
    try:
        return outcome.result()
    except KeyboardInterrupt:  # a notebook's stop button must stop the spending too
        task = running.result()
        task.get_loop().call_soon_threadsafe(task.cancel)
        raise
