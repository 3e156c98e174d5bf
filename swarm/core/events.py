"""Everything that can happen in a run. These are the trace, the stream and the journal.

The names and fields here are a stored format: add to them with defaults, and raise `FORMAT` for anything else.
"""

import re
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from swarm.core.messages import Call, Message, Purpose, Reply, ToolSpec
from swarm.core.remote_wire import Assignment, Report, Terms
from swarm.core.roster import Place, Roster
from swarm_budgets import NOTHING, Allowance, Cap, Spent
from swarm_budgets.money import ZERO
from swarm_contracts import Attachment, Constraint, Contract, Fact, Said, Status

FORMAT = 4
ROOT = "0"


class Part(Struct, frozen=True, omit_defaults=True):
    """A piece of an event."""


WriteState = Literal["submitted", "confirmed", "failed", "unknown", "undone"]


class Write(Part, frozen=True):
    """A call of a tool that has an effect, or may have had one. `key` is the tool's idempotency key."""

    key: str
    identity: str  # shared by the same write asked for again
    agent: str
    tool: str
    arguments: dict[str, Any]
    state: WriteState
    value: Any = None
    team: Place = ()  # for a write of a nested team: the agents and tools through which that team was called


class Origin(Part, frozen=True):
    """Where a write was made."""

    run_id: str
    payload: Any = None
    task: str | None = None
    read: dict[str, str] | None = None  # a digest of each part of its context that it read; None if nobody knows
    via: tuple[str, ...] = ()  # the identities of the calls of nested teams within which it was made
    keyed: bool = False  # its identity comes from a key
    unseen: bool = False  # the tool returned, and `confirm` has not found the write yet


class Pending(Part, frozen=True):
    """A decision that a run waits for: an approval of a call, or a choice among `options`, keyed by agent."""

    id: str
    agent: str
    tool: str | None = None
    arguments: dict[str, Any] = {}
    options: dict[str, Any] = {}
    expires_at: float | None = None
    payload: Any = None  # the agent's, if the tool can read it
    constraints: tuple[str, ...] = ()  # the rules that the call would break unless it is approved
    derived: dict[str, Any] = {}  # what the tool derives from the arguments
    team: Place = ()  # as in `Write`
    elsewhere: bool = False  # `agent` is a remote peer, and someone at its server decides
    sources: dict[str, str] = {}  # where each argument came from that a rule wants from a source


class BudgetTold(Part, frozen=True):
    """The run's account, when a model was told what is left of it."""

    cap: Cap
    used: Spent
    with_dollars: bool = False


class Thread(Part, frozen=True):
    """The holder's request so far, kept between turns so that it goes on growing at the end."""

    messages: tuple[Message, ...]
    digest: str
    instructions: str | None
    peers: tuple[str, ...]
    recall: bool
    size: int
    extra: int
    saved: int | None
    budget_told: BudgetTold | None = None


class Sender(Part, frozen=True):
    """An agent that handed control on, with the payload that it had."""

    agent: str
    payload: Any = None


class PeerThread(Part, frozen=True):
    """A remote peer's own ids for its conversation with this one, and for its latest task."""

    context: str = ""
    task: str = ""


class Prompt(Part, frozen=True):
    """What user code asked a model, from within the step `within`. Of a request that is no text, only a digest."""

    within: int
    id: str
    instructions: str
    text: str
    digest: str = ""


Position = tuple[int, int]  # in a conversation: a message, and a character of it


class Inquiry(Part, frozen=True):
    """What the intake is asked about the messages of the team on the branch `team`, from `start` up to `end`."""

    job: Literal["read", "review", "value"]
    team: str = ROOT
    start: Position = (0, 0)
    end: Position = (0, 0)
    rule: Constraint | None = None  # to review, or to find the value of
    choices: tuple[str, ...] = ()  # for that value


class Held(Part, frozen=True):
    """A call that the user's words stand against, and which they will be asked about."""

    rule: str
    tool: str
    call: str  # a digest of what they would agree to
    shown: dict[str, Any] = {}
    waits: bool = False  # they wanted to be asked, so the work is not over


class Preamble(Part, frozen=True):
    """What stands before the messages of a request. Folding cannot tell it, as it comes from the team's code."""

    instructions: str
    tools: tuple[ToolSpec, ...] = ()


