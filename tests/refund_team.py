"""A refund team for tests that span processes. Its world is files in the folder that `context` names.

The bank takes no idempotency key into account, so any write that is made twice shows in its ledger.
"""

import asyncio
import os
import signal
from pathlib import Path

from swarm import Agent, Constraint, Context, Price, Swarm, call, tool, transfer
from swarm.testing import FunctionModel, estimated


def lines(folder, name):
    file = Path(folder, name)
    return file.read_text().splitlines() if file.exists() else []


def log(ctx, name):
    with Path(ctx.deps, name).open("a") as file:
        file.write(f"{ctx.run_id}\n")


async def trap(ctx, place):
    """Die or wait here if the test has asked for that."""
    if os.environ.get("DIE_AT") == place:
        os.kill(os.getpid(), signal.SIGKILL)
    while Path(ctx.deps, f"hold {place}").exists():
        Path(ctx.deps, f"at {place} {os.getpid()}").touch()
        await asyncio.sleep(0.02)


@tool(read_only=True)
async def find_order(ctx: Context) -> dict:
    await trap(ctx, "read")
    return {"total": 40}


def in_ledger(ctx: Context) -> bool:
    return ctx.run_id in lines(ctx.deps, "ledger")


@tool(effect="refund", confirm=in_ledger, approval=lambda ctx: "approval" in ctx.contract.goal)
async def refund(amount: int, ctx: Context) -> str:
    await trap(ctx, "before the write")
    log(ctx, "ledger")
    await trap(ctx, "after the write")
    return "receipt"


@tool(effect="email")
async def send_email(ctx: Context) -> None:
    log(ctx, "outbox")


async def reply(request):
    text = request.text
    if request.agent == "triage":
        rule = Constraint("No email", ["email"])
        move = transfer("refunds", constraints=[rule]) if "total" in text else call("find_order")
    elif request.agent == "refunds":
        last = request.messages[-1]
        over = last.role == "tool" and (not last.failed or "denied" in last.text)
        move = transfer("notifications") if over else call("refund", amount=40)
    else:
        move = "Refunded." if "Blocked" in text else call("send_email")
    return estimated(request, move)


team = Swarm(
    [Agent("triage", tools=[find_order]), Agent("refunds", tools=[refund]), Agent("notifications", tools=[send_email])],
    {"triage": ["refunds"], "refunds": ["notifications"]},
    model=FunctionModel(reply, Price(1, 4), max_output_tokens=200),
    deps=lambda folder: folder,
    name="refunds",
)
