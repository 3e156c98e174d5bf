"""Running async code for a caller that is not async.

An async client belongs to the event loop that it was first used on. So each calling thread keeps one loop for as long
as it lives, and that loop runs only during a call. A thread that is already running a loop cannot run a second, and
hands its calls to a stand-in thread, which lasts as long.
"""

import asyncio
import atexit
import contextvars
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from swarm.calling import greenlets

T = TypeVar("T")

_UNWINDING_SECONDS = 0.1  # what a call waits for the tasks that it has cancelled
_CLOSING_SECONDS = 2.0  # what a closing loop waits for its tasks, and then for its async generators


def run_blocking(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run a coroutine to its end, with the caller's context variables. What it leaves running is not waited for."""
    job = _Job(start)
    greenlets.give_each_its_loop()
    if asyncio._get_running_loop() is None:
        return _this_thread().loop().run(job)
    return _this_thread().hand_over(job)


class _Job(Generic[T]):
    """One call, which any thread may cancel, even before it has begun."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._start = start
        self._cancelled = False
        self.context = contextvars.copy_context()
        self.task: asyncio.Task[Any] | None = None

    async def main(self) -> T:
        self.task = asyncio.current_task()
        if self._cancelled:
            raise asyncio.CancelledError
        return await self._start()

    def cancel(self) -> None:
        self._cancelled = True
        if self.task and not self.task.done():
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)


class _Loop:
    """An event loop that outlasts each call."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # it turns Ctrl-C into a cancellation
        self._loop = self._runner.get_loop()
        self._process = os.getpid()
        self._busy = threading.Lock()
        self._waited_for: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()
        _loops.add(self)

    def run(self, job: _Job[T]) -> T:
        with self._busy:
            # Each call has a pool of its own, or the `to_thread` calls that earlier ones gave up on would fill it.
            pool = ThreadPoolExecutor(thread_name_prefix="asyncio")
            self._loop.set_default_executor(pool)
            try:
                return self._runner.run(job.main(), context=job.context)
            finally:
                self._unwind(job)
                pool.shutdown(wait=False)

    def _unwind(self, job: _Job[Any]) -> None:
        # An exception from a signal handler stops the loop in mid-run. That run must not wake up in the next call.
        job.cancel()
        if job.task and not job.task.done():
            self._loop.run_until_complete(asyncio.wait([job.task]))
        cancelled = {task for task in asyncio.all_tasks(self._loop) if task.cancelling()} - set(self._waited_for)
        if cancelled:
            self._waited_for.update(cancelled)
            self._loop.run_until_complete(asyncio.wait(cancelled, timeout=_UNWINDING_SECONDS))

    def close(self) -> None:
        """Cancel what is left, and close the async generators, by which models close their clients."""
        if self._process != os.getpid() or not self._busy.acquire(blocking=False):
            return
        loop = self._loop
        try:
            loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix="asyncio"))
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=_CLOSING_SECONDS))
            closing = loop.create_task(loop.shutdown_asyncgens())
            loop.run_until_complete(asyncio.wait([closing], timeout=_CLOSING_SECONDS))
        finally:
            _loops.discard(self)
            loop.close()

    def close_as_thread_ends(self) -> None:
        """Python has half taken that thread apart by now, so another one runs the loop."""
        if self._process != os.getpid():
            return
        closed = threading.Event()

        def close() -> None:
            try:
                self.close()
            finally:
                closed.set()

        with suppress(RuntimeError):  # no thread starts once the process is ending, and `_close_all` is next
            if greenlets.are_threads():  # this may be gevent's hub, which must wait for nothing
                sys.modules["gevent"].spawn(close)
                return
            threading.Thread(target=close, name="swarm-closing", daemon=True).start()
            closed.wait()

    def disown(self) -> None:
        """A forked child shares the selector with its parent, and by closing the loop would leave the parent deaf."""
        self._loop.is_closed = lambda: True  # type: ignore[method-assign]


class _Caller:
    """What one calling thread keeps. Only that thread's local storage refers to it, so it goes when the thread ends."""

    def __init__(self) -> None:
        self._loop: _Loop | None = None
        self._inbox: SimpleQueue[Callable[[], None] | None] | None = None

    def loop(self) -> _Loop:
        if self._loop is None or self._loop not in _loops:
            self._loop = _Loop()
            weakref.finalize(self, self._loop.close_as_thread_ends).atexit = False
        return self._loop

    def hand_over(self, job: _Job[T]) -> T:
        if self._inbox is None:
            self._inbox = SimpleQueue()
            threading.Thread(target=_stand_in, args=(self._inbox,), name="swarm-loop", daemon=True).start()
            weakref.finalize(self, self._inbox.put, None).atexit = False
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(_this_thread().loop().run(job))
            except BaseException as error:
                outcome.set_exception(error)

        try:
            self._inbox.put(work)
            return outcome.result()
        finally:
            job.cancel()  # a notebook's stop button must stop the spending too


def _stand_in(inbox: SimpleQueue[Callable[[], None] | None]) -> None:
    while work := inbox.get():
        work()
        del work  # it holds the result


_loops: set[_Loop] = set()
_local = threading.local()


def _this_thread() -> _Caller:
    if not hasattr(_local, "caller"):
        _local.caller = _Caller()
    caller: _Caller = _local.caller
    return caller


def _close_all() -> None:
    for loop in list(_loops):
        loop.close()


def _start_afresh() -> None:
    for loop in _loops:
        loop.disown()
    _loops.clear()
    vars(_local).clear()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
