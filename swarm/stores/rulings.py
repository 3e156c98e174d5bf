"""What a person can do to a stored run without its team: decide, settle a write, or cancel."""

import time
from collections.abc import Sequence

from swarm.core.events import ROOT, Event, Resumed
from swarm.core.loop import Journal
from swarm.core.run.commands import Command, events_for, rulings
from swarm.errors import RunBusy
from swarm.records.run import Trace
from swarm.stores.protocol import Lease, Store, summary
from swarm.stores.sharing import is_shared
from swarm_budgets import SwarmError
from swarm_contracts import Status

_CANCEL_SECONDS = 15


def load(store: Store, run_id: str) -> Trace:
    """A stored run's events."""
    trace = store.load(run_id)
    if trace is None:
        raise SwarmError(f"The store has no run {run_id!r}. `swarm runs --store` lists those that it has.")
    return trace


def _events(store: Store, run_id: str, command: Command) -> tuple[Sequence[Event], int]:
    """A run's events, and how many of them are stored. A queued one can be cancelled before it has any."""
    if command.cancel and is_shared(store) and (request := store.request(run_id)):
        return [request], 0
    events = load(store, run_id).events
    return events, len(events)


def record(journal: Journal, command: Command) -> None:
    """Add a command's events to a run that nobody is driving."""
    state = journal.state
    for event in events_for(state, command, None, time.time()) if command.cancel else rulings(state, command):
        journal.record(event, time.time())
    if command.cancel or state.closed:
        journal.give_up(time.time, state.steps)


def rule(store: Store, run_id: str, command: Command) -> Trace:
    """Record the command. A decision takes effect when a process with the team resumes the run."""
    _events(store, run_id, command)
    lease, give_up = Lease(run_id), time.monotonic() + _CANCEL_SECONDS
    has_asked = False
    while True:
        try:
            store.acquire(lease)
            break
        except RunBusy:
            if not command.cancel or time.monotonic() > give_up:
                raise
            store.ask_to_cancel(run_id)
            has_asked = True
            time.sleep(0.1)
    try:
        events, kept = _events(store, run_id, command)
        if has_asked and command.by:
            events = _signed(events, command.by)
        journal = Journal(events)
        record(journal, command)
        store.append(lease, kept, journal.events[kept:], summary(journal.state, journal.events))
        return Trace(journal.events)
    finally:
        store.release(lease)


def _signed(events: Sequence[Event], by: str) -> Sequence[Event]:
    """With the name of whoever asked the run's driver to cancel it, if the driver has."""
    journal = Journal(events)
    state = journal.state
    if state.closed and state.root.halt and state.root.halt.status is Status.cancelled:
        journal.record(Resumed(cancelled_by=by, branch=ROOT), time.time())
        journal.give_up(time.time, state.steps)
    return journal.events
