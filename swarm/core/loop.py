"""The one loop. Runs differ only in their engine. Temporal turns the same `Journal`, one outcome at a time."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Protocol

from msgspec.structs import force_setattr, replace

from swarm.core.apply import apply, fold
from swarm.core.control import outcomes
from swarm.core.events import Event, Finished, Halted, Started
from swarm.core.plan import must_wait_for, plan
from swarm.core.run.halting import breakdown, cancellation, deadline, unattended
from swarm.core.run.turns import begin
from swarm.core.state.state import State
from swarm.core.steps import steps

__all__ = [
    "Engine",
    "Journal",
    "apply",
    "begin",
    "breakdown",
    "cancellation",
    "deadline",
    "drive",
    "fold",
    "unattended",
]

Clock = Callable[[], float]
GiveUp = Callable[[Started], Finished]


class Engine(Protocol):
    """Whoever keeps events and performs steps."""

    def now(self) -> float:
        """Seconds since the epoch."""

    async def keep(self) -> None:
        """Make the events so far durable. No step begins before its event is kept."""

    def give_up(self, step: Started) -> Finished:
        """End a step that the run no longer waits for. Only the engine can know that it never began."""

    async def next(self, started: Sequence[Started]) -> Event | None:
        """Begin those of these steps that are open, and wait for an event. None if it recorded one itself."""


class Journal:
    """A run's events, and the state that they fold to."""

    __slots__ = ("events", "state")

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = list(events)
        self.state: State = fold(events)

    def record(self, event: Event, at: float) -> None:
        """Stamp a new event with the time, which the core cannot read, and fold it in."""
        state = self.state
        force_setattr(event, "at", at if at > state.now else state.now)
        try:
            apply(state, event)
        except Exception as error:
            self._refold()
            self._fail(error, at)
        else:
            self.events.append(event)

    def advance(self, now: Clock, give_up: GiveUp = steps.lost) -> list[Started]:
        """Record all that can be decided now. Returns the steps that this started."""
        state = self.state
        started: list[Started] = []
        while True:
            try:
                event = plan(state, give_up)
            except Exception as error:
                self._fail(error, now())
                continue
            if event is None:
                return started
            self.record(event, now())
            if (step := state.open.get(state.steps)) is event:
                started.append(step)
                if must_wait_for(state, step):
                    return started

    def wind_up(self, now: Clock, give_up: GiveUp) -> None:
        """End a halted run without performing anything."""
        while not self.state.ended:
            for step in list(self.state.open.values()):
                self.record(give_up(step), now())
            self.advance(now, give_up)

    def give_up(self, now: Clock, begun: int) -> None:
        """`wind_up` for a run that nobody drives. Steps numbered above `begun` never began."""
        self.wind_up(now, lambda step: steps.unbegun(step) if step.step > begun else steps.lost(step))

    def stop(self, halt: Halted) -> None:
        """End a copy of a run where it stands, to see what it has come to."""
        state = self.state
        if not (state.ended or state.closed):
            self.record(halt, state.now)
        self.give_up(lambda: state.now, state.steps)

    def _refold(self) -> None:
        """An event that failed halfway has left the state half changed. Others hold that object, so it is mended."""
        sound = fold(self.events)
        for field in fields(State):
            setattr(self.state, field.name, getattr(sound, field.name))

    def _fail(self, error: Exception, at: float) -> None:
        """A fault of the core's own, most likely on data that nobody foresaw, still ends in a named outcome."""
        state = self.state
        reason = f"peer-swarm could not go on, through a fault of its own: {type(error).__name__}. Please report it."
        event: Event = breakdown(reason)
        if state.closed or (state.root.halt and state.root.halt.cut == "all"):  # winding down has failed too
            event = outcomes.broken(state, reason)
        event = replace(event, at=max(at, state.now))
        apply(state, event)  # if even this fails, all that is left is to raise
        self.events.append(event)


async def drive(journal: Journal, engine: Engine) -> None:
    """Run until the run ends or pauses."""
    now = engine.now
    give_up = engine.give_up
    while True:
        started = journal.advance(now, give_up)
        await engine.keep()
        if journal.state.ended:
            return
        if event := await engine.next(started):
            journal.record(event, now())
