"""Moving the runs of version 1 workflows to the current one.

A run moves in three steps, and what the server holds always says which is next, so a migration can be killed anywhere:

1. If its workflow is open, terminate it, at a moment when it makes no write. From here on it begins no step.
2. Start the current workflow under the same id, pointing at the old execution.
3. Wait until a new worker has fetched the events from an old one. After that the old execution is never read again.
"""

import time
from dataclasses import dataclass, field

import anyio
import msgspec
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from swarm.core.loop import Journal
from swarm.errors import describe
from swarm.temporal import memos, queues, version1, wire
from swarm_budgets import SwarmError

_AT_ONCE = 16
_ARRIVAL_SECONDS = 120


@dataclass
class Migration:
    """The ids of the runs that were moved, and why each of the others was left. Old workers can go once none is."""

    moved: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)


class Migrator:
    """One pass over a namespace. Working runs get `drain` seconds to end or pause, so that they lose no step."""

    def __init__(self, lookout: queues.Lookout, drain: float, events_per_history: int) -> None:
        self._client = lookout.client
        self._lookout = lookout
        self._drained_at = time.monotonic() + drain
        self._events_per_history = events_per_history
        self._unserved: dict[str, str] = {}  # by queue, so that only the first run waits to find that out
        self._report = Migration()

    async def migrate(self) -> Migration:
        try:
            listed = self._client.list_workflows(f"WorkflowType = '{version1.WORKFLOW}'")
            ids = iter(dict.fromkeys([execution.id async for execution in listed]))
        except RPCError as error:
            raise SwarmError(f"Temporal refused to list its runs: {error.message}") from None

        async def work() -> None:
            for workflow_id in ids:
                run_id = workflow_id.removeprefix(wire.ID_PREFIX)
                try:
                    if await self._move(workflow_id):
                        self._report.moved.append(run_id)
                except Exception as error:  # one run must not hold up the rest
                    self._report.left[run_id] = describe(error)

        async with anyio.create_task_group() as tasks:
            for _ in range(_AT_ONCE):
                tasks.start_soon(work)
        self._report.moved.sort()
        return self._report

    async def _move(self, workflow_id: str) -> bool:
        """Take the run through the steps that remain. False if none did."""
        moved = False
        give_up = max(time.monotonic(), self._drained_at) + self._lookout.patience
        while True:
            try:
                described = await self._client.get_workflow_handle(workflow_id).describe()
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:  # its retention ran out
                    return False
                raise
            memo = await memos.read(described)
            if memo.state == memos.UNREADABLE:
                raise SwarmError("It was encoded with a codec that this client lacks. Use Cluster(client).migrate().")
            if described.workflow_type != version1.WORKFLOW:
                if memo.moving:
                    await self._await_arrival(described)
                return moved or memo.moving
            moved = True
            await self._need_new_worker(queues.on_server(described.task_queue))
            if described.status is not WorkflowExecutionStatus.RUNNING:
                await self._start(described, memo)
            elif memo.state == "running" and time.monotonic() < self._drained_at:
                await version1.need_worker(self._lookout, described)
                await anyio.sleep(0.5)
            elif not await self._terminate(described):
                if time.monotonic() > give_up:
                    raise SwarmError("It is making a write. Migrate again when that has finished.")
                await anyio.sleep(0.2)

    async def _need_new_worker(self, queue: str) -> None:
        if queue not in self._unserved:
            try:
                await self._lookout.need([queue])
                return
            except SwarmError as error:
                self._unserved[queue] = str(error)
        raise SwarmError(self._unserved[queue])

    async def _read(self, described: WorkflowExecutionDescription) -> Journal:
        """Nothing is done to a run before its events have been read and folded once."""
        return Journal((await version1.read(self._lookout, described)).events)

    async def _terminate(self, described: WorkflowExecutionDescription) -> bool:
        """Stop the execution, unless it may be making a write. Returns whether it has stopped."""
        state = (await self._read(described)).state
        handle = self._client.get_workflow_handle(described.id, run_id=described.run_id)
        latest = await handle.describe()
        queued = version1.queued_steps(latest)
        if any(version1.is_write(step) and number not in queued for number, step in state.open.items()):
            return False
        for pending in latest.raw_description.pending_activities:
            number, _, subject = pending.activity_id.partition(" ")
            if subject.startswith("tool_started") and int(number) > state.steps:  # it began after the events were read
                return False
        try:
            await handle.terminate(reason=version1.MOVED)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:  # which means that it has just closed
                raise
        return True

    async def _start(self, described: WorkflowExecutionDescription, memo: memos.Memo) -> None:
        await self._read(described)
        if (await self._client.get_workflow_handle(described.id).describe()).run_id != described.run_id:
            return
        # If another migration has been quicker, the run must not start a second time from its old events.
        policy = WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY
        if described.status is WorkflowExecutionStatus.COMPLETED:
            policy = WorkflowIDReusePolicy.ALLOW_DUPLICATE
        launch = wire.Launch(previous=described.run_id, previous_version=1, events_per_history=self._events_per_history)
        try:
            await self._client.start_workflow(
                wire.WORKFLOW,
                wire.pack(launch),
                id=described.id,
                task_queue=queues.on_server(described.task_queue),
                id_reuse_policy=policy,
                memo={wire.MEMO: msgspec.structs.asdict(memo) | {"moving": True}},
            )
        except WorkflowAlreadyStartedError:
            await anyio.sleep(0.1)

    async def _await_arrival(self, described: WorkflowExecutionDescription) -> None:
        give_up = time.monotonic() + _ARRIVAL_SECONDS
        while (await memos.read(described)).moving:
            if described.status is not WorkflowExecutionStatus.RUNNING:
                raise SwarmError("Its new workflow stopped before its events arrived. Temporal's history says why.")
            if time.monotonic() > give_up:
                raise SwarmError(f"Its events have not all arrived. {version1.KEEP_A_WORKER}")
            await anyio.sleep(0.1)
            described = await self._client.get_workflow_handle(described.id).describe()
