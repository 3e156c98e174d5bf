"""What the events add up to. Only `apply` changes it; everything else reads.

A `State` has teams, a `TeamState` has branches, a `Branch` has a `Hold`, and a hold that is acting has a `Batch`.
Nothing in a hold points back up, so its parts are in no cycle. `gc=False` makes them cheaper to build and to change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from swarm.core.events import (
    Awaited,
    BudgetTold,
    CaughtUp,
    Decided,
    Ended,
    Halted,
    Held,
    Inquiry,
    Origin,
    PeerThread,
    Pending,
    Position,
    RemoteStarted,
    RunStarted,
    Sender,
    Standing,
    Started,
    ToolStarted,
    Why,
    Write,
    WriteState,
)
from swarm.core.formats import Began
from swarm.core.messages import CallResult, Message, Reply
from swarm.core.remote_wire import Question, Report
from swarm.core.roster import ModelCard, Place, Roster, Seat
from swarm.core.state.batch import FIRST_ATTEMPT, Attempts, Batch, Deadline, Decision, ToolSlot
from swarm.core.state.chronicle import Chronicle, Entry
from swarm.core.state.invocation import Invocation
from swarm.core.state.user_state import UserState
from swarm_budgets import NOTHING, Allowance, Cap, Ledger, Spent
from swarm_budgets.limits import lowest
from swarm_contracts import Constraint, Contract, Fact, Log, Said, Status
from swarm_contracts.blocking import ToolUse
from swarm_contracts.facts import may_see


class Failure(NamedTuple):
    """Why a branch cannot go on."""

    status: Status
    reason: str
    of_holder: bool = False  # its model or its own code failed, so another agent may do better
    stopped_by: str | None = None  # the limit at which a remote peer stopped


TranscriptLine = tuple[str | None, bool, str]  # of a transcript: whose it is, whether it is private, and the text


class GrowingRequest(Struct, eq=False, gc=False):
    """The messages that the holder's model is sent, with a running bound on their tokens."""

    messages: list[Message] = []
    recall: bool = False  # something was left out, so the `recall` tool is on offer
    size: int = 0  # in bytes
    extra: int = 0  # tokens that its bytes do not show: attachments and hidden reasoning
    saved: int | None = None  # how far below its bytes the provider counted it
    counted: int = -1  # the size at which the provider's counter was last asked
    budget_told: BudgetTold | None = None  # last, on the run's own branch


@dataclass(slots=True, eq=False)
class Visit:
    """One assignment of a remote peer, from its first exchange to its outcome."""

    id: str
    thread: PeerThread

    # The exchange in hand.
    at_work: bool = False
    rules: tuple[Constraint, ...] = ()  # that it is sent
    unanswered: RemoteStarted | None = None  # it was charged its grant, for want of a report
    given_up: bool = False  # so the peer was asked to cancel

    # What the peer has reported so far.
    number: int = 0
    report: Report | None = None
    breaches: tuple[str, ...] = ()
    used: Spent = NOTHING
    position: int = 0
    facts: set[str] = field(default_factory=set)  # their ids at the peer
    unguarded: list[Fact] = field(default_factory=list)  # the result guard has yet to pass them

    # The decisions that it waits for, by their ids at the peer.
    questions: tuple[Question, ...] = ()
    asked: dict[str, Decision] = field(default_factory=dict)
    approved: set[str] = field(default_factory=set)  # as of its last report
    due: bool = False  # the run was resumed, so the peer is asked again

    @property
    def rulings(self) -> dict[str, Decided]:
        """Those that it has not been told."""
        return {id_: each.made for id_, each in self.asked.items() if each.made}

    def may_have_approved(self) -> set[str]:
        """The tools of which a person may have approved a call."""
        return self.approved | {each.pending.tool for each in self.asked.values() if each.is_yes and each.pending.tool}


