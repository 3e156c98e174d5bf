"""A team whose billing agent ends up answering a shipping question. docs/debugging.md finds out why.

python examples/misrouted.py
"""

from swarm import Agent, Call, Price, Reply, Request, Swarm, call, tool, transfer
from swarm.testing import FunctionModel, estimated


@tool(read_only=True)
def find_order(order_id: str) -> dict[str, str]:
    """Look an order up."""
    return {"id": order_id, "status": "held at customs"}


def move(request: Request) -> Call | str:
    """What a model might plausibly do."""
    last = request.messages[-1]
    if request.agent == "triage":
        return transfer("orders", "It is about an order")
    if request.agent == "orders" and last.failed:
        return transfer("billing", "Customs may mean a fee")
    if request.agent == "orders":
        return transfer("shipping", "It is in transit") if last.role == "tool" else call("find_order", order_id="1043")
    return "Your invoice is paid in full." if request.agent == "billing" else "It should clear customs on Friday."


def reply(request: Request) -> Reply:
    return estimated(request, move(request))


team = Swarm(
    [
        Agent("triage", "Find out what the customer needs."),
        Agent("orders", "Look the order up, and pass it on.", [find_order], description="Looks orders up"),
        Agent("shipping", "Say when parcels arrive.", description="Tracks parcels"),
        Agent("billing", "Explain invoices.", description="Explains invoices"),
    ],
    routes={"triage": ["orders", "shipping"], "orders": ["billing"]},
    model=FunctionModel(reply, Price(1, 4)),
)
fixed = team.replace(routes={"triage": ["orders", "shipping"], "orders": ["shipping", "billing"]})

if __name__ == "__main__":
    for each in (team, fixed):
        result = each.run_sync("When will order 1043 arrive?")
        print(f"{' → '.join(result.path)}: {result.answer}")
