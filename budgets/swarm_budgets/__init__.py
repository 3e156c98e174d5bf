"""Limits, usage, prices, and the ledger that reserves before it spends.

A call's cost is known only afterwards, when it is too late to refuse it. So the `ledger` first holds the most that the
call can cost, by its `prices`, and later charges what it really used. Dollars are decimals, so that sums are exact.
"""

from swarm_budgets.allowances import Allowance
from swarm_budgets.errors import SwarmError
from swarm_budgets.ledger import Ledger
from swarm_budgets.limits import LIMITS, Budget, Cap
from swarm_budgets.money import Dollars, dollars
from swarm_budgets.prices import Price
from swarm_budgets.usage import NOTHING, Spent, Usage

__all__ = [
    "LIMITS",
    "NOTHING",
    "Allowance",
    "Budget",
    "Cap",
    "Dollars",
    "Ledger",
    "Price",
    "Spent",
    "SwarmError",
    "Usage",
    "dollars",
]
