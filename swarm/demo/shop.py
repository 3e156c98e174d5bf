"""The shop, as one signed-in customer sees it, and the tools over it."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from swarm import Context, ToolError, tool

Order = dict[str, Any]
ITEMS = {"1042": "kettle", "1043": "desk lamp", "1044": "backpack", "1045": "headphones", "1046": "armchair"}


def _orders() -> dict[str, Order]:
    details: dict[str, Order] = {
        "1042": {"total": "39.90", "status": "delivered", "detail": "It arrived 3 days ago."},
        "1043": {"total": "24.00", "status": "shipped", "detail": "It should arrive in 2 days."},
        "1044": {"total": "58.50", "status": "being packed", "detail": "It ships tomorrow."},
        "1045": {"total": "129.00", "status": "delivered", "detail": "It arrived 9 days ago.", "charges": 2},
        "1046": {"total": "310.00", "status": "delivered", "detail": "It arrived 5 days ago.", "seller": "marketplace"},
    }
    return {
        id_: {"id": id_, "item": ITEMS[id_], "charges": 1, "seller": "shop"} | more for id_, more in details.items()
    }


@dataclass
class Shop:
    orders: dict[str, Order] = field(default_factory=_orders)
    outbox: list[str] = field(default_factory=list)

    def order(self, order_id: str) -> Order:
        if order_id not in self.orders:
            raise ToolError(f"there is no order {order_id} on your account")
        return self.orders[order_id]


@tool(read_only=True)
def list_orders(ctx: Context[Shop]) -> list[Order]:
    """List the customer's orders."""
    return [{name: order[name] for name in ("id", "item", "status")} for order in ctx.deps.orders.values()]


@tool(read_only=True)
def find_order(order_id: str, ctx: Context[Shop]) -> Order:
    """Look an order up."""
    return ctx.deps.order(order_id)


@tool(read_only=True)
def refund_policy() -> str:
    """The shop's rules for returns and refunds."""
    return "Delivered items can be returned within 30 days. Refunds reach your card in 3 to 5 days."


@tool(effect="cancellation")
def cancel_order(order_id: str, ctx: Context[Shop]) -> str:
    """Cancel an order that has not shipped."""
    order = ctx.deps.order(order_id)
    if order["status"] != "being packed":
        raise ToolError(f"order {order_id} is already {order['status']}")
    order["status"] = "cancelled"
    return "cancelled"


def _amount(order_id: str, ctx: Context[Shop]) -> Decimal:
    """What a refund pays back. It is no argument, so the tools derive it for a customer's cap to name."""
    return Decimal(ctx.deps.order(order_id)["total"])


@tool(effect="refund", key="order_id", derives={"amount": _amount})
def issue_refund(order_id: str, ctx: Context[Shop]) -> dict[str, str]:
    """Refund a delivered order in full."""
    order = ctx.deps.order(order_id)
    if order["seller"] != "shop":
        raise ToolError("a marketplace seller was paid for it")
    if order["status"] != "delivered":
        raise ToolError(f"order {order_id} is {order['status']}, and only delivered orders can be refunded")
    order["status"] = "refunded"
    return {"refunded": order["total"]}


@tool(read_only=True)
def list_charges(order_id: str, ctx: Context[Shop]) -> list[str]:
    """The amounts charged to the customer's card for an order."""
    order = ctx.deps.order(order_id)
    return [order["total"] for _ in range(order["charges"])]


@tool(effect="refund", derives={"amount": _amount})
def reverse_extra_charge(order_id: str, ctx: Context[Shop]) -> dict[str, str]:
    """Pay back a charge that was made twice."""
    order = ctx.deps.order(order_id)
    if order["charges"] < 2:
        raise ToolError(f"order {order_id} was charged only once")
    order["charges"] = 1
    return {"refunded": order["total"]}


@tool(effect="email")
def send_email(body: str, ctx: Context[Shop]) -> str:
    """Email the customer."""
    ctx.deps.outbox.append(f"email: {body}")
    return "sent"


@tool(effect="text")
def send_text(body: str, ctx: Context[Shop]) -> str:
    """Send the customer a text message."""
    ctx.deps.outbox.append(f"text: {body}")
    return "sent"
