"""τ-bench's sixteen retail tools, shared out among four agents."""

from typing import Any

from swarm.compare.tau.checkout import Checkout
from swarm.compare.tau.shop import HAND_OFF, Shop
from swarm.core import prompts
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.model import Models
from swarm.definitions.tools import Tool, ToolOptions
from swarm.errors import ToolError
from swarm.team import Swarm
from swarm_budgets import SwarmError

FOR_ALL = ("get_user_details", "get_order_details", "calculate", "think", HAND_OFF)
OWN = {
    "accounts": ("find_user_id_by_email", "find_user_id_by_name_zip", "modify_user_address"),
    "orders": ("cancel_pending_order", "modify_pending_order_address", "modify_pending_order_payment"),
    "products": (
        "list_all_product_types",
        "get_product_details",
        "modify_pending_order_items",
        "exchange_delivered_order_items",
    ),
    "returns": ("return_delivered_order_items",),
}
# Each write has an effect of its own, since a rule on an effect blocks those of its tools that lack the argument.
EFFECTS = {
    "modify_user_address": "default_address",
    "cancel_pending_order": "cancel",
    "modify_pending_order_address": "order_address",
    "modify_pending_order_payment": "order_payment",
    "modify_pending_order_items": "order_items",
    "exchange_delivered_order_items": "exchange",
    "return_delivered_order_items": "return",
    HAND_OFF: "human",
}


def retail_team(checkout: Checkout, model: Models) -> Swarm:
    """Every agent is shown the whole policy, and can transfer to every other. The deps are a fresh `Shop`."""
    known = {*FOR_ALL, *(name for names in OWN.values() for name in names)}
    if odd := known ^ checkout.tools.keys():
        raise SwarmError(
            f"The retail tools in {checkout.root} differ from those that the team was made for, in "
            f"{', '.join(sorted(odd))}. Commit 59a200c of τ-bench is known to work."
        )
    tools = {name: _tool(tool.get_info()["function"]) for name, tool in checkout.tools.items()}
    agents = []
    for name, own in OWN.items():
        description, instructions = prompts.RETAIL_ROLES[name]
        agents.append(Agent(name, instructions, [tools[each] for each in (*own, *FOR_ALL)], description=description))
    return Swarm(
        agents,
        "mesh",
        model=model,
        name="retail",
        instructions=prompts.RETAIL_TEAM.format(policy=checkout.policy.strip()),
        deps=lambda: Shop(checkout),
    )


def _tool(spec: dict[str, Any]) -> Tool:
    name = spec["name"]
    effect = EFFECTS.get(name)

    # Async, so that it runs on the event loop, and two branches are never in the database at once.
    async def perform(ctx: Context[Shop], **arguments: Any) -> str:
        if effect and ctx.deps.handed_off:  # τ-bench has scored the task by then
            raise ToolError(prompts.RETAIL_HANDED_OFF)
        said = ctx.deps.perform(name, arguments)
        if said.startswith("Error"):
            raise ToolError(said)
        return said

    options = ToolOptions(read_only=not effect and name != HAND_OFF)
    if name == HAND_OFF:
        options["final"] = True
    elif effect:
        options["repeatable"] = "after_another_write"  # an address may be changed, and changed back
    return Tool.from_schema(name, spec["description"], spec["parameters"], perform, effect, **options)
