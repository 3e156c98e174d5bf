"""The activities: performing one step, and handing a run's events to its next execution."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from swarm.building.compiled import CompiledTeam
from swarm.core import views
from swarm.core.events import Event, ModelStarted, Started, ToolStarted
from swarm.core.loop import deadline
from swarm.core.run.commands import FromStep, check_owner
from swarm.core.state.state import State
from swarm.core.steps import steps
from swarm.engine.allowances import Allowances
from swarm.engine.perform.deps import build_deps
from swarm.engine.perform.performer import Performer
from swarm.engine.storage import InOrder, Storage
from swarm.errors import describe
from swarm.records.run import encode
from swarm.temporal import closed, copies, version1, wire
from swarm.temporal.mirror import Mirror
from swarm.temporal.planner import Order, failure
from swarm.temporal.queues import Lookout
from swarm_budgets import SwarmError

_HANDING_OVER_SECONDS = 300
SUSPENDED_SECONDS = 10.0


@dataclass
class _Run:
    """What a worker keeps of a run between its steps."""

    mirror: Mirror
    performer: Performer | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # so that parallel steps build the deps once
    timer: asyncio.TimerHandle | None = None

    def wait_for_next_step(self) -> None:
        """A worker is not told when a run stops, or goes on elsewhere. So a function waits here only for so long."""
        if self.timer:
            self.timer.cancel()
        if self.performer and self.performer.suspended:
            self.timer = asyncio.get_running_loop().call_later(SUSPENDED_SECONDS, self.performer.cancel_suspended)


class Activities:
    """The activities of one team on one task queue. `pinned` is that queue's name, unless it is the team's own."""

    def __init__(self, lookout: Lookout, team: CompiledTeam, storage: Storage, pinned: str | None) -> None:
        self._lookout = lookout
        self._team = team
        self._storage = storage
        self._agents = [agent for agent in team.agents if agent.queue == pinned]
        self._runs: copies.Recent[_Run] = copies.Recent()
        self._delivering = asyncio.Semaphore(4)
        self._handing_over: copies.Recent[tuple[list[bytes], str]] = copies.Recent(16)

    def _workflow(self, execution: str) -> WorkflowHandle[object, bytes]:
        workflow_id = activity.info().workflow_id or ""
        return self._lookout.client.get_workflow_handle(workflow_id, run_id=execution, result_type=bytes)

    @activity.defn(name=wire.LOAD)
    async def load(self, previous: str, version: int, offset: int) -> bytes:
        async with _heartbeats():
            try:
                return await self._page(previous, version, offset)
            except RPCError as error:
                gone = error.status is RPCStatusCode.NOT_FOUND
                raise ApplicationError(f"The run's events cannot be read: {error}", non_retryable=gone) from None

    async def _page(self, previous: str, version: int, offset: int) -> bytes:
        lines, edition = self._handing_over.take(previous) or await self._read(previous, version)
        page = wire.Page.forward(lines, offset)
        page.edition = edition
        if offset + len(page.events) < page.total:
            self._handing_over.put(previous, (lines, edition))
            # Other workers may serve all the pages that are left.
            asyncio.get_running_loop().call_later(_HANDING_OVER_SECONDS, self._handing_over.take, previous)
        return wire.pack(page)

    async def _read(self, previous: str, version: int) -> tuple[list[bytes], str]:
        """An earlier execution's events, and their edition."""
        if version != 1:
            return await closed.lines_of(self._lookout.client, self._workflow(previous)), ""
        events = await version1.take_over(self._lookout, self._workflow(previous), self._team.roster)
        lines = [encode(event) for event in events]
        return lines, hashlib.sha256(b"".join(lines)).hexdigest()  # a worker with another team would give others

    @activity.defn(name=wire.PERFORM)
    async def perform(self, packed: bytes) -> bytes:
        async with _heartbeats():
            job = wire.unpack(packed, wire.Job)
            run = await self._caught_up(job.tail)
            began = time.monotonic()
            if run is None or job.step not in run.mirror.state.open:  # the run may have given it up meanwhile
                return _outcome([], began)
            step = run.mirror.state.open[job.step]
            try:
                result = _outcome(await self._events(run, step), began)
            except BaseException as error:  # SystemExit too, which would take the worker and all its steps along
                if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                    raise
                return _outcome([steps.lost(step), failure(f"Step {step.step} broke off: {describe(error)}")], began)
            if len(result) > wire.PAYLOAD_BYTES:
                reason = f"The outcome of step {step.step} is too large for Temporal."
                return _outcome([steps.lost(step), failure(reason)], began)
            return result

    async def _caught_up(self, tail: wire.Page) -> _Run | None:
        execution = activity.info().workflow_run_id or ""
        run = self._runs.take(execution) or _Run(Mirror(self._workflow(execution)))
        self._runs.put(execution, run)
        try:
            await run.mirror.reach(tail)
        except (Exception, SystemExit) as error:  # the copy may be half folded, so the next step starts afresh
            activity.logger.error("This worker cannot follow the run: %s", describe(error))
            self._runs.take(execution)
            return None
        return run

    async def _events(self, run: _Run, step: Started) -> list[Event]:
        state = run.mirror.state
        with anyio.move_on_after(state.seconds_left()) as limit:
            try:
                self._check_fit(state, step)
                performer = await self._performer(run)
            except SwarmError as error:
                return [steps.unbegun(step), failure(str(error))]
        if limit.cancelled_caught:
            return [steps.unbegun(step), deadline(state)]
        try:
            with anyio.CancelScope(deadline=limit.deadline):
                return [await performer.perform(step)]
        finally:
            run.wait_for_next_step()
            if performer.allowances:
                await performer.allowances.close(performer.sent, within=step.step)
        if step.step in performer.sent:
            return [deadline(state)]
        return [steps.unbegun(step), deadline(state)]  # it was still waiting for a place

    async def _performer(self, run: _Run) -> Performer:
        async with run.lock:
            state = run.mirror.state
            if run.performer is None:
                deps = await build_deps(self._team, state.start.context, self._agents)
                run.performer = Performer(
                    self._team, state, deps, catch_up=run.mirror.refresh, deliver=partial(self._deliver, run.mirror)
                )
            if state.allowances and run.performer.allowances is None:  # a retry may have brought them
                if self._storage.store is None:
                    raise SwarmError("The run has allowances, and the worker's team has no store to count them in.")
                run.performer.allowances = Allowances(self._storage.shared, state, InOrder())
            return run.performer

    async def _deliver(self, mirror: Mirror, command: FromStep) -> None:
        workflow = self._workflow(activity.info().workflow_run_id or "")
        async with self._delivering:  # Temporal allows a workflow ten updates in flight
            await workflow.execute_update("command", Order(command).encoded())
        await mirror.refresh()

    def _check_fit(self, state: State, step: Started) -> None:
        """The run planned this step by the caller's team.

        A worker whose team differs in a way that matters must not act.
        """
        check_owner(state.start, self._team.roster.name)
        place = state.place_of(step)
        planned = state.roster.within(place)
        own = self._team.roster.within(place)
        if step.agent not in own.seats:
            raise SwarmError(f"The worker's team has no agent {step.agent!r}. Start workers with the caller's team.")
        if isinstance(step, ToolStarted):
            cards = [roster.card(step.agent, step.tool) for roster in (planned, own)]
            if len({(card.effect, card.approval, card.checked, card.cost) for card in cards}) > 1:
                raise SwarmError(f"The worker's {step.tool!r} has another effect, approval or cost than the caller's.")
        if isinstance(step, ModelStarted) and (step.inquiry or step.purpose != "intake"):
            cards_here = own.seats[step.agent].models
            if step.inquiry:
                reading = state.team_on(step.inquiry.team)
                agent = views.agent_in(state.live[step.branch], reading)
                cards_here = self._team.roster.within(reading.place).readers_for(agent)
            names = [card.name for card in cards_here]
            if names[step.choice : step.choice + 1] != [step.model]:
                raise SwarmError(
                    f"The worker's {step.agent!r} uses {names}, but the call was reserved for {step.model!r}."
                )


def _outcome(events: Sequence[Event], began: float) -> bytes:
    return wire.pack(wire.Outcome([encode(event) for event in events], time.monotonic() - began))


@asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    """Each beat says how long the activity has run, which is the time lost if this worker dies."""
    began = time.monotonic()

    async def beat() -> None:
        while True:
            await asyncio.sleep(1)
            activity.heartbeat(time.monotonic() - began)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()
