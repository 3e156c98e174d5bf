"""`swarm allowances`."""

import time
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from swarm.cli import stored
from swarm.cli.options import Json, StoreAt
from swarm.cli.terminal import say_json, say_table
from swarm.explain.amounts import counted
from swarm.stores import Balance
from swarm_budgets.allowances import SHARED_LIMITS


class _Row(NamedTuple):
    """Its fields are the table's header, and the keys of `--json`."""

    allowance: str
    period: str
    of: str
    limit: int | Decimal
    used: int | Decimal
    held: int | Decimal
    left: int | Decimal


def allowances(*, store: StoreAt = None, prefix: str = "", json: Json = False) -> None:
    """Show what each allowance has used, holds for steps in flight, and has left in its current period (UTC).

    Args:
        prefix: Only those whose names begin with this.
    """
    balances = stored.shared_store(store).balances(time.time())
    found = [each for each in balances if each.allowance.name.startswith(prefix)]
    rows = [row for balance in found for row in _rows(balance)]
    if json:
        say_json([row._asdict() for row in rows])
        return
    shown = [(row.allowance, row.period, row.of, *(_exactly(amount, row.of) for amount in row[3:])) for row in rows]
    say_table(counted(len(found), "allowance"), _Row._fields, shown)


def _rows(balance: Balance) -> Iterator[_Row]:
    """One for each limit that the allowance has."""
    for name in SHARED_LIMITS:
        amounts = [getattr(each, name) for each in (balance.allowance.cap, balance.used, balance.held, balance.left)]
        if amounts[0] is not None:
            yield _Row(balance.allowance.name, balance.period or "all time", balance.allowance.name_of(name), *amounts)


def _exactly(amount: int | Decimal, of: str) -> str:
    """What is left may be a small part of a cent."""
    if isinstance(amount, int):
        return f"{amount:,}"
    whole, _, cents = f"{amount:,f}".partition(".")
    return f"{'$' if of == 'spend' else ''}{whole}.{cents.rstrip('0').ljust(2, '0')}"