class Change(Part, frozen=True):
    """What a step did to `ctx.state`. `put` and `added` are nested as the state is."""

    seen: int = 0  # how many of the run's edits had been made when the step began
    put: dict[str, Any] = {}
    added: dict[str, Any] = {}  # to the ends of lists
    removed: tuple[tuple[str, ...], ...] = ()
    problem: str | None = None  # why it cannot be kept


class Shortage(Part, frozen=True):
    """An allowance has too little of one limit left for a step."""

    allowance: Allowance
    limit: str
    left: Cap


class Awaited(Part, frozen=True):
    """A call of an earlier turn that is held up until a person decides."""

    run_id: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    identity: str | None = None
    expires_at: float | None = None
    team: Place = ()
    context: str | None = None  # a digest, if the call may take its subject from there
    seen: int = 0  # how many events its run had, if that is known. Until it has more, the call waits as it did.


class LeftUndone(Part, frozen=True):
    """A write that was not made in a turn that ended with a question. It is a gap of the turn that answers."""

    gap: str
    kind: str
    subject: tuple[str, Any] | None = None


class Standing(Part, frozen=True):
    """What the caller gave once, and later turns inherit."""

    turns: int = 0
    context: Any = None
    conversation_budget: Cap | None = None
    allowances: tuple[Allowance, ...] = ()
    allowances_at: float = 0.0
    last_at_work: str = ""  # the run whose agents acted last; one that is only undone or given a rule is not at work
    caller: str | None = None


class Earlier(Part, frozen=True):
    """What a turn takes over from the turns before it."""

    conversation: str
    contract: Contract
    used: Spent = NOTHING
    thread: Thread | None = None
    owed: dict[str, str] = {}
    unknown: tuple[Write, ...] = ()
    transcript: tuple[tuple[str | None, bool, str], ...] = ()
    settled: tuple[Write, ...] = ()  # unknown when the agents last heard of them, and settled by a person since
    origins: dict[str, Origin] = {}  # of both kinds of write, by key
    unguarded: tuple[int, ...] = ()  # the positions of the user's messages that the input guard has not passed
    unread: tuple[int, ...] = ()  # and of those that an intake function has not read
    raised: tuple[int, ...] = ()  # of the unguarded, those for which the guard has raised
    read: int = 0  # how many messages a model has read for rules
    facts_before: tuple[int, ...] = ()  # for each message, the number of the last fact before it
    undone: tuple[LeftUndone, ...] = ()
    keyed: tuple[Write, ...] = ()  # confirmed, and never to be made again
    tallies: dict[int, dict[str, Decimal]] = {}  # by a constraint's position: the writes that count towards it
    threads: dict[str, PeerThread] = {}  # by remote peer
    lent: tuple[Constraint, ...] = ()  # the constraints that came with an assignment
    given_afresh: tuple[Constraint, ...] = ()  # the caller's, until it gives its rules afresh again
    senders: tuple[Sender, ...] = ()  # to whom control would go back, nearest first
    holder_failed: bool = False
    state: dict[str, Any] = {}
    fact_count: int = 0  # facts of branches that wait are numbered, and not in the contract yet
    awaited: tuple[Awaited, ...] = ()
    taken_back: tuple[Write, ...] = ()  # made by the turns whose place this one takes; `origins` has these too
    same_request: tuple[str, ...] = ()  # the keys of those that were made for the very message that it has
    spoiled: dict[str, float] = {}  # by read tool: when a write that required it last ended, in any team


def _tag(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, frozen=True, omit_defaults=True, kw_only=True, tag=_tag, gc=False):
    """One thing that happened, `at` seconds since the epoch, on a branch. The run's own branch is "0".

    Events hold plain data and so form no cycle. Hiding them from the collector keeps a busy process quick.
    """

    at: float = 0.0
    branch: str
    idle: float = 0.0  # of the time since the event before, what went on waiting for a worker; it is free

    @property
    def type(self) -> str:
        """The event's name in a trace, such as "tool_started"."""
        return str(self.__struct_config__.tag)


# From the caller.


