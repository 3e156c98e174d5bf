"""Running sync functions on a bounded number of daemon threads.

The standard library's pools are joined at exit, so a hung tool would keep the process alive.
"""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from swarm.calling.places import Places
from swarm.core import limits

T = TypeVar("T")

# Each kind has its own, so that hung tools hold up no guard, and neither holds up the store.
FOR_TOOLS = Places(limits.THREADS)
FOR_CODE = Places(limits.THREADS)
FOR_STORES = Places(limits.STORE_THREADS)

_IDLE_SECONDS = 0.5
_BRIEF_SECONDS = 0.0002  # most functions return this soon, and waking the event loop would take longer
_idle: deque[SimpleQueue[Callable[[], None]]] = deque()  # the inboxes of threads that wait for work


def start(fn: Callable[[], T], taken: Places | None) -> Future[T]:
    """Begin `fn` on a thread. The place that the caller has taken is given back when `fn` has returned."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()
    try:
        inbox = _idle_or_new()
    except RuntimeError:  # the system has no thread to give
        if taken:
            taken.give_back()
        raise

    def work() -> None:
        try:
            value = context.run(fn)
        except BaseException as error:
            free()
            future.set_exception(_ordinary(error))
        else:
            free()
            future.set_result(value)

    def free() -> None:
        _idle.append(inbox)  # first, so that whoever gets the place finds this thread and starts no other
        if taken:
            taken.give_back()

    inbox.put(work)
    return future


def _ordinary(error: BaseException) -> BaseException:
    """An asyncio future can carry neither StopIteration nor what is no `Exception`."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(repr(error))
    wrapped.__cause__ = error
    return wrapped


async def outcome(future: Future[T], *, may_be_brief: bool = True) -> T:
    """Unless it is known to take longer, as a call of a store does, the event loop stands still for a moment first."""
    if may_be_brief:
        with suppress(TimeoutError):
            future.exception(_BRIEF_SECONDS)
    if future.done():
        return future.result()
    return await asyncio.wrap_future(future)


def _idle_or_new() -> SimpleQueue[Callable[[], None]]:
    try:
        return _idle.pop()
    except IndexError:
        inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="swarm", daemon=True).start()
        return inbox


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    """Starting a thread costs more than a whole hop, so each stays a moment for the next call."""
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # it has just been taken, and work is on its way
                _idle.remove(inbox)
                return


def _start_afresh() -> None:
    _idle.clear()
    for places in (FOR_TOOLS, FOR_CODE, FOR_STORES):
        places.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
