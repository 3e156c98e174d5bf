"""One call of a user's function.

A thread cannot be stopped, and a task may ignore its cancellation. So a caller only ever stops *waiting*, and what
must last as long as the function really runs, such as its place in a `Downstream`, hangs on `when_over`.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from swarm.calling import threads
from swarm.calling.places import Places

GRACE_SECONDS = 0.2  # for a cancelled task to unwind, before it is left behind


class UserCall:
    """`prepare`, then `make`, then `when_over`, which must come whatever became of the other two."""

    __slots__ = ("_fn", "_has_thread", "_places", "_work", "needs_thread")

    def __init__(self, fn: Callable[..., Any], places: Places, *, is_async: bool) -> None:
        self._fn = fn
        self.needs_thread = not is_async
        self._places = places
        self._has_thread = False
        self._work: tuple[Future[Any] | asyncio.Task[Any], ...] = ()

    async def prepare(self) -> bool:
        """Wait until it can begin at once. Returns whether that took a wait."""
        if not self.needs_thread:
            return False
        waits = not self._places.try_take()
        if waits:
            await self._places.take()
        self._has_thread = True
        return waits

    async def make(self, keywords: Mapping[str, Any], timeout: float | None) -> Any:
        """What the function returns. Raises `TimedOut`, or whatever it raises."""
        if timeout is None:
            return await contained(self._run(keywords))
        task = asyncio.create_task(contained(self._run(keywords)))
        self._work += (task,)
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            in_time = task.done()
            abandon(task)
        if in_time:
            return task.result()
        await asyncio.wait([task], timeout=GRACE_SECONDS)
        raise TimedOut

    async def _run(self, keywords: Mapping[str, Any]) -> Any:
        if not self.needs_thread:
            value = await self._fn(**keywords)
        else:
            self._has_thread = False  # the thread gives its place back
            future = threads.start(partial(self._fn, **keywords), self._places)
            self._work += (future,)
            value = await threads.outcome(future)
        return value if type(value) in (str, dict) else await _awaited(value)

    def when_over(self, callback: Callable[[], object]) -> None:
        """Call back, now or on any thread, once the function is not running and never will."""
        if self._has_thread:
            self._has_thread = False
            self._places.give_back()
        for work in self._work:
            if not work.done():
                work.add_done_callback(lambda _: self.when_over(callback))
                return
        callback()


class TimedOut(Exception):
    """The function has not returned within its timeout."""


async def call_user(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a sync or async function that has no timeout of its own. It raises nothing but an `Exception`."""
    return await contained(_call(fn, args, kwargs))


async def _call(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if inspect.iscoroutinefunction(fn):
        return await _awaited(fn(*args, **kwargs))
    if not threads.FOR_CODE.try_take():
        await threads.FOR_CODE.take()
    return await _awaited(await threads.outcome(threads.start(partial(fn, *args, **kwargs), threads.FOR_CODE)))


async def _awaited(value: Any) -> Any:
    """An async function may return another's coroutine, whose body has not run yet."""
    while inspect.isawaitable(value):
        value = await value
    return value


async def contained(work: Awaitable[Any]) -> Any:
    """Turn what would end the process or the run's task, as `sys.exit` would, into an ordinary exception."""
    try:
        return await work
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise RuntimeError("something that it waited for was cancelled") from None
        raise
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        raise RuntimeError(repr(error)) from error


_abandoned: set[asyncio.Task[Any]] = set()  # an event loop holds its tasks only weakly


def abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a task, unless it is done, and see to it that nobody has to look at its outcome."""
    task.cancel()
    _abandoned.add(task)
    task.add_done_callback(_forget)


def _forget(task: asyncio.Task[Any]) -> None:
    _abandoned.discard(task)
    if not task.cancelled():
        task.exception()  # or asyncio would complain that nobody looked
