"""Keeping the figures and words by which runs are found.

A run's row has its totals, which go with every append. The tables `charges` and `words` are written only when it rests,
so a step costs no further statement.
"""

import json
import math
from decimal import Decimal
from time import gmtime, strftime

from swarm.records.charges import Charge
from swarm.stores.details import AtRest, Details
from swarm.stores.sql.database import Database, as_text, batches, marks

DIGITS = 10  # of a dollar. Amounts are rounded up to these, so that any database can add them exactly.
_MOST = 10**17  # so that an absurd figure from a provider cannot stop a run from being kept

# For an UPDATE of `runs`, with `values` as its parameters.
COLUMNS = """started = ?, day = ?, caller = ?, scripted = ?, needs = ?, reason = ?, calls = ?, tokens = ?, spend = ?,
    on_cycles = coalesce(?, on_cycles), unpriced = coalesce(?, unpriced)"""


def values(details: Details | None) -> tuple[object, ...]:
    """Without details the run is marked as one that has yet to be read."""
    if details is None:
        return None, None, None, 0, None, "", 0, 0, 0, None, None
    used = details.used
    on_cycles = unpriced = None
    if details.at_rest:
        on_cycles = sum(units(each.on_cycles) for each in details.at_rest.charges)
        unpriced = sum(each.unpriced for each in details.at_rest.charges)
    return (
        *(details.started, day_of(details.started), details.caller and as_text(details.caller), int(details.scripted)),
        *(details.needs, as_text(details.reason), used.calls, min(used.tokens, _MOST), units(used.spend)),
        *(on_cycles, unpriced),
    )


def keep_at_rest(db: Database, run_id: str, rest: AtRest) -> None:
    db.rows(
        """INSERT INTO swarm.words VALUES (?, ?, ?)
        ON CONFLICT (run_id) DO UPDATE SET words = excluded.words, allowances = excluded.allowances""",
        *(run_id, as_text(rest.words), json.dumps(rest.allowances) if rest.allowances else None),
    )
    agents: dict[str, Charge] = {}  # the first charge of each
    models: dict[str, Charge] = {}
    for some in batches(rest.charges):
        row: list[object] = []
        for each in some:
            row += (run_id, as_text(each.agent), as_text(each.model), each.calls, min(each.tokens, _MOST))
            row += (units(each.spend), units(each.on_cycles), each.unpriced, as_text(rest.team), rest.started)
            firsts = (agents.setdefault(each.agent, each) is each, models.setdefault(each.model, each) is each)
            row += map(int, (rest.unfinished, *firsts))
        db.rows(
            f"""INSERT INTO swarm.charges VALUES {marks(len(some), f"({marks(13)})")}
            ON CONFLICT (run_id, agent, model) DO UPDATE SET calls = excluded.calls, tokens = excluded.tokens,
            spend = excluded.spend, on_cycles = excluded.on_cycles, unpriced = excluded.unpriced,
            unfinished = excluded.unfinished""",
            *row,
        )


def day_of(at: float) -> str:
    return strftime("%Y-%m-%d", gmtime(at))


def units(dollars: Decimal) -> int:
    return min(math.ceil(dollars.scaleb(DIGITS)), _MOST)


def dollars(count: int | Decimal) -> Decimal:
    return Decimal(int(count)) / Decimal(10**DIGITS)
