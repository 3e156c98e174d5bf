"""Conversations, and the line in which their turns wait.

A run takes a ticket, and goes when no lower one is left. So the line is the conversation's lock, and a run's own lease
says whether the process at the front is still alive.
"""

import sys
import time
from collections.abc import Sequence

from swarm.core import limits
from swarm.core.events import RunStarted
from swarm.errors import RunBusy
from swarm.records.run import Trace, encode
from swarm.stores.protocol import Lease, StoredRun
from swarm.stores.sharing import Line, StoredConversation
from swarm.stores.sql import runs
from swarm.stores.sql.database import Database, Row, as_text
from swarm.stores.sql.details import day_of


def join(db: Database, lease: Lease, conversation: str, request: RunStarted | None) -> None:
    own = db.rows("SELECT ticket FROM swarm.runs WHERE run_id = ? AND token = ? FOR UPDATE", lease.run_id, lease.token)
    if not own:
        raise runs.taken_over(lease)
    if own[0][0] is None:
        take_ticket(db, lease, conversation, request)


def take_ticket(db: Database, lease: Lease, conversation: str, request: RunStarted | None) -> Line:
    """For a run that has none, and whose row this transaction has locked. Returns the line that it then stands in."""
    team = as_text(request.roster.name) if request else ""
    text = as_text(request.said.text[:200]) if request else ""
    # This row stays locked until the commit, so tickets come into view in their order.
    db.rows(
        """INSERT INTO swarm.conversations (id, team, text, tickets, turns, updated) VALUES (?, ?, ?, 1, ?, ?)
        ON CONFLICT (id) DO UPDATE SET tickets = conversations.tickets + 1,
        turns = conversations.turns + excluded.turns, updated = excluded.updated""",
        *(conversation, team, text, int(request is not None), time.time()),
    )
    ahead = db.rows("SELECT count(*) FROM swarm.runs WHERE conversation = ? AND ticket > 0", conversation)
    ticket = "(SELECT tickets FROM swarm.conversations WHERE id = ?)"
    if request is None:
        db.rows(f"UPDATE swarm.runs SET ticket = {ticket} WHERE run_id = ?", conversation, lease.run_id)
    else:
        db.rows(
            f"""UPDATE swarm.runs SET conversation = ?, ticket = {ticket}, turn = {ticket}, request = ?,
            team = ?, text = ?, state = 'queued', updated = ?, must_keep = 1, started = ?, day = ?, caller = ?
            WHERE run_id = ?""",
            *(conversation, conversation, conversation, encode(request), team, text, request.at),
            *(request.at, day_of(request.at), request.caller, lease.run_id),
        )
    found = line(db, conversation)
    if request and (waiting := ahead[0][0]) >= limits.QUEUED_TURNS:
        raise RunBusy(
            f"Conversation {conversation!r} has {waiting} turns waiting, which is the limit. Send this one later."
        )
    return found


def withdraw(db: Database, lease: Lease) -> None:
    gone = db.rows(
        """DELETE FROM swarm.runs WHERE run_id = ? AND token = ? AND request IS NOT NULL
        RETURNING run_id, family, conversation""",
        *(lease.run_id, lease.token),
    )
    for _, _, conversation in gone:
        db.rows("UPDATE swarm.conversations SET turns = turns - 1 WHERE id = ?", conversation)
    runs.clear_away(db, gone)


def line(db: Database, conversation: str) -> Line:
    """One statement, so that the latest run is the one that goes with this front."""
    found = db.rows(
        f"""SELECT runs.run_id, {runs.IS_HELD}, conversations.latest FROM swarm.conversations
        LEFT JOIN swarm.runs ON runs.conversation = conversations.id AND runs.ticket > 0
        WHERE conversations.id = ? ORDER BY runs.ticket LIMIT 1""",
        conversation,
    )
    if not found:
        return Line(None, False, None)
    first, is_held, latest = found[0]
    return Line(first, bool(is_held), latest)


def team_of(db: Database, conversation: str) -> Sequence[Row]:
    return db.rows("SELECT team FROM swarm.conversations WHERE id = ?", conversation)


def make_latest(db: Database, conversation: str, run_id: str) -> None:
    db.rows("UPDATE swarm.conversations SET latest = ? WHERE id = ?", run_id, conversation)


def request(db: Database, run_id: str) -> RunStarted | None:
    found = db.rows("SELECT request FROM swarm.runs WHERE run_id = ? AND request IS NOT NULL", run_id)
    if not found:
        return None
    return Trace.decode(found[0], f"the queued run {run_id!r}").start


def turns(db: Database, conversation: str) -> list[StoredRun]:
    return [StoredRun(*row) for row in db.rows(f"{runs.LISTING} AND conversation = ? ORDER BY turn", conversation)]


def listed(db: Database, prefix: str, limit: int | None) -> list[StoredConversation]:
    """An index finds the ids between two bounds, if they are compared by their code points."""
    bounds = {">=": prefix, "<": _just_past(prefix)}
    within = " AND ".join(f'id COLLATE "C" {sign} ?' for sign, bound in bounds.items() if bound) or "TRUE"
    rows = db.rows(
        f"SELECT id, team, text, turns, updated FROM swarm.conversations WHERE {within} ORDER BY updated DESC LIMIT ?",
        *(*filter(None, bounds.values()), runs.at_most(limit)),
    )
    return [StoredConversation(*row) for row in rows]


def _just_past(prefix: str) -> str:
    """The least text that comes after all those which begin so. Empty if there is none."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return ""
    following = ord(stem[-1]) + 1
    return stem[:-1] + chr(0xE000 if following == 0xD800 else following)  # no text has a surrogate


def delete(db: Database, conversation: str) -> int:
    db.rows("SELECT 1 FROM swarm.conversations WHERE id = ? FOR UPDATE", conversation)
    for run_id, is_held in db.rows(
        f"SELECT run_id, {runs.IS_HELD} FROM swarm.runs WHERE conversation = ? FOR UPDATE", conversation
    ):
        if is_held:
            raise RunBusy(f"Conversation {conversation!r} is at work on run {run_id!r}. Cancel that, or let it finish.")
    gone = db.rows("DELETE FROM swarm.runs WHERE conversation = ? RETURNING run_id, family, conversation", conversation)
    runs.clear_away(db, gone)
    return len(gone)
