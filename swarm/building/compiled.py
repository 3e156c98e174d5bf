"""A team compiled once: all that an engine needs to perform its steps."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

from swarm.building import checks, roster, runtime_tools
from swarm.building.lineup import Lineup, ResolveModels
from swarm.core.messages import ToolSpec
from swarm.core.roster import Roster
from swarm.definitions.settings import TeamSettings
from swarm_budgets import Cap, SwarmError


class CompiledTeam(Lineup):
    """A lineup that has passed its checks."""

    def __init__(self, settings: TeamSettings, resolve: ResolveModels) -> None:
        super().__init__(settings, resolve)
        for problem in checks.settings(settings):
            raise SwarmError(problem)
        for problem in checks.members(self):
            raise SwarmError(problem)
        _ = self.output_shape, self.intake_model  # each raises for a bad setting
        self.prefix = lru_cache(maxsize=1024)(self._prefix)

    @cached_property
    def roster(self) -> Roster:
        """The team as the data that a trace records."""
        return roster.roster(self)

    def _prefix(self, agent: str, peers: tuple[str, ...], recall: bool) -> tuple[str, tuple[ToolSpec, ...]]:
        """An agent's fixed instructions and its tools, given the peers on offer and whether it can recall."""
        member = self.members[agent]
        return roster.instructions(member, None), runtime_tools.offered(self, member, peers, recall)


@dataclass(frozen=True)
class Nested:
    """The team behind a tool that `as_tool` made, and the most that one call of it may use."""

    team: CompiledTeam
    cap: Cap

    @property
    def roster(self) -> Roster:
        return self.team.roster


class Team(Protocol):
    """What the layers below `Swarm` know of it, where a user passes one in."""

    @property
    def compiled(self) -> CompiledTeam: ...