class Hold(Struct, eq=False, gc=False):
    """One agent's stay in control."""

    agent: str
    seat: Seat
    by_code: bool  # a function or router replies, not a model
    ledgers: tuple[Ledger, ...]  # every account that its steps are charged to, the run's first

    # What it is shown.
    must_brief: Why | None = "control"  # why it has to be briefed afresh; only the methods below set it
    peers: tuple[str, ...] = ()
    instructions: str | None = None  # from its instruction function
    hidden: tuple[str, ...] = ()  # its tools whose `when` does not hold
    offered: bool = False  # that was asked since its last reply
    instructed: bool = False  # that function was asked in this turn
    carried: str | None = None  # from a summary or the user's carry policy
    request: GrowingRequest = msgspec.field(default_factory=GrowingRequest)
    results: tuple[CallResult, ...] = ()  # what a Python agent gets instead
    warning: str | None = None  # to append before the next call
    warned_of_budget: bool = False
    wrote_early: bool = False  # a write of its was sent back to wait for a look-up
    owes: str | None = None  # that write's tool, until it is called again or the holder is reminded of it
    looked_in_vain: bool = False  # a look-up of its was refused, or failed
    reminded: bool = False  # that its plain answer leaves work open

    # Getting a reply out of it.
    choice: int = 0  # which of its models is in use
    attempts: Attempts = FIRST_ATTEMPT  # at a call of that model
    cuts: int = 0  # replies in a row that were cut off at its model's own cap
    code_steps: int = 0
    strikes: int = 0  # unusable replies in a row
    last_strike: str = ""

    # The intake's calls that its writes need. They share `attempts`.
    reader: int = 0  # which of the intake's models is in use
    heard: tuple[Inquiry, Reply] | None = None  # yet to be recorded

    # What came of its replies.
    batch: Batch | None = None
    invocation: Invocation | None = None  # of its function, until that has returned
    visit: Visit | None = None  # of a remote peer
    returned: tuple[Ended, ...] = ()  # the answers of its latest join
    for_user: tuple[tuple[str, str], ...] = ()  # each `final` task that has completed, and its answer

    @property
    def model(self) -> ModelCard:
        return self.seat.models[self.choice]

    def look_ups(self) -> list[str]:
        """The tools on offer that may give it a value."""
        tools = self.seat.tools.items()
        return [name for name, card in tools if not (card.effect or card.roster or name in self.hidden)]

    def strike(self, told: str) -> None:
        """Nothing could be used of its reply."""
        self.strikes += 1
        self.last_strike = told

    # Its request is made for one seat, one model and one text of instructions. These change them, and so outdate it.

    def take_seat(self, seat: Seat) -> None:
        """The team may have changed while the run was down."""
        if seat != self.seat:
            self.by_code = seat.code and (self.by_code or not seat.models)
            self.seat = seat
            self.choice = 0
            self.instructions = None
            self.instructed = False
            self.outdate()

    def use_model(self, choice: int) -> None:
        """With nothing held against it."""
        if choice != self.choice:
            self.outdate("fallback" if choice else "control")
        self.choice = choice
        self.attempts = FIRST_ATTEMPT
        self.cuts = 0

    def instruct(self, instructions: str) -> None:
        if instructions != self.instructions:
            self.outdate(self.must_brief or "control")
        self.instructions = instructions
        self.instructed = True

    def begin_afresh(self) -> None:
        """For a retry: with its first models, and no strikes."""
        self.use_model(0)
        self.reader = self.strikes = self.code_steps = 0
        self.warned_of_budget = False

    def outdate(self, why: Why = "control") -> None:
        """Its request no longer shows the contract as it should, or has no room left."""
        self.must_brief = why

    def take(self, request: GrowingRequest, peers: tuple[str, ...]) -> None:
        """Its request is up to date."""
        self.must_brief = None
        self.request = request
        self.peers = peers

    def may_see(self, author: str | None, private: bool) -> bool:
        """Whether the holder may see what `author` established."""
        return may_see(self.agent, self.seat.sees, author, private)


