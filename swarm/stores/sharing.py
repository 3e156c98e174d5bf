"""What a store must also do for runs to share it: keep conversations in order, and count allowances."""

from collections.abc import Sequence
from typing import Protocol, TypeGuard

from msgspec import Struct

from swarm.core.events import Event, RunStarted, Shortage
from swarm.records.run import Trace
from swarm.stores.protocol import Lease, Store, StoredRun, Summary
from swarm_budgets import Allowance, Cap, Spent


class StoredConversation(Struct, frozen=True):
    """A row of a listing. `text` is the start of its first message."""

    id: str
    team: str
    text: str
    turns: int
    updated: float


class Line(Struct, frozen=True):
    """Whose turn it is in a conversation."""

    first: str | None  # the run at the front of the line, if any is in it
    is_held: bool  # a live process has that run's lease
    latest: str | None  # the run that the next turn follows


class Opening(Struct, frozen=True):
    """What a new run finds. A turn finds its line, and the events of the latest turn if it is at the front."""

    line: Line | None = None
    latest: Trace | None = None


class Use(Struct, frozen=True):
    """What the finished steps of a hold have cost, and what its step in flight may."""

    spent: Spent
    flying: Spent
    lasts: bool = False  # it came from `Draw.lasting`


class Draw(Struct, frozen=True):
    """What a run asks of its allowances. Each step is covered by a hold, which has an id."""

    allowances: tuple[Allowance, ...]
    stated_at: float  # when the caller gave these limits
    at: float
    settle: dict[str, Spent]  # holds that are over, with what they cost
    use: dict[str, Use]  # holds that were granted with room to spare, and go on
    reserve: dict[str, Spent]  # new holds, each with what its first step may cost
    # Those of `reserve` whose work may go on without this process. Each has just the size asked for, and is kept until
    # it is settled. Reserving it again, from any process, takes it over in the allowances that have it already.
    lasting: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()  # lasting holds that count as used from now on, until they are taken over


# For a new hold: its size, which may be more than was asked; or why there is no room; or None if there may be room once
# others have been settled. For one that goes on: its step's amount, or None if its room has been taken back.
Grants = dict[str, Spent | Shortage | None]


class Balance(Struct, frozen=True):
    """An allowance in one period. `held` is reserved for steps in flight."""

    allowance: Allowance
    period: str
    used: Spent
    held: Spent
    left: Cap


class SharedStore(Store, Protocol):
    """A `Store` that conversations and allowances can live in. `swarm.store_suite` tests one.

    A run in a conversation's line stays there until it is released at rest. `append` makes it the conversation's latest
    when it is given a `RunStarted` that has a turn, or a `CaughtUp`.
    """

    def events_since(self, run_id: str, position: int) -> tuple[Sequence[Event], str | None]:
        """A run's events from a position on, and its state before they were read. That is None for an unknown run."""

    def join_line(self, lease: Lease, conversation: str, request: RunStarted | None) -> None:
        """Put the run at the back, unless it is in the line. A new turn leaves its `request`, and is "queued"."""

    def withdraw(self, lease: Lease) -> None:
        """Forget a run that is still queued, as if it had never been asked for. Any other is left as it is."""

    def line(self, conversation: str) -> Line:
        """Whose turn it is."""

    def request(self, run_id: str) -> RunStarted | None:
        """What a run was queued with, until it has events."""

    def turns(self, conversation: str) -> list[StoredRun]:
        """A conversation's runs, in the order in which they came."""

    def conversations(self, prefix: str = "", limit: int | None = None) -> list[StoredConversation]:
        """Those whose ids begin with `prefix`, newest first."""

    def delete_conversation(self, conversation: str) -> int:
        """Delete its runs and files, and return how many runs. Raises `RunBusy` while one is being driven."""

    def draw(self, draw: Draw) -> Grants:
        """Make each hold in all the allowances or in none. Asking again changes nothing more."""

    def append_and_draw(
        self, lease: Lease, position: int, events: Sequence[Event], summary: Summary, draw: Draw
    ) -> Grants:
        """`append`, then `draw`. One transaction for both makes a step cheaper."""

    def balances(self, at: float) -> list[Balance]:
        """Each allowance that has been drawn on in the period of this time, by name."""


class OpeningStore(SharedStore, Protocol):
    """A store that does in one transaction what a new run would otherwise ask of it in eight. None has to."""

    def open_run(self, lease: Lease, request: RunStarted) -> Opening | None:
        """`acquire`, and for a turn `join_line`, `line` and `load`.

        None, with nothing done, if the run's id is known, or its conversation is another team's.
        """


def can_open_runs(store: Store) -> TypeGuard[OpeningStore]:
    return hasattr(store, "open_run")


def is_shared(store: Store) -> TypeGuard[SharedStore]:
    return hasattr(store, "join_line")
