"""What the events add up to. Only `apply` changes it; everything else reads."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from swarm.core.events import CodeFinished, Decided, Ended, Halted, Pending, RunStarted, Started, Why, Write
from swarm.core.messages import Call, CallResult, Message
from swarm.core.roster import Roster, Seat
from swarm_budgets import NOTHING, Cap, Ledger, Spent
from swarm_contracts import Attachment, Constraint, Contract, Fact, Log, Said, Status

Line = tuple[str | None, bool, str]  # of a transcript: whose it is, whether it is private, and the text


class Recent(NamedTuple):
    """The latest messages, rendered; whether something was left to `recall`; and their files."""

    text: str
    cut: bool
    attachments: tuple[Attachment, ...]


@dataclass(slots=True)
class Slot:
    """One call of the reply that is being carried out."""

    index: int
    call: Call
    arguments: dict[str, Any]
    typed: Any = None  # a builtin's arguments
    problem: str | None = None
    unnoted: bool = False  # it adds to the contract, and that is not recorded yet
    notice: str = ""  # what was wrong with those additions
    check: CodeFinished | None = None
    busy: bool = False
    attempts: int = 0
    backoff: float | None = None
    stale: str | None = None
    refreshed: tuple[str, ...] = ()
    write: str | None = None  # the key of the write that it made
    children: "tuple[Branch, ...]" = ()  # a delegation's attempts
    again: bool = False  # a veto asks for another
    result: CallResult | None = None
    fact: str | None = None  # the id of its result


@dataclass(slots=True)
class Fan:
    """The delegations of one reply, between fork and join."""

    timer: int | None = None
    late: bool = False
    rounds: int = 0
    feedback: str = ""
    winners: dict[str, str | None] | None = None
    asked: Pending | None = None


@dataclass(slots=True)
class Hold:
    """One agent's stay in control."""

    agent: str
    seat: Seat
    by_code: bool
    briefed: bool = False
    rebrief: Why | None = None  # why the request must be rendered afresh, if it must
    peers: tuple[str, ...] = ()
    recall: bool = False
    instructions: str | None = None  # from a function
    instructed: bool = False
    carried: str | None = None  # from a summary or the user's carry policy
    thread: list[Message] = field(default_factory=list)
    size: int = 0  # of the thread, in bytes
    extra: int = 0  # tokens that its bytes do not show: attachments and hidden reasoning
    saved: int | None = None  # how far below its bytes the provider counted the request
    counted: int = -1  # the size at which the provider's counter was last asked
    slots: list[Slot] = field(default_factory=list)
    fan: Fan | None = None
    unreadable: bool = False  # the reply may hold a constraint that could not be read
    results: tuple[CallResult, ...] = ()  # for a Python agent
    answers: tuple[Ended, ...] = ()  # of the latest join
    steps: int = 0
    strikes: int = 0
    trouble: str = ""  # the latest strike
    warning: str | None = None  # to append before the next call
    doom: tuple[Status, str] | None = None  # why the branch cannot go on
    attempts: int = 0
    backoff: float | None = None
    choice: int = 0
    warned: bool = False


@dataclass(slots=True, eq=False)
class Branch:
    """One line of control. A run has one, and one more for each delegation."""

    id: str
    hold: Hold
    parent: "Branch | None" = None
    share: Ledger | None = None  # its fair part of the budget
    sender: str | None = None
    reason: str = ""
    task: str | None = None
    payload: Any = None
    version: int = 1
    builds_on: int | None = None
    facts: list[Fact] = field(default_factory=list)
    inherited: int = 0
    latest: dict[bytes, Fact] = field(default_factory=dict)  # by source
    remaining: tuple[str, ...] = ()
    done: list[str] = field(default_factory=list)
    owed: dict[str, str] = field(default_factory=dict)  # work meant for an agent that has not had control since
    visits: dict[str, int] = field(default_factory=dict)
    transcript: list[Line] = field(default_factory=list)
    told: int = 0  # lines of it that were inherited
    summary: tuple[int, str] = (0, "")  # how many lines it covers
    notices: tuple[CallResult, ...] = ()  # answers that are no facts, and that no model has read yet
    unmet: tuple[str, ...] = ()
    busy: int = 0
    forks: int = 0
    running: int = 0  # children that have not ended
    halt: Halted | None = None
    outcome: Ended | None = None


@dataclass(slots=True)
class Approval:
    pending: Pending
    branch: str
    decision: Decided | None = None