@dataclass(slots=True, eq=False)
class Branch:
    """One line of control, and the contract that travels along it."""

    id: str
    team: "TeamState"
    hold: Hold
    parent: "Branch | None" = None  # the branch that delegated to it; None for a team's own
    depth: int = 0  # of delegations, within its team
    shares: tuple[Ledger, ...] = ()  # its fair part of the budget, then those of the branches above it

    # The contract.
    sender: str | None = None
    reason: str = ""
    came_from: list[Sender] = field(default_factory=list)  # nearest last; kept only by a team that recovers
    task: str | None = None
    speaks_to_user: bool = True  # its answer is its team's as it is, and so must have the team's output
    payload: Any = None
    version: int = 1
    builds_on: int | None = None
    facts: list[Fact] = field(default_factory=list)
    inherited: int = 0  # how many of them it began with
    latest: dict[bytes, Fact] = field(default_factory=dict)  # by source, of those added in this run
    older: Sequence[Fact] = ()  # those of earlier turns, which are too many to index at every turn
    remaining: tuple[str, ...] = ()
    numbers: dict[str, int] = field(default_factory=dict)  # of the work that a model was shown; they last the turn
    done: list[str] = field(default_factory=list)
    owed: dict[str, str] = field(default_factory=dict)  # work meant for an agent that has not had control since
    unmet: tuple[str, ...] = ()  # why its latest answer was sent back
    notices: tuple[CallResult, ...] = ()  # results that are no facts, and that no model has read yet
    visits: dict[str, int] = field(default_factory=dict)
    chronicles: dict[str | None, Chronicle] = field(default_factory=dict)  # by reader: a cache

    # For the other carry policies.
    transcript: list[TranscriptLine] = field(default_factory=list)
    inherited_lines: int = 0
    summaries: dict[str | None, tuple[int, str]] = field(default_factory=dict)  # by reader: lines covered, and text

    # Its life.
    busy: int = 0  # steps in flight
    forks: int = 0
    running: int = 0  # delegated branches that have not ended
    failure: Failure | None = None  # only `fail` and `get_over_failure` set it
    failures: dict[str, int] = field(default_factory=dict)  # how often each agent has handed back
    halt: Halted | None = None
    outcome: Ended | None = None

    def fail(self, status: Status, reason: str, *, of_holder: bool = False, stopped_by: str | None = None) -> None:
        """The branch cannot go on. recovery.py says what becomes of it."""
        self.failure = Failure(status, reason, of_holder, stopped_by)

    def get_over_failure(self) -> None:
        """Control has gone back, the branch has been halted for it, or the run is retried."""
        self.failure = None

    def is_codes(self, call: int) -> bool:
        """Whether the author's code made a call of the reply in hand: a Python agent, or a tool that returned it."""
        hold = self.hold
        return call in self.batch.returned_by or (hold.by_code and not hold.seat.remote)

    @property
    def above(self) -> "Branch | None":
        """The branch that delegated to it, or that called its team."""
        if self.parent is None and self.team.call:
            return self.team.call.caller
        return self.parent

    @property
    def batch(self) -> Batch:
        """The calls that are being carried out, of a branch that is known to have some."""
        assert self.hold.batch
        return self.hold.batch

    def tool_slot(self, call: int) -> ToolSlot:
        batch = self.hold.batch
        slot = batch and batch.slots[call]
        assert type(slot) is ToolSlot
        return slot


@dataclass(slots=True)
class Screening:
    """What must still happen before any agent of a team acts."""

    unguarded: list[int] = field(default_factory=list)  # positions among its messages
    unread: list[int] = field(default_factory=list)
    raised: list[int] = field(default_factory=list)  # those for which the guard has raised, and failed a turn
    notes: list[dict[str, Any]] = field(default_factory=list)  # what intake found, yet to be recorded
    being_noted: list[int] = field(default_factory=list)  # the messages that it found that in


