"""What the steps of one run are performed with."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from swarm.building.compiled import CompiledTeam
from swarm.core.events import Event
from swarm.core.roster import Place
from swarm.core.state import Branch, State, WriteEntry
from swarm.definitions.context import Context
from swarm.engine.deps import build_deps
from swarm_contracts import Contract
from swarm_contracts.facts import may_see
from swarm_contracts.log import copied


class Environment:
    """The teams, their dependencies and the run's state, which a step reads and never changes.

    `catch_up` is for an engine whose state is a copy: it brings that up to date, after a step has waited in a queue.
    """

    __slots__ = ("_deps", "catch_up", "sent", "show", "state", "team")

    def __init__(
        self,
        team: CompiledTeam,
        state: State,
        deps: Any,
        show: Callable[[Event], Awaitable[None]] | None = None,
        *,
        catch_up: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.team = team
        self.state = state
        self.show = show
        self.catch_up = catch_up
        self.sent: set[int] = set()  # the steps that may have cost or changed something
        self._deps: dict[Place, Any] = {(): deps}

    def team_of(self, branch: Branch) -> CompiledTeam:
        return self.team.within(branch.team.place)

    async def build_deps(self, place: Place) -> None:
        """A nested team's dependencies are built when it first has a step."""
        if place not in self._deps:
            deps = await build_deps(self.team.within(place), self.state.start.context)
            self._deps.setdefault(place, deps)

    def context(self, branch: Branch, key: str | None = None) -> Context[Any]:
        """What user code is told. All of it is a copy, so that nothing done to it can change the record."""
        hold = branch.hold
        team = self.team_of(branch)
        return Context(
            deps=self._deps[branch.team.place],
            contract=self.state.contract(branch).detached(),
            run_id=self.state.start.run_id,
            agent=hold.agent,
            idempotency_key=key,
            peers=team.routed_to(hold.agent) if team.is_supervised else hold.peers,
            payload=_typed(team, hold.agent, branch.payload),
            results=hold.results,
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
