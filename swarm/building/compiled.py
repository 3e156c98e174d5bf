"""A team compiled once: all that an engine needs to perform its steps."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

from msgspec import json

from swarm.building import checks, roster, rules, runtime_tools, sentences
from swarm.building.lineup import Cards, Lineup, ResolveModels
from swarm.core import limits
from swarm.core.events import Preamble
from swarm.core.loop import Journal
from swarm.core.messages import ToolSpec
from swarm.core.roster import Place, Roster
from swarm.core.state.state import State
from swarm.definitions.settings import TeamSettings
from swarm.records import data
from swarm.records.run import Result
from swarm_budgets import Cap, SwarmError

_DAY_SECONDS = 86_400


class CompiledTeam(Lineup):
    """A lineup that has passed its checks."""

    def __init__(self, settings: TeamSettings, resolve: ResolveModels) -> None:
        super().__init__(settings, resolve)
        for problem in checks.settings(settings):
            raise SwarmError(problem)
        for problem in checks.members(self):
            raise SwarmError(problem)
        sentences.check(self)
        _ = self.output_shape, self.intake_models  # each raises for a bad setting
        self.prefix = lru_cache(maxsize=1024)(self._prefix)
        self._dated: tuple[int, Roster] | None = None
        if settings.constraints and not self.remotes:
            rules.callers_constraints(self.roster, settings.constraints)

    def _forget_effects(self) -> None:
        super()._forget_effects()
        self.prefix = lru_cache(maxsize=1024)(self._prefix)
        self._dated = None

    def cards_in(self, recorded: Roster) -> Cards:
        """What a run knew of this team's remote peers."""
        cards = {}
        for (*place, name), remote in self.remotes.items():
            seat = recorded.within(tuple(place)).seats.get(name)
            if seat and seat.remote:
                cards[remote] = seat.remote
        return cards

    def as_in(self, recorded: Roster) -> "CompiledTeam":
        """The team as a run knows it, without reading any card."""
        return self.knowing(self.cards_in(recorded))

    @property
    def roster(self) -> Roster:
        """The team as the data that a trace records. It is made anew each day, since prices have dates."""
        today = int(time.time() // _DAY_SECONDS)
        if self._dated is None or self._dated[0] != today:
            self._dated = (today, roster.roster(self))
        return self._dated[1]

    def within(self, place: Place) -> "CompiledTeam":
        """A team that is nested in this one."""
        if not place:
            return self
        agent, tool, *further = place
        member = self.members.get(agent)
        inner = self.nested(member.toolbox[tool]) if member and tool in member.toolbox else None
        if inner is None:
            raise SwarmError(
                f"This team's {agent!r} has no team as its tool {tool!r}. Use the team that began the run."
            )
        return inner.within(tuple(further))

    def result(self, journal: Journal) -> Result:
        """A run's result, with its output typed."""
        return Result(journal, self.output_of(self._author_of_output(journal.state), to_user=True))

    def _author_of_output(self, state: State) -> str:
        """The holder, or the delegate whose output it passed on, unless the holder has one type of its own."""
        hold = state.root.hold
        own = self.output_of(hold.agent, to_user=False)
        if state.ended and not (own and own.required):
            for returned in reversed(hold.returned):
                if returned.output == state.ended.output and self.output_of(returned.agent, to_user=False):
                    return returned.agent
        return hold.agent

    def _prefix(self, agent: str, peers: tuple[str, ...], recall: bool, to_user: bool) -> "Prefix":
        """Given an agent's peers, whether it can recall, and whom it answers."""
        member = self.members[agent]
        instructions = roster.instructions(self, member, None)
        tools = runtime_tools.offered(self, member, peers, recall, to_user)
        return Prefix(instructions, tools, preamble_of(instructions, tools))


class Prefix(NamedTuple):
    """An agent's fixed instructions and its tools, and the copy of them that its traces share."""

    instructions: str
    tools: tuple[ToolSpec, ...]
    preamble: Preamble | None


def preamble_of(instructions: str, tools: tuple[ToolSpec, ...]) -> Preamble | None:
    """A copy that any store can keep."""
    encoded = data.encoded(Preamble(instructions, tools))
    return _shared(encoded) if len(encoded) <= limits.PREAMBLE_BYTES else None


@lru_cache(maxsize=256)
def _shared(encoded: bytes) -> Preamble:
    return json.decode(encoded, type=Preamble)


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
