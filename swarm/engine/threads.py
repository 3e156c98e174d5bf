"""Calling sync code from async code, and the other way round."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(fn: Callable[[], T]) -> "Future[T]":
    """Start `fn` on a daemon thread. anyio's workers are not daemons, so a hung tool would keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(fn())
        except StopIteration as error:  # which no asyncio future can carry
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="swarm", daemon=True).start()
    return future


async def call_user(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a sync or async function so that a deadline can stop waiting for it."""
    if inspect.iscoroutinefunction(fn):
        return await fn(*args, **kwargs)
    value = await asyncio.wrap_future(in_thread(lambda: fn(*args, **kwargs)))
    return await value if inspect.isawaitable(value) else value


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
