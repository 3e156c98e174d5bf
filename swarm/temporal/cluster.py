"""A connection to Temporal: starting runs, commanding them, and working on them."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any, Self, TypeVar, Unpack

import anyio
import msgspec
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowUpdateFailedError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from swarm.building.compiled import Team
from swarm.core.commands import Command, check_same_request, events_for
from swarm.core.loop import Journal
from swarm.engine.arguments import RunOptions, first_event, resumption
from swarm.errors import RunBusy, describe
from swarm.records.run import Result, Trace, encode
from swarm.stores import StoredRun, summary
from swarm.temporal import wire
from swarm.temporal.activities import Activities
from swarm.temporal.workflow import RunWorkflow
from swarm_budgets import SwarmError
from swarm_contracts import Constraint
from swarm_routing import did_you_mean

T = TypeVar("T")
_PREFIX = "swarm-"
_TAKEOVER = timedelta(seconds=2)  # a dead worker's runs move on this soon
_POLL_SECONDS = 75  # a live worker polls at least this often
_UNREADABLE = "unreadable"


async def _memo(execution: WorkflowExecution) -> Any:
    """A run's summary. A namespace may also hold runs of clients with another payload codec."""
    try:
        return await execution.memo_value("swarm", None)
    except KeyError:
        return {"team": "", "text": "", "state": _UNREADABLE, "updated": execution.start_time.timestamp()}


