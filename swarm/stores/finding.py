"""The questions that an operator asks of a store, and their answers: which runs, what they cost, and whose they are."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, Protocol, TypeGuard

from msgspec import Struct

from swarm.stores.details import Need
from swarm.stores.protocol import Store, StoredRun
from swarm_budgets.money import ZERO
from swarm_contracts import Status

By = Literal["agent", "caller", "team", "model", "day", "status"]
Order = Literal["newest", "cost"]

UNFINISHED = ("interrupted", *(each.value for each in Status if each not in (Status.completed, Status.waiting)))
STATES = ("queued", "running", "completed", "waiting", "answered", *UNFINISHED)
AT_WORK = "(at work)"  # what runs have spent since they last rested is not yet put down to an agent or a model


class Query(Struct, frozen=True, kw_only=True):
    """Which runs. A run's time is when it began, and `caller=""` asks for those that have no caller."""

    team: str | None = None
    caller: str | None = None
    conversation: str | None = None
    status: str | None = None
    since: float | None = None
    before: float | None = None
    words: tuple[str, ...] = ()
    id: str | None = None  # of a run or a conversation, which is found whether or not it has the words
    agent: str | None = None
    model: str | None = None
    needs_person: bool = False
    cycles: bool = False
    unfinished: bool = False


class FoundRun(StoredRun, frozen=True):
    """A run, with what it cost. One that ended in a question is "answered" once a later turn has come."""

    started: float
    caller: str | None
    conversation: str | None
    needs: Need | None
    reason: str
    calls: int
    tokens: int
    spend: Decimal


class Cost(Struct, frozen=True):
    """What some runs spent. `on_cycles` and `unfinished` are parts of `spend`, and may overlap.

    `unpriced` counts the calls of models whose price is not known, which `spend` therefore leaves out.
    """

    name: str
    runs: int = 0
    calls: int = 0
    tokens: int = 0
    spend: Decimal = ZERO
    on_cycles: Decimal = ZERO
    unfinished: Decimal = ZERO
    unpriced: int = 0


class Costs(Struct, frozen=True):
    """The costliest row first, or by day the earliest. `total` covers the rows that a limit has left out too."""

    by: By
    rows: list[Cost]
    total: Cost
    left_out: int
    scripted: bool  # a scripted model took part in one of the runs


class Erased(Struct, frozen=True):
    """What was deleted, and in `unreached`, a sentence for each thing that was not."""

    conversations: int
    runs: int
    files: int
    allowances: list[str]
    unreached: list[str]

    def __bool__(self) -> bool:
        return bool(self.runs or self.allowances)


class Catalogue(Protocol):
    """What our stores add to `Store`. Any other store is read into a `Mirror`, so it need not have these."""

    def find(self, query: Query, order: Order, limit: int | None, offset: int) -> list[FoundRun]:
        """A page of runs."""

    def costs(self, query: Query, by: By, limit: int | None) -> Costs:
        """With an agent or a model in the query, only that one's part of each run counts."""

    def erase(self, caller: str, team: str | None, allowances: Sequence[str]) -> Erased:
        """Delete a caller's conversations, or nothing. Raises `RunBusy` while one of their runs is being driven."""


def is_catalogue(store: Store) -> TypeGuard[Catalogue]:
    return all(hasattr(store, name) for name in ("find", "costs", "erase"))
