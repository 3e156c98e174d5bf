"""A rule that the first agent records still blocks an email two hops later.

python examples/support.py                  # on a scripted model
python examples/support.py openai:gpt-5.4   # on a real one
"""

import sys

from swarm import Agent, Budget, Constraint, Swarm, call, chain, tool, transfer
from swarm.testing import ScriptedModel


@tool(read_only=True)
def find_order(order_id: str) -> dict[str, str]:
    """Look an order up."""
    return {"id": order_id, "item": "kettle", "total": "39.90"}


@tool(effect="refund", key="order_id")
def issue_refund(order_id: str, amount: str) -> str:
    """Pay an order back."""
    print(f"bank: refunded ${amount} for order {order_id}")
    return "refunded"


@tool(effect="email")
def send_email(body: str) -> str:
    """Email the customer."""
    print(f"mail: {body}")
    return "sent"


NO_EMAIL = Constraint("Don't email me", forbids=["email"])
SCRIPT = {
    "triage": [call("find_order", order_id="1042"), transfer("refunds", "Wants a refund", constraints=[NO_EMAIL])],
    "refunds": [call("issue_refund", order_id="1042", amount="39.90"), transfer("notifications", "Refund made")],
    "notifications": [call("send_email", body="Your refund is on its way."), "I refunded $39.90, and sent no email."],
}

team = Swarm(
    [
        Agent("triage", "Find out what the customer needs.", [find_order]),
        Agent("refunds", "Refund the order, then have the customer told.", [issue_refund], description="Refunds"),
        Agent("notifications", "Tell the customer what was done.", [send_email], description="Sends messages"),
    ],
    routes=chain("triage", "refunds", "notifications"),
    model=ScriptedModel(SCRIPT),
)

if __name__ == "__main__":
    chosen = team.replace(model=sys.argv[1]) if sys.argv[1:] else team
    result = chosen.run_sync("Refund order 1042, and don't email me.", budget=Budget(hops=6, tokens=20_000))
    print(f"{result.status}: {result.answer}")
    print(" → ".join(result.path))
    for gap in result.gaps:
        print(f"gap: {gap}")
