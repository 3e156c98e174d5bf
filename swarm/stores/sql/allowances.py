"""Counting allowances.

An allowance has a row for each period, whose counts hold what is used plus what is set aside, as a `Ledger`'s do. What
is set aside is also in rows of its own, the holds, which their processes keep alive.

Every run would wait for the allowance's row at every step. So while there is plenty, a hold is made large enough for
several steps, and each of those only notes in the hold what it may cost. Whoever finds the allowance short takes back
what the holds have beyond that. The same leaves a dead process with only what may have been billed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import json

from swarm.core.events import Shortage
from swarm.stores.sharing import Balance, Draw, Grants, Use
from swarm.stores.sql.database import EXPIRY, Database, batches, marks
from swarm.stores.sql.details import DIGITS, dollars
from swarm_budgets import NOTHING, Allowance, Ledger, Spent

_STEPS = (64, 16, 4)  # that a hold may be made for
_SHARE = 20  # and then it takes no more than this part of what is left
_HOLDS = """SELECT id, calls, tokens, spend, used, expires > swarm.clock() FROM swarm.holds
    WHERE name = ? AND period = ?"""
_read_use = json.Decoder(Use).decode
Key = tuple[str, str]  # an allowance's name, and a period


@dataclass(slots=True)
class _Account:
    allowance: Allowance
    stated_at: float
    ledger: Ledger


class _Hold(NamedTuple):
    id: str
    size: Spent
    use: Use
    is_alive: bool

    @property
    def owed(self) -> Spent:
        """The most that its steps can have cost."""
        return _rounded(self.use.spent + self.use.flying)


def draw(db: Database, wish: Draw) -> Grants:
    grants: Grants = {id_: _use(db, id_, use, len(wish.allowances)) for id_, use in wish.use.items()}
    for id_ in wish.leave:
        db.rows("UPDATE swarm.holds SET expires = 0 WHERE id = ?", id_)
    if not (wish.settle or wish.reserve):
        return grants
    # A hold that an earlier attempt made is given back first, so it is made once.
    ended = _delete(db, [*wish.settle, *(id_ for id_ in wish.reserve if id_ not in wish.lasting)])
    stated = {(each.name, each.period(wish.at)): each for each in wish.allowances} if wish.reserve else {}
    keys = sorted({*stated, *((name, period) for _, name, period, *_ in ended)})  # locks are taken in one order
    accounts = {key: _open(db, key, stated.get(key), wish.stated_at) for key in keys}
    for id_, name, period, *size in ended:
        accounts[name, period].ledger.settle(_amount(*size), wish.settle.get(id_, NOTHING))
    for id_, amount in wish.reserve.items():
        drawn_on = {key: accounts[key] for key in stated}
        if id_ in wish.lasting:
            grants[id_] = _reserve_lasting(db, id_, _rounded(amount), drawn_on)
        else:
            grants[id_] = _reserve(db, id_, Use(NOTHING, _rounded(amount)), drawn_on)
    for key, account in accounts.items():
        db.rows(
            """UPDATE swarm.allowances SET limits = ?, stated_at = ?, calls = ?, tokens = ?, spend = ?
            WHERE name = ? AND period = ?""",
            *(json.encode(account.allowance).decode(), account.stated_at, *_counts(account.ledger.used()), *key),
        )
    return grants


def _delete(db: Database, ids: list[str]) -> Sequence[Sequence[Any]]:
    if not ids:
        return []
    return db.rows(
        f"DELETE FROM swarm.holds WHERE id IN ({marks(len(ids))}) RETURNING id, name, period, calls, tokens, spend",
        *ids,
    )


def _use(db: Database, id_: str, use: Use, allowances: int) -> Spent | None:
    found = db.rows(
        "UPDATE swarm.holds SET used = ? WHERE id = ? AND taken_back = 0 RETURNING 1", json.encode(use).decode(), id_
    )
    return use.flying if len(found) == allowances else None


def _open(db: Database, key: Key, stated: Allowance | None, stated_at: float) -> _Account:
    """Lock an allowance's row. Its limits are those that were stated last, by whichever run."""
    select = """SELECT limits, stated_at, calls, tokens, spend FROM swarm.allowances
        WHERE name = ? AND period = ? FOR UPDATE"""
    found = db.rows(select, *key)
    if not found:
        before = db.rows(
            """SELECT limits, stated_at FROM swarm.allowances WHERE name = ? AND length(period) = ?
            ORDER BY period DESC LIMIT 1""",
            *(key[0], len(key[1])),
        )
        db.rows(
            "INSERT INTO swarm.allowances VALUES (?, ?, ?, ?, 0, 0, 0) ON CONFLICT (name, period) DO NOTHING",
            *key,
            *(before[0] if before else (json.encode(stated).decode(), stated_at)),
        )
        found = db.rows(select, *key)
    limits, known_at, *counts = found[0]
    known = _read(limits)
    if stated is None or known_at > stated_at:
        stated = known
        stated_at = known_at
    ledger = Ledger.after(_amount(*counts), stated.cap)
    if stated != known:
        _take_back(db, key, ledger)
    return _Account(stated, stated_at, ledger)