class RunStarted(Event, frozen=True):
    format: int
    run_id: str
    roster: Roster
    budget: Cap
    said: Said
    constraints: tuple[Constraint, ...] = ()
    lifted: tuple[str, ...] = ()
    context: Any = None
    earlier: Earlier | None = None
    conversation_budget: Cap | None = None
    assignment: Assignment | None = None  # from the run of which this one is a remote peer
    conversation: str | None = None  # the caller's name for it
    afresh: bool = False  # `constraints` and `context` are all that the caller has now
    turn: int = 0  # its place there, from 1; 0 if it was cancelled before its turn came
    state: dict[str, Any] = {}  # keys that the caller sets in `ctx.state`
    allowances: tuple[Allowance, ...] = ()
    allowances_at: float = 0.0  # when the caller stated their limits; the newest statement holds for all runs
    spend_is_default: bool = False  # the budget's limit in dollars covers only what has a known price
    conversation_keeps: tuple[str, ...] = ()  # while it is queued: the limits that `conversation_budget` does not name
    caller: str | None = None  # whom it is for, by the application's name for them
    instead_of: str | None = None  # the turn whose place it takes, and that of all that came after
    request_id: str | None = None  # the caller's name for the request that began it


class Resumed(Event, frozen=True):
    """A process took the run up. Steps that were in flight are lost; `roster` is set if the team has changed."""

    roster: Roster | None = None
    constraints: tuple[Constraint, ...] = ()
    terms: Terms | None = None  # for a run that has an assignment
    withdrawn: bool = False  # it had ended in a question, and the caller cancels instead of replying
    afresh: bool = False  # `constraints` are all that the caller has now
    cancelled_by: str | None = None  # who had asked for the cancellation that its driver carried out
    overtaken: bool = False  # it was interrupted, and later messages wait behind it
    followed: bool = False  # a later turn may have done its work, so its agents must not act again


class Decided(Event, frozen=True):
    id: str
    answer: bool | str
    by: str | None = None
    reason: str = ""  # for a denial


class WriteSettled(Event, frozen=True):
    """A person found out whether an unknown write happened."""

    key: str
    happened: bool
    by: str | None = None


class UndoAsked(Event, frozen=True):
    pass


class Retried(Event, frozen=True):
    """The caller had a run that had ended go on, under this budget if it is a new one."""

    budget: Cap | None = None
    allowances: tuple[Allowance, ...] | None = None
    spend_is_default: bool = False  # of that budget


class CaughtUp(Event, frozen=True):
    """The conversation went on while the run rested. It takes over what the later turns have left."""

    earlier: Earlier
    standing: Standing


FromCaller = Resumed | Decided | WriteSettled | UndoAsked | Retried | CaughtUp  # the time before one of these is free


# Steps. Each is kept before its I/O begins, and has one finishing event.


class Started(Event, frozen=True):
    step: int
    agent: str

    @property
    def reserved(self) -> Spent:
        """What is set aside for the step while it is in flight. The kinds that cost anything have it as a field."""
        return NOTHING

    @property
    def within(self) -> int | None:
        """The step whose code performs this one, so that no engine does."""
        return None


class Finished(Event, frozen=True):
    step: int

    @property
    def charged(self) -> Spent | None:
        """What its step is charged. The kinds that reserve anything have it as a field."""
        return None


class ModelStarted(Started, frozen=True):
    model: str
    input_bound: int
    max_output: int
    reserved: Spent
    purpose: Purpose = "turn"
    choice: int = 0  # above 0 for a fallback model
    prompt: Prompt | None = None  # for a call that user code makes
    inquiry: Inquiry | None = None  # for the intake

    @property
    def within(self) -> int | None:
        return self.prompt.within if self.prompt else None


class ModelFinished(Finished, frozen=True):
    charged: Spent
    reply: Reply | None = None
    error: str | None = None
    retry_after: float | None = None  # None if another attempt is pointless
    overrun: int = 0  # tokens reported above the reservation
    overspent: Decimal = ZERO  # dollars billed above it
    interrupted: bool = False  # the run gave it up, so it counts as no failure of the model
    declined: Shortage | None = None  # it was not sent
    preamble: Preamble | None = None  # that it was sent, unless an earlier call of the run has recorded the same


ToolMode = Literal["run", "refresh", "confirm", "undo"]
ToolOutcome = Literal["ok", "invalid", "refused", "blocked", "failed", "broke", "unknown"]


