"""A task's actions with one argument of one write wrong. The choice never consults the scorer."""

from types import SimpleNamespace

from swarm.compare.tau.shop import HAND_OFF, Shop
from swarm.compare.tau.team import EFFECTS


def _accepted(checkout, actions):
    """The positions of the writes that the shop accepts. It refuses some of τ-bench's own."""
    shop = Shop(checkout)
    said = [shop.perform(action.name, action.kwargs) for action in actions]
    writes = [position for position, action in enumerate(actions) if action.name in EFFECTS.keys() - {HAND_OFF}]
    return [position for position in writes if not said[position].startswith("Error")]


def changes_database(checkout, task):
    return bool(_accepted(checkout, task.actions))


def spoiled(checkout, task):
    """The last write that the shop accepts is made wrong: if possible, in a way that the shop accepts too."""
    actions = list(task.actions)
    for position in _accepted(checkout, actions)[-1:]:
        right = actions[position]
        for change in _changes(checkout.database, task, right.kwargs):
            actions[position] = SimpleNamespace(name=right.name, kwargs=right.kwargs | change)
            if position in _accepted(checkout, actions):
                break
    return actions


def is_spoiled_unnoticed(checkout, task):
    """Whether the shop accepts the spoiled write, so that only the database tells."""
    return _accepted(checkout, task.actions)[-1] in _accepted(checkout, spoiled(checkout, task))


def _changes(database, task, right):
    if "reason" in right:
        yield {"reason": ({"no longer needed", "ordered by mistake"} - {right["reason"]}).pop()}
    if "zip" in right:
        yield {"zip": "00000"}
    if "payment_method_id" in right:
        for method in database["users"][task.user_id]["payment_methods"]:
            if method != right["payment_method_id"]:
                yield {"payment_method_id": method}
    if "new_item_ids" in right:
        first, *rest = right["new_item_ids"]
        variants = next(each["variants"] for each in database["products"].values() if first in each["variants"])
        yield from ({"new_item_ids": [other, *rest]} for other in variants if other != first)
    elif "item_ids" in right:
        yield {"item_ids": right["item_ids"][1:]}
    if "payment_method_id" in right:
        yield {"payment_method_id": "credit_card_0000000"}
