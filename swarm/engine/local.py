"""The engine for runs in this process, with or without a store."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from swarm.core.events import BudgetChanged, Event, Finished, Started
from swarm.core.loop import Journal, drive
from swarm.core.plan import cancellation, deadline
from swarm.engine import spans
from swarm.engine.performer import Performer

if TYPE_CHECKING:
    from swarm.engine.keeping import Keeper

_STEPS_PER_YIELD = 64  # an async model that never waits must not starve other runs


class Watcher:
    """Someone who is shown a run's events, and can cancel it."""

    def __init__(self, show: Callable[[Event], Awaitable[None]] | None = None) -> None:
        self.show, self.cancelled = show, False
        self.scope: anyio.CancelScope | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self.scope:
            self.scope.cancel()


class LocalEngine:
    """Performs steps as tasks of the current event loop. `seen` events of the journal are old, and not shown again."""

    def __init__(
        self, journal: Journal, performer: Performer, watcher: Watcher, keeper: "Keeper | None", seen: int
    ) -> None:
        self._journal, self._performer, self._watcher, self._keeper = journal, performer, watcher, keeper
        self._epoch = max(time.time(), journal.state.now) - time.monotonic()
        self._shown = self._spanned = seen
        self._begun = journal.state.steps
        self._spans = spans.for_run(journal.state)
        self._running: dict[int, anyio.CancelScope] = {}
        self._arrived: deque[Finished] = deque()
        self._arrival: anyio.Event | None = None
        self._tasks: TaskGroup

    async def run(self) -> None:
        """Drive the run until it ends. A deadline or a cancellation ends it too, with its usage kept."""
        state, fault, whole = self._journal.state, None, False
        due = anyio.current_time() + state.seconds_left() - (self.now() - state.now)
        try:
            async with anyio.create_task_group() as self._tasks:
                scope = self._watcher.scope = self._tasks.cancel_scope
                scope.deadline = due
                try:
                    if not self._watcher.cancelled:
                        await drive(self._journal, self)
                        whole = True
                except Exception as error:  # caught here, or the task group would wrap it
                    fault = error
                if self._running:
                    scope.cancel()
        finally:
            self._watcher.scope = None
            try:
                if not whole and fault is None:
                    with anyio.CancelScope(shield=True):
                        await self._interrupt(timed_out=anyio.current_time() >= due)
            finally:
                if self._spans:
                    self._spans.close()
        if fault:
            raise fault

    async def _interrupt(self, *, timed_out: bool) -> None:
        journal, state = self._journal, self._journal.state
        for event in self._arrived:
            if event.step in state.open:
                journal.record(event, self.now())
        if not (state.ended or state.closed):
            journal.record(deadline(state) if timed_out else cancellation(), self.now())
        journal.give_up(self.now, self._begun)
        await self.keep()

    def now(self) -> float:
        return self._epoch + time.monotonic()

    async def keep(self) -> None:
        events, show = self._journal.events, self._watcher.show
        if self._keeper:
            await self._keeper.keep(self._journal)
        if self._spans:
            self._spans.see(events[self._spanned :])
            self._spanned = len(events)
        if show:
            changed = any(hasattr(event, "charged") or hasattr(event, "sender") for event in events[self._shown :])
            while self._shown < len(events):
                event = events[self._shown]
                if changed and self._shown == len(events) - 1:
                    await show(self._budget(event))
                await show(event)
                self._shown += 1

    def _budget(self, last: Event) -> BudgetChanged:
        state = self._journal.state
        return BudgetChanged(*state.used_and_left(), at=last.at, branch=last.branch)

    async def next(self, started: Sequence[Started]) -> Event:
        open_steps = self._journal.state.open
        if self._watcher.cancelled or (started and started[-1].step % _STEPS_PER_YIELD == 0):
            await anyio.lowlevel.checkpoint()
        if started:
            self._begun = started[-1].step
            if len(open_steps) == 1 and not self._running and self._begun in open_steps:  # no task is needed
                return await self._perform(started[-1])
        for step in started:
            if step.step in open_steps:
                self._running[step.step] = anyio.CancelScope()
                self._tasks.start_soon(self._work, step)
        for number, scope in self._running.items():
            if number not in open_steps:
                scope.cancel()
        while True:
            while self._arrived:
                if (event := self._arrived.popleft()).step in open_steps:
                    return event
            self._arrival = anyio.Event()
            await self._arrival.wait()

    def _perform(self, step: Started) -> Awaitable[Finished]:
        return self._spans.within(step, self._performer.perform) if self._spans else self._performer.perform(step)

    async def _work(self, step: Started) -> None:
        try:
            with self._running[step.step]:
                if step.step in self._journal.state.open:
                    self._arrived.append(await self._perform(step))
        finally:
            del self._running[step.step]
            if self._arrival:
                self._arrival.set()
