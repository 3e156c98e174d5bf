"""A limit that triage records stops a write two hops later. The amount is no argument, so the tool derives it.

The model is scripted, and tries the dearer coat first.

python examples/limits.py
"""

from swarm import Agent, Constraint, Swarm, call, tool, transfer
from swarm.testing import ScriptedModel

PRICES = {"boots": 80, "wool coat": 150, "rain coat": 95}


def price_difference(old: str, new: str) -> int:
    return PRICES[new] - PRICES[old]


@tool(effect="exchange", derives={"price_difference": price_difference})
def exchange(old: str, new: str) -> str:
    """Exchange an item, and charge the difference."""
    print(f"shop: sent the {new}, and charged ${price_difference(old, new)}")
    return "exchanged"


def team() -> Swarm:
    limit = Constraint("At most $20 more", on="exchange", argument="price_difference", max=20)
    script = {
        "triage": [transfer("orders", "Find the order", constraints=[limit])],
        "orders": [transfer("exchanges", "The boots were delivered")],
        "exchanges": [
            call("exchange", old="boots", new="wool coat"),
            call("exchange", old="boots", new="rain coat"),
            "The rain coat is on its way, for $15 more.",
        ],
    }
    agents = [Agent("triage"), Agent("orders"), Agent("exchanges", tools=[exchange])]
    return Swarm(agents, {"triage": ["orders"], "orders": ["exchanges"]}, model=ScriptedModel(script))


if __name__ == "__main__":
    result = team().run_sync("Swap my boots for a coat. I'll pay at most $20 more.")
    print(f"{result.status}: {result.answer}")
