"""Runs, their leases, and listing and pruning them."""

import os
import socket
import time
from collections.abc import Sequence

from swarm.core.events import Ended, Event
from swarm.errors import RunBusy
from swarm.stores.protocol import Lease, StoredRun, Summary
from swarm.stores.sql import details
from swarm.stores.sql.database import LEASE_SECONDS, Database, Row, as_text

IS_HELD = "swarm.is_held(runs.host, runs.pid, runs.expires)"
_EXPIRY = f"swarm.clock() + {LEASE_SECONDS}"
_STATE = f"CASE WHEN state IN ('running', 'queued') AND NOT {IS_HELD} THEN 'interrupted' ELSE state END"
LISTING = f"SELECT run_id, team, text, {_STATE}, updated FROM swarm.runs WHERE state IS NOT NULL"


def acquire(db: Database, run_id: str, own_token: int | None) -> int:
    """Returns the token, which rises even across a prune. `own_token` is that of an attempt that may have worked."""
    taken = db.rows(
        f"""INSERT INTO swarm.runs (run_id, token, host, pid, expires) VALUES (?, ?, ?, ?, {_EXPIRY})
        ON CONFLICT (run_id) DO UPDATE SET host = excluded.host, pid = excluded.pid, expires = excluded.expires,
        token = CASE WHEN excluded.token > runs.token THEN excluded.token ELSE runs.token + 1 END
        WHERE NOT {IS_HELD} OR runs.token = ? RETURNING token""",
        *(run_id, time.time_ns(), socket.gethostname(), os.getpid(), own_token),
    )
    if taken:
        return int(taken[0][0])
    [(host, pid)] = db.rows("SELECT host, pid FROM swarm.runs WHERE run_id = ?", run_id)
    raise RunBusy(f"Run {run_id!r} is being driven by process {pid} on {host}. Try again when it has stopped.")


def renew(db: Database, lease: Lease) -> bool:
    """Whether its holder may go on: it still has the lease, and nobody has asked to cancel the run."""
    found = db.rows(
        f"UPDATE swarm.runs SET expires = {_EXPIRY} WHERE run_id = ? AND token = ? AND expires > 0 RETURNING cancel",
        *(lease.run_id, lease.token),
    )
    return bool(found) and not found[0][0]


def release(db: Database, lease: Lease) -> None:
    """A run that is unfinished keeps its place in its conversation's line."""
    held = (lease.run_id, lease.token)
    found = db.rows(
        """UPDATE swarm.runs SET expires = 0, cancel = 0,
        ticket = CASE WHEN state IN ('running', 'queued') THEN ticket END
        WHERE run_id = ? AND token = ? RETURNING state""",
        *held,
    )
    if found and found[0][0] is None:
        db.rows("DELETE FROM swarm.runs WHERE run_id = ? AND token = ?", *held)


def describe(db: Database, lease: Lease, summary: Summary, last: Event | None) -> Row:
    """Set what a listing shows, if the lease still holds. Returns the run's family and conversation."""
    keep_until = last.expires_at if isinstance(last, Ended) else None
    found = db.rows(
        f"""UPDATE swarm.runs SET team = ?, text = ?, state = ?, updated = ?, must_keep = ?, keep_until = ?,
        {details.COLUMNS} WHERE run_id = ? AND token = ? RETURNING family, conversation""",
        *(as_text(summary.team), as_text(summary.text), summary.state, summary.updated, int(summary.must_keep)),
        *(keep_until, *details.values(summary.details), lease.run_id, lease.token),
    )
    if not found:
        raise taken_over(lease)
    if summary.details and summary.details.at_rest:
        details.keep_at_rest(db, lease.run_id, summary.details.at_rest)
    return found[0]


def taken_over(lease: Lease) -> RunBusy:
    return RunBusy(f"Run {lease.run_id!r} was taken over by another process, so this one has stopped.")


def state_of(db: Database, run_id: str) -> str | None:
    found = db.rows(f"{LISTING} AND run_id = ?", run_id)
    return StoredRun(*found[0]).state if found else None


def listed(db: Database, state: str | None, limit: int | None) -> list[StoredRun]:
    if state is None:
        rows = db.rows(f"{LISTING} ORDER BY updated DESC LIMIT ?", at_most(limit))
    else:
        rows = db.rows(f"{LISTING} AND {_STATE} = ? ORDER BY updated DESC LIMIT ?", state, at_most(limit))
    return [StoredRun(*row) for row in rows]


def at_most(limit: int | None) -> int:
    if limit is None or limit < 0:
        return 2**62
    return limit


def prune(db: Database, before: float) -> int:
    """A conversation goes whole or not at all. What earlier turns handed on stays for as long as any run needs it."""
    goes = "((must_keep = 0 OR coalesce(keep_until, 1e18) < swarm.clock()) AND updated < ? AND expires < swarm.clock())"
    gone = db.rows(
        f"""DELETE FROM swarm.runs WHERE {goes} AND NOT EXISTS (
            SELECT 1 FROM swarm.runs AS other WHERE other.conversation = runs.conversation AND NOT {goes}
        ) RETURNING run_id, family, conversation""",
        *(before, before),
    )
    clear_away(db, gone)
    return len(gone)


def clear_away(db: Database, gone: Sequence[Row]) -> None:
    """Delete all that belonged to deleted runs, each given as its id, family and conversation."""
    for run_id, _, _ in gone:
        for table in ("events", "charges", "words"):
            db.rows(f"DELETE FROM swarm.{table} WHERE run_id = ?", run_id)
    for family in sorted({family for _, family, _ in gone if family is not None}):
        db.lock(family)
        if not db.rows("SELECT 1 FROM swarm.runs WHERE family = ? LIMIT 1", family):
            db.rows("DELETE FROM swarm.handovers WHERE family = ?", family)
            db.rows("DELETE FROM swarm.files WHERE family = ?", family)
    for conversation in sorted({conversation for _, _, conversation in gone if conversation is not None}):
        db.rows("SELECT 1 FROM swarm.conversations WHERE id = ? FOR UPDATE", conversation)
        if not db.rows("SELECT 1 FROM swarm.runs WHERE conversation = ? LIMIT 1", conversation):
            db.rows("DELETE FROM swarm.conversations WHERE id = ?", conversation)
