"""A failed agent hands control back, and a run that fails all the same is retried. The model is scripted.

python examples/recovery.py
"""

from swarm import Agent, ModelError, Swarm, call, tool, transfer
from swarm.testing import ScriptedModel


@tool(effect="refund")
def issue_refund(order_id: str) -> str:
    """Refund an order in full."""
    print(f"bank: refunded order {order_id}")
    return "refunded"


outage = ModelError("the provider is down")
model = ScriptedModel(
    {
        # After the hand-back, the outage hits refunds too. It went first, so it has nobody to hand back to.
        "refunds": [
            call("issue_refund", order_id="1042"),
            transfer("notifications"),
            outage,
            call("issue_refund", order_id="1042"),  # asked for again after the retry, and not made again
            transfer("notifications"),
        ],
        "notifications": [outage, "Your refund is on its way."],
    }
)
team = Swarm(
    [
        Agent("refunds", "Refund the order, then have the customer told.", [issue_refund]),
        Agent("notifications", "Tell the customer."),
    ],
    routes={"refunds": ["notifications"]},  # a hand-back needs no route
    model=model,
    recover=True,
)

if __name__ == "__main__":
    result = team.run_sync("Refund order 1042.")
    print(f"{result.status}: {' → '.join(result.path)}")

    result = team.retry_sync(result)  # the same run, with its facts, writes and usage
    print(f"{result.status}: {' → '.join(result.path)}")
    print(result.answer)
