"""Working out the details of runs that were kept without them: by an earlier release, or in another store."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from swarm.core.events import Ended, Event, RunStarted
from swarm.core.loop import fold
from swarm.core.state.state import State
from swarm.stores.details import Details, at_rest, details
from swarm.stores.protocol import StoredRun, summary
from swarm.stores.sql import details as kept
from swarm.stores.sql import lines, runs
from swarm.stores.sql.database import Database, as_text
from swarm.stores.sql.events import family_of
from swarm_budgets import NOTHING, SwarmError

BATCH = 100  # runs in one transaction, for which others may have to wait
UNREAD = "SELECT run_id, updated FROM swarm.runs WHERE started IS NULL AND state IS NOT NULL"
_UNREADABLE = (SwarmError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def read_some(db: Database, events_of: Callable[[str], Sequence[Event]]) -> None:
    """One batch. A run that cannot be read says so in listings, and holds up no other."""
    for run_id, updated in db.rows(f"{UNREAD} LIMIT {BATCH} FOR UPDATE"):
        try:
            request = lines.request(db, run_id)
            events = [request] if request else events_of(run_id)
            found = _details(fold(events), events)
        except _UNREADABLE:
            found = _unknown(updated)
        _keep(db, run_id, found)


def reflect(db: Database, run_id: str, run: StoredRun | None, events: Sequence[Event]) -> None:
    """Stand for another store's run, without its events. With no `run`, forget it."""
    db.rows("DELETE FROM swarm.runs WHERE run_id = ?", run_id)
    runs.clear_away(db, [(run_id, None, None)])
    if run is None or not events:
        return
    start, last = events[0], events[-1]
    assert isinstance(start, RunStarted)
    try:
        state = fold(events)
        found, must_keep = _details(state, events), summary(state).must_keep
    except _UNREADABLE:
        found, must_keep = _unknown(run.updated), False
    db.rows(
        """INSERT INTO swarm.runs
        (run_id, team, text, state, updated, must_keep, keep_until, family, conversation, token, expires)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 1e18)""",
        *(run_id, as_text(run.team), as_text(run.text), run.state, run.updated, int(must_keep)),
        *(last.expires_at if isinstance(last, Ended) else None, family_of(start), start.conversation),
    )
    _keep(db, run_id, found)


def _details(state: State, events: Sequence[Event]) -> Details:
    found = details(state, events)
    return replace(found, at_rest=found.at_rest or at_rest(state, events))


def _unknown(updated: float) -> Details:
    return Details(updated, None, False, NOTHING, None, "Its events cannot be read, so its cost is not known.", None)


def _keep(db: Database, run_id: str, found: Details) -> None:
    db.rows(f"UPDATE swarm.runs SET {kept.COLUMNS} WHERE run_id = ?", *kept.values(found), run_id)
    if found.at_rest:
        kept.keep_at_rest(db, run_id, found.at_rest)
