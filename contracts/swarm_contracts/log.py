"""A frozen view of a list that only grows, so that taking a contract copies nothing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")


class Log(Sequence[T]):
    """The items that a list held when the view was made."""

    __slots__ = ("_items", "_length")

    def __init__(self, items: list[T]) -> None:
        self._items = items
        self._length = len(items)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self._items[: self._length][index])
        return self._items[range(self._length)[index]]

    def __iter__(self) -> Iterator[T]:
        return islice(self._items, self._length)

    def __reversed__(self) -> Iterator[T]:
        return map(self._items.__getitem__, range(self._length - 1, -1, -1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class Copies(Log[T]):
    """A view that hands out copies, each made when it is first asked for. `originals` is for looking, not touching."""

    __slots__ = ("_copy", "_made", "originals")

    def __init__(self, originals: Sequence[T], copy: Callable[[T], T]) -> None:
        self.originals = originals
        self._length = len(originals)
        self._copy = copy
        self._made: dict[int, T] = {}

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._length)[index]
        if isinstance(chosen, range):
            return tuple(map(self.__getitem__, chosen))
        if chosen not in self._made:
            self._made[chosen] = self._copy(self.originals[chosen])
        return self._made[chosen]

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(self._length))

    def __reversed__(self) -> Iterator[T]:
        return map(self.__getitem__, range(self._length - 1, -1, -1))


def copied(value: Any) -> Any:
    """A copy of JSON data. It is several times quicker than `copy.deepcopy`."""
    if isinstance(value, dict):
        copy = dict(value)
        for key, item in value.items():
            if type(item) is not str:
                copy[key] = copied(item)
        return copy
    if isinstance(value, list):
        return [copied(item) for item in value]
    return value
