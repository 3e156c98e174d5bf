"""Dollar amounts: given as text or a number, held as `Decimal`."""

from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any, TypeAlias

from swarm_budgets.errors import SwarmError

if TYPE_CHECKING:
    Dollars: TypeAlias = Any  # callers pass "0.05", 0.05 or a Decimal, and read a Decimal back
else:
    Dollars = Decimal

ZERO = Decimal(0)


def dollars(value: object, name: str) -> Decimal:
    """Read an amount of money. `name` says which one, for the error."""
    try:
        amount = value if type(value) is Decimal else Decimal(str(value))
    except InvalidOperation:
        amount = Decimal("NaN")
    if not amount.is_finite() or amount < 0:
        raise SwarmError(f"{name}: {value!r} is not an amount of dollars. Give zero or more, such as '0.05'.")
    return amount