@dataclass(slots=True)
class WrapUp:
    """The one model call that words a partial answer."""

    held: Spent = NOTHING  # set aside for it at the start
    text: str | None = None  # None before the call; empty if there are no words to use
    guarded: bool = False


@dataclass(slots=True)
class TeamCall:
    """The call of a team that is another's tool."""

    step: ToolStarted
    caller: Branch
    seconds: float | None  # that it may take
    deadline: Deadline = field(default_factory=Deadline)


@dataclass(slots=True, eq=False)
class TeamState:
    """One team's part in a run: that of the run's own, or of one call of a nested team."""

    roster: Roster
    ledgers: tuple[Ledger, ...]  # the accounts that all its agents are charged to
    root: Branch = field(init=False)
    place: Place = ()
    call: TeamCall | None = None
    caps: dict[str, Ledger] = field(default_factory=dict)  # by agent
    messages: list[Said] = field(default_factory=list)
    facts_before: list[int] = field(default_factory=list)  # for each message, the number of the last fact before it
    path: list[str] = field(default_factory=list)
    screening: Screening | None = None
    read: Position = (0, 0)  # how far a model has read the messages for rules
    refused_input: bool = False
    guards_answer: str | None = None  # what the guard that last refused would have the user told
    veto: str | None = None  # in words, while a reviewer's refusal stands
    exits: dict[str, str] = field(default_factory=dict)  # from an assignment: the caller's agents, described
    wrap_up: WrapUp | None = None
    asked: dict[object, int] = field(default_factory=dict)  # each call or transfer, and `established` when last made
    stale: dict[str, None] = field(default_factory=dict)  # tools that did not run for want of a fresh fact
    writes: "dict[str, dict[str, WriteEntry]]" = field(default_factory=dict)  # that it answers for, by effect and key

    @property
    def request(self) -> str | None:
        """What a nested team was asked."""
        if self.call is None:
            return None
        return str(self.call.step.arguments["request"])

    def calls(self) -> list[TeamCall]:
        """The calls through which a nested team is at work, from its own outwards."""
        if self.call is None:
            return []
        return [self.call, *self.call.caller.team.calls()]

    def standing_effects(self) -> tuple[str, ...]:
        """Those of its writes that are confirmed and not undone."""
        by_effect = self.writes.items()
        return tuple(effect for effect, writes in by_effect if effect and any(w.stands() for w in writes.values()))

    def doubted(self) -> "list[WriteEntry]":
        return [write for writes in self.writes.values() for write in writes.values() if write.doubted]

    def left(self) -> Cap:
        """What it may still use."""
        if len(self.ledgers) == 1:
            return self.ledgers[0].left()
        return lowest([ledger.left() for ledger in self.ledgers])

    def account(self) -> Ledger:
        """One account that has as much left as the tightest of all its own."""
        if len(self.ledgers) == 1:
            return self.ledgers[0]
        by_default = not any(ledger.needs_prices or ledger.short_of_dollars() for ledger in self.ledgers)
        return Ledger(self.left(), spend_is_default=by_default)

    def remove_message(self, position: int) -> None:
        """Contracts that were handed out keep the list as it was."""
        self.messages = self.messages[:position] + self.messages[position + 1 :]
        del self.facts_before[position]
        self.read = min(self.read, (position, 0))

    def end_screening_if_done(self) -> None:
        if self.screening and not (self.screening.unguarded or self.screening.unread or self.screening.notes):
            self.screening = None

    def give_control(self, agent: str) -> Hold:
        seat = self.roster.seats[agent]
        if agent in self.caps:
            return Hold(agent, seat, seat.code, (*self.ledgers, self.caps[agent]))
        return Hold(agent, seat, seat.code, self.ledgers)


