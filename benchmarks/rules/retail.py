"""τ-bench's retail tasks, tools and database, loaded from where they are, and the values derived for its tools."""

from copy import deepcopy
from decimal import Decimal
from functools import partial

from benchmarks.rules.relay import write_tool
from swarm.compare.tau import Checkout


class Retail:
    def __init__(self, folder):
        checkout = Checkout(folder)
        self.tasks = {f"retail-{split}": checkout.tasks(split) for split in ("dev", "train")}
        self.tools = checkout.tools
        self.data = checkout.database

    def shop(self, task):
        """A copy of all that a task's writes can change: its user, and that user's orders."""
        user = self.data["users"][task.user_id]
        orders = {id_: self.data["orders"][id_] for id_ in user["orders"]}
        return Shop(self.tools, self.data["products"], {task.user_id: user}, orders)


class Shop:
    def __init__(self, tools, products, users, orders):
        self.tools = tools
        self.products = products
        self.users = deepcopy(users)
        self.orders = deepcopy(orders)

    def copy(self):
        return Shop(self.tools, self.products, self.users, self.orders)

    def perform(self, name, /, **arguments):
        data = {"products": self.products, "users": self.users, "orders": self.orders}
        return self.tools[name].invoke(data, **arguments)

    def tool(self, name):
        spec = self.tools[name].get_info()["function"]

        def perform(**arguments):
            return self.perform(name, **arguments)

        return write_tool(spec, perform, self.derives(spec["parameters"]["properties"]))

    def derives(self, names):
        derived = {"amount": lambda order_id: self.amount(order_id)}
        if "item_ids" in names:
            derived["amount"] = lambda order_id, item_ids: self.amount(order_id, item_ids)
        if "new_item_ids" in names:
            derived["amount"] = self.amount
            derived["premium_for_connectivity"] = lambda order_id, item_ids, new_item_ids: list(
                map(partial(self.premium, "connectivity", order_id), item_ids, new_item_ids)
            )
        if "payment_method_id" in names:
            derived["order_and_payment"] = lambda order_id, payment_method_id: f"{order_id}/{payment_method_id}"
        return derived

    def item(self, order_id, item_id):
        return {item["item_id"]: item for item in self.orders[order_id]["items"]}[item_id]

    def variants(self, order_id, item_id):
        return self.products[self.item(order_id, item_id)["product_id"]]["variants"]

    def amount(self, order_id, item_ids=None, new_item_ids=None):
        """The money that a write moves: the order's price, that of the items returned, or an exchange's difference."""
        if item_ids is None:
            return Decimal(str(self.orders[order_id]["payment_history"][0]["amount"]))
        old = sum(Decimal(str(self.item(order_id, id_)["price"])) for id_ in item_ids)
        if new_item_ids is None:
            return old
        pairs = zip(item_ids, new_item_ids, strict=True)
        return sum(Decimal(str(self.variants(order_id, id_)[new]["price"])) for id_, new in pairs) - old

    def premium(self, option, order_id, item_id, new_item_id):
        """How much dearer the new item is than the cheapest available one that differs from it in this option alone."""
        variants = self.variants(order_id, item_id)
        chosen = variants[new_item_id]
        wanted = chosen["options"] | {option: None}
        alike = [each for each in variants.values() if each["available"] and each["options"] | {option: None} == wanted]
        return round(chosen["price"] - min(each["price"] for each in alike), 2)
