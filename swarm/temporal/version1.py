"""Reading a run out of a version 1 workflow, and making it ready to go on in the current one.

A version 1 history holds only the outcomes of steps. Its other events came from planning again on each replay, so only
a worker of that release can list them, which it does even for a workflow that has been terminated.
"""

import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

import msgspec
from temporalio.api.enums.v1 import EventType, PendingActivityState
from temporalio.client import (
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from swarm.core.events import ROOT, Event, Halted, Resumed, Started, ToolStarted
from swarm.core.loop import Journal
from swarm.core.roster import Roster
from swarm.core.run.commands import CancelRun, ResumeRun, events_for
from swarm.core.steps import steps
from swarm.records.run import Trace
from swarm.temporal.queues import Lookout
from swarm_budgets import SwarmError
from swarm_contracts import Status

WORKFLOW = "peer-swarm.run.v1"
MOVED = "Moved to a newer workflow by `swarm runs migrate`."  # the reason given when one is terminated
KEEP_A_WORKER = "Keep a worker of the release that started it running, and migrate again."
_QUERY_TIME = timedelta(seconds=30)

T = TypeVar("T")
Handle = WorkflowHandle[object, bytes]


class _Page(msgspec.Struct):
    total: int
    events: list[msgspec.Raw]


class _Launch(msgspec.Struct):
    first: msgspec.Raw
    previous: str | None


def _unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(data), type=kind)


def whole_result(packed: bytes) -> Trace | None:
    """The events in a completed workflow's result, if they all fitted there. Those need no worker."""
    page = _unpack(packed, _Page)
    if len(page.events) < page.total:
        return None
    return Trace.decode(map(bytes, page.events), "a version 1 workflow")


async def read(lookout: Lookout, described: WorkflowExecutionDescription) -> Trace:
    """The events of an execution so far."""
    client = lookout.client
    handle: Handle = client.get_workflow_handle(described.id, run_id=described.run_id, result_type=bytes)
    if described.status is WorkflowExecutionStatus.COMPLETED and (whole := whole_result(await handle.result())):
        return whole
    lines: list[bytes] = []
    if await _has_begun(handle):
        await need_worker(lookout, described)
        while True:
            try:
                packed = await handle.query("page", len(lines), result_type=bytes, rpc_timeout=_QUERY_TIME)
            except (RPCError, WorkflowQueryFailedError) as error:
                raise SwarmError(f"No old worker gave its events ({error}). {KEEP_A_WORKER}") from None
            page = _unpack(packed, _Page)
            lines += map(bytes, page.events)
            if len(lines) >= page.total:
                break
    if not lines:  # it has not begun, or is still taking its events over, so its input says where they are
        started = await anext(handle.fetch_history_events(page_size=1))
        payloads = started.workflow_execution_started_event_attributes.input.payloads
        launch = _unpack((await client.data_converter.decode(payloads, [bytes]))[0], _Launch)
        if launch.previous:
            previous = client.get_workflow_handle(described.id, run_id=launch.previous)
            return await read(lookout, await previous.describe())
        lines = [bytes(launch.first)]
    return Trace.decode(lines, "a version 1 workflow")


async def need_worker(lookout: Lookout, described: WorkflowExecutionDescription) -> None:
    if not await lookout.has_worker(described.task_queue):
        raise SwarmError(f"No old worker serves the task queue {described.task_queue!r}. {KEEP_A_WORKER}")


async def _has_begun(handle: Handle) -> bool:
    """Temporal refuses to query a workflow that no worker has run yet."""
    async for event in handle.fetch_history_events(page_size=8):
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
            return True
    return False


async def was_moved(handle: Handle) -> bool:
    """Whether a closed execution was stopped in order to go on, rather than by an operator."""
    closing = await anext(handle.fetch_history_events(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT))
    return closing.workflow_execution_terminated_event_attributes.reason == MOVED


def queued_steps(described: WorkflowExecutionDescription) -> set[int]:
    """The steps that no worker has taken. An activity's id begins with its step's number."""
    return {
        int(pending.activity_id.split()[0])
        for pending in described.raw_description.pending_activities
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED and " " in pending.activity_id
    }


def is_write(step: Started) -> bool:
    return isinstance(step, ToolStarted) and step.key is not None and step.mode != "confirm"


async def take_over(lookout: Lookout, handle: Handle, roster: Roster) -> Sequence[Event]:
    """The events with which the run of a closed execution goes on."""
    described = await handle.describe()
    assert described.close_time
    trace = await read(lookout, described)
    if described.status is WorkflowExecutionStatus.COMPLETED or await was_moved(handle):
        return carried_on(trace, roster, queued_steps(described), described.close_time.timestamp())
    return _ended(trace, described.close_time.timestamp())


def carried_on(trace: Trace, roster: Roster, queued: Collection[int], now: float) -> Sequence[Event]:
    """Add what the move did to the run: its steps in flight are over, and it has the new worker's team if that fits."""
    journal = Journal(trace.events)
    state = journal.state
    if state.ended and (state.closed or roster == state.roster):
        return journal.events
    journal.record(Resumed(branch=ROOT), now)
    for number in [number for number in state.open if number in queued]:
        journal.record(steps.unbegun(state.open[number]), now)
    if roster != state.roster:
        with suppress(SwarmError):  # the run keeps its team, and a worker refuses any step that it does not fit
            for event in events_for(state, ResumeRun(), roster, now):
                journal.record(event, now)
    if not state.closed and any(is_write(step) for step in state.open.values()):
        # The old worker may be making it still. Reading it back could find nothing, and so have it made twice.
        reason = "The run was migrated while a write was in flight."
        journal.record(Halted(Status.failed, reason, cut="all", branch=ROOT), now)
    return journal.events


def _ended(trace: Trace, now: float) -> Sequence[Event]:
    """A run that an operator stopped is kept for reading and undoing, and does not come back to life."""
    journal = Journal(trace.events)
    for event in events_for(journal.state, CancelRun(), None, now):
        journal.record(event, now)
    journal.give_up(lambda: now, journal.state.steps)
    return journal.events
