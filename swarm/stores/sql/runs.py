"""Runs, their leases, and listing and pruning them."""

import os
import time
from collections.abc import Sequence

from swarm.core.events import Ended, Event, RunStarted
from swarm.errors import RunBusy
from swarm.stores.protocol import Lease, StoredRun, Summary
from swarm.stores.sql import details
from swarm.stores.sql.database import BATCH, EXPIRY, Database, Row, as_text, batches, marks
from swarm.stores.sql.events import family_of
from swarm.stores.sql.hosts import this_host

IS_HELD = "swarm.is_held(runs.host, runs.pid, runs.expires)"
IS_INTERRUPTED = f"(runs.state IN ('running', 'queued') AND NOT {IS_HELD})"
_STATE = f"CASE WHEN {IS_INTERRUPTED} THEN 'interrupted' ELSE state END"
_MOST_ROWS = 2**62
LISTING = f"SELECT run_id, team, text, {_STATE}, updated FROM swarm.runs WHERE state IS NOT NULL"


def acquire(db: Database, run_id: str, own_token: int | None) -> int:
    """Returns the token, which rises even across a prune. `own_token` is that of an attempt that may have worked."""
    taken = db.rows(
        f"""INSERT INTO swarm.runs (run_id, token, host, pid, expires) VALUES (?, ?, ?, ?, {EXPIRY})
        ON CONFLICT (run_id) DO UPDATE SET host = excluded.host, pid = excluded.pid, expires = excluded.expires,
        token = CASE WHEN excluded.token > runs.token THEN excluded.token ELSE runs.token + 1 END
        WHERE NOT {IS_HELD} OR runs.token = ? RETURNING token""",
        *(run_id, time.time_ns(), this_host(), os.getpid(), own_token),
    )
    if taken:
        return int(taken[0][0])
    [(host, pid)] = db.rows("SELECT host, pid FROM swarm.runs WHERE run_id = ?", run_id)
    raise RunBusy(f"Run {run_id!r} is being driven by process {pid} on {host}. Try again when it has stopped.")


def acquire_new(db: Database, run_id: str, token: int, own_token: int | None) -> Sequence[Row]:
    """As `acquire`, for a run that the store does not know. The row, if it was taken, has the run's ticket."""
    return db.rows(
        f"""INSERT INTO swarm.runs (run_id, token, host, pid, expires) VALUES (?, ?, ?, ?, {EXPIRY})
        ON CONFLICT (run_id) DO UPDATE SET expires = excluded.expires WHERE runs.token = ? RETURNING ticket""",
        *(run_id, token, this_host(), os.getpid(), own_token),
    )


def renew(db: Database, leases: Sequence[Lease]) -> Sequence[Row]:
    """Returns the id and token of each that may go on: it is still held, and nobody has asked to cancel its run.

    A row that is locked is being appended to, which renews it. To wait for it would let the others run out.
    """
    values = [value for lease in leases for value in (lease.run_id, lease.token)]
    held = f"""FROM (VALUES {marks(len(leases), "(?, ?)")}) AS held
        JOIN swarm.runs ON runs.run_id = held.column1 AND runs.token = held.column2 WHERE expires > 0"""
    db.rows(
        f"""UPDATE swarm.runs SET expires = {EXPIRY}
        WHERE run_id IN (SELECT run_id {held} FOR UPDATE OF runs SKIP LOCKED)""",
        *values,
    )
    return db.rows(f"SELECT run_id, token {held} AND cancel = 0", *values)


def release(db: Database, lease: Lease) -> None:
    """A run that is unfinished keeps its place in its conversation's line."""
    held = (lease.run_id, lease.token)
    db.rows("DELETE FROM swarm.runs WHERE run_id = ? AND token = ? AND state IS NULL", *held)
    db.rows(
        """UPDATE swarm.runs SET expires = 0, cancel = 0,
        ticket = CASE WHEN state IN ('running', 'queued') THEN ticket END WHERE run_id = ? AND token = ?""",
        *held,
    )


def describe(db: Database, lease: Lease, summary: Summary, events: Sequence[Event]) -> Row:
    """Set what a listing shows, if the lease still holds. Returns the run's family and conversation."""
    keep_until = events[-1].expires_at if events and isinstance(events[-1], Ended) else None
    # A run that began in version 1 has no family, and becomes its own.
    family = family_of(events[0]) if events and isinstance(events[0], RunStarted) else None
    found = db.rows(
        f"""UPDATE swarm.runs SET team = ?, text = ?, state = ?, updated = ?, must_keep = ?, keep_until = ?,
        expires = CASE WHEN expires > 0 THEN {EXPIRY} ELSE 0 END, family = coalesce(?, family, run_id), request = NULL,
        {details.COLUMNS} WHERE run_id = ? AND token = ? RETURNING family, conversation""",
        *(as_text(summary.team), as_text(summary.text), summary.state, summary.updated, int(summary.must_keep)),
        *(keep_until, family, *details.values(summary.details), lease.run_id, lease.token),
    )
    if not found:
        raise taken_over(lease)
    if summary.details and summary.details.at_rest:
        details.keep_at_rest(db, lease.run_id, summary.details.at_rest)
    return found[0]


