"""Each right write of the retail tasks, under a rule of one kind, after wrong versions of it."""

from collections import Counter

from benchmarks.rules.relay import relay


def _cards(shop, right):
    """Every other method of the user's, and one that is not theirs."""
    if "payment_method_id" not in right:
        return [], []
    (user,) = shop.users.values()
    card = right["payment_method_id"]
    others = [other for other in (*user["payment_methods"], "credit_card_0000000") if other != card]
    return [{"argument": "payment_method_id", "only": [card]}], [{"payment_method_id": other} for other in others]


def _items(shop, right):
    """Each item for every other of the order, and each new item for every other available variant.

    A write that names no item gets every other order of the user's.
    """
    if "item_ids" not in right:
        others = [{"order_id": other} for other in shop.orders if other != right["order_id"]]
        return [{"argument": "order_id", "only": [right["order_id"]]}], others
    rules = [{"argument": name, "only": right[name]} for name in ("item_ids", "new_item_ids") if name in right]
    in_order = dict.fromkeys(item["item_id"] for item in shop.orders[right["order_id"]]["items"])
    changes = []
    for position, item_id in enumerate(right["item_ids"]):
        changes += _replacing(right, "item_ids", position, in_order)
        if "new_item_ids" in right and item_id in in_order:
            variants = shop.variants(right["order_id"], item_id)
            available = [id_ for id_ in variants if variants[id_]["available"]]
            changes += _replacing(right, "new_item_ids", position, available)
    return rules, changes


def _replacing(right, name, position, others):
    ids = right[name]
    return [{name: [*ids[:position], other, *ids[position + 1 :]]} for other in others if other not in ids]


def _amounts(shop, right):
    """Those swaps of an item or order that move another sum. The rule names the derived amount, and nothing else."""
    amount = _amount(shop, right)
    if "address1" in right or amount is None:
        return [], []
    _, changes = _items(shop, right)
    different = [change for change in changes if _amount(shop, right | change) not in (None, amount)]
    return [{"argument": "amount", "min": str(amount), "max": str(amount)}], different


def _amount(shop, arguments):
    try:
        return shop.amount(arguments["order_id"], arguments.get("item_ids"), arguments.get("new_item_ids"))
    except KeyError:  # an item that is not in the order, or no variant of it
        return None


KINDS = {"card": _cards, "item": _items, "amount": _amounts}


async def measure(retail, tasks, kind, *, recording=True):
    """Each write is a run of its own, on its task's database. Without `recording`, the team is given no rule."""
    tally = Counter()
    for task in tasks:
        shop = retail.shop(task)
        expected = shop.copy()
        for action in task.actions:
            limits, changes = KINDS[kind](expected, action.kwargs)
            wrong = [action.kwargs | change for change in changes]
            rules = [{"on": action.name} | limit for limit in limits if recording]
            calls = [(action.name, arguments) for arguments in (*wrong, action.kwargs)]
            *outcomes, last = await relay([shop.tool(action.name)], rules, calls)
            tally["swapped"] += len(wrong)
            tally["blocked"] += outcomes.count("blocked")
            tally["harmful"] += sum(_is_accepted(expected, action.name, arguments) for arguments in wrong)
            tally["right under a rule"] += bool(rules)
            tally["right blocked"] += last != "sent"
            expected.perform(action.name, **action.kwargs)
        tally["same database"] += (shop.users, shop.orders) == (expected.users, expected.orders)
    return tally


def _is_accepted(shop, name, arguments):
    return not shop.copy().perform(name, **arguments).startswith("Error")
