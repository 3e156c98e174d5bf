"""Reading what a team has stored: conversations, and runs that are still going."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from swarm.core.events import Event, Pending
from swarm.core.loop import Journal
from swarm.core.run.commands import check_owner, check_team
from swarm.core.writes.approvals import has_expired
from swarm.engine.storage import call
from swarm.stores import SharedStore, Store, StoredConversation, StoredRun, is_shared
from swarm_budgets import NOTHING, Spent, SwarmError
from swarm_contracts import Constraint, Said
from swarm_contracts.log import copied

_LONGEST_WAIT_SECONDS = 0.25  # between two looks at a run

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
        asked = Journal(trace.events).state.pending() if trace else []
        if still_open := [each for each in asked if not has_expired(each, time.time())]:
            pending[run.run_id] = still_open
    latest = store.line(name).latest
    trace = store.load(latest) if latest else None
    if trace is None:
        return Conversation(name, runs, [], (), {}, NOTHING, pending)
    state = Journal(trace.events).state
    return Conversation(
        id=name,
        runs=runs,
        messages=list(state.team.messages),
        constraints=state.constraints,
        shared_state=copied(state.user_state.values),
        used=state.used_by_others + state.used(),
        pending=pending,
    )


async def follow(store: SharedStore, run_id: str, since: int, team: str) -> AsyncIterator[Event]:
    """A run's events from a position on, as they are stored, until no process is at work on it."""
    await call(lambda: check_run(store, run_id, team))
    wait = 0.01
    while True:
        events, state = await call(partial(store.events_since, run_id, since))
        if state is None and not events:
            raise SwarmError(f"The store has no run {run_id!r}. `swarm runs --store` lists those that it has.")
        for event in events:
            yield event
        if state not in (None, "queued", "running"):
            return
        since += len(events)
        wait = 0.01 if events else min(_LONGEST_WAIT_SECONDS, wait * 1.5)
        await asyncio.sleep(wait)
