"""Deleting all that a store has of one caller."""

import json
import re
from collections.abc import Sequence

from swarm.errors import RunBusy
from swarm.stores.finding import Erased
from swarm.stores.sql import runs
from swarm.stores.sql.database import Database, Row
from swarm.stores.sql.finding import containing, is_of

_NAME_IT = "If it is theirs alone, name it among the allowances to erase."


def erase(db: Database, caller: str, team: str | None, named: Sequence[str]) -> tuple[Erased, set[str]]:
    """Also returns the families that are gone. A conversation goes whole, as its later turns hold the earlier ones."""
    is_theirs, *given = is_of(caller)
    theirs = db.rows(f"SELECT run_id, family, conversation, team FROM swarm.runs WHERE {is_theirs}", *given)
    own = [row for row in theirs if team in (None, row[3])]
    families = sorted({family or conversation or run_id for run_id, family, conversation, _ in own})
    gone: list[Row] = []
    drawn_on: set[str] = set()
    files = 0
    for family in families:
        db.rows("SELECT 1 FROM swarm.conversations WHERE id = ? FOR UPDATE", family)
        turns = db.rows(
            f"""SELECT run_id, family, conversation, needs, {runs.IS_HELD},
            (SELECT allowances FROM swarm.words WHERE words.run_id = runs.run_id) FROM swarm.runs
            WHERE (family = ? OR conversation = ? OR run_id = ?) AND team = coalesce(?, team) FOR UPDATE""",
            *(family, family, family if any(row[0] == family for row in own) else None, team),
        )
        for run_id, _, _, _, is_held, names in turns:
            if is_held:
                raise RunBusy(f"Run {run_id!r} is at work, so nothing was erased. Cancel it, or let it finish.")
            drawn_on.update(json.loads(names or "[]"))
        files += db.rows("SELECT count(*) FROM swarm.files WHERE family = ?", family)[0][0]
        gone += turns
    for run_id, *_ in gone:
        db.rows("DELETE FROM swarm.runs WHERE run_id = ?", run_id)
    runs.clear_away(db, [row[:3] for row in gone])
    erased, unreached = _allowances(db, caller, drawn_on, named)
    for other in sorted({row[3] for row in theirs} - {row[3] for row in own}):
        unreached.append(f"The team {other!r} has runs of theirs in this store too. Erase them through that team.")
    if unsettled := sum(row[3] == "finding" for row in gone):
        unreached.append(f"Runs with a write that may have happened, and can no longer be settled: {unsettled}.")
    return Erased(len({row[2] for row in gone} - {None}), len(gone), files, erased, unreached), set(families)


def _allowances(db: Database, caller: str, drawn_on: set[str], named: Sequence[str]) -> tuple[list[str], list[str]]:
    """Deleting one begins its count again. So it goes unasked only if it bears their name and nobody else uses it."""
    bears_name = re.compile(rf"(?<![^\W_]){re.escape(caller)}(?![^\W_])").search
    like = db.rows("SELECT DISTINCT name FROM swarm.allowances WHERE name LIKE ? ESCAPE '!'", containing(caller))
    erased = []
    kept = []
    for name in sorted({*named, *drawn_on, *(name for (name,) in like if bears_name(name))}):
        if not db.rows("SELECT 1 FROM swarm.allowances WHERE name = ? FOR UPDATE", name):
            if name in named:
                kept.append(f"The store has no allowance {name!r}.")
        elif name not in named and _is_used(db, name):
            if name in drawn_on and bears_name(name):
                kept.append(f"The allowance {name!r} stays, because other runs draw on it.")
        elif name in named or name == caller or (name in drawn_on and bears_name(name)):
            db.rows("DELETE FROM swarm.holds WHERE name = ?", name)
            db.rows("DELETE FROM swarm.allowances WHERE name = ?", name)
            erased.append(name)
        else:
            kept.append(f"The allowance {name!r} stays, because it may be shared. {_NAME_IT}")
    return erased, kept


def _is_used(db: Database, name: str) -> bool:
    """By a run that is still stored, or at work."""
    in_words = "SELECT 1 FROM swarm.words WHERE allowances LIKE ? ESCAPE '!' LIMIT 1"
    in_holds = "SELECT 1 FROM swarm.holds WHERE name = ? AND expires > swarm.clock() LIMIT 1"
    return bool(db.rows(in_holds, name) or db.rows(in_words, containing(json.dumps(name))))
