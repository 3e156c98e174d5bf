"""What a person can do to a stored run without its team: decide, settle a write, or cancel."""

import time
from collections.abc import Sequence

from swarm.core.events import ROOT, Event, Resumed
from swarm.core.loop import Journal
from swarm.core.run.commands import CancelRun, ResumeRun, events_for, rulings
from swarm.errors import RunBusy
from swarm.records.run import Trace
from swarm.stores.protocol import Lease, Store, summary
from swarm.stores.sharing import is_shared
from swarm_budgets import SwarmError
from swarm_contracts import Status

_CANCEL_SECONDS = 15


def no_such_run(run_id: str) -> SwarmError:
    return SwarmError(f"The store has no run {run_id!r}. `swarm runs --store` lists those that it has.")


def load(store: Store, run_id: str) -> Trace:
    """A stored run's events."""
    trace = store.load(run_id)
    if trace is None:
        raise no_such_run(run_id)
    return trace


def _events(store: Store, run_id: str, command: ResumeRun | CancelRun) -> tuple[Sequence[Event], int]:
    """A run's events, and how many of them are stored. A queued one can be cancelled before it has any."""
    if isinstance(command, CancelRun) and is_shared(store) and (request := store.request(run_id)):
        return [request], 0
    events = load(store, run_id).events
    return events, len(events)


def record(journal: Journal, command: ResumeRun | CancelRun) -> None:
    """Add a command's events to a run that nobody is driving."""
    state = journal.state
    for event in rulings(state, command) if isinstance(command, ResumeRun) else events_for(state, command, None, 0):
        journal.record(event, time.time())
    if state.closed or isinstance(command, CancelRun):
        journal.give_up(time.time, state.steps)


def rule(store: Store, run_id: str, command: ResumeRun | CancelRun) -> Journal:
    """Record the command. A decision takes effect when a process with the team resumes the run."""
    _events(store, run_id, command)
    lease, give_up = Lease(run_id), time.monotonic() + _CANCEL_SECONDS
    has_asked = False
    while True:
        try:
            store.acquire(lease)
            break
        except RunBusy:
            if not isinstance(command, CancelRun) or time.monotonic() > give_up:
                raise
            store.ask_to_cancel(run_id)
            has_asked = True
            time.sleep(0.1)
    try:
        events, kept = _events(store, run_id, command)
        journal = Journal(events)
        halt = journal.state.root.halt
        if has_asked and command.by and journal.state.closed and halt and halt.status is Status.cancelled:
            # Its driver has cancelled it, and was not told who had asked.
            journal.record(Resumed(cancelled_by=command.by, branch=ROOT), time.time())
            journal.give_up(time.time, journal.state.steps)
        record(journal, command)
        store.append(lease, kept, journal.events[kept:], summary(journal.state, journal.events))
        return journal
    finally:
        store.release(lease)
