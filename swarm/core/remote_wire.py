"""What passes between a run and a remote peer: version 1 of the A2A extension `urn:peer-swarm:contract:v1`.

The caller sends an `Assignment`, and the peer answers with a `Report`. That is one *exchange*. A peer that waits for a
decision reports so, and goes on in a later exchange under new `Terms`. All the exchanges of one assignment are a
*visit*, and one run on the peer's side.

The peer's card lists the extension, with an `Offer` as its params. A server that reads its own peers' cards to write
that adds its id to the header `Peer-Swarm-Via`, and reads none if its id is there already.

A `Letter` is JSON text in the message's metadata, under the URI: text, because A2A turns numbers into floats. It is
sent with `SendStreamingMessage` and the URI in `A2A-Extensions`, and the message's parts carry nothing. An assignment
begins a task, whose id is the message's, so the same id again is the same task. Later terms come with the `taskId`,
replace the earlier rules and held calls, and change nothing if their number comes again. A server that cannot tell
whether an earlier copy of a letter marked `again` arrived must refuse it.

The server sends a working status every few seconds. The message of its last status holds, under the URI, the JSON text
of `{report, events}`, and a reply without that counts as silence. `events` are the trace's since `seen`, for people to
read, and may be empty. `CancelTask` makes the open stream end with a report.

Constraints, facts and messages are as in a contract's JSON, and a constraint has an `agent` only if the peer may lift
it. Dollars are decimal text, and null in a grant is no limit. A reader ignores fields that it does not know, and a
writer may leave out empty ones. Other releases read these, and events store them: add fields with defaults, and make a
new URI for anything else.
"""

from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from swarm_budgets import NOTHING, Cap, Spent, dollars
from swarm_contracts import Constraint, Fact, Said

EXTENSION = "urn:peer-swarm:contract:v1"
VIA_HEADER = "Peer-Swarm-Via"  # on a request for a card: the servers that wait for it, to write their own

# A name stands unquoted in what a model reads, so it must stay on its line.
Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f\u2028\u2029]{1,1000}\Z")]
Count = Annotated[int, Meta(ge=0)]
Outcome = Literal["completed", "partial", "failed", "rejected", "stale", "waiting", "cancelled"]
WriteOutcome = Literal["confirmed", "failed", "unknown"]
Limit = Literal["hops", "calls", "tokens", "spend", "seconds", "repeats"]


class Sent(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A part of the format."""


class PeerTool(Sent, frozen=True, kw_only=True):
    """What a rule can name of one of a peer's tools."""

    name: Name
    effect: Name | None = None
    arguments: tuple[Name, ...] = ()
    undeclared: bool = False  # it has no effect to its name, and may write all the same


class Offer(Sent, frozen=True, kw_only=True):
    """The extension's parameters on a card. The tools include those of the peer's own remote peers."""

    tools: tuple[PeerTool, ...] = ()
    complete: bool = False  # it can have no effect but those of these tools
    scripted: bool = False  # some of its models are, so its figures say nothing of a real one


class Rule(Sent, frozen=True, kw_only=True):
    """A constraint, with the amount of each write that counts towards it, by key."""

    constraint: Constraint
    counted: dict[str, Decimal] = {}


class PeerWrite(Sent, frozen=True, kw_only=True):
    """A write that the peer made. `values` has what the caller's rules name of its validated arguments."""

    key: Name
    identity: Name
    tool: Name
    state: WriteOutcome
    effect: Name | None = None
    arguments: dict[str, Any] = {}
    values: dict[str, Any] = {}
    value: Any = None


class HeldCall(Sent, frozen=True, kw_only=True):
    """A call that a paused visit may yet make: one that needs approval, or a write that waits behind it."""

    tool: Name
    identity: Name
    arguments: dict[str, Any] = {}
    expires_at: float | None = None
    contextual: bool = False  # it may take its subject from its context, so a call like it may be another


class Ruling(Sent, frozen=True, kw_only=True):
    """What a person on the caller's side decided."""

    id: str
    answer: bool | str
    reason: str = ""


class Terms(Sent, frozen=True, kw_only=True):
    """What holds for one exchange."""

    number: Count = 1
    grant: Cap
    priced_spend: Decimal | None = None  # where the grant has no dollars: a limit on those of what has a known price
    rules: tuple[Rule, ...] = ()
    writes: tuple[PeerWrite, ...] = ()  # that the peer has reported before, and must not make again
    held: tuple[HeldCall, ...] = ()  # by its visits in earlier turns, so this one must not make them
    rulings: tuple[Ruling, ...] = ()
    seen: Count = 0  # the `position` of the last report

    def __post_init__(self) -> None:
        if self.priced_spend is not None:
            dollars(self.priced_spend, "priced_spend")


class Assignment(Sent, frozen=True, kw_only=True):
    """What the peer may see of the contract. The last message is the user's."""

    name: Name  # the peer's, in the caller's team
    messages: tuple[Said, ...]
    facts: tuple[Fact, ...] = ()
    older: Count = 0  # how many of the facts came before the last message
    remaining: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    sender: Name | None = None
    reason: str = ""  # with the caller's `done_when`, why its last reply was sent back, and later turns' messages
    task: str | None = None
    payload: Any = None
    exits: dict[Name, str] = {}  # the agents that it may hand control to, each with its description
    continues: bool = False  # it has held control since its last visit
    depth: Count = 1  # of remote calls, with this one
    terms: Terms


class Letter(Sent, frozen=True, kw_only=True):
    """The extension's value in the caller's message. The first exchange has the assignment, and a later one terms."""

    assignment: Assignment | None = None
    terms: Terms | None = None
    again: bool = False  # an earlier copy may have arrived


class Question(Sent, frozen=True, kw_only=True):
    """A decision that the peer waits for."""

    id: Name
    tool: Name | None = None
    arguments: dict[str, Any] = {}
    options: dict[str, Any] = {}
    constraints: tuple[str, ...] = ()
    derived: dict[str, Any] = {}
    expires_at: float | None = None
    elsewhere: bool = False  # someone on the peer's side makes it
    yours: bool = False  # nothing asks for it but the caller's own rules


class Undone(Sent, frozen=True, kw_only=True):
    """A gap that outlasts the peer's hold on control, until a write of this effect takes its place."""

    gap: str
    effect: Name


class Report(Sent, frozen=True, kw_only=True):
    """How the visit stands. `used`, `facts` and `writes` cover all its exchanges."""

    number: Count = 1
    status: Outcome
    answer: str = ""
    output: Any = None
    gaps: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    stopped_by: Limit | None = None
    to: Name | None = None  # it hands control to this agent, and `answer` is the reason
    payload: Any = None
    undone: tuple[Undone, ...] = ()  # with `to`
    paused: bool = False  # it goes on under new terms; there are no questions if all are decided already
    questions: tuple[Question, ...] = ()
    held: tuple[HeldCall, ...] = ()
    used: Spent = NOTHING
    facts: tuple[Fact, ...] = ()
    rules: tuple[Rule, ...] = ()  # those that it has recorded
    lifted: tuple[tuple[str, str], ...] = ()  # its own earlier rules, each with the user's words that lift it
    writes: tuple[PeerWrite, ...] = ()
    remaining: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    position: Count = 0  # how many events its run has
