"""What runs cost, in words that the terminal and the console share."""

from decimal import Decimal

from swarm.explain.amounts import SCRIPTED, counted
from swarm.stores.finding import Cost, Costs

NEEDS = {"decision": "needs a decision", "finding": "has an unknown write", "resume": "needs resuming"}


def money(dollars: Decimal) -> str:
    """A run may cost a small part of a cent, and a month thousands of dollars."""
    if dollars >= 10 or not dollars:
        return f"${dollars:,.2f}"
    if dollars < Decimal("0.00005"):
        return "<$0.0001"
    return f"${dollars:.4f}"


def name_of(cost: Cost) -> str:
    return cost.name or "(no caller)"


def share(part: Decimal, whole: Decimal) -> str:
    return f"{part / whole:.0%}" if whole else "–"


def cautions(costs: Costs) -> list[str]:
    """What a reader must know before trusting the total."""
    found = []
    if costs.total.unpriced:
        calls = counted(costs.total.unpriced, "call")
        found.append(f"The dollars leave out {calls} of models whose price is not known. Give those a price=.")
    if costs.scripted:
        found.append(SCRIPTED)
    return found