def _reserve_lasting(db: Database, id_: str, amount: Spent, accounts: dict[Key, _Account]) -> Spent | Shortage | None:
    has_it = {(name, period) for name, period in db.rows("SELECT name, period FROM swarm.holds WHERE id = ?", id_)}
    others = {key: account for key, account in accounts.items() if key not in has_it}
    grant = _reserve(db, id_, Use(NOTHING, amount, lasts=True), others)
    if isinstance(grant, Spent):
        renew(db, [id_])
    return grant


def _reserve(db: Database, id_: str, use: Use, accounts: dict[Key, _Account]) -> Spent | Shortage | None:
    amount = use.flying
    for key, account in accounts.items():
        if account.ledger.short_of(amount):
            _take_back(db, key, account.ledger)
    lacking = [key for key, account in accounts.items() if account.ledger.short_of(amount)]
    if lacking:
        return next(filter(None, (_shortage(db, key, accounts[key], amount) for key in lacking)), None)
    size = amount
    for steps in () if use.lasts else _STEPS:
        if not any(account.ledger.short_of(_times(amount, steps * _SHARE)) for account in accounts.values()):
            size = _times(amount, steps)
            break
    used = json.encode(use).decode()
    for key, account in accounts.items():
        account.ledger.charge(size)
        db.rows(f"INSERT INTO swarm.holds VALUES (?, ?, ?, ?, ?, ?, {EXPIRY}, ?, 0)", id_, *key, *_counts(size), used)
    return size


def _take_back(db: Database, key: Key, ledger: Ledger) -> None:
    """Cut each hold down to what its steps may have cost. One that is locked is in use, and waiting could deadlock."""
    select = f"{_HOLDS} AND (taken_back = 0 OR expires < swarm.clock()) FOR UPDATE SKIP LOCKED"
    for hold in _holds(db, select, key):
        if hold.use.lasts:  # it has nothing to spare, and its run may yet say what it cost
            continue
        ledger.settle(hold.size, hold.owed)
        if hold.is_alive:
            db.rows(
                """UPDATE swarm.holds SET calls = ?, tokens = ?, spend = ?, taken_back = 1
                WHERE id = ? AND name = ? AND period = ?""",
                *(*_counts(hold.owed), hold.id, *key),
            )
        else:
            db.rows("DELETE FROM swarm.holds WHERE id = ? AND name = ? AND period = ?", hold.id, *key)


