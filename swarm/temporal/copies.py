"""A worker's copies of runs. Each is only a cache of what a workflow holds."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Generic, TypeVar

from swarm.core.events import Event
from swarm.records.run import Trace

T = TypeVar("T")


class Recent(Generic[T]):
    """The values that were put in most recently."""

    def __init__(self, size: int = 1_000) -> None:
        self._size = size
        self._values: OrderedDict[str, T] = OrderedDict()

    def take(self, key: str) -> T | None:
        return self._values.pop(key, None)

    def put(self, key: str, value: T) -> None:
        self._values[key] = value
        if len(self._values) > self._size:
            self._values.popitem(last=False)


def decode(lines: Sequence[bytes]) -> Sequence[Event]:
    """A run's events, from its first."""
    return Trace.decode(lines, "the workflow's events").events


def decode_later(first: bytes, lines: Sequence[bytes]) -> Sequence[Event]:
    """Later events of the run that began with `first`, which says what format they have."""
    if not lines:
        return ()
    return decode([first, *lines])[1:]
