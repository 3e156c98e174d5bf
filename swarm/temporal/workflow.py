"""The workflow: the core's loop with Temporal as its engine. It uses asyncio alone, as workflows must."""

import asyncio
from collections import deque
from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import asdict, replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from swarm.core import settle
from swarm.core.commands import Command, events_for
from swarm.core.events import ROOT, Event, Finished, Halted, Started, WaitFinished, WaitStarted
from swarm.core.loop import Journal, drive
from swarm.core.plan import deadline
from swarm.records.run import Trace, encode
from swarm.stores import summary
from swarm.temporal import wire
from swarm_budgets import SwarmError
from swarm_contracts import Status

HEARTBEAT = timedelta(seconds=10)
_GROWTH_BYTES = 8_000_000  # of history, before it goes on in a new one
_MOST_BYTES = 30_000_000  # of compressed events that a new history can take over, under Temporal's 50 MB


class _Full(Exception):
    """The history is long, and no step is in flight."""


# The sandbox would add nothing: all that runs here is the core, which import-linter keeps free of I/O and clocks.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class RunWorkflow:
    """One run. It stays open while it waits for a person, so that no retention period can delete it."""

    def __init__(self) -> None:
        self._journal: Journal
        self._lines: list[bytes] = []
        self._running: dict[int, asyncio.Task[None]] = {}
        self._begun: set[int] = set()
        self._arrived: deque[tuple[Event, float | None]] = deque()
        self._loaded = self._resting = self._leaving = self._commanded = False
        self._full_at = (0, 0)

    @workflow.run
    async def run(self, packed: bytes) -> bytes:
        launch = wire.unpack(packed, wire.Launch)
        await self._load(launch)
        state = self._journal.state
        try:
            while True:
                await drive(self._journal, self)
                self._stop_closed_steps()
                workflow.upsert_memo({"swarm": asdict(summary(state))})
                self._resting = True
                if not summary(state).must_keep:
                    await workflow.wait_condition(lambda: workflow.all_handlers_finished() or not state.ended)
                    if state.ended:
                        return self.page(0)
                await workflow.wait_condition(lambda: not state.ended)
                workflow.upsert_memo({"swarm": asdict(summary(state))})
        except _Full:
            self._leaving = True
            await workflow.wait_condition(workflow.all_handlers_finished)
            workflow.continue_as_new(
                wire.pack(wire.Launch(previous=workflow.info().run_id, events_per_history=launch.events_per_history))
            )
        except asyncio.CancelledError:  # by Temporal's own tools
            if not state.closed:
                self._record(events_for(state, Command(cancel=True), None, self.now(), running=True))
            self._journal.give_up(self.now, state.steps)
            self._stop_closed_steps()
            workflow.upsert_memo({"swarm": asdict(summary(state))})
            self._resting = True
            await workflow.wait_condition(workflow.all_handlers_finished)
            return self.page(0)

    async def _load(self, launch: wire.Launch) -> None:
        total, self._lines = 1, [] if launch.previous else [bytes(launch.first)]
        while len(self._lines) < total:
            packed = await workflow.execute_activity(
                wire.LOAD,
                args=[launch.previous, len(self._lines)],
                result_type=bytes,
                start_to_close_timeout=timedelta(seconds=60),
            )
            page = wire.unpack(packed, wire.Page)
            total = page.total
            self._lines += map(bytes, page.events)
        self._journal = Journal(Trace.decode(self._lines, "the workflow's input").events)
        info, state = workflow.info(), self._journal.state
        size = info.get_current_history_size()
        self._full_at = (info.get_current_history_length() + launch.events_per_history, size + _GROWTH_BYTES)
        if not launch.previous:  # the client's clock is not the server's, so the run's time starts here
            self._journal = Journal([replace(state.start, at=self.now())])
            self._lines = []
        elif launch.order:
            self._record(events_for(state, launch.order.command, launch.order.roster, self.now()))
        elif size > _MOST_BYTES:
            reason = f"The run's events pass {_MOST_BYTES:,} bytes, the most that Temporal can carry."
            self._record([Halted(Status.failed, reason, cut="all", branch=ROOT)])
        self._loaded = True

    def _record(self, events: Sequence[Event]) -> None:
        for event in events:
            self._journal.record(replace(event, idle=max(0, self.now() - self._journal.state.now)), self.now())
            self._commanded, self._resting = True, self._resting and self._journal.state.ended is not None

    def _encoded(self) -> list[bytes]:
        if self._loaded:
            self._lines += map(encode, self._journal.events[len(self._lines) :])
        return self._lines

    @workflow.query
    def page(self, offset: int) -> bytes:
        """The run's events from this one on; none while they are being taken over."""
        return wire.pack(wire.Page.forward(self._encoded() if self._loaded else [], offset))

    @workflow.update
    async def command(self, packed: bytes) -> bytes | None:
        """Carry out a command, and wait for the run to end or pause. None means: ask the next execution."""
        await workflow.wait_condition(lambda: self._loaded)
        if self._leaving:
            return None
        order = wire.unpack(packed, wire.Order)
        try:
            self._record(events_for(self._journal.state, order.command, order.roster, self.now(), running=True))
        except SwarmError as error:
            raise ApplicationError(str(error), type="SwarmError") from None
        await workflow.wait_condition(lambda: self._resting or self._leaving)
        return self.page(0) if self._resting else None

    # The engine.

    def now(self) -> float:
        return workflow.time()

    async def keep(self) -> None:
        """The history keeps the events: replaying it makes them again."""

    async def next(self, started: Sequence[Started]) -> Event | None:
        state, info = self._journal.state, workflow.info()
        self._stop_closed_steps()
        self._commanded = False
        full = (
            info.get_current_history_length() > self._full_at[0] or info.get_current_history_size() > self._full_at[1]
        )
        in_flight = [n for n in self._begun if not isinstance(state.open[n], WaitStarted)]
        if full and not in_flight and not self._arrived:
            raise _Full  # the open steps have not begun, and the next execution begins them
        for number, step in state.open.items():
            if number not in self._begun and not full:
                self._begun.add(number)
                self._running[number] = asyncio.create_task(self._perform(step))
        await workflow.wait_condition(lambda: bool(self._arrived) or self._commanded)
        if self._commanded:
            return None
        event, worked = self._arrived.popleft()
        if (isinstance(event, Finished) and event.step not in state.open) or event.branch not in state.live:
            return None
        return event if worked is None else replace(event, idle=max(0, self.now() - state.now - worked))

    def _stop_closed_steps(self) -> None:
        for number in [n for n in self._running if n not in self._journal.state.open]:
            self._begun.discard(number)
            self._running.pop(number).cancel()

    async def _perform(self, step: Started) -> None:
        state = self._journal.state
        if isinstance(step, WaitStarted):
            seconds, left = step.at + step.seconds - self.now(), state.seconds_left()
            await asyncio.sleep(max(0.001, min(seconds, left)))
            self._arrived.append(
                (WaitFinished(step.step, branch=step.branch) if seconds < left else deadline(state), None)
            )
            return
        seat, subject = state.roster.seats.get(step.agent), getattr(step, "tool", getattr(step, "job", ""))
        try:
            packed = await workflow.execute_activity(
                wire.PERFORM,
                wire.pack(wire.Job(step.step, wire.Page.tail(self._encoded()))),
                result_type=bytes,
                # Replay compares ids and not arguments, so the id says what the step is.
                activity_id=f"{step.step} {step.type} {step.agent} {subject}".strip(),
                task_queue=seat.queue if seat else None,
                start_to_close_timeout=timedelta(days=7),
                heartbeat_timeout=HEARTBEAT,
                retry_policy=RetryPolicy(maximum_attempts=1),  # only the core may try again, and it accounts for that
            )
        except ActivityError:
            self._arrived.append((settle.lost(step), 0.0))
        else:
            outcome = wire.unpack(packed, wire.Outcome)
            self._arrived += [(event, outcome.seconds) for event in outcome.events]