class WriteEntry(Struct, eq=False):
    """A row in the run's one table of writes. writes.py has its life."""

    origin: Origin
    key: str  # from here to `team`, the fields of a `Write`
    identity: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    state: WriteState
    value: Any = None
    team: Place = ()
    use: ToolUse | None = None  # as constraints see it
    contract: Contract | None = None  # as it was then, for `confirm` and `undo`
    approved: dict[str, Any] | None = None  # the values that a person was shown, for `confirm` and `undo` too
    calls_a_team: bool = False  # it stands here so that the same request is made once; the team's writes have own rows
    parts: "tuple[WriteEntry, ...]" = ()  # those rows, once the team has returned
    reading_back: bool = False
    withheld: bool = False  # no result guard has passed its value
    settled_late: bool = False  # after the run had ended, so no agent has heard of it
    doubted: bool = False  # it is unknown, and this turn made it or asked for it

    def stands(self) -> bool:
        """A team that has only answered has had no effect."""
        if self.calls_a_team:
            return any(part.stands() for part in self.parts)
        return self.state == "confirmed"

    def public(self) -> Write:
        return Write(self.key, self.identity, self.agent, self.tool, self.arguments, self.state, self.value, self.team)


class Unmade(NamedTuple):
    """Something that was attempted and not done. unmade.py says what takes its place."""

    gap: str
    team: Place
    kind: str  # for a write, its effect
    subject: tuple[str, Any] | None = None  # an argument, and its value
    outcome: str = ""  # of the call
    arguments: dict[str, Any] | None = None
    batch: Batch | None = None  # the reply that it stood in
    tool: str | None = None


@dataclass(slots=True, eq=False)
class Approval:
    """A person's say on one call."""

    decision: Decision
    call: bytes
    team: Place
    payload: Any
    task: str | None
    request: str | None
    identity: str | None