class Cluster:
    """Runs teams on Temporal.

    `patience` is how many seconds it waits for a worker before it says that there is none.
    """

    def __init__(
        self, client: Client, *, task_queue: str | None = None, patience: float = 10, events_per_history: int = 4_000
    ) -> None:
        self.client, self._patience, self._events_per_history = client, patience, events_per_history
        self._task_queue = task_queue or os.environ.get("TEMPORAL_TASK_QUEUE")
        self._seen: dict[str, float] = {}

    @classmethod
    async def connect(cls, address: str | None = None, *, namespace: str | None = None, **options: Any) -> Self:
        """Connect. TLS, the API key, and whatever is not given here come from Temporal's environment and profile."""
        config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
        config |= {name: value for name, value in (("target_host", address), ("namespace", namespace)) if value}
        host = config.setdefault("target_host", "localhost:7233")
        try:
            with anyio.fail_after(15):
                return cls(await Client.connect(**config), **options)
        except (RuntimeError, TimeoutError, ValueError) as error:
            advice = "Check the address, or start a server with `temporal server start-dev`."
            raise SwarmError(f"Cannot reach Temporal at {host}. {advice} ({describe(error)[:200]})") from None

    def queue_of(self, team: Team) -> str:
        return self._task_queue or f"swarm-{team.compiled.settings.name}"

    async def work(
        self, team: Team, stop: asyncio.Event, *, queues: Sequence[str] = (), drain: float = 60, concurrency: int = 100
    ) -> None:
        """Be a worker until `stop` is set, then let steps in flight finish for up to `drain` seconds.

        It serves the team's own queue, or else the `queues` that are named, which may be those of pinned agents.
        """
        own = self.queue_of(team)
        known = list(dict.fromkeys((own, *filter(None, (agent.queue for agent in team.compiled.agents)))))
        async with AsyncExitStack() as workers:
            for queue in queues or [own]:
                if queue not in known:
                    raise SwarmError(f"No agent is pinned to the queue {queue!r}. {did_you_mean(queue, known)}")
                await self._has_worker(queue)  # names a wrong namespace or key now
                activities = Activities(self.client, team.compiled, None if queue == own else queue)
                worker = Worker(
                    self.client,
                    task_queue=queue,
                    workflows=[RunWorkflow] if queue == own else [],
                    activities=[activities.perform, activities.load],
                    max_concurrent_activities=concurrency,
                    sticky_queue_schedule_to_start_timeout=_TAKEOVER,
                    max_heartbeat_throttle_interval=timedelta(seconds=1),  # cancellation arrives with a heartbeat
                    graceful_shutdown_timeout=timedelta(seconds=drain),
                )
                await workers.enter_async_context(worker)
            await stop.wait()

    async def run(self, team: Team, text: str, **options: Unpack[RunOptions]) -> Result:
        """Like `team.run`.

        If this call is cancelled or its process dies, the run goes on; its `run_id` finds it again.
        """
        if isinstance(after := options.get("after"), str):
            journal = Journal((await self.trace(after)).events)
            if not journal.state.ended:
                raise RunBusy(f"Run {after!r} is still working. Wait for it, then send this.")
            options = options | {"after": Result(journal)}
        first = first_event(team.compiled, text, options)
        packed = wire.pack(wire.Launch(msgspec.Raw(encode(first)), events_per_history=self._events_per_history))
        if len(packed) > wire.PAYLOAD_BYTES:
            raise SwarmError(
                f"The message, its attachments and its conversation take {len(packed):,} bytes compressed, "
                f"and Temporal takes {wire.PAYLOAD_BYTES:,}. Let a tool read large files by reference."
            )
        queues = [self.queue_of(team), *filter(None, (agent.queue for agent in team.compiled.agents))]
        await self._need_workers(queues, "")
        try:
            await self.client.start_workflow(
                wire.WORKFLOW,
                packed,
                id=_PREFIX + first.run_id,
                task_queue=queues[0],
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={"swarm": msgspec.structs.asdict(summary(Journal([first]).state))},
            )
        except WorkflowAlreadyStartedError:
            check_same_request((await self.trace(first.run_id)).start, first)
        return Result(
            Journal((await self._send(first.run_id, wire.Order(Command()), queues)).events), team.compiled.output_shape
        )

    async def resume(
        self,
        team: Team,
        run_id: str,
        decisions: Mapping[str, bool | str] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
    ) -> Result:
        """Like `team.resume`."""
        return await self.command(run_id, resumption(team.compiled, decisions, by, constraints, settled), team)

    async def cancel(self, run_id: str) -> Result:
        """Cancel a run, keeping its usage."""
        return await self.command(run_id, Command(cancel=True))

    async def undo(self, team: Team, run_id: str) -> Result:
        """Like `team.undo`."""
        return await self.command(run_id, Command(undo=True), team)

    async def command(self, run_id: str, command: Command, team: Team | None = None) -> Result:
        """Carry out a command, and wait for the run to end or pause."""
        order, described = wire.Order(command, team.compiled.roster if team else None), await self._describe(run_id)
        if described.status is not WorkflowExecutionStatus.RUNNING:
            journal = Journal((await self.trace(run_id)).events)
            if not events_for(journal.state, command, order.roster, 0) or not journal.state.closed:
                return Result(Trace(journal.events).journal(), team.compiled.output_shape if team else None)
            launch = wire.Launch(previous=described.run_id, order=order, events_per_history=self._events_per_history)
            try:
                await self.client.start_workflow(
                    wire.WORKFLOW, wire.pack(launch), id=described.id, task_queue=described.task_queue
                )
            except WorkflowAlreadyStartedError:
                raise RunBusy(f"Run {run_id!r} is being changed by another caller. Try again.") from None
            order = wire.Order(Command())
        await self._need_workers([described.task_queue], "")
        trace = await self._send(run_id, order, [described.task_queue])
        return Result(Journal(trace.events), team.compiled.output_shape if team else None)

    async def trace(self, run_id: str) -> Trace:
        """A run's events so far."""
        described = await self._describe(run_id)
        handle = self._handle(run_id, described.run_id)
        closed = described.status is WorkflowExecutionStatus.COMPLETED
        return await self._read(run_id, await handle.result() if closed else None, described.task_queue)

    async def runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        """The runs, newest first."""
        found: dict[str, StoredRun] = {}
        async for execution in self.client.list_workflows(
            f"WorkflowType = '{wire.WORKFLOW}' AND ExecutionStatus != 'ContinuedAsNew'"
        ):
            memo = await _memo(execution)
            stopped = execution.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED)
            if memo and (execution.id not in found or memo["updated"] > found[execution.id].updated):
                shown = "interrupted" if stopped else memo["state"]
                found[execution.id] = StoredRun(
                    execution.id.removeprefix(_PREFIX), memo["team"], memo["text"], shown, memo["updated"]
                )
            if limit is not None and state is None and len(found) >= limit:
                break
        wanted = (run for run in found.values() if state in (None, run.state))
        return sorted(wanted, key=lambda run: -run.updated)[:limit]

    def _handle(self, run_id: str, execution: str | None = None) -> WorkflowHandle[Any, bytes]:
        return self.client.get_workflow_handle(_PREFIX + run_id, run_id=execution, result_type=bytes)

    async def _describe(self, run_id: str) -> Any:
        try:
            described = await self._handle(run_id).describe()
        except RPCError as error:
            raise SwarmError(
                f"Temporal has no run {run_id!r} in namespace {self.client.namespace!r}: {error.message}"
            ) from None
        if (await _memo(described) or {}).get("state") == _UNREADABLE:
            raise SwarmError(f"Run {run_id!r} was encoded with a codec that this client lacks. Use Cluster(client).")
        return described

    async def _send(self, run_id: str, order: wire.Order, queues: list[str]) -> Trace:
        handle, packed = self._handle(run_id), None

        async def send() -> bytes | None:
            try:
                answer: bytes | None = await handle.execute_update("command", wire.pack(order))
                return answer
            except WorkflowUpdateFailedError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.type == "SwarmError":
                    raise SwarmError(error.cause.message) from None
            except RPCError as error:
                if error.status in (
                    RPCStatusCode.UNAUTHENTICATED,
                    RPCStatusCode.PERMISSION_DENIED,
                    RPCStatusCode.UNAVAILABLE,
                ):
                    raise SwarmError(
                        f"Temporal cannot be asked about run {run_id!r}, which goes on: {error.message}"
                    ) from None
            if (await self._describe(run_id)).status is WorkflowExecutionStatus.RUNNING:
                await anyio.sleep(0.2)
                return None
            try:
                return await handle.result()
            except WorkflowFailureError as error:
                raise SwarmError(
                    f"Run {run_id!r} was stopped in Temporal: {error.cause}. `swarm runs show` reads it."
                ) from None

        while packed is None:
            packed = await self._watched(send, queues, f" Run {run_id!r} is kept, and goes on when one starts.")
        return await self._read(run_id, packed, queues[0])

    async def _read(self, run_id: str, packed: bytes | None, queue: str) -> Trace:
        lines: list[bytes] = []
        while True:
            if packed is None:
                query = self._handle(run_id).query
                packed = await self._watched(lambda: query("page", len(lines), result_type=bytes), [queue], "")  # noqa: B023
            page, packed = wire.unpack(packed, wire.Page), None
            lines += map(bytes, page.events)
            if page.total and len(lines) >= page.total:
                return Trace.decode(lines, f"run {run_id!r} on Temporal")
            await anyio.sleep(0 if page.events else 0.2)

    async def _watched(self, start: Callable[[], Awaitable[T]], queues: list[str], more: str) -> T:
        """Updates and queries hang while no worker is there, so look for one meanwhile."""
        task = asyncio.ensure_future(start())
        try:
            while not (await asyncio.wait([task], timeout=self._patience))[0]:
                await self._need_workers(queues, more)
            return task.result()
        finally:
            task.cancel()

    async def _need_workers(self, queues: list[str], more: str) -> None:
        for queue in dict.fromkeys(queues):
            give_up = anyio.current_time() + self._patience
            while not await self._has_worker(queue):
                if anyio.current_time() > give_up:
                    command = f"swarm worker TEAM --temporal ADDRESS --queue {queue}"
                    raise SwarmError(f"No worker serves the task queue {queue!r}. Start one: {command}.{more}")
                await anyio.sleep(0.25)

    async def _has_worker(self, queue: str) -> bool:
        if time.time() - self._seen.get(queue, 0) < _POLL_SECONDS:
            return True
        for kind in (TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW):
            request = DescribeTaskQueueRequest(
                namespace=self.client.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
            )
            try:
                described = await self.client.workflow_service.describe_task_queue(
                    request, retry=True, timeout=timedelta(seconds=15)
                )
            except RPCError as error:
                raise SwarmError(f"Temporal refused to describe the task queue {queue!r}: {error.message}") from None
            self._seen[queue] = max(
                [self._seen.get(queue, 0), *(poller.last_access_time.seconds for poller in described.pollers)]
            )
        return time.time() - self._seen[queue] < _POLL_SECONDS
