"""A program written against the second release, which both it and the current code run. Leave it as it is.

Its world is files in the folder that DESK names. A run's message says what happens to it. The bank pays whatever it is
asked, so a write that is made twice shows in its ledger.

python desk.py PLACE: start the runs, in a store or on Temporal, and wait to be killed.
"""

import asyncio
import os
import sys
from pathlib import Path

from swarm import Agent, Allowance, Budget, Constraint, Context, Price, Swarm, call, tool
from swarm.temporal import Cluster
from swarm.testing import FunctionModel, estimated

IS_OLD = "OLD_RELEASE" in os.environ
STALLED = ["in-intake", "in-model", "in-read", "in-write", "in-blind-write", "in-plain-function"]
KINDS = [*STALLED, "waiting", "forbidden", "stopped", "overtaken"]
TOOLS = {"in-blind-write": "wire", "in-plain-function": "notify"}


def file(name):
    return Path(os.environ["DESK"], name)


def payments(order):
    """The key of each."""
    lines = file("ledger").read_text().splitlines() if file("ledger").exists() else []
    return [line.split()[1] for line in lines if line.split()[0] == order]


async def stall(kind, *kinds):
    """In the old release, a run of these kinds gets no further."""
    if IS_OLD and kind in kinds:
        file(f"stalled {kind}").touch()
        await asyncio.Event().wait()


async def book(order, ctx):
    with file("ledger").open("a") as ledger:
        ledger.write(f"{order} {ctx.idempotency_key}\n")
    await stall(order, "in-write", "in-blind-write", "in-plain-function")
    return "receipt"


def booked(order: str, ctx: Context) -> bool:
    return ctx.idempotency_key in payments(order)


@tool(effect="money", key="order", confirm=booked, approval=lambda order: order in ("waiting", "forbidden"))
async def pay(order: str, ctx: Context) -> str:
    return await book(order, ctx)


@tool(effect="money")
async def wire(order: str, ctx: Context) -> str:
    return await book(order, ctx)


@tool(**({} if IS_OLD else {"read_only": True}))  # the one step that upgrading asks of this program
async def look_up(order: str) -> str:
    await stall(order, "in-read")
    return "It is due."


async def notify(order: str, ctx: Context) -> str:
    return await book(order, ctx)


async def reply(request):
    kind = next(kind for kind in KINDS if f"order {kind}." in request.text)
    if request.purpose != "turn":
        await stall(kind, "in-intake")
        return estimated(request, "none")
    if "Stop." in request.text:
        return estimated(request, "All right.")
    if "It is due." not in request.text:
        return estimated(request, call("look_up", order=kind))
    await stall(kind, "in-model", "overtaken")
    if payments(kind) or (kind == "forbidden" and not IS_OLD):
        return estimated(request, "That is all.")
    return estimated(request, call(TOOLS.get(kind, "pay"), order=kind))


model = FunctionModel(reply, Price(1, 4), max_output_tokens=200)
team = Swarm([Agent("clerk", tools=[look_up, pay, wire, notify])], model=model, intake=model, name="desk")


async def in_conversations(stored):
    """One waits for an approval behind a later rule, and one is at work with a message queued behind it."""
    monthly = [Allowance("acme", calls=1_000, per="month")]
    await stored.run("Pay order forbidden.", conversation="f", run_id="forbidden", allowances=monthly)
    await stored.run("Stop.", conversation="f", constraints=[Constraint("No payments", ["money"])])
    at_work = asyncio.create_task(stored.run("Pay order overtaken.", conversation="o", run_id="overtaken"))
    while not file("stalled overtaken").exists():
        await asyncio.sleep(0.05)
    queued = asyncio.create_task(stored.run("Stop.", conversation="o", run_id="queued"))
    while not await stored.stored_runs("queued"):
        await asyncio.sleep(0.05)
    return [at_work, queued]


async def start(place):
    if place.startswith("127."):
        cluster = await Cluster.connect(place, patience=120)
        tasks = [asyncio.create_task(cluster.work(team, asyncio.Event()))]

        def run(kind, **options):
            return cluster.run(team, f"Pay order {kind}.", run_id=kind, **options)
    else:
        stored = team.replace(store=place)
        tasks = await in_conversations(stored)

        def run(kind, **options):
            return stored.run(f"Pay order {kind}.", run_id=kind, **options)

    await run("waiting")
    await run("stopped", budget=Budget(calls=2, spend="0.25"))
    tasks += [asyncio.create_task(run(kind)) for kind in STALLED]
    await asyncio.gather(*tasks)


if __name__ == "__main__":
    asyncio.run(start(sys.argv[1]))
