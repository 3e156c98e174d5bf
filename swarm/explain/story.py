"""A trace told as the stays of agents in control."""

from dataclasses import dataclass, field
from typing import Literal

from swarm.core import events as ev
from swarm.core.roster import Place
from swarm.explain.changes import Change, cause_of, changes
from swarm.records.run import Result, Trace
from swarm_budgets import NOTHING, Spent, SwarmError
from swarm_routing import did_you_mean

How = Literal["start", "transfer", "delegation", "return", "team", "recovery"]


def label(agent: str, team: Place) -> str:
    """An agent's name, with the tools that lead to its team if that is a nested one, whose names may recur outside."""
    if not team:
        return agent
    return f"{agent} ({' / '.join(team[1::2])})"


@dataclass(eq=False)
class Stay:
    """One agent's time in control, and the decision that gave it control."""

    number: int
    agent: str
    branch: str
    start: float  # seconds that the run had used
    how: How = "start"
    cause: "Stay | None" = None  # the stay in which that decision was made
    reason: str = ""
    repeat: bool = False
    offered: tuple[str, ...] = ()  # to this agent
    by: str = ""  # the model that spoke for it, or "code"
    seconds: float = 0.0
    spent: Spent = NOTHING
    changes: list[Change] = field(default_factory=list)
    team: Place = ()

    @property
    def label(self) -> str:
        """The agent, told apart from any of its name in another team."""
        return label(self.agent, self.team)

    @property
    def sender(self) -> str | None:
        """Who transferred, delegated or handed back to it, or called its team; None at the start, and on a return."""
        return self.cause.label if self.cause and self.how != "return" else None


class Story:
    """The stays of one run, in the order in which they began."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.result = trace, Result(trace.journal())
        self.stays = [Stay(0, self.result.path[0], ev.ROOT, 0.0)]
        self.burn: list[Spent] = [NOTHING]  # what the run had used at the end of each stay, in time order
        self._current = {ev.ROOT: self.stays[0]}
        self._steps: dict[int, ev.Started] = {}
        self._used, self._seconds, now = NOTHING, 0.0, trace.start.at
        for event in self.result.trace:
            waited = isinstance(event, ev.FromCaller)
            self._seconds, now = self._seconds + (0 if waited else event.at - now - event.idle), event.at
            self._read(event)
        self.burn.append(self.result.usage)

    def _read(self, event: ev.Event) -> None:
        stay = self._current[event.branch]
        stay.seconds = self._seconds - stay.start
        if isinstance(event, ev.Started):
            self._steps[event.step] = event
            stay.by = event.model if isinstance(event, ev.ModelStarted) and event.purpose == "turn" else stay.by
            stay.by = "code" if isinstance(event, ev.CodeStarted) and event.job == "agent" else stay.by
            if isinstance(event, ev.ToolStarted) and event.child:
                entry = self.result.state.teams[event.child].roster.entry
                self._begin(entry, event.child, "team", stay, f"{event.tool}: {event.arguments['request']}", False)
            return
        stay.changes += changes(event, self._steps.pop(event.step) if isinstance(event, ev.Finished) else None)
        if isinstance(event, ev.ModelFinished | ev.ToolFinished):
            stay.spent, self._used = stay.spent + event.charged, self._used + event.charged
        elif isinstance(event, ev.Briefed):
            seat = self.result.state.team_on(event.branch).roster.seats.get(event.agent)
            stay.offered = event.peers + (seat.delegates if seat else ())
        elif isinstance(event, ev.Transferred) and event.recovery:
            self._begin(event.to, event.branch, "recovery", stay, cause_of(event), event.repeat)
        elif isinstance(event, ev.Transferred):
            self._begin(event.to, event.branch, "transfer", stay, event.reason, event.repeat)
        elif isinstance(event, ev.Forked):
            self._begin(event.to, event.child, "delegation", stay, event.task, event.repeat)
        elif isinstance(event, ev.Joined):
            self._begin(event.agent, event.branch, "return", stay, "its delegations came back", False)
        elif isinstance(event, ev.Ended) and event.branch != ev.ROOT:
            stay.changes.append(Change("✓" if event.status == "completed" else "✗", event.status, event.answer))
            if event.branch not in self.result.state.teams:
                self._used += Spent(hops=1)

    def _begin(
        self,
        agent: str,
        branch: str,
        how: How,
        cause: Stay,
        reason: str,
        repeat: bool,
    ) -> None:
        self._used += Spent(hops=int(how in ("transfer", "delegation", "recovery")), repeats=int(repeat))
        self.burn.append(self._used + Spent(seconds=self._seconds))
        stay = self._current[branch] = Stay(len(self.stays), agent, branch, self._seconds, how, cause, reason, repeat)
        stay.team = self.result.state.team_on(branch).place
        self.stays.append(stay)

    def why(self, agent: str) -> list[Stay]:
        """The stays that led to an agent's first time in control, ending with that one."""
        named = [each for each in self.stays if each.label == agent]
        named += [each for each in self.stays if each.agent == agent]
        stay = next(iter(named), None)
        if stay is None:
            held = dict.fromkeys(each.label for each in self.stays)
            raise SwarmError(f"{agent!r} never held control in run {self.result.run_id}. {did_you_mean(agent, held)}")
        chain = []
        while stay:
            chain.append(stay)
            stay = stay.cause
        return chain[::-1]

    def edges(self) -> list[tuple[str, str]]:
        """Each transfer, delegation and hand-back, as sender and receiver."""
        return [(stay.sender, stay.label) for stay in self.stays if stay.sender]