@dataclass(slots=True, eq=False)
class State:
    """A run."""

    start: RunStarted
    roster: Roster
    ledger: Ledger
    root: Branch
    now: float
    live: dict[str, Branch]
    caps: dict[str, Ledger] = field(default_factory=dict)
    aside: Spent = NOTHING  # held for the wrap-up call
    wrap_up: str | None = None  # the model's words; empty if there are none to use
    wrap_up_checked: bool = False
    opening: tuple[str, ...] = ()  # what must happen before any agent acts
    intake_notes: list[dict[str, Any]] = field(default_factory=list)
    refused_input: bool = False
    messages: list[Said] = field(default_factory=list)
    constraints: tuple[Constraint, ...] = ()
    path: list[str] = field(default_factory=list)
    steps: int = 0
    open: dict[int, Started] = field(default_factory=dict)
    lost: list[int] = field(default_factory=list)
    versions: int = 1
    fact_count: int = 0
    established: int = 0  # goes up with everything new that the run learns
    asked: dict[Any, int] = field(default_factory=dict)  # each call or transfer, and `established` when last made
    writes: dict[str, Write] = field(default_factory=dict)
    write_keys: dict[str, str] = field(default_factory=dict)  # the latest key of each identity
    confirmed: list[str] = field(default_factory=list)  # keys, in order
    doubted: set[str] = field(default_factory=set)  # unknown writes that this turn made or asked for
    approvals: dict[bytes, Approval] = field(default_factory=dict)
    approval_count: int = 0
    last_ruling: float = 0.0  # when a person last decided or settled something
    decided: dict[str, bool | str] = field(default_factory=dict)
    stale: dict[str, str] = field(default_factory=dict)  # tools that did not run for want of a fresh fact
    undoing: dict[str, str | None] | None = None  # keys that were tried, and why each was not undone
    excess: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: input and output past our bounds
    prefixes: dict[Any, tuple[int, str]] = field(default_factory=dict)  # an earlier briefing, and its `saved`
    lines: dict[str, tuple[str, int, bool]] = field(default_factory=dict)  # rendered facts: a cache
    recent: Recent | None = None  # another
    ended: Ended | None = None
    closed: Ended | None = None  # the latest final outcome, which undoing or settling a write may revise

    def ledgers(self, agent: str) -> tuple[Ledger, ...]:
        """The accounts that limit this agent."""
        return (self.ledger, self.caps[agent]) if agent in self.caps else (self.ledger,)

    def used(self) -> Spent:
        """What the run has spent, with the reservations of steps in flight."""
        used = self.ledger.used()
        if self.aside is NOTHING and len(self.live) < 2:
            return used
        return replace(
            used,
            hops=used.hops - max(0, len(self.live) - 1),  # each branch holds a hop for its return
            calls=used.calls - self.aside.calls,
            tokens=used.tokens - self.aside.tokens,
            spend=used.spend - self.aside.spend,
        )

    def seconds_left(self) -> float:
        """Until the deadline, as of the latest event. Undoing an ended run has none."""
        limit = self.ledger.cap.seconds
        return math.inf if limit is None or self.closed else limit - self.ledger.seconds

    def settled(self) -> tuple[Spent, Cap]:
        """What is spent and what is left, leaving out the reservations of steps in flight."""
        ledger = Ledger(self.ledger.cap)
        ledger.charge(self.used())
        ledger.seconds = self.ledger.seconds
        for step in self.open.values():
            ledger.settle(getattr(step, "reserved", NOTHING), NOTHING)
        return ledger.used(), ledger.left()

    def pending(self) -> list[Pending]:
        """The decisions that the run waits for."""
        if self.root.halt or (self.ended and not self.ended.paused):
            return []
        waiting = [approval.pending for approval in self.approvals.values() if approval.decision is None]
        fans = (branch.hold.fan for branch in self.live.values())
        return waiting + [fan.asked for fan in fans if fan and fan.asked and fan.winners is None]

    def contract(self, branch: Branch, *, whole: bool = False) -> Contract:
        """The branch's contract: `whole`, or with only the facts that its holder may see."""
        hold, facts = branch.hold, branch.facts
        if not whole and (hold.seat.sees is not None or self.has_secrets()):
            facts = [fact for fact in facts if visible(hold, fact.agent, fact.private)]
        return Contract(
            version=branch.version,
            builds_on=branch.builds_on,
            owner=hold.agent,
            sender=branch.sender,
            reason=branch.reason,
            task=branch.task,
            messages=Log(self.messages),
            facts=Log(facts),
            constraints=self.constraints,
            remaining=branch.remaining,
            done=Log(branch.done),
            budget=self.ledger.left(),
            done_when=self.roster.done_when,
            payload=branch.payload,
        )

    def latest_write(self, slot: Slot) -> Write | None:
        """The write that this call asks for, if it was asked for before."""
        identity = slot.check.value["identity"] if slot.check and slot.check.verdict == "ok" else None
        return self.writes[self.write_keys[identity]] if identity in self.write_keys else None

    def has_secrets(self) -> bool:
        return any(card.private for seat in self.roster.seats.values() for card in seat.tools.values())


def visible(hold: Hold, author: str | None, private: bool) -> bool:
    """Whether the holder may see what `author` established."""
    if author is None or author == hold.agent:
        return True
    return not private and (hold.seat.sees is None or author in hold.seat.sees)


def take_control(roster: Roster, agent: str) -> Hold:
    seat = roster.seats[agent]
    return Hold(agent, seat, seat.code)