class ToolStarted(Started, frozen=True):
    tool: str
    arguments: dict[str, Any]
    call: int | None = None  # its place in the reply
    key: str | None = None  # of a write
    identity: str | None = None
    mode: ToolMode = "run"
    repeat: bool = False
    reserved: Spent = NOTHING
    child: str | None = None  # for a nested team, the branch on which it works
    sources: dict[str, str] = {}  # as in `Pending`


class ToolFinished(Finished, frozen=True):
    """The tool gave a value ("ok"), did not run ("invalid", "refused", "blocked"), said no ("failed"),
    hit a fault that may pass ("broke"), or may have written ("unknown")."""

    outcome: ToolOutcome
    value: Any = None
    error: str | None = None
    charged: Spent = NOTHING
    constraints: tuple[Constraint, ...] = ()  # in format 1, those that a nested team recorded
    read: tuple[str, ...] | None = None  # the parts of its context that a write read
    attachments: tuple[Attachment, ...] = ()
    moves: tuple[Call, ...] = ()  # that the tool returned in place of a value
    interrupted: bool = False
    declined: Shortage | None = None  # it was not sent
    changed: Change | None = None


Job = Literal[
    "input", "intake", "instructions", "carry", "agent", "count", "tool", "route", "answer", "resolve", "wrap_up",
    "offer", "result", "report", "give_back",
]  # fmt: skip
Verdict = Literal["ok", "retry", "turn_back", "reject", "error", "lost"]


class CodeStarted(Started, frozen=True):
    job: Job
    call: int | None = None


class CallChecked(Part, frozen=True):
    """The `value` of the job "tool", for a call whose arguments are valid and that no guard refused."""

    identity: str | None  # of a write
    approval: bool
    values: dict[str, Any] | None = None  # the validated arguments, if they differ from those given
    derived: dict[str, Any] = {}
    keyed: bool = False  # its identity comes from a key, which is all that counts then
    bare: bool = False  # it is a write with no arguments


class CodeFinished(Finished, frozen=True):
    verdict: Verdict
    value: Any = None
    reason: str = ""
    reply: Reply | None = None
    changed: Change | None = None
    awaits: bool = False  # a Python agent has not returned, and waits for the results of these calls
    kept: tuple[Call, ...] = ()  # calls of its model that it has not passed on
    is_partial: bool = False  # some of those stood in the same reply as these


class RemoteStarted(Started, frozen=True):
    """Exchange `number` of the visit `id` to a remote peer. `again` repeats one whose grant is charged already."""

    id: str
    grant: Cap
    reserved: Spent
    number: int = 1
    again: bool = False

    @property
    def granted(self) -> Spent:
        """All that the grant lets the peer use. A plain agent has none."""
        grant = self.grant
        amount = Spent(calls=grant.calls or 0, tokens=grant.tokens or 0, spend=grant.spend or NOTHING.spend)
        return amount + Spent(hops=grant.hops or 0, repeats=grant.repeats or 0)


class RemoteFinished(Finished, frozen=True):
    """The peer's report and its own events, or why there are none. A repeated exchange may be charged below zero."""

    charged: Spent
    report: Report | None = None
    events: "tuple[AnyEvent, ...]" = ()
    thread: PeerThread = PeerThread()
    breaches: tuple[str, ...] = ()  # of its grant or the constraints
    error: str | None = None
    sent: bool = True  # the peer may have begun
    interrupted: bool = False
    declined: Shortage | None = None


class WaitStarted(Started, frozen=True):
    seconds: float
    why: Literal["backoff", "join", "team"]
    call: int | None = None


class WaitFinished(Finished, frozen=True):
    elapsed: bool = True


# Decisions.


Why = Literal["control", "room", "fallback", "unsure"]


class Briefed(Event, frozen=True):
    """The holder's request was rendered afresh, with these peers on offer."""

    agent: str
    peers: tuple[str, ...] = ()
    why: Why = "control"


class Noted(Event, frozen=True):
    """What one call adds to the contract. It holds whatever else becomes of that call."""

    agent: str
    call: int | None = None
    constraints: tuple[Constraint, ...] = ()
    lifted: tuple[tuple[str, str], ...] = ()  # each constraint, with the user's words that lift it
    facts: tuple[Fact, ...] = ()
    remaining: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    unreadable: bool = False
    restated: tuple[str, ...] = ()  # constraints that held already
    agreed: tuple[tuple[str, str], ...] = ()  # each call that was held back, with the user's words that allow it


