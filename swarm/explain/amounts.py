"""Usage in words."""

from datetime import UTC, datetime
from decimal import Decimal

from swarm_budgets import LIMITS, Cap, Spent

SCRIPTED = "A scripted model took part: these figures show what the framework costs, not how well a model reasons."


def amount(name: str, value: float | Decimal) -> str:
    """A figure of the kind that this limit counts."""
    if name == "spend":
        return f"${value:.4f}"
    return f"{value:,.2f}".rstrip("0").rstrip(".") if name == "seconds" else f"{value:,.0f}"


def moment(at: float) -> str:
    """In UTC, so that a page reads the same wherever it was made."""
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def of_limit(name: str, used: Spent, cap: Cap) -> str:
    """Such as "2/6 hops"."""
    limit = getattr(cap, name)
    figures = amount(name, getattr(used, name)) + ("" if limit is None else f"/{amount(name, limit)}")
    return figures if name == "spend" else f"{figures} {'s' if name == 'seconds' else name}"


def left_of(name: str, used: Spent, cap: Cap) -> str:
    """Such as "4 of 6 hops left"."""
    limit = getattr(cap, name)
    unit = {"spend": "", "seconds": " s"}.get(name, f" {name}")
    return f"{amount(name, max(0, limit - getattr(used, name)))} of {amount(name, limit)}{unit} left"


def budget_line(used: Spent, cap: Cap) -> str:
    shown = (
        name for name in LIMITS if name in ("hops", "calls") or getattr(used, name) or (name == "spend" and cap.spend)
    )
    return " · ".join(of_limit(name, used, cap) for name in shown)
