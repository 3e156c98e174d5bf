"""Reading what a team has stored: conversations, and runs that are still going."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from swarm.core.events import Event, Pending
from swarm.core.loop import fold
from swarm.core.run.commands import check_owner, check_team
from swarm.core.views import has_expired
from swarm.engine.polling import Polls
from swarm.engine.storage import Storage, call
from swarm.sessions import queries
from swarm.stores import Erased, SharedStore, Store, StoredConversation, StoredRun, is_shared
from swarm.stores.rulings import no_such_run
from swarm_budgets import NOTHING, Spent, SwarmError
from swarm_contracts import Constraint, Said
from swarm_contracts.log import copied

_BEYOND_THE_STORE = (
    "Runs that were begun with no caller, and the runs in Temporal's history, cannot be found by a name.",
    "Copies stay: in backups of the store, in saved traces and reports, and in logs and telemetry.",
    "So does what was sent to providers of models and to remote peers, and what tools have written.",
)

Row = TypeVar("Row", StoredRun, StoredConversation)


@dataclass(frozen=True)
class Conversation:
    """A conversation as it stands. `pending` has the decisions that its runs wait for, by run id."""

    id: str
    runs: list[StoredRun]  # oldest first
    messages: list[Said]
    constraints: tuple[Constraint, ...]
    shared_state: dict[str, Any]
    used: Spent
    pending: dict[str, list[Pending]]


def check_run(store: Store, run_id: str, team: str) -> None:
    """Raise if the run is another team's. It blocks."""
    queued = store.request(run_id) if is_shared(store) else None
    if queued:
        check_owner(queued, team)
    elif trace := store.load(run_id):
        check_owner(trace.start, team)


def check_conversation(store: SharedStore, name: str, team: str) -> None:
    """Raise if the conversation is another team's. It blocks."""
    if runs := store.turns(name):
        check_team(f"Conversation {name!r}", runs[0].team, team)


def own_rows(listing: Callable[[int | None], list[Row]], team: str, limit: int | None) -> list[Row]:
    """A team's part of a listing. It blocks."""
    rows = listing(limit)
    own = [row for row in rows if row.team == team]
    if len(own) < len(rows) == limit:
        return [row for row in listing(None) if row.team == team][:limit]
    return own


def read_conversation(store: SharedStore, name: str) -> Conversation | None:
    """It blocks."""
    runs = store.turns(name)
    if not runs:
        return None
    pending = {}
    for run in runs:
        trace = store.load(run.run_id) if run.state == "waiting" else None
        asked = fold(trace).pending() if trace else []
        if still_open := [each for each in asked if not has_expired(each, time.time())]:
            pending[run.run_id] = still_open
    latest = store.line(name).latest
    trace = store.load(latest) if latest else None
    if trace is None:
        return Conversation(name, runs, [], (), {}, NOTHING, pending)
    state = fold(trace)
    return Conversation(
        id=name,
        runs=runs,
        messages=list(state.team.messages),
        constraints=state.constraints,
        shared_state=copied(state.user_state.values),
        used=state.used_by_others + state.used(),
        pending=pending,
    )


def conversations_of(storage: Storage, caller: str, team: str | None, prefix: str) -> list[StoredConversation]:
    """A caller's, newest first. It blocks."""
    queries.check_caller(caller)
    runs = queries.find(storage.catalogue, team, {"caller": caller}, "newest", None, 0)
    found = []
    for name in dict.fromkeys(run.conversation for run in runs):
        if name is not None and name.startswith(prefix) and (turns := storage.shared.turns(name)):
            updated = max(turn.updated for turn in turns)
            found.append(StoredConversation(name, turns[0].team, turns[0].text, len(turns), updated))
    return found


def erase(storage: Storage, caller: str, team: str | None, allowances: Sequence[str]) -> Erased:
    """It blocks."""
    queries.check_caller(caller)
    if isinstance(allowances, str) or not all(isinstance(name, str) and name.isprintable() for name in allowances):
        raise SwarmError(f"allowances={allowances!r:.80}: give a list of their names.")
    erased = storage.catalogue.erase(caller, team, allowances)
    nothing = [] if erased else [f"Nothing was erased: no stored run has the caller {caller!r}, spelled exactly so."]
    return replace(erased, unreached=[*nothing, *erased.unreached, *_BEYOND_THE_STORE])


async def follow(
    store: SharedStore, run_id: str, since: int, team: str, unless: Callable[[], bool] = lambda: False
) -> AsyncIterator[Event]:
    """A run's events from a position on, as they are stored, until no process is at work on it."""
    await call(lambda: check_run(store, run_id, team))
    polls = Polls(unless=unless)
    async for _ in polls:
        events, state = await call(partial(store.events_since, run_id, since))
        if state is None and not events:
            raise no_such_run(run_id)
        for event in events:
            yield event
        if state not in (None, "queued", "running"):
            return
        if events:
            since += len(events)
            polls.hurry()
