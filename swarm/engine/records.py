"""Reading what a team has stored: conversations, and runs that are still going."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from swarm.core.approvals import has_expired
from swarm.core.events import Event, Pending
from swarm.core.loop import Journal
from swarm.engine.storage import call
from swarm.stores import SharedStore, StoredRun
from swarm_budgets import NOTHING, Spent, SwarmError
from swarm_contracts import Constraint, Said
from swarm_contracts.log import copied

_LONGEST_WAIT_SECONDS = 0.25  # between two looks at a run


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
        shared_state=copied(state.shared.values),
        used=state.used_by_others + state.used(),
        pending=pending,
    )


async def follow(store: SharedStore, run_id: str, since: int) -> AsyncIterator[Event]:
    """A run's events from a position on, as they are stored, until no process is at work on it."""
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