def _shortage(db: Database, key: Key, account: _Account, amount: Spent) -> Shortage | None:
    """None if steps in flight may yet give enough back. A tool's price is fixed, so only the others can."""
    at_best = Ledger.after(account.ledger.used(), account.ledger.cap)
    for hold in _holds(db, _HOLDS, key):
        may_shrink = hold.is_alive and (hold.use.flying.calls or hold.use.flying.tokens)
        at_best.settle(hold.size, hold.use.spent if may_shrink else hold.owed)
    limit = at_best.short_of(amount)
    if limit is None:
        return None
    return Shortage(account.allowance, limit, at_best.left())


def _holds(db: Database, select: str, key: Key) -> list[_Hold]:
    return [_hold(*row) for row in db.rows(select, *key)]


def _hold(id_: str, calls: int, tokens: int, spend: int, used: str | None, is_alive: int) -> _Hold:
    size = _amount(calls, tokens, spend)
    return _Hold(id_, size, _read_use(used) if used else Use(NOTHING, size), bool(is_alive))


def renew(db: Database, ids: Sequence[str]) -> None:
    """One that is locked is in use, and waiting for it could deadlock."""
    for some in batches(ids):
        db.rows(
            f"""UPDATE swarm.holds SET expires = {EXPIRY} WHERE (id, name, period) IN (
                SELECT id, name, period FROM swarm.holds WHERE id IN ({marks(len(some))}) FOR UPDATE SKIP LOCKED)""",
            *some,
        )


def balances(db: Database, at: float) -> list[Balance]:
    """One statement, so that the counts go with the holds."""
    periods = [Allowance("any", calls=0, per=per).period(at) for per in ("hour", "day", "month", None)]
    rows = db.rows(
        f"""SELECT a.limits, a.period, a.calls, a.tokens, a.spend,
        h.id, h.calls, h.tokens, h.spend, h.used, h.expires > swarm.clock()
        FROM swarm.allowances AS a LEFT JOIN swarm.holds AS h ON h.name = a.name AND h.period = a.period
        WHERE a.period IN ({marks(len(periods))}) ORDER BY a.name, a.period""",
        *periods,
    )
    found = []
    for (limits, period, *counts), group in groupby(rows, lambda row: row[:5]):
        ledger = Ledger.after(_amount(*counts), _read(limits).cap)
        held = NOTHING
        for hold in (_hold(*row[5:]) for row in group if row[5] is not None):
            ledger.settle(hold.size, hold.owed)
            if hold.is_alive:
                held += hold.use.flying
        found.append(Balance(_read(limits), period, _rounded(ledger.used() - held), held, ledger.left()))
    return found


def prune(db: Database, before: float) -> None:
    """Forget the periods that were over by then, but for each allowance's last, which has its limits."""
    for per in ("hour", "day", "month"):
        period = Allowance("any", calls=0, per=per).period(max(before, 0))
        over = (len(period), period)
        db.rows("DELETE FROM swarm.holds WHERE length(period) = ? AND period < ? AND expires < swarm.clock()", *over)
        db.rows(
            """DELETE FROM swarm.allowances WHERE length(period) = ? AND period < ? AND NOT EXISTS (
                SELECT 1 FROM swarm.holds WHERE holds.name = allowances.name AND holds.period = allowances.period
            ) AND EXISTS (
                SELECT 1 FROM swarm.allowances AS later WHERE later.name = allowances.name
                AND length(later.period) = length(allowances.period) AND later.period > allowances.period)""",
            *over,
        )


@lru_cache(maxsize=1024)
def _read(limits: str) -> Allowance:
    return json.decode(limits, type=Allowance)


def _counts(amount: Spent) -> tuple[int, int, int]:
    return amount.calls, amount.tokens, math.ceil(amount.spend.scaleb(DIGITS))


def _amount(calls: int, tokens: int, spend: int) -> Spent:
    return Spent(calls=calls, tokens=tokens, spend=dollars(spend))


def _rounded(amount: Spent) -> Spent:
    return _amount(*_counts(amount))


def _times(amount: Spent, count: int) -> Spent:
    return Spent(calls=amount.calls * count, tokens=amount.tokens * count, spend=amount.spend * count)