@dataclass(slots=True, eq=False)
class State:
    """A run."""

    start: RunStarted
    team: TeamState
    root: Branch  # that team's own
    roster: Roster  # and its roster
    ledger: Ledger
    now: float
    live: dict[str, Branch]
    user_state: UserState
    old: Began
    constraints: tuple[Constraint, ...] = ()
    tallies: dict[Constraint, dict[str, Decimal]] = field(default_factory=dict)  # for `total` and `times`
    teams: dict[str, TeamState] = field(default_factory=dict)  # every nested team, by the id of its branch

    # Steps.
    steps: int = 0
    open: dict[int, Started] = field(default_factory=dict)  # in flight
    lost: list[int] = field(default_factory=list)  # of those, the ones that are given up
    timers_rest: bool = False  # deadlines are not timed again until some other step starts
    calling: dict[int, TeamState] = field(default_factory=dict)  # the steps that a nested team is at work on

    # Counters.
    versions: int = 1
    fact_count: int = 0
    established: int = 0  # goes up with everything new that the run learns
    held_back: Spent = NOTHING  # charged for wrap-up calls and the returns of branches, but not used yet

    # Writes.
    writes: dict[str, WriteEntry] = field(default_factory=dict)  # by key
    alike: dict[str, list[WriteEntry]] = field(default_factory=dict)  # by identity, oldest first
    confirmed: dict[str, WriteEntry] = field(default_factory=dict)  # in the order in which they were confirmed
    doubts: dict[str, WriteEntry] = field(default_factory=dict)  # those that are unknown
    past: dict[str, WriteEntry] = field(default_factory=dict)  # the keyed writes of other turns, by key
    last_write: WriteEntry | None = None
    to_give_back: list[str] = field(default_factory=list)  # the keys of those that an allowance counts in vain
    giving_back: list[str] = field(default_factory=list)
    spoiled: dict[str, float] = field(default_factory=dict)  # by read tool: when a write that required it last ended
    unmade: list[Unmade] = field(default_factory=list)
    named_doubts: dict[str, str] = field(default_factory=dict)  # as in `Ended`, for all its final outcomes
    undoing: dict[str, str | None] | None = None  # keys that were tried, and why each was not undone

    # People.
    decisions: dict[str, Decision] = field(default_factory=dict)  # by id
    approvals: list[Approval] = field(default_factory=list)  # that are not used up or withdrawn
    last_ruling: float = 0.0  # when a person last decided or settled something

    # The user's say on their own rules.
    held: list[Held] = field(default_factory=list)
    agreed: set[str] = field(default_factory=set)  # calls that an earlier turn held back, until they are made
    inquired: set[Inquiry] = field(default_factory=set)  # the searches for a value that have been made

    # Remote peers, and the run of which this one is a remote peer.
    threads: dict[str, PeerThread] = field(default_factory=dict)  # by agent
    forsaken: list[tuple[Place, str]] = field(default_factory=list)  # each peer and visit that was halted as it waited
    breaches: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by the prefix of the peer's keys
    exchange: int = 0
    lapsed: bool = False  # it has paused or was interrupted, and with that its grant is over
    lent: tuple[Constraint, ...] = ()  # the constraints that came with the terms
    own_budget: Cap = field(default_factory=Cap)  # before the grant lowered it

    # Other runs.
    given_afresh: tuple[Constraint, ...] = ()  # the caller's rules that last until it gives them afresh again
    used_by_others: Spent = NOTHING  # the conversation's other turns
    awaited: tuple[Awaited, ...] = ()
    caught_up: CaughtUp | None = None
    last_at_work: str | None = None  # as in `Standing`, if it had ended when it caught up
    followed: bool = False
    overtaken: bool = False  # as of its latest resumption
    allowances: tuple[Allowance, ...] = ()
    allowances_at: float = 0.0

    # What providers' counts have shown of our bounds.
    excess: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: input and output past them
    markup: dict[str, Decimal] = field(default_factory=dict)  # by model: how many times its price it has billed
    prefixes: dict[object, tuple[int, str]] = field(default_factory=dict)  # an earlier briefing, and its `saved`

    preambles: set[object] = field(default_factory=set)  # the keys of those that the trace holds
    rule_lines: tuple[tuple[Constraint, ...], list[str]] = ((), [])  # rendered rules: a cache
    lines: dict[str, Entry] = field(default_factory=dict)  # rendered facts: a cache
    ended: Ended | None = None  # the run rests, for good or for a decision
    closed: Ended | None = None  # the latest final outcome, which undoing or settling a write may revise

    def team_on(self, branch: str) -> TeamState:
        """The team that works on a branch, or did."""
        if not self.teams:
            return self.team
        while branch and branch not in self.teams:
            branch = branch.rpartition(".")[0]
        return self.teams.get(branch, self.team)

    def place_of(self, step: Started) -> Place:
        """The team whose agent or tool a step belongs to. A write is read back and undone by its own tool."""
        if type(step) is ToolStarted and step.key and step.mode != "run":
            return self.writes[step.key].team
        return self.team_on(step.branch).place if self.teams else ()

    def rules_for(self, branch: Branch) -> tuple[Constraint, ...]:
        """All the constraints, but for those of a nested team that the branch is not in."""
        if not self.roster.nests_rules:
            return self.constraints
        return tuple(rule for rule in self.constraints if rule.within == branch.team.place[: len(rule.within)])

    def vetoes_for(self, branch: Branch) -> tuple[str, ...]:
        """Those that stand in the branch's team, or in one that called it."""
        teams = (branch.team, *(call.caller.team for call in branch.team.calls()))
        return tuple(team.veto for team in teams if team.veto and not self.roster.old.writes_under_a_veto)

    def revise(self, **changes: Any) -> None:
        """Have the outcome of a run that has ended named again, with these changes."""
        assert self.closed
        self.closed = replace(self.closed, **changes)
        self.ended = None

    def made(self, write: WriteEntry) -> bool:
        """Whether a write is this run's own, and not one that an earlier turn handed on."""
        return write.origin.run_id == self.start.run_id

    def standing(self) -> Standing:
        """What the caller has given for the whole conversation."""
        start = self.start
        given = Standing(start.turn, start.context, start.conversation_budget, caller=start.caller)
        if self.caught_up:
            given = self.caught_up.standing
        last = start.run_id if self.last_at_work is None else self.last_at_work
        return replace(given, allowances=self.allowances, allowances_at=self.allowances_at, last_at_work=last)

    def draw_on(self, allowances: tuple[Allowance, ...], stated_at: float) -> None:
        self.allowances = allowances
        self.allowances_at = stated_at

    def limits_spend(self, branch: Branch) -> bool:
        """Whether any of a branch's accounts, or any allowance, has a limit in dollars. The default's is none."""
        for ledger in branch.hold.ledgers:
            if not ledger.spend_is_default and ledger.cap.spend is not None:
                return True
        return bool(self.allowances) and any(allowance.spend is not None for allowance in self.allowances)

    def used(self) -> Spent:
        """What the run has spent, with the reservations of steps in flight."""
        if self.held_back == NOTHING:
            return self.ledger.used()
        return self.ledger.used() - self.held_back

    def seconds_left(self) -> float:
        """Until the deadline, as of the latest event. Undoing an ended run has none."""
        limit = self.ledger.cap.seconds
        if limit is None or self.closed:
            return math.inf
        return limit - self.ledger.seconds

    def used_so_far(self) -> Spent:
        """Without the reservations of steps in flight."""
        used = self.used()
        for step in self.open.values():
            used -= step.reserved
        return used

    def used_and_left(self) -> tuple[Spent, Cap]:
        """The same, and what it leaves."""
        used = self.used_so_far()
        return used, Ledger.after(used, self.ledger.cap).left()

    def doubted(self) -> list[WriteEntry]:
        """The unknown writes that this turn answers for."""
        return [write for write in self.writes.values() if write.doubted]

    def to_settle(self) -> list[WriteEntry]:
        """The unknown writes that a person settles on this run. Later turns carry them too, but look them up here."""
        return [write for write in self.writes.values() if write.state == "unknown" and self.made(write)]

    def may_have_effect(self, step: Started) -> bool:
        """Whether cutting this step off would leave a write's outcome unknown."""
        if not isinstance(step, ToolStarted):
            return False
        card = self.team_on(step.branch).roster.card(step.agent, step.tool)
        return bool(step.key) or (step.mode == "run" and self.roster.is_undeclared(card))

    @property
    def decided(self) -> dict[str, bool | str]:
        """The answers so far, by id."""
        return {id_: each.made.answer for id_, each in self.decisions.items() if each.made}

    def pending(self) -> list[Pending]:
        """The decisions that the run waits for."""
        if self.root.halt or (self.ended and not self.ended.paused):
            return []
        asked = [approval.decision for approval in self.approvals]
        for branch in self.live.values():
            hold = branch.hold
            if hold.batch and hold.batch.fan and hold.batch.fan.asked:
                asked.append(hold.batch.fan.asked)
            asked += hold.visit.asked.values() if hold.visit else ()
        return [each.pending for each in asked if each.made is None]

    def contract(self, branch: Branch, *, whole: bool = False) -> Contract:
        """The branch's contract: `whole`, or with only the facts that its holder may see."""
        hold = branch.hold
        facts = branch.facts
        if not whole and branch.team.roster.withholds:
            facts = [fact for fact in facts if hold.may_see(fact.agent, fact.private)]
        return Contract(
            version=branch.version,
            builds_on=branch.builds_on,
            owner=hold.agent,
            sender=branch.sender,
            reason=branch.reason,
            task=branch.task,
            messages=Log(branch.team.messages),
            facts=Log(facts),
            constraints=self.constraints if whole else self.rules_for(branch),
            remaining=branch.remaining,
            done=Log(branch.done),
            budget=branch.team.left(),
            done_when=branch.team.roster.done_when,
            payload=branch.payload,
            effects=branch.team.standing_effects(),
        )