def taken_over(lease: Lease) -> RunBusy:
    return RunBusy(f"Run {lease.run_id!r} was taken over by another process, so this one has stopped.")


def state_at(db: Database, run_id: str, position: int) -> tuple[str | None, bool]:
    """Its state, and whether it has an event at this position."""
    found = db.rows(
        f"""SELECT {_STATE}, EXISTS (SELECT 1 FROM swarm.events WHERE events.run_id = runs.run_id AND position = ?)
        FROM swarm.runs WHERE run_id = ?""",
        *(position, run_id),
    )
    return (found[0][0], bool(found[0][1])) if found else (None, False)


def listed(db: Database, state: str | None, limit: int | None) -> list[StoredRun]:
    """An index has the state as it is stored, which is never "interrupted"."""
    newest = "ORDER BY updated DESC LIMIT ?"
    if state is None:
        rows = db.rows(f"{LISTING} AND updated IS NOT NULL {newest}", at_most(limit))
    elif state == "interrupted":
        rows = db.rows(f"{LISTING} AND {IS_INTERRUPTED} {newest}", at_most(limit))
    else:
        rows = db.rows(f"{LISTING} AND state = ? AND {_STATE} = state {newest}", state, at_most(limit))
    return [StoredRun(*row) for row in rows]


def at_most(limit: int | None) -> int:
    return _MOST_ROWS if limit is None or limit < 0 else min(limit, _MOST_ROWS)


def prune(db: Database, since: float, before: float) -> tuple[int, float | None]:
    """Delete a batch of the oldest runs. Returns how many, and the time to go on from unless they were the last.

    A conversation goes whole or not at all. What earlier turns handed on stays for as long as any run needs it.
    """
    is_old = "(must_keep = 0 OR coalesce(keep_until, 1e18) < swarm.clock()) AND updated < ? AND expires < swarm.clock()"
    goes = f"""{is_old} AND (
        SELECT 1 FROM swarm.runs AS other WHERE other.conversation = runs.conversation AND NOT ({is_old}) LIMIT 1
    ) IS NULL"""
    oldest = db.rows(
        f"""SELECT run_id, conversation, updated FROM swarm.runs WHERE updated >= ? AND {goes}
        ORDER BY updated LIMIT {BATCH}""",
        *(since, before, before),
    )
    gone: list[Row] = []
    alone = [run_id for run_id, conversation, _ in oldest if conversation is None]
    conversations = sorted({conversation for _, conversation, _ in oldest} - {None})
    for column, names in (("run_id", alone), ("conversation", conversations)):
        if names:
            gone += db.rows(
                f"""DELETE FROM swarm.runs WHERE {column} IN ({marks(len(names))}) AND {goes}
                RETURNING run_id, family, conversation""",
                *(*names, before, before),
            )
    clear_away(db, gone)
    return len(gone), oldest[-1][2] if len(oldest) == BATCH else None


def clear_away(db: Database, gone: Sequence[Row]) -> None:
    """Delete all that belonged to deleted runs, each given as its id, family and conversation."""
    for ids in batches([run_id for run_id, _, _ in gone]):
        for table in ("events", "charges", "words"):
            db.rows(f"DELETE FROM swarm.{table} WHERE run_id IN ({marks(len(ids))})", *ids)
    for families in batches(sorted({family for _, family, _ in gone if family is not None})):
        for family in families:
            db.lock(family)
        for table in ("handovers", "files"):
            db.rows(
                f"""DELETE FROM swarm.{table} WHERE family IN ({marks(len(families))})
                AND (SELECT 1 FROM swarm.runs WHERE runs.family = {table}.family LIMIT 1) IS NULL""",
                *families,
            )
    for ids in batches(sorted({conversation for _, _, conversation in gone if conversation is not None})):
        these = f"FROM swarm.conversations WHERE id IN ({marks(len(ids))})"
        db.rows(f"SELECT 1 {these} ORDER BY id FOR UPDATE", *ids)
        db.rows(
            f"DELETE {these} AND (SELECT 1 FROM swarm.runs WHERE conversation = conversations.id LIMIT 1) IS NULL", *ids
        )
