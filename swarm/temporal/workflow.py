"""The workflow: it keeps a run's events, and does what the planner says.

Temporal rebuilds a workflow by running its code again over its history, so whatever that code decides must come out
the same in every later release. This code therefore decides nothing about a run, and imports nothing of the core.
Events are bytes to it. Each piece of news goes to the planner, a local activity whose result the history records, and
a replay reads those results instead of planning again.

A change here, unlike one to the core, can strand running workflows. The sample history in tests/formats must replay.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from datetime import timedelta

from msgspec import msgpack
from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from swarm.temporal import wire

_MINUTE = timedelta(seconds=60)
_PLANNING = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_attempts=3)
_LOADING = RetryPolicy(maximum_interval=timedelta(seconds=10))
_ONCE = RetryPolicy(maximum_attempts=1)  # only the core may try a step again, and it accounts for that
_TASK_BYTES = 1_000_000  # of plans in one workflow task, all of whose results must fit in a message of 4 MB


@dataclass
class _Letter:
    """News in the inbox. A caller who sent it waits for the receipt."""

    news: wire.News
    receipt: wire.Receipt | None = None


# The sandbox would add nothing, and would import the package afresh for each run.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class RunWorkflow:
    """One run. It stays open while it waits for a person, so that no retention period can delete it."""

    @workflow.init
    def __init__(self, packed: bytes) -> None:
        self._launch = wire.unpack(packed, wire.Launch)
        self._lines: list[bytes] = []
        self._running: dict[int, asyncio.Task[None]] = {}
        self._inbox: deque[_Letter] = deque()
        self._ticket = self._launch.ticket  # it changes whenever a run at rest is changed
        self._mark = ""
        self._questions = 0
        self._planned_bytes = 0  # since the workflow last had nothing to do
        self._loaded_events = 0  # of the history, which took them to load the run
        self._loaded_bytes = 0
        self._resting = False
        self._cancelled = False
        self._over = False  # this execution takes no more news
        if self._launch.previous:
            self._post(wire.News("takeover"))
        else:
            self._post(wire.News("start", events=[self._launch.first]))
        if self._launch.order:
            self._post(wire.News("order", order=self._launch.order))

    @workflow.run
    async def run(self, packed: bytes) -> bytes:
        driving = asyncio.create_task(self._drive())
        while not driving.done():
            try:
                await asyncio.shield(driving)
            except asyncio.CancelledError:  # by Temporal's own tools, which is news like any other
                self._cancelled = True
                self._post(wire.News("cancel"))
        goes_on = driving.result()
        self._over = True
        self._stop(list(self._running))
        await workflow.wait_condition(workflow.all_handlers_finished)
        if goes_on:
            launch = wire.Launch(
                previous=workflow.info().run_id, ticket=self._ticket, events_per_history=self._launch.events_per_history
            )
            workflow.continue_as_new(wire.pack(launch))
        return self._first_page()

    @property
    def lines(self) -> list[bytes]:
        """For whoever replays it."""
        return self._lines

    @workflow.query
    def page(self, offset: int) -> bytes:
        """The run's events from this one on; none while they are being taken over."""
        return wire.pack(wire.Page.forward(self._lines, offset))

    @workflow.update
    async def command(self, order: bytes) -> bytes | None:
        """Carry out a command, without waiting for what comes of it. None means: ask the next execution."""
        letter = self._post(wire.News("order", order=order))
        await workflow.wait_condition(lambda: letter.receipt is not None or self._over)
        if letter.receipt is None:
            return None
        return wire.pack(letter.receipt)

    @workflow.update
    async def wait(self) -> bytes | None:
        """The first page, once the run has ended or paused. None means: ask the next execution.

        Temporal allows ten updates in flight. Callers name this one after their ticket, so all of them share one.
        """
        await workflow.wait_condition(lambda: self._over or (self._resting and not self._inbox))
        if not self._resting:
            return None
        return self._first_page()

    def _first_page(self) -> bytes:
        return wire.pack(wire.Page.forward(self._lines, 0, least=0))

    def _post(self, news: wire.News) -> _Letter:
        self._inbox.append(_Letter(news))
        return self._inbox[-1]

    async def _drive(self) -> bool:
        """Hand the news to the planner, one at a time. Returns whether the run goes on in a new history."""
        if self._launch.previous:
            await self._load()
        while True:
            if not self._inbox:
                self._planned_bytes = 0
                await workflow.wait_condition(lambda: bool(self._inbox))
            letter = self._inbox[0]
            try:
                plan = await self._hear(letter.news)
            except exceptions.FailureError:  # a local activity's own error comes unwrapped
                self._abandon()
                return False
            letter.receipt = wire.Receipt(self._ticket, plan.refusal)
            self._inbox.popleft()
            if plan.then == "leave" and not self._cancelled:
                return True
            if not self._inbox and (plan.then == "close" or (self._resting and self._cancelled)):
                return False

    async def _load(self) -> None:
        lines: list[bytes] = []
        edition = ""
        while True:
            packed = await workflow.execute_activity(
                wire.LOAD,
                args=[self._launch.previous, self._launch.previous_version, len(lines)],
                result_type=bytes,
                start_to_close_timeout=5 * _MINUTE,
                heartbeat_timeout=timedelta(seconds=10),
                retry_policy=_LOADING,
            )
            page = wire.unpack(packed, wire.Page)
            if lines and page.edition != edition:
                lines = []
                continue
            edition = page.edition
            lines += page.events
            if len(lines) >= page.total:
                break
        self._lines = lines
        self._loaded_events = workflow.info().get_current_history_length()
        self._loaded_bytes = workflow.info().get_current_history_size()

    async def _hear(self, news: wire.News) -> wire.Plan:
        """Have the planner take in the news, and do as it says."""
        self._running.pop(news.step, None)
        known = len(self._lines)
        while True:
            plan = await self._ask(news, None)
            if plan.then == "resend":
                plan = await self._ask(news, self._lines)
            self._mark = plan.mark
            for line in plan.lines:
                if line.shared:
                    self._lines.append(news.events[0][: line.shared] + line.rest)
                else:
                    self._lines.append(line.rest)
            if plan.then != "more":
                break
            self._resting_no_more(known)
            news = wire.News("more")
        if len(self._lines) > known:
            self._resting_no_more(known)
        if plan.then in ("rest", "close"):
            self._resting = True
        if plan.memo:
            workflow.upsert_memo({wire.MEMO: plan.memo})
        self._stop(plan.stop)
        for step in plan.begin:
            self._running[step.step] = asyncio.create_task(self._perform(step))
        return plan

    def _resting_no_more(self, position: int) -> None:
        if self._resting:
            self._resting = False
            self._ticket = position

    async def _ask(self, news: wire.News, lines: list[bytes] | None) -> wire.Plan:
        if self._planned_bytes > _TASK_BYTES:
            self._planned_bytes = 0
            await workflow.sleep(0.001)  # a timer ends the workflow task
        info = workflow.info()
        question = wire.Question(
            news=news,
            now=workflow.time(),
            mark=self._mark,
            lines=lines if self._lines else [],
            running=list(self._running),
            events_left=self._loaded_events + self._launch.events_per_history - info.get_current_history_length(),
            grown_bytes=info.get_current_history_size() - self._loaded_bytes,
            history_bytes=info.get_current_history_size(),
        )
        self._questions += 1
        packed = await workflow.execute_local_activity(
            wire.PLAN,
            msgpack.encode(question),
            result_type=bytes,
            activity_id=f"plan {self._questions}: {news.kind} {news.step}",  # replay compares ids
            start_to_close_timeout=_MINUTE,
            retry_policy=_PLANNING,
        )
        self._planned_bytes += len(packed)
        return wire.unpack(packed, wire.Plan)

    def _abandon(self) -> None:
        """The planner cannot even end the run. Whoever reads its events finds them cut short, which means failed."""
        self._resting = True
        self._lines = self._lines or [self._launch.first]
        memo = workflow.memo_value(wire.MEMO, {})
        workflow.upsert_memo({wire.MEMO: memo | {"state": "failed", "updated": workflow.time()}})

    def _stop(self, numbers: list[int]) -> None:
        for number in numbers:
            self._running.pop(number).cancel()

    async def _perform(self, step: wire.Activity | wire.Timer) -> None:
        if isinstance(step, wire.Timer):
            await workflow.sleep(step.seconds)
            self._post(wire.News("outcome", step.step, [step.event]))
            return
        try:
            packed = await workflow.execute_activity(
                wire.PERFORM,
                wire.pack(wire.Job(step.step, wire.Page.tail(self._lines))),
                result_type=bytes,
                activity_id=step.label,
                task_queue=step.queue,
                start_to_close_timeout=timedelta(seconds=step.timeout),
                heartbeat_timeout=timedelta(seconds=step.heartbeat),
                retry_policy=_ONCE,
            )
        except exceptions.ActivityError as error:
            if step.step in self._running:
                self._post(wire.News("loss", step.step, seconds=_seconds_lost(step, error)))
        else:
            outcome = wire.unpack(packed, wire.Outcome)
            self._post(wire.News("outcome", step.step, outcome.events, outcome.seconds))


def _seconds_lost(step: wire.Activity, error: exceptions.ActivityError) -> float | None:
    """How long a step was with a worker that died, as opposed to waiting for one. None if there is no telling."""
    cause = error.cause
    if isinstance(cause, exceptions.TimeoutError) and cause.type is exceptions.TimeoutType.HEARTBEAT:
        return step.heartbeat + float(sum(cause.last_heartbeat_details))
    return None
