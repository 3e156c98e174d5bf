"""Passages on a page whose size must stay linear in the run's.

Each request and contract repeats most of an earlier one. A page spells such repeats out until they have used up an
allowance, which few runs do. From then on, a run of lines that an earlier block holds becomes a link to that block.
restore.js puts the lines in the link's place when its hop is opened; without that script, the link still leads to them.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice, repeat
from operator import ne
from typing import NamedTuple

from swarm.explain.amounts import counted
from swarm.explain.exchanges import Passage
from swarm.explain.markup import Markup, escaped, in_order, tag

REPEATED_CHARS = 500_000
_LINK_CHARS = 120  # a shorter run of lines is cheaper than a link to it
_LINE_CHARS = 14  # of markup round each line


class _Title(NamedTuple):
    """It is no `str`, so that no line of text can be taken for one."""

    text: str


_Item = str | _Title


class _Block(NamedTuple):
    id: str
    place: str
    items: list[_Item]


class Blocks:
    """The blocks of one page, made in the order in which they stand on it. `prefix` begins their ids."""

    def __init__(self, prefix: str = "text") -> None:
        self.linked = False  # some block has a link in place of lines
        self._prefix = prefix
        self._numbers = count()
        self._allowance = REPEATED_CHARS
        self._holders: dict[_Item, _Block] = {}  # the latest block with each item

    def block(self, passages: Iterable[Passage], place: str, kind: str = "") -> Markup:
        """`place` is what a link to it says, and `kind` a class for it."""
        items: list[_Item] = []
        for passage in passages:
            items.append(_Title(passage.title))
            items += passage.lines
        block = _Block(f"{self._prefix}{next(self._numbers)}", place, items)
        element = tag("div", self._elements(items), id=block.id, class_=f"block {kind}".rstrip())
        self._holders.update(zip(items, repeat(block)))
        return element

    def _elements(self, items: list[_Item]) -> Iterator[Markup]:
        at = 0
        while at < len(items):
            holder = self._holders.get(items[at])
            if holder is None:
                yield _element(items[at])
                at += 1
                continue
            start = holder.items.index(items[at])
            run = items[at : at + _agreeing(items, at, holder.items, start)]
            at += len(run)
            if self._allowance <= 0 and _size(run[: _LINK_CHARS // _LINE_CHARS + 1]) > _LINK_CHARS:
                self.linked = True
                words = f"{counted(len(run), 'line')} as in {holder.place}\n"
                yield tag("a", words, href=f"#{holder.id}", data_start=start, data_count=len(run))
            else:
                self._allowance -= _size(run)
                yield from map(_element, run)


def _agreeing(items: list[_Item], at: int, others: list[_Item], start: int) -> int:
    """How many items from `at` on equal the others from `start` on."""
    differing = map(ne, islice(items, at, None), islice(others, start, None))
    return next(compress(count(), differing), min(len(items) - at, len(others) - start))


def _size(items: Sequence[_Item]) -> int:
    return sum(len(item.text if isinstance(item, _Title) else item) + _LINE_CHARS for item in items)


def _element(item: _Item) -> Markup:
    """A long page is mostly these, so they do without `tag`."""
    if isinstance(item, _Title):
        return Markup(f"<b>{escaped(item.text)}</b>")
    return Markup(f"<span>{in_order(item)}\n</span>")
