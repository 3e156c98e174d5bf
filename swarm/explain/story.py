"""A trace told as the stays of agents in control."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from swarm.core import events as ev
from swarm.core.loop import Journal, apply
from swarm.core.roster import Place
from swarm.core.state.state import State
from swarm.explain.amounts import amount, counted
from swarm.explain.changes import Change, changes, in_flight
from swarm.explain.exchanges import Exchange, Exchanges
from swarm.records.charges import steps_on_cycles
from swarm.records.run import Result, Trace
from swarm.stores.details import DECIDED
from swarm_budgets import NOTHING, Spent, SwarmError
from swarm_contracts import Contract
from swarm_routing import did_you_mean

How = Literal["start", "transfer", "delegation", "return", "team", "recovery"]

# What is said of a run whose trace has no end, in place of an answer.
UNENDED = {
    "running": "This run is still at work. This is how far it has come.",
    "interrupted": "The process of this run has stopped. Resume the run, or cancel it.",
    "unfinished": "The trace ends before the run does. The run is still at work, or its process has stopped.",
}


def as_it_stands(state: State) -> tuple[str, tuple[str, ...]]:
    """The answer and gaps of a run that rests. Those of a pause were written before anyone had decided."""
    ended = state.ended
    assert ended
    if ended.paused and state.decided:
        return ended.answer if state.pending() else DECIDED, ()
    return ended.answer, ended.gaps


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
    spent_again: Spent = NOTHING  # on steps that are part of a cycle
    changes: list[Change] = field(default_factory=list)
    team: Place = ()
    contract: Contract | None = field(default=None, repr=False)  # all of it, as the stay began
    sees: tuple[str, ...] | None = None  # the agents whose facts it is shown, if not all
    exchanges: list[Exchange] = field(default_factory=list, repr=False)
    events: list[ev.Event] = field(default_factory=list, repr=False)

    @property
    def label(self) -> str:
        """The agent, told apart from any of its name in another team."""
        return label(self.agent, self.team)

    @property
    def cost(self) -> str:
        """Who spoke for it and what that took, in words."""
        spent = self.spent
        parts = [self.by]
        if spent.calls:
            parts += [counted(spent.calls, "call"), f"{spent.tokens:,} tokens"]
        if spent.spend:
            parts.append(amount("spend", spent.spend))
        parts.append(f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.1f} s")
        return " · ".join(filter(None, parts))

    @property
    def sender(self) -> str | None:
        """Who transferred, delegated or handed back to it, or called its team; None at the start, and on a return."""
        return self.cause.label if self.cause and self.how != "return" else None


class Story:
    """The stays of one run, in the order in which they began.

    A trace with no end cannot tell whether its run goes on. Give `running` if you know, as a store does. `state`,
    `status` and `usage` are the run as it stands, and `result` is what it would come to if it stopped there.
    """

    def __init__(self, trace: Trace, *, running: bool | None = None) -> None:
        self.trace = trace
        self.stays: list[Stay] = []
        self.burn: list[Spent] = []  # what the run had used as each stay began, and at the end
        self._running = running
        self._seconds = 0.0
        self._on_cycles = steps_on_cycles(trace)
        self._exchanges = Exchanges()
        self._current: dict[str, Stay] = {}  # by branch
        self._steps: dict[int, Stay] = {}
        self._asked: dict[str, Stay] = {}  # by the id of a decision
        self._forked: set[str] = set()  # the branches whose delegations are still out
        self._reviews: dict[tuple[str, str], Stay] = {}  # the stay that last ended a delegation, by branch and agent

        try:
            self._journal = Journal(trace.events[:1])
            self.state = self._journal.state
            first = self._begin(ev.ROOT, "start", None)
            first.changes += changes(trace.start, self.state)
            for event in trace.events[1:]:
                self._read(event)
        except Exception:
            trace.journal()  # if the fault is the trace's, this raises the error that says so
            raise
        for step in self.state.open.values():
            kind = "cut off" if running is False else "in flight"
            self._steps[step.step].changes.append(Change("!", kind, in_flight(step)))
        self.burn.append(self.usage)

    @cached_property
    def result(self) -> Result:
        """A run with no end has to be wound up for this, in a fold of its own that leaves `state` as it stands."""
        if self.state.ended:
            return Result(self._journal)
        return self.trace.result()

    @property
    def run_id(self) -> str:
        """The id of the run."""
        return self.trace.start.run_id

    @property
    def status(self) -> str:
        """The run's status, or one of `UNENDED`."""
        if self.state.ended:
            return self.result.status.value
        return {True: "running", False: "interrupted", None: "unfinished"}[self._running]

    @property
    def usage(self) -> Spent:
        """What the run has used, without what is reserved for steps in flight."""
        return self.state.used_and_left()[0]

    @property
    def last(self) -> Stay:
        """The stay that gave the run's answer, or that holds control now."""
        return self._current[ev.ROOT]

    def hop(self, number: int) -> Stay:
        """The stay with this number."""
        if not 0 <= number < len(self.stays):
            raise SwarmError(f"Run {self.run_id} has no hop {number}. Its hops are 0 to {len(self.stays) - 1}.")
        return self.stays[number]

    def stay_of(self, step: int) -> Stay | None:
        """The stay in which a step began."""
        return self._steps.get(step)

    def _read(self, event: ev.Event) -> None:
        if not isinstance(event, ev.FromCaller):
            self._seconds += event.at - self.state.now - event.idle
        found = list(changes(event, self.state))
        self._journal.events.append(event)
        apply(self.state, event)
        stay = self._stay_for(event)
        stay.events.append(event)
        stay.changes += found
        if stay is self._current.get(event.branch):
            stay.seconds = self._seconds - stay.start
        if isinstance(event, ev.Started):
            self._start(stay, event)
        elif isinstance(event, ev.ModelFinished | ev.ToolFinished | ev.RemoteFinished):
            stay.spent += event.charged
            if event.step in self._on_cycles:
                self._steps[event.step].spent_again += event.charged
            if isinstance(event, ev.ModelFinished):
                self._exchanges.end(event)
        else:
            self._decide(stay, event)

    def _stay_for(self, event: ev.Event) -> Stay:
        """That of the event's branch, except where an event would then stand above what caused it."""
        stay = self._current[event.branch]
        match event:
            case ev.Decided():
                return self._asked.get(event.id, stay)
            case ev.Vetoed():
                return self._reviews.get((event.branch, event.agent), stay)
            case ev.Joined() | ev.ApprovalAsked(pending=ev.Pending(tool=None)) if event.branch in self._forked:
                self._forked.remove(event.branch)
                return self._begin(event.branch, "return", stay, "its delegations came back")
        return stay

    def _start(self, stay: Stay, step: ev.Started) -> None:
        self._steps[step.step] = stay
        if isinstance(step, ev.ModelStarted):
            stay.exchanges.append(self._exchanges.begin(self.state, step))
            if step.purpose == "turn":
                stay.by = step.model
        elif isinstance(step, ev.CodeStarted) and step.job == "agent":
            stay.by = "code"
        elif isinstance(step, ev.RemoteStarted):
            stay.by = "remote"
        elif isinstance(step, ev.ToolStarted) and step.child:
            self._begin(step.child, "team", stay, f"{step.tool}: {step.arguments['request']}")

    def _decide(self, stay: Stay, event: ev.Event) -> None:
        match event:
            case ev.Briefed():
                stay.offered = event.peers + self.state.live[event.branch].hold.seat.delegates
            case ev.ApprovalAsked():
                self._asked[event.pending.id] = stay
            case ev.Decided():  # what it waited for needs no look any more
                stay.changes = [
                    each._replace(mark="·", kind="waited") if each.about == event.id else each for each in stay.changes
                ]
            case ev.Transferred(recovery=True):
                self._begin(event.branch, "recovery", stay, event.cause or event.reason, repeat=event.repeat)
            case ev.Transferred():
                self._begin(event.branch, "transfer", stay, event.reason, repeat=event.repeat)
            case ev.Forked():
                self._forked.add(event.branch)
                self._begin(event.child, "delegation", stay, event.task, repeat=event.repeat)
            case ev.Joined() if stay.how == "return" and not stay.by:  # it may have begun earlier, with a question
                stay.contract = self.state.contract(self.state.live[event.branch], whole=True)
            case ev.Ended() if event.branch != ev.ROOT:
                self._reviews[event.branch.rpartition(".")[0], event.agent] = stay
                stay.changes.append(Change("✓" if event.status == "completed" else "✗", event.status, event.answer))
                stay.changes += [Change("!", "gap", gap) for gap in event.gaps]

    def _begin(self, branch: str, how: How, cause: Stay | None, reason: str = "", *, repeat: bool = False) -> Stay:
        """A stay of whoever holds that branch now."""
        live = self.state.live[branch]
        stay = Stay(len(self.stays), live.hold.agent, branch, self._seconds, how, cause, reason, repeat)
        stay.team = live.team.place
        stay.contract = self.state.contract(live, whole=True)
        stay.sees = live.hold.seat.sees
        self._current[branch] = stay
        self.stays.append(stay)
        self.burn.append(self.usage)
        return stay

    def why(self, agent: str) -> list[Stay]:
        """The stays that led to an agent's first time in control, ending with that one."""
        named = [each for each in self.stays if agent in (each.label, each.agent)]
        stay = min(named, key=lambda each: each.label != agent, default=None)
        if stay is None:
            held = dict.fromkeys(each.label for each in self.stays)
            raise SwarmError(f"{agent!r} never held control in run {self.run_id}. {did_you_mean(agent, held)}")
        chain = []
        while stay:
            chain.append(stay)
            stay = stay.cause
        return chain[::-1]

    def edges(self) -> list[tuple[str, str]]:
        """Each transfer, delegation and hand-back, as sender and receiver."""
        return [(stay.sender, stay.label) for stay in self.stays if stay.sender]
