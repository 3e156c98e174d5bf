"""What a store must do. Its methods block, and are called from worker threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from swarm.core.events import Event
from swarm.core.state.state import State
from swarm.records.run import Trace
from swarm.stores.details import Details, details


@dataclass(eq=False)
class Lease:
    """The right to append to one run. The store sets `token`, and calls `on_cancel` if asked to cancel the run.

    `is_ending` says that the next append is the last. A store may give the lease up with it, which saves a
    transaction, and then sets `is_released`.
    """

    run_id: str
    on_cancel: Callable[[], None] = lambda: None
    token: int | None = None
    is_ending: bool = False
    is_released: bool = False


class Summary(Struct, frozen=True):
    """What a listing shows of a run. `state` is its status, or "running"."""

    team: str
    text: str
    state: str
    updated: float
    must_keep: bool  # it is unfinished, waits for a decision, or has an unknown write
    details: Details | None = None  # for a store that finds runs and adds them up itself


class StoredRun(Struct, frozen=True):
    """A row of a listing. A running or queued run whose owner has gone has the state "interrupted"."""

    run_id: str
    team: str
    text: str
    state: str
    updated: float


def summary(state: State, events: Sequence[Event] = ()) -> Summary:
    """Given the events that the state is a fold of, it has the details too."""
    ended = state.ended
    must_keep = ended is None or ended.paused or bool(state.to_settle())
    return Summary(
        state.roster.name,
        state.start.said.text[:200],
        ended.status.value if ended else "running",
        state.now,
        must_keep,
        details(state, events) if events else None,
    )


class Store(Protocol):
    """Append-only event logs, each with at most one writer."""

    def acquire(self, lease: Lease) -> None:
        """Take the lease and keep it alive until it is released. Raises `RunBusy` if a live owner has it."""

    def release(self, lease: Lease) -> None:
        """Give the lease up, if it was taken and is still held."""

    def append(self, lease: Lease, position: int, events: Sequence[Event], summary: Summary) -> None:
        """Add all the events from `position` on, or none. Raises `RunBusy` if the lease has passed to another."""

    def load(self, run_id: str) -> Trace | None:
        """All events of a run."""

    def runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        """The runs, newest first."""

    def ask_to_cancel(self, run_id: str) -> None:
        """Have the lease's owner cancel the run."""

    def prune(self, before: float) -> int:
        """Delete the runs last changed before a time, except those that must be kept. Returns how many."""
