"""A connection to Temporal: starting runs, commanding them, and working on them."""

import asyncio
import os
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, Self, Unpack

import anyio
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from swarm.building.compiled import Team
from swarm.core.events import RunStarted
from swarm.core.loop import fold
from swarm.core.run.commands import CancelRun, Command, ResumeRun, RetryRun, UndoRun, check_same_request, events_for
from swarm.engine.perform.remote import remote_calls, remote_cards
from swarm.engine.storage import TeamWithStorage
from swarm.errors import RunBusy, describe
from swarm.records.run import Result, Trace, encode
from swarm.sessions import conversation
from swarm.sessions.options import Decision, RunOptions, check_prices_to_go_on, first_event, resumption, retrial
from swarm.stores import StoredRun
from swarm.temporal import closed, memos, version1, wire
from swarm.temporal.activities import Activities
from swarm.temporal.migration import Migration, Migrator
from swarm.temporal.planner import Order, Planner
from swarm.temporal.queues import Lookout, on_server
from swarm.temporal.workflow import RunWorkflow
from swarm_budgets import Allowance, Cap, SwarmError
from swarm_contracts import Constraint
from swarm_routing import did_you_mean

_TAKEOVER = timedelta(seconds=2)  # a dead worker's runs move on this soon
_RETRY_SECONDS = 0.2
_CALLING_OFF_SECONDS = 5.0
_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_HOPELESS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAVAILABLE)


