"""The one loop. In-process, stored, streamed, replayed and Temporal runs differ only in their engine."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec.structs import force_setattr

from swarm.core import settle
from swarm.core.apply import apply, fold
from swarm.core.events import Event, Started
from swarm.core.plan import plan
from swarm.core.state import State


class Engine(Protocol):
    """Whoever keeps events and performs steps."""

    def now(self) -> float:
        """Seconds since the epoch."""

    async def keep(self) -> None:
        """Make the events so far durable. No step begins before its event is kept."""

    async def next(self, started: Sequence[Started]) -> Event | None:
        """Begin these steps, give up those no longer open, and wait for an event. None if it recorded one itself."""


class Journal:
    """A run's events, and the state that they fold to."""

    __slots__ = ("events", "state")

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = list(events)
        self.state: State = fold(events)

    def record(self, event: Event, at: float) -> None:
        """Stamp a new event with the time, which the core cannot read, and fold it in."""
        force_setattr(event, "at", max(at, self.state.now))
        self.events.append(event)
        apply(self.state, event)

    def advance(self, now: Callable[[], float]) -> list[Started]:
        """Record all that can be decided now. Returns the steps that this started."""
        started = []
        while event := plan(self.state):
            self.record(event, now())
            if isinstance(event, Started):
                started.append(event)
        return started

    def give_up(self, now: Callable[[], float], begun: int) -> None:
        """End a halted run without performing anything. Steps numbered above `begun` never began."""
        while not self.state.ended:
            for number, step in list(self.state.open.items()):
                self.record(settle.unbegun(step) if number > begun else settle.lost(step), now())
            self.advance(now)


async def drive(journal: Journal, engine: Engine) -> None:
    """Run until the run ends or pauses."""
    while True:
        started = journal.advance(engine.now)
        await engine.keep()
        if journal.state.ended:
            return
        if event := await engine.next(started):
            journal.record(event, engine.now())
