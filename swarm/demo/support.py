"""The support team, with three kinds of agents behind the same tools and routes."""

from dataclasses import replace
from pathlib import Path

from swarm import Agent, Price, Router, Swarm
from swarm.definitions.model import Models
from swarm.demo import agents, language, shop, stand_in
from swarm.testing import FunctionModel, estimated_input

WORKLOAD = Path(__file__).with_name("support.jsonl")

_DESKS = ["orders", "refunds", "billing"]
_ROUTES = {name: [peer for peer in (*_DESKS, "notifications") if peer != name] for name in ("triage", *_DESKS)}
_PASS_ON = (
    "Transfer what is not yours. After a change, have the customer told. Otherwise answer in one or two sentences."
)
_AGENTS = [
    Agent(
        "triage",
        "List what the customer needs as remaining work, and transfer. Ask if it is unclear.",
        description="Sorts requests",
    ),
    Agent(
        "orders",
        f"Track and cancel orders. {_PASS_ON}",
        [shop.list_orders, shop.find_order, shop.cancel_order],
        description="Tracks, lists and cancels orders",
    ),
    Agent(
        "refunds",
        f"Check the order, then refund it if the customer asked for that. {_PASS_ON}",
        [shop.find_order, shop.refund_policy, shop.issue_refund],
        description="Refunds orders and explains the policy",
    ),
    Agent(
        "billing",
        f"Explain charges, and reverse any that were made twice. {_PASS_ON}",
        [shop.list_charges, shop.reverse_extra_charge],
        description="Explains and corrects charges",
    ),
    Agent(
        "notifications",
        "Confirm what was done by email, or by text if the customer prefers. "
        "Then answer with everything that was done.",
        [shop.send_email, shop.send_text],
        description="Sends emails and texts",
    ),
]


def _team(members: list[Agent], model: Models | None) -> Swarm:
    return Swarm(
        members,
        _ROUTES,
        name="support",
        model=model,
        intake=language.constraints,
        deps=lambda: shop.Shop(),
        restart=True,
        recover=True,
    )


def python_team(router: Router | None = None) -> Swarm:
    """Python agents, with triage on `router` or else on keywords. No model is called."""
    first, *others = _AGENTS
    triage = replace(first, run=agents.triage(router or language.keyword_router()))
    return _team([triage, *(replace(agent, run=agents.specialist) for agent in others)], None)


def model_team(model: Models) -> Swarm:
    """The same team, with a language model as every agent."""
    return _team(_AGENTS, model)


def stand_in_team() -> Swarm:
    """The model team on a scripted stand-in, at a made-up price of $1 and $4 per million tokens."""
    return model_team(
        FunctionModel(stand_in.reply, Price(1, 4), name="stand-in", max_output_tokens=512, count_tokens=estimated_input)
    )