class Cluster:
    """Runs teams on Temporal.

    `patience` is how many seconds it waits for a worker before it says that there is none.
    """

    def __init__(
        self, client: Client, *, task_queue: str | None = None, patience: float = 10, events_per_history: int = 4_000
    ) -> None:
        self.client = client
        self._events_per_history = events_per_history
        self._task_queue = task_queue or os.environ.get("TEMPORAL_TASK_QUEUE")
        self._lookout = Lookout(client, patience)
        self._is_drained = False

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
        self,
        team: TeamWithStorage,
        stop: asyncio.Event,
        *,
        queues: Sequence[str] = (),
        drain: float = 60,
        concurrency: int = 100,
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
                await self._lookout.has_worker(on_server(queue))  # names a wrong namespace or key now
                pinned: str | None = queue
                workflows = []
                if queue == own:
                    pinned = None
                    workflows = [RunWorkflow]
                activities = Activities(self._lookout, team.compiled, team.storage, pinned)
                worker = Worker(
                    self.client,
                    task_queue=on_server(queue),
                    workflows=workflows,
                    activities=[activities.perform, activities.load, Planner().plan],
                    max_concurrent_activities=concurrency,
                    sticky_queue_schedule_to_start_timeout=_TAKEOVER,
                    max_heartbeat_throttle_interval=timedelta(seconds=1),  # cancellation arrives with a heartbeat
                    graceful_shutdown_timeout=timedelta(seconds=drain),
                )
                await workers.enter_async_context(worker)
            await stop.wait()

    async def run(self, team: TeamWithStorage, text: str, **options: Unpack[RunOptions]) -> Result:
        """Like `team.run`.

        Cancelling this call cancels the run. If its process dies, the run goes on; its `run_id` finds it again.
        """
        if options.get("on_event"):
            raise SwarmError("on_event= needs a run in this process. On Temporal, read `await cluster.trace(run_id)`.")
        if options.get("conversation") is not None:
            raise SwarmError("conversation= needs a run in this process. On Temporal, pass the turn before as after=.")
        previous = await conversation.previous_turn(options.get("after"), self._earlier_turn, team.compiled.roster.name)
        first = first_event(await remote_cards.informed(team.compiled), text, options, previous)
        team.storage.check_can_count(first.allowances)
        packed = wire.pack(wire.Launch(first=encode(first), events_per_history=self._events_per_history))
        if len(packed) > wire.PAYLOAD_BYTES:
            raise SwarmError(
                f"The message, its attachments and its conversation take {len(packed):,} bytes compressed, "
                f"and Temporal takes {wire.PAYLOAD_BYTES:,}. Let a tool read large files by reference."
            )
        pinned = filter(None, (agent.queue for agent in team.compiled.agents))
        queues = [on_server(queue) for queue in (self.queue_of(team), *pinned)]
        await self._lookout.need(queues)
        await conversation.close(previous, self.command)
        async with self._cancelled_with_task(first.run_id):
            trace = await self._start(first, packed, queues)
        return team.compiled.result(trace.journal())

    async def _start(self, first: RunStarted, packed: bytes, queues: list[str]) -> Trace:
        try:
            await self.client.start_workflow(
                wire.WORKFLOW,
                packed,
                id=wire.ID_PREFIX + first.run_id,
                task_queue=queues[0],
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={wire.MEMO: memos.of(fold([first]))},
            )
        except WorkflowAlreadyStartedError:
            check_same_request((await self.trace(first.run_id)).start, first)
            return await self._carry_out(first.run_id, Order(ResumeRun()), queues)
        return await self._wait(first.run_id, 0, queues)

    @asynccontextmanager
    async def _cancelled_with_task(self, run_id: str) -> AsyncIterator[None]:
        """Whoever gives up on a run does not expect it to act later."""
        try:
            yield
        except asyncio.CancelledError:
            if not self._is_drained:
                await self._call_off(run_id)
            raise

    async def _call_off(self, run_id: str) -> None:
        with anyio.move_on_after(_CALLING_OFF_SECONDS, shield=True), suppress(SwarmError, RPCError):
            await self._carry_out(run_id, Order(CancelRun()))
            return
        # No worker has answered. The server keeps this for the next one.
        with anyio.move_on_after(_CALLING_OFF_SECONDS, shield=True), suppress(RPCError):
            await self._handle(run_id).cancel()

    async def drain(self) -> None:
        """For a shutdown: a call that is cancelled from now on leaves its run to the workers."""
        self._is_drained = True

    async def _earlier_turn(self, run_id: str) -> Trace | None:
        """None for a run that was made elsewhere, or that retention has deleted."""
        try:
            described = await self._handle(run_id).describe()
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            raise SwarmError(f"Temporal cannot be asked about run {run_id!r}: {error.message}") from None
        trace = await self.trace(run_id)
        if described.status is WorkflowExecutionStatus.COMPLETED:
            return Trace(trace.journal().events)
        return trace

    async def resume(
        self,
        team: Team,
        run_id: str,
        decisions: Mapping[str, Decision] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
    ) -> Result:
        """Like `team.resume`."""
        return await self.command(run_id, resumption(team.compiled, decisions, by, constraints, settled), team)

    async def retry(
        self,
        team: TeamWithStorage,
        run_id: str,
        budget: Cap | None = None,
        *,
        allowances: Sequence[Allowance] | None = None,
    ) -> Result:
        """Like `team.retry`."""
        asked = retrial(budget, allowances)
        team.storage.check_can_count(asked.allowances)
        return await self.command(run_id, asked, team)

    async def cancel(self, run_id: str) -> Result:
        """Cancel a run, keeping its usage."""
        return await self.command(run_id, CancelRun())

    async def undo(self, team: Team, run_id: str) -> Result:
        """Like `team.undo`."""
        return await self.command(run_id, UndoRun(), team)

    async def command(self, run_id: str, command: Command, team: Team | None = None) -> Result:
        """Carry out a command, and wait for the run to end or pause."""
        if team is None:
            return (await self._carry_out(run_id, Order(command))).result()
        compiled = team.compiled
        if isinstance(command, RetryRun):
            check_prices_to_go_on(compiled, fold(await self.trace(run_id)), command)
        if compiled.remotes:
            compiled = await remote_cards.informed(compiled, (await self.trace(run_id)).start.roster)
        async with self._cancelled_with_task(run_id):
            journal = (await self._carry_out(run_id, Order(command, compiled.roster))).journal()
        await remote_calls.let_go(compiled, journal.state)
        return compiled.result(journal)

    async def trace(self, run_id: str) -> Trace:
        """A run's events so far."""
        described = await self._describe(run_id)
        packed = None
        if described.status is WorkflowExecutionStatus.COMPLETED:
            packed = await self._handle(run_id, described.run_id).result()
        if described.workflow_type != version1.WORKFLOW:
            return await self._read(run_id, packed, described.task_queue)
        if packed and (whole := version1.whole_result(packed)):
            return whole
        raise _unmigrated(run_id)

    async def runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        """The runs, newest first."""
        found: dict[str, StoredRun] = {}
        started: dict[str, datetime] = {}  # of a run's executions, the latest speaks for it
        query = f"WorkflowType IN ('{wire.WORKFLOW}', '{version1.WORKFLOW}') AND ExecutionStatus != 'ContinuedAsNew'"
        async for execution in self.client.list_workflows(query):
            run_id = execution.id.removeprefix(wire.ID_PREFIX)
            if run_id in started and started[run_id] > execution.start_time:
                continue
            memo = await memos.read(execution)
            if execution.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED):
                memo.state = "interrupted"
            found[run_id] = StoredRun(run_id, memo.team, memo.text, memo.state, memo.updated)
            started[run_id] = execution.start_time
            if limit is not None and state is None and len(found) >= limit:
                break
        wanted = (run for run in found.values() if state in (None, run.state))
        return sorted(wanted, key=lambda run: -run.updated)[:limit]

    async def migrate(self, *, drain: float = 60) -> Migration:
        """Move the namespace's runs out of the workflows of earlier releases. It is safe to repeat, or to kill.

        It needs an old and a new worker on each run's queue. A working run gets `drain` seconds to end or pause first.
        """
        return await Migrator(self._lookout, drain, self._events_per_history).migrate()

    def _handle(self, run_id: str, execution: str | None = None) -> WorkflowHandle[Any, bytes]:
        return self.client.get_workflow_handle(wire.ID_PREFIX + run_id, run_id=execution, result_type=bytes)

    async def _describe(self, run_id: str) -> WorkflowExecutionDescription:
        try:
            described = await self._handle(run_id).describe()
        except RPCError as error:
            raise SwarmError(
                f"Temporal has no run {run_id!r} in namespace {self.client.namespace!r}: {error.message}"
            ) from None
        memo = await memos.read(described)
        if memo.state == memos.UNREADABLE:
            raise SwarmError(f"Run {run_id!r} was encoded with a codec that this client lacks. Use Cluster(client).")
        if memo.moving:
            raise _unmigrated(run_id)
        return described

    async def _carry_out(self, run_id: str, order: Order, more_queues: Sequence[str] = ()) -> Trace:
        update_id = uuid.uuid4().hex  # so that an order which is sent again is carried out once
        while True:
            described = await self._describe(run_id)
            if described.workflow_type == version1.WORKFLOW:
                raise _unmigrated(run_id)
            queues = [described.task_queue, *more_queues]
            if described.status not in _OPEN:
                return await self._reopen(run_id, described, order)
            await self._lookout.need(queues)
            if packed := await self._update(run_id, "command", [order.encoded()], update_id, queues):
                receipt = wire.unpack(packed, wire.Receipt)
                if receipt.refusal:
                    raise SwarmError(receipt.refusal)
                return await self._wait(run_id, receipt.ticket, queues)
            await anyio.sleep(_RETRY_SECONDS)

    async def _reopen(self, run_id: str, closed: WorkflowExecutionDescription, order: Order) -> Trace:
        """Carry out a command on a run whose workflow has closed, in a new execution if there is anything to do."""
        trace = await self.trace(run_id)
        state = fold(trace)
        # A run that was cut short stays so, and so does a waiting one that an operator stopped.
        can_go_on = state.ended and (state.closed or closed.status is WorkflowExecutionStatus.COMPLETED)
        if not events_for(state, order.command, order.roster, 0) or not can_go_on:
            return trace
        await self._lookout.need([closed.task_queue])
        if (await self._describe(run_id)).run_id != closed.run_id:  # its events are no longer the latest
            raise _changing(run_id)
        launch = wire.Launch(previous=closed.run_id, order=order.encoded(), events_per_history=self._events_per_history)
        try:
            await self.client.start_workflow(
                wire.WORKFLOW,
                wire.pack(launch),
                id=closed.id,
                task_queue=closed.task_queue,
                memo={wire.MEMO: memos.of(state)},
            )
        except WorkflowAlreadyStartedError:
            raise _changing(run_id) from None
        return await self._wait(run_id, 0, [closed.task_queue])

    async def _wait(self, run_id: str, ticket: int, queues: list[str]) -> Trace:
        """The run's events, once it has ended or paused. All who hold one ticket share one update."""
        while True:
            if packed := await self._update(run_id, "wait", [], f"wait {ticket}", queues):
                return await self._read(run_id, packed, queues[0])
            described = await self._describe(run_id)
            if described.status not in _OPEN:
                try:
                    packed = await self._handle(run_id, described.run_id).result()
                except WorkflowFailureError as error:
                    raise SwarmError(
                        f"Run {run_id!r} was stopped in Temporal: {error.cause}. `swarm runs show` reads it."
                    ) from None
                return await self._read(run_id, packed, queues[0])
            await anyio.sleep(_RETRY_SECONDS)

    async def _update(
        self, run_id: str, name: str, args: list[bytes], update_id: str, queues: list[str]
    ) -> bytes | None:
        """The update's answer. None if it did not get through, most likely because the execution has closed."""
        update = self._handle(run_id).execute_update(name, args=args, id=update_id)
        try:
            more = f" Run {run_id!r} is kept, and goes on when one starts."
            answer: bytes | None = await self._lookout.watch(update, queues, more)
            return answer
        except (WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
            return None
        except RPCError as error:
            if error.status in (*_HOPELESS, RPCStatusCode.INVALID_ARGUMENT):
                raise SwarmError(
                    f"Temporal cannot be asked about run {run_id!r}, which goes on: {error.message}"
                ) from None
            return None

    async def _read(self, run_id: str, packed: bytes | None, queue: str) -> Trace:
        """The events that the run had when its first page was made. `packed` is that page, if it is at hand."""
        lines: list[bytes] = []
        total = 0
        while not total or len(lines) < total:
            if packed is None:
                query = self._handle(run_id).query("page", len(lines), result_type=bytes)
                packed = await self._lookout.watch(query, [queue])
            page = wire.unpack(packed, wire.Page)
            packed = None
            lines += page.events
            total = total or page.total
            if len(lines) < total and (described := await self._describe(run_id)).status not in _OPEN:
                whole = await closed.lines_of(self.client, self._handle(run_id, described.run_id))
                lines = max(lines, whole, key=len)
            if not page.total:  # a new execution is taking the events over
                if (await self._describe(run_id)).status not in _OPEN:
                    raise SwarmError(f"The workflow of run {run_id!r} closed before it had read the run's events.")
                await anyio.sleep(_RETRY_SECONDS)
        return Trace.decode(lines[:total], f"run {run_id!r} on Temporal")


def _unmigrated(run_id: str) -> SwarmError:
    return SwarmError(
        f"Run {run_id!r} was started by an earlier release, and has not been moved yet. "
        "With a worker of each release running, run `swarm runs migrate --temporal ADDRESS`."
    )


def _changing(run_id: str) -> RunBusy:
    return RunBusy(f"Run {run_id!r} is being changed by another caller. Try again.")
