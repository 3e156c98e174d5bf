"""Calling sync code from async code."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


_IDLE_SECONDS = 0.5
_BRIEF_SECONDS = 0.0002  # most functions return this soon, and waking the event loop would take longer
_idle: deque[SimpleQueue[Callable[[], None]]] = deque()  # the inboxes of threads that wait for work
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(fn: Callable[[], T]) -> "Future[T]":
    """Start `fn` on a daemon thread. Library pools are joined at exit, so a hung tool would keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def work() -> None:
        try:
            future.set_result(context.run(fn))
        except StopIteration as error:  # which no asyncio future can carry
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="swarm", daemon=True).start()
    inbox.put(work)
    return future


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    """Starting a thread costs more than a whole hop, so each stays a moment for the next call."""
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it has just been taken, and work is on its way
                _idle.remove(inbox)
                return


async def call_user(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a sync or async function so that a deadline can stop waiting for it."""
    try:
        value = fn(*args, **kwargs) if inspect.iscoroutinefunction(fn) else await _on_thread(fn, args, kwargs)
        return await value if inspect.isawaitable(value) else value
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise RuntimeError("something that it waited for was cancelled") from None
        raise


async def _on_thread(fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    future = in_thread(lambda: fn(*args, **kwargs))
    with suppress(TimeoutError):
        future.exception(_BRIEF_SECONDS)
    return future.result() if future.done() else await asyncio.wrap_future(future)
