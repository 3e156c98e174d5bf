"""What the steps of one run are performed with."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Any

from swarm.building.compiled import CompiledTeam
from swarm.core.events import Event
from swarm.core.state import Branch, State
from swarm.definitions.context import Context


class Environment:
    """The team, its dependencies and the run's state, which a step reads and never changes."""

    __slots__ = ("deps", "show", "start_nested", "state", "team")

    def __init__(
        self,
        team: CompiledTeam,
        state: State,
        deps: Any,
        show: Callable[[Event], Awaitable[None]] | None = None,
        start_nested: Any = None,
    ) -> None:
        self.team, self.state, self.deps, self.show = team, state, deps, show
        self.start_nested = start_nested

    def context(self, branch: Branch, key: str | None = None, written: Any = None) -> Context[Any]:
        hold, payload = branch.hold, deepcopy(branch.payload)
        agent = self.team.members.get(hold.agent)
        if agent and agent.payload and payload is not None:
            payload = agent.payload.read(payload)
        peers = self.team.routed_to(hold.agent) if self.team.is_supervised else hold.peers
        contract = self.state.contract(branch)
        return Context(
            self.deps, contract, self.state.start.run_id, hold.agent, key, peers, payload, hold.results, written
        )
