"""`swarm tau`."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from swarm.cli import comparing, loading
from swarm.cli.comparing import Modes, Plan
from swarm.cli.options import BaseUrl, Dollars, Json, Limits, Rates
from swarm.cli.terminal import announce
from swarm.compare.runner import MODES
from swarm.compare.tau import Checkout, retail_team, retail_workload
from swarm_budgets import SwarmError, dollars

_SPEND = "1.00"  # for the team, in one conversation


@Parameter(name="*")
@dataclass
class TauPlan(Plan):
    times: Annotated[int, Parameter(help="Runs of each task, for pass^k.")] = 4
    max_spend: Annotated[Dollars, Parameter(help="Dollars for everything. It is required.")] = None
    user_spend: Annotated[Dollars, Parameter(help="Dollars for the simulated user in one conversation.")] = "0.25"


def tau(
    checkout: Path,
    /,
    *,
    model: Annotated[str, Parameter(help="provider:name, or file.py:attribute for a model that you have built.")],
    split: Annotated[str, Parameter(help="The tasks: dev, train or test.")] = "dev",
    tasks: Annotated[int | None, Parameter(help="Only the first so many.")] = None,
    modes: Modes = None,
    base_url: BaseUrl = None,
    price: Rates = None,
    json: Json = False,
    plan: TauPlan | None = None,
    limits: Limits | None = None,
) -> int:
    """Run τ-bench's retail tasks as a swarm, under a supervisor and as one agent.

    CHECKOUT is a clone of sierra-research/tau-bench. --spend is for the team in one conversation, and 1.00 by default.
    """
    plan = plan or TauPlan()
    budget = (limits or Limits()).budget(spend=_SPEND)
    if plan.max_spend is None:
        raise SwarmError("This calls a model many times. Say how many dollars it may spend, as in --max-spend 20.")
    if budget.spend is None:
        raise SwarmError("--spend none: each conversation needs a limit in dollars, to reserve from --max-spend.")
    for option, count in (("--tasks", tasks), ("--times", plan.times)):
        if count is not None and count < 1:
            raise SwarmError(f"{option} {count}: give 1 or more.")
    cap = dollars(plan.max_spend, "--max-spend")
    for_user = dollars(plan.user_spend or budget.spend, "--user-spend")
    if cap < budget.spend + for_user:
        raise SwarmError(
            f"--max-spend {cap} would start nothing, since one conversation reserves {_money(budget.spend)} for the "
            f"team and {_money(for_user)} for its user. Raise it, or lower --spend and --user-spend."
        )

    retail = Checkout(checkout)
    workload = retail_workload(retail, split)
    workload = replace(workload, cases=workload.cases[:tasks])
    chosen = loading.model(model, base_url=base_url, price=price)
    if chosen.price is None:
        raise SwarmError(
            f"The price of {model} is not known. Give its dollars per million tokens in and out, as in --price 2.50,15."
        )
    team = retail_team(retail, chosen)
    sizes = {
        "tasks": len(workload.cases),
        "modes": len(MODES if modes is None else comparing.mode_names(modes)),
        "times": plan.times,
    }
    factors = " × ".join(f"{name} {size}" for name, size in sizes.items())
    each = f"Each may cost {_money(budget.spend)} for the team and {_money(for_user)} for its user."
    announce(f"This spends at most {_money(cap)}, the simulated user included.", aside=json)
    announce(f"Conversations: {math.prod(sizes.values()):,} ({factors}). {each}", aside=json)
    announce("", aside=json)
    return comparing.run(team, workload, modes, budget, plan, json=json, case_by_case=True)


def _money(amount: Decimal) -> str:
    """In cents, unless that would round it."""
    if amount == round(amount, 2):
        return f"${amount:,.2f}"
    return f"${amount:f}"
