"""The activities: performing one step, and handing a run's events to its next execution."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
from temporalio import activity
from temporalio.client import Client, WorkflowHandle
from temporalio.service import RPCError

from swarm.building.compiled import CompiledTeam
from swarm.core import settle
from swarm.core.apply import apply, begin
from swarm.core.events import ROOT, Event, Halted, ModelStarted, RunStarted, Started, ToolStarted
from swarm.core.plan import deadline
from swarm.core.state import State
from swarm.engine import session
from swarm.engine.performer import Performer, build_deps
from swarm.records.run import decode_event
from swarm.temporal import wire
from swarm_budgets import SwarmError
from swarm_contracts import Status

_CACHED_RUNS = 1_000
_QUERY_ATTEMPTS = 5


@dataclass
class _Mirror:
    """This worker's copy of a run's state, so that an activity's input need hold only the latest events."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    state: State | None = None
    count: int = 0
    performer: Performer | None = None

    def extend(self, page: wire.Page, until: int) -> None:
        for raw in page.events[self.count - page.offset : max(0, until - page.offset)]:
            event = decode_event(raw)
            if isinstance(event, RunStarted):
                self.state = begin(event)
            elif self.state:
                apply(self.state, event)
            self.count += 1


class Activities:
    """The activities of one team on one task queue. `pinned` is that queue's name, unless it is the team's own."""

    def __init__(self, client: Client, team: CompiledTeam, pinned: str | None) -> None:
        self._client, self._team = client, team
        self._agents = [agent for agent in team.agents if agent.queue == pinned]
        self._mirrors: OrderedDict[str, _Mirror] = OrderedDict()

    def _workflow(self, execution: str | None) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(activity.info().workflow_id or "", run_id=execution)

    @activity.defn(name=wire.LOAD)
    async def load(self, previous: str, offset: int) -> bytes:
        packed: bytes = await self._workflow(previous).query("page", offset, result_type=bytes)
        return packed

    @activity.defn(name=wire.PERFORM)
    async def perform(self, packed: bytes) -> bytes:
        async with _heartbeats():
            job = wire.unpack(packed, wire.Job)
            mirror = await self._caught_up(job.tail)
            assert mirror.state
            step = mirror.state.open.get(job.step)
            if step is None:  # the run gave it up before it reached a worker
                return wire.pack(wire.Outcome([]))
            began = time.monotonic()
            events: list[Any] = await self._outcome(mirror, mirror.state, step)
            result = wire.pack(wire.Outcome(events, time.monotonic() - began))
            if len(result) > wire.PAYLOAD_BYTES:
                events = [settle.lost(step), _failed(f"The outcome of step {step.step} is too large for Temporal.")]
                return wire.pack(wire.Outcome(events, time.monotonic() - began))
            return result

    async def _caught_up(self, tail: wire.Page) -> _Mirror:
        execution = activity.info().workflow_run_id or ""
        mirror = self._mirrors.setdefault(execution, _Mirror())
        self._mirrors.move_to_end(execution)
        if len(self._mirrors) > _CACHED_RUNS:
            self._mirrors.popitem(last=False)
        async with mirror.lock:
            failures = 0
            while mirror.count < tail.offset:
                try:
                    mirror.extend(wire.unpack(await self.load(execution, mirror.count), wire.Page), tail.total)
                except RPCError:  # the worker that had the workflow may just have died
                    if (failures := failures + 1) == _QUERY_ATTEMPTS:
                        raise
                    await anyio.sleep(failures)
            mirror.extend(tail, tail.total)
        return mirror

    async def _outcome(self, mirror: _Mirror, state: State, step: Started) -> list[Event]:
        try:
            self._check_same(state, step)
            async with mirror.lock:
                if mirror.performer is None:
                    mirror.performer = Performer(
                        self._team,
                        state,
                        await build_deps(self._team, state.start.context, self._agents),
                        None,
                        session.start_nested,
                    )
        except SwarmError as error:
            return [settle.unbegun(step), _failed(str(error))]
        with anyio.move_on_after(state.seconds_left()):
            return [await mirror.performer.perform(step)]
        return [deadline(state)]

    def _check_same(self, state: State, step: Started) -> None:
        """The run planned this step by the caller's team.

        A worker whose team differs in a way that matters must not act.
        """
        planned, own = state.roster, self._team.roster
        if step.agent not in own.seats:
            raise SwarmError(f"The worker's team has no agent {step.agent!r}. Start workers with the caller's team.")
        if isinstance(step, ToolStarted):
            cards = [roster.card(step.agent, step.tool) for roster in (planned, own)]
            if len({(card.effect, card.approval, card.checked, card.cost) for card in cards}) > 1:
                raise SwarmError(f"The worker's {step.tool!r} has another effect, approval or cost than the caller's.")
        if isinstance(step, ModelStarted) and step.purpose != "intake":
            names = [card.name for card in own.seats[step.agent].models]
            if names[step.choice : step.choice + 1] != [step.model]:
                raise SwarmError(
                    f"The worker's {step.agent!r} uses {names}, but the call was reserved for {step.model!r}."
                )


def _failed(reason: str) -> Halted:
    return Halted(Status.failed, reason, cut="reads", branch=ROOT)


@asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(1)
            activity.heartbeat()

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()
