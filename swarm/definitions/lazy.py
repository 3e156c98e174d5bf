"""Finishing the work of a function that returns before it has done any, as a generator does.

Unless its result is read to the end, a write would be recorded as made although its body never ran.
"""

import asyncio
import functools
import inspect
import io
import sys
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sized
from types import CoroutineType
from typing import Any

from swarm.calling.user_call import call_user
from swarm.core import prompts
from swarm.definitions.foreign import record

# No result of this size could be stored. They stop an endless generator, which no deadline can on a thread.
MOST_ITEMS = 500_000
MOST_BYTES = 100_000_000

_DONE = frozenset((str, dict, list, int, float, bool, type(None)))
# Records and tables can often be iterated, but are no streams.
_MARKS_OF_DATA = (
    "model_dump", "keys", "tolist", "to_dict", "__dataclass_fields__", "__struct_fields__", "__attrs_attrs__",
    "__mapper__", "network_address",
)  # fmt: skip


def eager(fn: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
    """Like `fn`, but a lazy result is read into a list. That of a sync `fn` is read on the thread that made it."""

    async def of_async(**keywords: Any) -> Any:
        value = fn(**keywords)
        if type(value) is CoroutineType or inspect.isawaitable(value):
            value = await value
        if type(value) in _DONE:
            return value
        return await _finish(value)

    def of_sync(**keywords: Any) -> Any:
        value = fn(**keywords)
        if type(value) in _DONE:
            return value
        if inspect.isawaitable(value):
            return _finish_after(value)
        if not _is_lazy(value):
            return value
        if isinstance(value, Iterable):
            return _read(value)
        return _read_async(value)

    return functools.update_wrapper(of_async if is_async else of_sync, fn, updated=())


async def _finish_after(pending: Awaitable[Any]) -> Any:
    return await _finish(await pending)


async def _finish(value: Any) -> Any:
    while inspect.iscoroutine(value):  # its author left out an `await`
        value = await value
    if asyncio.isfuture(value) or not _is_lazy(value):
        return value
    if isinstance(value, AsyncIterable):
        return await _read_async(value)
    if _is_cursor(value):  # which may belong to this thread
        return _read(value)
    return await call_user(_read, value)


def _is_cursor(value: Any) -> bool:
    return hasattr(type(value), "fetchall")


def _is_lazy(value: Any) -> bool:
    kind = type(value)
    if kind.__module__ == "contextlib" and hasattr(value, "gen"):
        raise TypeError(prompts.NEVER_ENTERED)
    if not isinstance(value, Iterable | AsyncIterable) or isinstance(value, io.IOBase):
        return False
    if _is_cursor(value):
        # A statement that gives no rows has already run, and reading its cursor would raise.
        return bool(getattr(value, "returns_rows", True) and getattr(value, "description", True))
    if isinstance(value, Iterator | AsyncIterator) or hasattr(kind, "iterator"):  # the last is Django's query
        return True
    if isinstance(value, Sized) or any(hasattr(kind, mark) for mark in _MARKS_OF_DATA):
        return False
    return isinstance(value, AsyncIterable) or inspect.isgeneratorfunction(kind.__iter__)


class _Items:
    def __init__(self) -> None:
        self.items: list[Any] = []
        self._bytes = 0

    def add(self, item: Any) -> None:
        self._bytes += sys.getsizeof(item)
        if len(self.items) >= MOST_ITEMS or self._bytes > MOST_BYTES:
            raise ValueError(prompts.YIELDS_TOO_MUCH.format(items=MOST_ITEMS, size=MOST_BYTES))
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            item = record(item._fields, item)
        elif type(item) in (dict, list):  # a generator may fill the same one again
            item = item.copy()
        self.items.append(item)


def _read(lazy: Any) -> Any:
    """What it yields, and then what it returns. A generator that only returns is like any other function."""
    columns = getattr(lazy, "description", None) if _is_cursor(lazy) else None
    read = _Items()
    iterator = iter(lazy)
    try:
        while True:
            item = next(iterator)
            if columns and type(item) is tuple:
                item = record([column[0] for column in columns], item)
            read.add(item)
    except StopIteration as end:
        if end.value is None:
            return read.items
        if not read.items:
            return end.value
        return [*read.items, end.value]
    finally:
        if inspect.isgenerator(iterator):
            iterator.close()


async def _read_async(lazy: AsyncIterable[Any]) -> list[Any]:
    read = _Items()
    try:
        async for item in lazy:
            read.add(item)
    finally:
        if inspect.isasyncgen(lazy):
            await lazy.aclose()
    return read.items
