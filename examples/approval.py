"""A large refund waits in a store for a person. Any process can approve it, and it is paid once.

python examples/approval.py
"""

import tempfile
from pathlib import Path

from swarm import Agent, Call, Context, Swarm, call, confirmed, finish, tool


@tool(effect="refund", key="order_id", approval=lambda amount: amount > 100, expires=7 * 86_400)
def issue_refund(order_id: str, amount: int) -> str:
    """Pay an order back."""
    print(f"bank: refunded ${amount} for order {order_id}")
    return "refunded"


def refunds(ctx: Context) -> Call:
    paid = ctx.result("issue_refund")
    if paid is None:
        return call("issue_refund", order_id="1046", amount=310)
    return finish("I have refunded $310.") if paid.ok else finish("The refund was not made.", gaps=[paid.text])


team = Swarm([Agent("refunds", tools=[issue_refund], run=refunds)], name="refunds", done_when=confirmed("refund"))

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        durable = team.replace(store=Path(folder, "runs.db"))
        waiting = durable.run_sync("Refund order 1046.", run_id="ticket-7")
        print(f"{waiting.status}: {waiting.gaps[0]}")
        for _ in range(2):  # a double click
            result = durable.resume_sync("ticket-7", {waiting.pending[0].id: True}, by="finance")
        print(f"{result.status}: {result.answer}")
