"""`swarm allowances`."""

import time
from decimal import Decimal
from typing import Any

import msgspec

from swarm.cli import loading
from swarm.cli.loading import Json, StoreAt
from swarm.cli.terminal import say_json, say_table
from swarm.explain.amounts import counted
from swarm_budgets.allowances import SHARED_LIMITS


def allowances(*, store: StoreAt = None, prefix: str = "", json: Json = False) -> int:
    """Show what each allowance has used, holds for steps in flight, and has left in its current period (UTC).

    Args:
        prefix: Only those whose names begin with this.
    """
    found = [
        each for each in loading.shared_store(store).balances(time.time()) if each.allowance.name.startswith(prefix)
    ]
    rows: list[tuple[Any, ...]] = []
    for balance in found:
        for limit in SHARED_LIMITS:
            amounts = [getattr(each, limit) for each in (balance.allowance, balance.used, balance.held, balance.left)]
            if amounts[0] is not None:
                rows.append((balance.allowance.name, balance.period or "all time", limit, *amounts))
    header = ["allowance", "period", "of", "limit", "used", "held", "left"]
    if json:
        say_json(msgspec.to_builtins([dict(zip(header, row, strict=True)) for row in rows]))
    else:
        say_table(counted(len(found), "allowance"), header, [(*row[:3], *map(_exactly, row[3:])) for row in rows])
    return 0


def _exactly(amount: int | Decimal) -> str:
    """What is left may be a small part of a cent."""
    if isinstance(amount, int):
        return f"{amount:,}"
    whole, _, cents = f"{amount:,f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"
