"""The events of a run that this process drives, for any number of readers."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import get_args

from swarm.core import events as ev
from swarm.core.state.state import State
from swarm.engine.showing import Watcher
from swarm.records.run import Trace, copy_event
from swarm.serve.attendance import MayWrite, begins_a_write

_RECORDED = frozenset(get_args(ev.AnyEvent))


class Feed(Watcher):
    """Holds every event until the run rests. So a reader may come late or be slow, and the run waits for none."""

    def __init__(self, load: Callable[[], Awaitable[Trace | None]], may_write: MayWrite | None) -> None:
        super().__init__(on_event=self._add)
        self._may_write = may_write
        self._load = load
        self._events: list[ev.Event] = []
        self._early: list[ev.Event] = []  # stream-only events that came before any recorded one
        self._changed = asyncio.Event()
        self.has_begun = asyncio.Event()  # it has events, or is closed
        self.is_closed = False
        self.error: Exception | None = None
        self.at_rest: State | None = None  # if the run has come to rest here, and not before this process had it

    def as_shown(self, event: ev.Event) -> ev.Event:
        """The run's own, since its readers are the server's, and change nothing."""
        return event

    async def show_recorded(self, state: State, event: ev.Event, budget_changed: bool) -> None:
        await super().show_recorded(state, event, budget_changed=False)  # a reader works that out from the events
        if is_rest(event):
            self.at_rest = state
        elif self._may_write and begins_a_write(state, event) and not self._may_write(state):
            self.stop_short()

    async def _add(self, event: ev.Event) -> None:
        if self._events:
            self._events.append(event)
        elif not is_recorded(event):
            self._early.append(event)
            return
        else:
            self._events = [*await self._before(event), *self._early, event]
        self._wake()

    async def _before(self, first: ev.Event) -> tuple[ev.Event, ...]:
        """A resumed run shows only what is new. Events are stored before they are shown, so this one is there."""
        if isinstance(first, ev.RunStarted):
            return ()
        trace = await self._load()
        assert trace
        return trace.events[: trace.events.index(copy_event(first))]

    @property
    def start(self) -> ev.RunStarted | None:
        first = self._events[0] if self._events else None
        return first if isinstance(first, ev.RunStarted) else None

    def so_far(self) -> Sequence[ev.Event]:
        return tuple(self._events)

    def draft(self) -> str:
        """What the holder's model has written of the reply that it is at."""
        pieces = []
        for event in reversed(self._events):
            if event.branch == ev.ROOT and isinstance(event, ev.ModelStarted):
                break
            if event.branch == ev.ROOT and isinstance(event, ev.TextDelta):
                pieces.append(event.text)
        return "".join(reversed(pieces))

    def close(self) -> None:
        self.is_closed = True
        self._wake()

    def _wake(self) -> None:
        self.has_begun.set()
        self._changed.set()
        self._changed = asyncio.Event()

    async def read(self, since: int) -> AsyncIterator[ev.Event]:
        """What follows the first `since` recorded events, until the feed is closed."""
        position = 0
        recorded = 0
        while position < len(self._events) or not self.is_closed:
            if position == len(self._events):
                await self._changed.wait()
                continue
            event = self._events[position]
            position += 1
            if recorded >= since:
                yield event
            if is_recorded(event):
                recorded += 1


def is_rest(event: ev.Event | None) -> bool:
    return isinstance(event, ev.Ended) and event.branch == ev.ROOT


def is_recorded(event: ev.Event) -> bool:
    """Or else it is in the stream only."""
    return type(event) in _RECORDED