Answer = Literal[
    "ok",
    "duplicate",
    "invalid",
    "refused",
    "blocked",
    "denied",
    "stale",
    "unknown",
    "skipped",
    "sent_back",
    "undecided",
    "withheld",
    "early",
    "reminded",
]


class Answered(Event, frozen=True):
    """The runtime answered a call itself: a refused transfer, a blocked tool, a note."""

    agent: str
    call: int
    tool: str
    outcome: Answer
    text: str
    to: str | None = None
    gaps: tuple[str, ...] = ()
    repeat: bool = False
    key: str | None = None  # of the write that it would have repeated
    held: Held | None = None


class Warned(Event, frozen=True):
    agent: str
    text: str
    falls_back: bool = False  # its model was cut off too often, and the next one takes over


class Transferred(Event, frozen=True):
    sender: str
    to: str
    reason: str = ""
    payload: Any = None
    repeat: bool = False
    owed: dict[str, str] = {}  # what other transfers in the same reply asked for, and of whom
    recovery: bool = False  # the sender has failed, and control goes back to the agent that it came from
    remark: str = ""  # what the sender wrote beside the call
    cause: str = ""  # of a recovery: why the sender failed, which `reason` has too, with advice for the receiver


class ApprovalAsked(Event, frozen=True):
    pending: Pending
    call: int | None = None


class Forked(Event, frozen=True):
    call: int
    child: str
    sender: str
    to: str
    task: str
    payload: Any = None
    after: tuple[int, ...] = ()  # the calls whose branches it builds on
    repeat: bool = False


class Vetoed(Event, frozen=True):
    """A reviewer sent the other branches' work back."""

    agent: str
    reason: str


class Joined(Event, frozen=True):
    agent: str
    conflicts: dict[str, str | None] = {}  # each disputed fact, and the agent whose value stands
    owed: dict[str, str] = {}


Cut = Literal["none", "reads", "all"]


class Halted(Event, frozen=True):
    """The branch and those below it start nothing more. `cut` says which steps in flight are given up."""

    status: Status
    reason: str
    stopped_by: str | None = None
    cut: Cut = "none"
    holder_failed: bool = False  # and could not hand back, so the next turn starts elsewhere
    unattended: bool = False  # it stopped short of a write, because whoever asked for it had gone
    signed: bool = False  # of a cancellation: its reason says who asked for it


class Ended(Event, frozen=True):
    """A branch's outcome. On the run's own branch, the outcome of the run."""

    agent: str
    status: Status
    answer: str = ""
    output: Any = None
    gaps: tuple[str, ...] = ()
    stopped_by: str | None = None
    done: tuple[str, ...] = ()
    paused: bool = False  # it goes on once the pending decisions are made
    beneath: Status | None = None  # what the status would be without its unknown writes
    doubts: dict[str, str] = {}  # the gap that names each of those, by its key
    caveat: str = ""  # and what the answer says of them
    suggests: str | None = None  # a worker's wish for who goes next
    about: tuple[str, ...] = ()  # the constraints that its question is about
    held: tuple[str, ...] = ()  # and the calls that it asks the user to agree to
    payload: Any = None  # for the agent that it suggests, where a run with an assignment hands control back
    expires_at: float | None = None  # of a pause: when nothing is left for a person to decide or find out


AnyEvent = (
    RunStarted | Resumed | Decided | WriteSettled | UndoAsked | Retried | CaughtUp
    | ModelStarted | ModelFinished | ToolStarted | ToolFinished | CodeStarted | CodeFinished
    | WaitStarted | WaitFinished | RemoteStarted | RemoteFinished
    | Briefed | Noted | Answered | Warned | Transferred | ApprovalAsked | Forked | Vetoed | Joined | Halted | Ended
)  # fmt: skip


# In the stream only.


class TextDelta(Event, frozen=True):
    """A piece of a reply's text. If step `step` then fails, its pieces are void."""

    step: int
    agent: str
    text: str


class Progress(Event, frozen=True):
    """What a tool or other user code reported with `ctx.progress`."""

    step: int
    agent: str
    text: str


class BudgetChanged(Event, frozen=True):
    used: Spent
    left: Cap
