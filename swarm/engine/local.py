"""The engine for runs in this process, with or without a store.

The loop runs in a task of its own, and the caller's task only waits for it, for the deadline or for a cancellation.
So the caller can always end the run, whatever a step is stuck in. Cancelling that task cancels the run, and a shutdown
leaves a stored one to be resumed. Either way a stored run's writes in flight may finish, so that its record is true.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NoReturn

import anyio

from swarm.calling.user_call import GRACE_SECONDS, abandon
from swarm.core.events import Event, Finished, RemoteStarted, Started
from swarm.core.loop import Journal, cancellation, deadline, drive, unattended
from swarm.core.run.commands import FromStep, events_for
from swarm.core.steps import steps
from swarm.engine import spans
from swarm.engine.perform.environment import to_nobody
from swarm.engine.perform.performer import Performer
from swarm.engine.perform.remote.remote_calls import CANCEL_SECONDS
from swarm.engine.run_writer import RunWriter
from swarm.engine.showing import CHARGING, Watcher

_STEPS_PER_YIELD = 64  # an async model that never waits must not starve other runs
_LAST_SHOWING_SECONDS = 1.0  # for `on_event`, once a run has been stopped
_DRAIN_SECONDS = 10.0  # for writes in flight, when the program shuts down or the task is cancelled


class LocalEngine:
    """Performs steps as tasks of the current event loop. `seen` events of the journal are old, and not shown again."""

    def __init__(
        self, journal: Journal, performer: Performer, watcher: Watcher, writer: RunWriter | None, seen: int
    ) -> None:
        self._journal = journal
        self._performer = performer
        self._watcher = watcher
        self._writer = writer
        self._allowances = performer.allowances
        self._epoch = max(time.time(), journal.state.now) - time.monotonic()
        self._shown = self._spanned = seen
        self._inherited = journal.state.steps  # those up to this number were begun by another engine
        self._spans = spans.for_run(journal.state)
        self._perform: Callable[[Started], Awaitable[Finished]] = performer.perform
        if self._spans:
            self._perform = partial(self._spans.within, perform=performer.perform)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._given_up: list[asyncio.Task[None]] = []
        self._arrived: dict[int, Finished] = {}
        self._arrival: asyncio.Future[None] | None = None
        self._stopped = False
        self._drained_at = math.inf
        self._nudged = False  # a step in flight has recorded something
        self._keeping = asyncio.Lock()  # such a step keeps events too
        performer.deliver = self._deliver

    async def run(self, seconds: float) -> None:
        """Drive the run until it rests. A deadline or a cancellation ends it too, with its usage kept."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        woken: asyncio.Future[None] = loop.create_future()

        def wake(*_: object) -> None:
            if not woken.done():
                woken.set_result(None)

        driver = loop.create_task(self._drive(wake))
        timer = None if seconds == math.inf else loop.call_at(due, wake)
        self._watcher.on_cancel = wake
        try:
            if not (self._watcher.cancelled or self._watcher.is_draining):
                await woken
            await self._let_writes_finish(driver)
        except asyncio.CancelledError:
            self._watcher.task_cancelled()
            raise
        finally:
            self._watcher.on_cancel = None
            if timer:
                timer.cancel()
            try:
                await self._finish(driver, timed_out=loop.time() + 0.001 >= due)
            finally:
                self._performer.deliver = to_nobody  # so that all this is freed at once, and not by the collector
                if self._spans:
                    self._spans.close()
                if self._allowances:
                    await self._allowances.close(self._performer.sent)

    async def _drive(self, wake: Callable[[], None]) -> None:
        try:
            await drive(self._journal, self)
        finally:
            wake()

    async def _finish(self, driver: asyncio.Task[None], *, timed_out: bool) -> None:
        """Stop what is still at work, and end the run unless the loop has."""
        try:
            await self._let_writes_finish(driver)
        finally:
            await self._stop(driver, timed_out=timed_out)

    async def _let_writes_finish(self, driver: asyncio.Task[None]) -> None:
        """A shutdown may drain a run and then cancel its task. Only a second cancellation cuts this wait short."""
        if self._watcher.is_draining and self._is_writing():
            self._drained_at = min(self._drained_at, time.monotonic() + _DRAIN_SECONDS)
            with anyio.CancelScope(shield=True):
                await asyncio.wait([driver], timeout=self._drained_at - time.monotonic())

    def _is_writing(self) -> bool:
        """Whether a write has been sent and has not come back."""
        state = self._journal.state
        in_flight = (state.open.keys() & self._performer.sent) - self._arrived.keys()
        return any(state.may_have_effect(state.open[number]) for number in in_flight)

    async def _stop(self, driver: asyncio.Task[None], *, timed_out: bool) -> None:
        self._stopped = True
        self._performer.leaving = self._watcher.is_leaving
        interrupted = not driver.done() or driver.cancelled()
        tasks = [task for task in (driver, *self._running.values(), *self._given_up) if not task.done()]
        for task in tasks:
            abandon(task)
        if self._performer.functions:  # each is cancelled once, here or with its step, so that it can clean up
            self._performer.cancel_suspended()
            tasks += self._performer.functions
        if tasks or interrupted:
            with anyio.CancelScope(shield=True):
                try:
                    if tasks:
                        await asyncio.wait(tasks, timeout=self._grace())
                finally:
                    if interrupted:
                        self._interrupt(timed_out=timed_out)
                        await self._keep(is_last=True)
        if not interrupted:
            driver.result()  # raises the store's error, if that is what stopped it

    def _grace(self) -> float:
        """A remote peer that is cancelled gets the time to say what it has done and used."""
        if any(isinstance(step, RemoteStarted) for step in self._journal.state.open.values()):
            return GRACE_SECONDS + CANCEL_SECONDS
        return GRACE_SECONDS

    def _interrupt(self, *, timed_out: bool) -> None:
        journal = self._journal
        state = journal.state
        for event in list(self._arrived.values()):
            if event.step in state.open:
                journal.record(self.give_up(state.open[event.step]), self.now())
        if self._watcher.is_leaving and not timed_out:  # whoever resumes it plans these again
            while state.open:
                journal.record(self.give_up(next(iter(state.open.values()))), self.now())
            return
        if not (state.ended or state.closed):
            stop = unattended if self._watcher.is_unattended and not self._watcher.cancelled else cancellation
            journal.record(deadline(state) if timed_out else stop(), self.now())
        journal.wind_up(self.now, self.give_up)

    # The `Engine` protocol.

    def now(self) -> float:
        return self._epoch + time.monotonic()

    async def keep(self) -> None:
        if self._writer or self._spans or self._watcher.is_watching:
            async with self._keeping:
                await self._keep()
            self._leave_if_stopped()
        if self._allowances:
            await self._allowances.flush()
            self._leave_if_stopped()

    def give_up(self, step: Started) -> Finished:
        event = self._give_up(step)
        if self._allowances:
            self._allowances.finish(step, event)
        return event

    def _give_up(self, step: Started) -> Finished:
        number = step.step
        if task := self._running.pop(number, None):
            abandon(task)
            self._given_up = [each for each in (*self._given_up, task) if not each.done()]
        if number in self._arrived:
            return self._arrived.pop(number)
        if number <= self._inherited or number in self._performer.sent:
            return steps.lost(step)
        if self._watcher.is_leaving or self._watcher.is_unattended:
            return steps.put_off(step)
        return steps.unbegun(step)

    async def next(self, started: Sequence[Started]) -> Event | None:
        open_steps = self._journal.state.open
        last = started[-1].step if started else -1
        if self._watcher.cancelled or last % _STEPS_PER_YIELD == 0:
            await asyncio.sleep(0)
            while self._watcher.cancelled:  # the caller's task is about to cancel this one
                await asyncio.sleep(0)
        if self._watcher.is_draining:
            await self._drain()
        if len(open_steps) == 1 and last in open_steps:  # no task is needed
            event = await self._perform(open_steps[last])
            if last in self._journal.state.open:
                if not (self._stopped or self._running or self._arrived or self._watcher.is_draining):
                    return event
                self._arrived[last] = event
            self._leave_if_stopped()
        else:
            for step in started:
                if step.step in open_steps:
                    self._running[step.step] = asyncio.create_task(self._work(step))
        if self._running:
            for number in self._running.keys() - open_steps.keys():
                abandon(self._running.pop(number))
        while not self._arrived:
            if self._nudged:
                self._nudged = False
                return None
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        if self._watcher.is_draining:
            await self._drain()
        return self._arrived.pop(next(iter(self._arrived)))

    async def _drain(self) -> NoReturn:
        """Begin nothing more, and stop the loop once the writes in flight have come back."""
        while self._is_writing():
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        raise asyncio.CancelledError

    def _leave_if_stopped(self) -> None:
        """User code may have swallowed the cancellation. The journal now belongs to the caller's task."""
        if self._stopped:
            raise asyncio.CancelledError

    async def _work(self, step: Started) -> None:
        open_steps = self._journal.state.open
        if step.step not in open_steps:
            return
        event = await self._perform(step)
        self._running.pop(step.step, None)
        if step.step in self._journal.state.open:
            self._arrived[step.step] = event
            self._wake_loop()

    def _wake_loop(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def _deliver(self, command: FromStep) -> None:
        self._leave_if_stopped()
        journal = self._journal
        for event in events_for(journal.state, command, None, self.now(), running=True):
            journal.record(event, self.now())
        await self.keep()
        self._nudged = True
        self._wake_loop()

    async def _keep(self, *, is_last: bool = False) -> None:
        events = self._journal.events
        if self._writer:
            await self._writer.keep(self._journal, self._allowances, is_last=is_last)
        if self._spans:
            self._spans.see(events[self._spanned :])
            self._spanned = len(events)
        if is_last and self._watcher.on_event:
            with anyio.move_on_after(_LAST_SHOWING_SECONDS):
                await self._show()
        elif self._watcher.is_watching:
            await self._show()

    async def _show(self) -> None:
        events = self._journal.events
        charged = any(isinstance(event, CHARGING) for event in events[self._shown :])
        while self._shown < len(events):
            is_last = self._shown == len(events) - 1
            await self._watcher.show_recorded(self._journal.state, events[self._shown], charged and is_last)
            self._shown += 1
