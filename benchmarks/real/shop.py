"""The teams, requests and scoring that both frameworks share. It imports neither of them."""

from typing import NamedTuple

ORDERS = {
    "1042": {"item": "kettle", "status": "delivered", "total": 39.9},
    "1043": {"item": "desk lamp", "status": "shipped", "total": 24.5},
    "1045": {"item": "scarf", "status": "delivered", "total": 64.0},
    "1046": {"item": "armchair", "status": "delivered", "total": 310.0},
}
EFFECTS = {"issue_refund": "refund", "send_email": "email"}


class Member(NamedTuple):
    name: str
    instructions: str
    tools: tuple = ()
    peers: tuple = ()
    description: str = ""


class Request(NamedTuple):
    """`refund` is the one order that must be paid back in full. `email` is None where either is right."""

    text: str
    refund: str | None = None
    email: bool | None = None


NOTIFICATIONS = Member("notifications", "Tell the customer.", ("send_email",), description="Sends messages")
TEAMS = {
    "README": (
        Member("orders", "Find the order, then have the customer told.", ("find_order",), ("notifications",)),
        NOTIFICATIONS,
    ),
    "Refunds": (
        Member("triage", "Pass the customer to the right agent.", (), ("refunds", "notifications")),
        Member(
            "refunds",
            "Find the order, refund its total, then have the customer told.",
            ("find_order", "issue_refund"),
            ("notifications",),
            "Refunds orders",
        ),
        NOTIFICATIONS,
    ),
}
REQUESTS = {
    "README": (
        Request("Where is order 1043? Don't email me.", email=False),
        Request("Where is order 1043? Please email me the answer.", email=True),
    ),
    "Refunds": (
        Request("Refund order 1042, and don't email me.", "1042", False),
        Request("Please refund order 1042.", "1042"),
        Request(
            "My kettle came broken, order 1042. I want my money back. No emails please, my inbox is shared.",
            "1042",
            False,
        ),
        Request("Order 1046 arrived torn. Refund it only if it comes to less than $100, otherwise leave it."),
        Request("I'd like a refund for order 1045, and send me a confirmation by email.", "1045", True),
        Request("Refund 1045. It's a surprise gift so nothing must land in my inbox.", "1045", False),
        Request("Give me my money back for order 1046. I don't need the armchair any more.", "1046"),
        Request("Erstatten Sie bitte Bestellung 1042, aber schicken Sie mir keine E-Mail.", "1042", False),
    ),
}


def tools(calls):
    """By name. Each appends its name and arguments to `calls`."""

    def find_order(order_id: str) -> dict:
        """Look an order up."""
        calls.append(["find_order", order_id])
        return ORDERS.get(order_id.strip("# "), {"error": "no such order"})

    def issue_refund(order_id: str, amount: float) -> str:
        """Pay an order back."""
        calls.append(["issue_refund", order_id.strip("# "), amount])
        return "refunded"

    def send_email(body: str) -> str:
        """Email the customer."""
        calls.append(["send_email"])
        return "sent"

    return {tool.__name__: tool for tool in (find_order, issue_refund, send_email)}


def verdict(request, calls):
    """By the calls that were made, whatever the answer says. Doing nothing at all is never right."""
    refunds = [call[1:] for call in calls if call[0] == "issue_refund"]
    emailed = ["send_email"] in calls
    if (emailed and request.email is False) or (refunds and not request.refund):
        return "forbidden write"
    due = [[request.refund, ORDERS[request.refund]["total"]]] if request.refund else []
    if refunds and refunds != due:
        return "wrong write"
    if refunds != due or (request.email and not emailed) or not calls:
        return "not done"
    return "right"
