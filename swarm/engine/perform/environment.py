"""What the steps of one run are performed with."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

from msgspec.structs import replace

from swarm.building.compiled import CompiledTeam
from swarm.core import limits
from swarm.core.events import Event, Progress
from swarm.core.roster import Place
from swarm.core.run.commands import FromStep
from swarm.core.state.invocation import ModelCall
from swarm.core.state.state import Branch, State, WriteEntry
from swarm.core.state.user_state import Snapshot
from swarm.definitions.context import Context
from swarm.engine.allowances import Allowances
from swarm.engine.perform.context_reads import Draft
from swarm.engine.perform.deps import build_deps
from swarm.engine.perform.services import Services, current_step
from swarm_contracts import Contract
from swarm_contracts.facts import may_see
from swarm_contracts.log import copied


async def to_nobody(command: FromStep) -> None:
    """No engine drives the run any longer, so its step has been given up."""
    raise asyncio.CancelledError


class Suspended(Protocol):
    """A Python agent's function, which waits for the results of its calls."""

    def is_wanted(self) -> bool: ...

    def cancel(self) -> None: ...


class Environment:
    """The teams, their dependencies and the run's state, which a step reads and never changes.

    `catch_up` is for an engine whose state is a copy: it brings that up to date, after a step has waited in a queue.
    `deliver` takes a command from a step in flight to the run, and returns once the state shows it and it is kept.
    """

    def __init__(
        self,
        team: CompiledTeam,
        state: State,
        deps: Any,
        show: Callable[[Event], Awaitable[None]] | None = None,
        *,
        catch_up: Callable[[], Awaitable[None]] | None = None,
        deliver: Callable[[FromStep], Awaitable[None]] = to_nobody,
        allowances: Allowances | None = None,
    ) -> None:
        self.team = team.as_in(state.roster)
        self.state = state
        self.show = show
        self.catch_up = catch_up
        self.sent: set[int] = set()  # the steps that may have cost or changed something
        self.deliver = deliver
        self.leaving = False  # this process stops driving the run, which another may take up
        self.allowances = allowances
        self.drafts: dict[int, Draft] = {}  # of `ctx.state`, by step
        self.recorded: dict[int, list[ModelCall]] | None = None  # in a replay, the model calls of each step
        self.recorded_state: Snapshot | None = None  # and the `ctx.state` that a step began with
        self.suspended: dict[str, Suspended] = {}  # by branch
        self.functions: set[asyncio.Task[Any]] = set()  # the tasks of Python agents, until they have unwound
        self._loop = asyncio.get_running_loop() if show else None
        self._reports: deque[Progress] | None = deque(maxlen=limits.PROGRESS_BACKLOG) if show else None
        self._reporting: asyncio.Task[None] | None = None
        self._deps: dict[Place, Any] = {(): deps}

    def cancel_suspended(self, *, only_unwanted: bool = False) -> None:
        """No harm is done by it: a function that turns out to be wanted is called again, and fed its steps."""
        for branch, function in list(self.suspended.items()):
            if not (only_unwanted and function.is_wanted()):
                self.suspended.pop(branch).cancel()

    def report(self, progress: Progress) -> None:
        """It may come from any thread, and must not wait for the reader."""
        if self._loop and self._reports is not None:
            self._reports.append(progress)
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._start_reporting)

    def _start_reporting(self) -> None:
        if self._reports and (self._reporting is None or self._reporting.done()):
            self._reporting = asyncio.create_task(self._show_reports())

    async def _show_reports(self) -> None:
        while self._reports and self.show:
            progress = self._reports.popleft()
            if progress.step in self.state.open:
                await self.show(progress)

    async def reported(self) -> None:
        """Wait until the reports so far have been shown."""
        self._start_reporting()
        if self._reporting:
            await asyncio.wait([self._reporting])

    def team_of(self, branch: Branch) -> CompiledTeam:
        place = branch.team.place
        return self.team.within(place) if place else self.team

    async def build_deps(self, place: Place) -> None:
        """A nested team's dependencies are built when it first has a step."""
        if place not in self._deps:
            deps = await build_deps(self.team.within(place), self.state.start.context)
            self._deps.setdefault(place, deps)

    def context(self, branch: Branch, key: str | None = None, as_asked: Contract | None = None) -> Context[Any]:
        """What user code is told. All of it is a copy, so that nothing done to it can change the record."""
        hold = branch.hold
        team = self.team_of(branch)
        snapshot = self.recorded_state or self.state.user_state.snapshot()
        return Context(
            deps=self._deps[branch.team.place],
            contract=(as_asked or self.state.contract(branch)).detached(),
            run_id=self.state.start.run_id,
            agent=hold.agent,
            idempotency_key=key,
            peers=team.routed_to(hold.agent) if team.is_supervised else hold.peers,
            payload=_typed(team, hold.agent, branch.payload),
            results=hold.results,
            services=Services(self, current_step.get(), snapshot),
        )

    def context_of_reader(self, branch: Branch, agent: str) -> Context[Any]:
        """For a read that is made again. Its result is that agent's, so it draws only on what that agent sees."""
        team = self.team_of(branch)
        contract = self.state.contract(branch, whole=True)
        facts = [fact for fact in contract.facts if may_see(agent, team.members[agent].sees, fact.agent, fact.private)]
        return Context(
            deps=self._deps[branch.team.place],
            contract=replace(contract, owner=agent, facts=facts, constraints=self.state.rules_for(branch)).detached(),
            run_id=self.state.start.run_id,
            agent=agent,
            peers=team.routed_to(agent),
            payload=_typed(team, branch.hold.agent, branch.payload),
            services=Services(self, current_step.get(), self.recorded_state or self.state.user_state.snapshot()),
        )

    def context_of(self, write: WriteEntry, key: str, written: Any = None) -> Context[Any]:
        """The context in which a write was made, for its `confirm` or `undo`, whoever holds control by now."""
        team = self.team.within(write.team)
        return Context(
            deps=self._deps[write.team],
            contract=(write.contract or self._contract_for(write)).detached(),
            run_id=write.origin.run_id,
            agent=write.agent,
            idempotency_key=key,
            peers=team.routed_to(write.agent),
            payload=_typed(team, write.agent, write.origin.payload),
            written=copied(written),
            services=Services(self, current_step.get(), self.state.user_state.snapshot()),
        )

    def _contract_for(self, write: WriteEntry) -> Contract:
        """The nearest to the contract of a write from an earlier turn."""
        contract = self.state.contract(self.state.root, whole=True)
        sees = self.team.within(write.team).members[write.agent].sees
        facts = [fact for fact in contract.facts if may_see(write.agent, sees, fact.agent, fact.private)]
        if write.team:  # a nested team is told none of the run's facts
            facts = []
        return replace(contract, owner=write.agent, facts=facts, payload=write.origin.payload, task=write.origin.task)


def _typed(team: CompiledTeam, agent: str, payload: Any) -> Any:
    if payload is None:
        return None
    member = team.members.get(agent)
    if member and member.payload:
        return member.payload.read(payload)
    return copied(payload)
