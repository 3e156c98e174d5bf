"""A program written against the first release, which both it and the current code run. Leave it as it is.

Its world is files in the folder that `context` names. A run's message says what happens to it. The bank pays whatever
it is asked, so a write that is made twice shows in its ledger.

python shop.py FOLDER PLACE MESSAGE...: start a run for each message, in a store or on Temporal.
"""

import asyncio
import os
import random
import signal
import sys
from pathlib import Path

from swarm import Agent, Context, Price, Swarm, call, tool, transfer
from swarm.temporal import Cluster
from swarm.testing import FunctionModel, estimated

IS_OLD = "OLD_RELEASE" in os.environ
PAGES = 5
PAGE_SIZES = {"large": 300_000, "huge": 900_000}


def ledger(folder):
    file = Path(folder, "ledger")
    return file.read_text().splitlines() if file.exists() else []


def book(ctx):
    with Path(ctx.deps, "ledger").open("a") as file:
        file.write(f"{ctx.run_id} {ctx.idempotency_key}\n")


async def stall(ctx, *messages):
    """In the old release, a run with one of these messages gets no further."""
    if IS_OLD and ctx.contract.goal in messages:
        Path(ctx.deps, f"stalled {ctx.run_id}").touch()
        await asyncio.Event().wait()


async def booked(ctx: Context) -> bool:
    await stall(ctx, "crashed")
    return f"{ctx.run_id} {ctx.idempotency_key}" in ledger(ctx.deps)


def pay_back(ctx: Context) -> None:
    book(ctx)


@tool(effect="money", confirm=booked, undo=pay_back, approval=lambda ctx: ctx.contract.goal.startswith("waiting"))
async def pay(ctx: Context) -> str:
    await stall(ctx, "writing")
    book(ctx)
    if IS_OLD and ctx.contract.goal == "crashed":
        os.kill(os.getpid(), signal.SIGKILL)
    return "receipt"


@tool(effect="money")
async def wire(ctx: Context) -> str:
    book(ctx)
    raise OSError("the line went dead")


@tool(**({} if IS_OLD else {"read_only": True}))  # the one step that upgrading asks of this program
async def read(page: int, ctx: Context) -> str:
    await stall(ctx, "running", "terminated")
    return random.Random(page).randbytes(PAGE_SIZES.get(ctx.contract.goal, 2) // 2).hex()


def clerk(ctx):
    goal = ctx.contract.goal
    tried = [fact.name for fact in ctx.contract.facts]
    if "pay" in tried or "wire" in tried:
        return transfer("vault" if goal == "queued" else "teller")
    if goal == "unknown":
        return call("wire")
    if goal in (*PAGE_SIZES, "running", "terminated") and "read" not in tried:
        return [call("read", page=page) for page in range(PAGES)]
    return call("pay")


async def reply(request):
    return estimated(request, "Paid.")


team = Swarm(
    [Agent("clerk", tools=[pay, wire, read], run=clerk), Agent("teller"), Agent("vault", queue="vault")],
    {"clerk": ["teller", "vault"]},
    model=FunctionModel(reply, Price(1, 4), max_output_tokens=200),
    deps=lambda folder: folder,
    name="shop",
)


async def start(folder, place, *messages):
    if place.endswith(".db"):
        for message in messages:
            await team.replace(store=place).run(message, run_id=message, context=folder)
        return
    cluster = await Cluster.connect(place, patience=120)
    cluster._seen["vault"] = float("inf")  # no old worker serves it, so its steps stay queued
    await asyncio.gather(*(cluster.run(team, message, run_id=message, context=folder) for message in messages))


if __name__ == "__main__":
    asyncio.run(start(*sys.argv[1:]))
