"""What each specialist does for a job, written as straight-line code over tool results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from swarm import Call, call

Results = Callable[[Call], tuple[bool, Any] | None]  # whether a call succeeded, with its value or the reason why not

OWNERS = {
    "track": "orders", "list": "orders", "cancel": "orders", "refund": "refunds", "check the refund": "refunds",
    "explain": "refunds", "check the charges": "billing", "email": "notifications", "text": "notifications",
}  # fmt: skip


@dataclass(frozen=True)
class Said:
    """The job is over, and this is what to tell the customer."""

    text: str
    done: bool = True


@dataclass(frozen=True)
class NotMine:
    """The agent believes that the job is another's."""

    to: str
    reason: str


class _Pause(Exception):
    """A tool has yet to be called, or has failed."""


def owner(job: str) -> str:
    return next(agent for start, agent in OWNERS.items() if job.startswith(start))


def work(agent: str, job: str, results: Results, news: str) -> Call | Said | NotMine:
    """The next step of a job. `news` is what the team has to tell the customer so far."""

    def use(tool: str, paying: str | None = None, **arguments: str) -> Any:
        wanted = call(tool, **arguments)
        result = results(wanted)
        if result is None:
            raise _Pause(wanted)
        if not result[0]:
            raise _Pause(_failure(job, str(result[1]), paying))
        return result[1]

    if agent == "billing" and job.startswith("refund"):  # the desks disagree about marketplace orders: the runaway
        return NotMine("refunds", "Billing does not issue refunds")
    if agent in OWNERS.values() and agent != owner(job):  # its owner has failed, and the job has come back
        return NotMine(owner(job), job.capitalize())
    try:
        if owner(job) == "notifications":
            use(f"send_{job.split()[0]}", body=news or "Thank you for your message.")
            return Said(f"I have sent you {'an email' if job.startswith('email') else 'a text'} about it.")
        return _about_orders(job, use)
    except _Pause as pause:
        step: Call | Said = pause.args[0]
        return step


def _failure(job: str, reason: str, paying: str | None) -> Said:
    """`paying` is what the call would have paid back."""
    if reason.startswith("Blocked"):
        deed = job.replace("the customer", "you").replace("check the charges for", "reverse the extra charge for")
        if paying and "argument=amount" in reason:
            why = f"I can only pay back the whole ${paying}, which would break the limit on refunds"
            return Said(f"I did not {deed}: {why}.", done=False)
        return Said(f"As you asked, I did not {deed}.")
    return Said(f"I could not {job}: {reason.removeprefix('Failed: ')}.", done=False)


def _about_orders(job: str, use: Callable[..., Any]) -> Said | NotMine:
    if job.startswith("list"):
        return Said(
            "Your orders: " + "; ".join(f"{o['id']}, {o['item']}, {o['status']}" for o in use("list_orders")) + "."
        )
    if job.startswith("explain"):
        return Said(use("refund_policy"))
    number = job.split()[-1]
    if job.startswith("check the charges"):
        charges = use("list_charges", order_id=number)
        if len(charges) == 1:
            return Said(f"Order {number} was charged once, for ${charges[0]}.")
        refunded = use("reverse_extra_charge", paying=charges[-1], order_id=number)["refunded"]
        return Said(f"Order {number} was charged twice. I have paid ${refunded} back.")
    order = use("find_order", order_id=number)
    name = f"order {number} ({order['item']})"
    if job.startswith("track"):
        return Said(f"Your {name} is {order['status']}. {order['detail']}")
    if job.startswith("check the refund"):
        return Said(f"Your {name} has {'been' if order['status'] == 'refunded' else 'not been'} refunded.")
    if job.startswith("cancel"):
        use("cancel_order", order_id=number)
        return Said(f"I have cancelled your {name}.")
    if order["seller"] == "marketplace":
        return NotMine("billing", "Marketplace payments belong to billing")
    refunded = use("issue_refund", paying=order["total"], order_id=number)["refunded"]
    return Said(f"I have refunded ${refunded} for your {name}.")
