"""Counting allowances.

An allowance has a row for each period, whose counts hold what is used plus what is reserved, as a `Ledger`'s do. Each
reservation has a row too, which its process keeps alive. One that expires is simply never given back: its step had
begun, and may have been billed.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from msgspec import json

from swarm.core.events import Shortage
from swarm.stores.sharing import Balance, Draw, Refusals
from swarm.stores.sql.database import LEASE_SECONDS, Database, marks
from swarm_budgets import Allowance, Ledger, Spent

_DIGITS = 10  # of a dollar. Amounts are rounded up to these, so that any database can add them exactly.
_EXPIRY = f"swarm.clock() + {LEASE_SECONDS}"
Key = tuple[str, str]  # an allowance's name, and a period


@dataclass(slots=True)
class _Account:
    allowance: Allowance
    stated_at: float
    ledger: Ledger


def draw(db: Database, wish: Draw) -> Refusals:
    # A reservation that an earlier attempt made is given back first, so it is made once.
    ids = [*wish.settle, *wish.reserve]
    ended = db.rows(
        f"DELETE FROM swarm.holds WHERE id IN ({marks(len(ids))}) RETURNING id, name, period, calls, tokens, spend",
        *ids,
    )
    stated = {(each.name, each.period(wish.at)): each for each in wish.allowances} if wish.reserve else {}
    keys = sorted({*stated, *((name, period) for _, name, period, *_ in ended)})  # locks are taken in one order
    accounts = {key: _open(db, key, stated.get(key), wish.stated_at) for key in keys}
    for id_, name, period, *held in ended:
        accounts[name, period].ledger.settle(_amount(*held), wish.settle.get(id_, Spent()))
    refusals: Refusals = {}
    for id_, amount in wish.reserve.items():
        lacking = [key for key in stated if accounts[key].ledger.short_of(amount)]
        if lacking:
            refusals[id_] = next(filter(None, (_shortage(db, key, accounts[key], amount) for key in lacking)), None)
            continue
        counts = _counts(amount)
        for key in stated:
            accounts[key].ledger.charge(_amount(*counts))
            db.rows(f"INSERT INTO swarm.holds VALUES (?, ?, ?, ?, ?, ?, {_EXPIRY})", id_, *key, *counts)
    for key, account in accounts.items():
        db.rows(
            """UPDATE swarm.allowances SET limits = ?, stated_at = ?, calls = ?, tokens = ?, spend = ?
            WHERE name = ? AND period = ?""",
            *(json.encode(account.allowance).decode(), account.stated_at, *_counts(account.ledger.used()), *key),
        )
    return refusals


def _open(db: Database, key: Key, stated: Allowance | None, stated_at: float) -> _Account:
    """Lock an allowance's row. Its limits are those that were stated last, by whichever run."""
    select = """SELECT limits, stated_at, calls, tokens, spend FROM swarm.allowances
        WHERE name = ? AND period = ? FOR UPDATE"""
    found = db.rows(select, *key)
    if not found:
        db.rows(
            "INSERT INTO swarm.allowances VALUES (?, ?, ?, ?, 0, 0, 0) ON CONFLICT (name, period) DO NOTHING",
            *(*key, json.encode(stated).decode(), stated_at),
        )
        found = db.rows(select, *key)
    limits, known_at, *counts = found[0]
    if stated is None or known_at > stated_at:
        stated = _read(limits)
        stated_at = known_at
    ledger = Ledger(stated.cap)
    ledger.charge(_amount(*counts))
    return _Account(stated, stated_at, ledger)


def _shortage(db: Database, key: Key, account: _Account, amount: Spent) -> Shortage | None:
    """None if steps in flight may yet give enough back. A tool's price is fixed, so only the others can."""
    [held] = db.rows(
        """SELECT coalesce(sum(calls), 0), coalesce(sum(tokens), 0), coalesce(sum(spend), 0) FROM swarm.holds
        WHERE name = ? AND period = ? AND expires > swarm.clock() AND (calls > 0 OR tokens > 0)""",
        *key,
    )
    at_best = Ledger(account.ledger.cap)
    at_best.charge(account.ledger.used() - _amount(*held))
    limit = at_best.short_of(amount)
    if limit is None:
        return None
    return Shortage(account.allowance, limit, at_best.left())


def renew(db: Database, ids: Iterable[str]) -> None:
    """One that is locked is being settled, and waiting for it could deadlock."""
    for id_ in ids:
        db.rows(
            f"""UPDATE swarm.holds SET expires = {_EXPIRY} WHERE (id, name, period) IN (
                SELECT id, name, period FROM swarm.holds WHERE id = ? FOR UPDATE SKIP LOCKED)""",
            id_,
        )


def balances(db: Database, at: float) -> list[Balance]:
    periods = [Allowance("any", calls=0, per=per).period(at) for per in ("hour", "day", "month", None)]
    rows = db.rows(
        f"""SELECT limits, a.period, a.calls, a.tokens, a.spend,
        coalesce(sum(h.calls), 0), coalesce(sum(h.tokens), 0), coalesce(sum(h.spend), 0)
        FROM swarm.allowances AS a
        LEFT JOIN swarm.holds AS h ON h.name = a.name AND h.period = a.period AND h.expires > swarm.clock()
        WHERE a.period IN ({marks(len(periods))}) GROUP BY a.name, a.period ORDER BY a.name, a.period""",
        *periods,
    )
    found = []
    for limits, period, *counts in rows:
        allowance = _read(limits)
        ledger = Ledger(allowance.cap)
        ledger.charge(_amount(*counts[:3]))
        held = _amount(*counts[3:])
        found.append(Balance(allowance, period, _amount(*_counts(ledger.used() - held)), held, ledger.left()))
    return found


def prune(db: Database, before: float) -> None:
    """Forget dead reservations, and the periods that were over by then."""
    db.rows("DELETE FROM swarm.holds WHERE expires < ?", before)
    for per in ("hour", "day", "month"):
        period = Allowance("any", calls=0, per=per).period(max(before, 0))
        db.rows(
            """DELETE FROM swarm.allowances WHERE length(period) = ? AND period < ? AND NOT EXISTS (
                SELECT 1 FROM swarm.holds WHERE holds.name = allowances.name AND holds.period = allowances.period)""",
            *(len(period), period),
        )


@lru_cache(maxsize=1024)
def _read(limits: str) -> Allowance:
    return json.decode(limits, type=Allowance)


def _counts(amount: Spent) -> tuple[int, int, int]:
    return amount.calls, amount.tokens, math.ceil(amount.spend.scaleb(_DIGITS))


def _amount(calls: int, tokens: int, spend: int) -> Spent:
    """A database may give a sum as a decimal."""
    return Spent(calls=int(calls), tokens=int(tokens), spend=Decimal(spend) / 10**_DIGITS)
