"""python -m tests.stores.replica JOB STORE FOLDER NUMBER: one of several processes on one store.

Its models and tools note what they do in the folder, so that no count depends on the runtime's own.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from swarm import (
    Agent,
    Allowance,
    Budget,
    Context,
    Price,
    Reply,
    RunBusy,
    Swarm,
    ToolError,
    Usage,
    call,
    tool,
    transfer,
)
from swarm.testing import FunctionModel

ALLOWANCE = Allowance("tenant", spend="0.50")
PRICE = Price(1, 4)
USAGE = Usage(400, 50)
CONVERSATIONS = 200
REPLICAS = 2


def note(file, line):
    with open(file, "a") as opened:
        opened.write(f"{line}\n")


async def spend(store, folder, number):
    """25 runs that pass control back and forth for ever."""

    async def reply(request):
        note(folder / "calls", number)
        while (folder / f"hang {number}").exists():
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.01)
        return Reply(calls=[transfer("b" if request.agent == "a" else "a")], usage=USAGE)

    team = Swarm(
        [Agent("a"), Agent("b")], "mesh", model=FunctionModel(reply, PRICE, max_output_tokens=300), store=store
    )
    note(folder / "ready", number)
    while len((folder / "ready").read_text().split()) < 4:
        await asyncio.sleep(0.01)
    budget = Budget(hops=None, calls=None, tokens=None, repeats=None)
    results = await asyncio.gather(*(team.run("go", budget=budget, allowances=[ALLOWANCE]) for _ in range(25)))
    print(*{f"{each.status} {each.stopped_by}" for each in results})


async def refund(store, folder, number):
    """25 runs that each refund 7, of which every third is declined."""

    @tool(effect="refund")
    async def pay(amount: int, ctx: Context):
        await asyncio.sleep(0.01)
        if int(ctx.contract.text) % 3 == 0:
            raise ToolError("declined")
        note(folder / "refunds", amount)

    team = Swarm(
        [Agent("a", tools=[pay], run=lambda ctx: "Ok." if ctx.results else call("pay", amount=7))], store=store
    )
    note(folder / "ready", number)
    while len((folder / "ready").read_text().split()) < 4:
        await asyncio.sleep(0.01)
    refunds = Allowance("refunds", on="refund", argument="amount", total=100)
    await asyncio.gather(*(team.run(str(each), allowances=[refunds]) for each in range(25)))


def chatting(store, folder):
    @tool(effect="order")
    async def order(text: str, ctx: Context):
        note(folder / "orders", text)
        await asyncio.sleep(0.02)
        ctx.state["orders"] = ctx.state.get("orders", 0) + 1

    def agent(ctx):
        return f"re {ctx.contract.text}" if ctx.result("order") else call("order", text=ctx.contract.text)

    return Swarm([Agent("a", tools=[order], run=agent)], store=store)


async def chat(store, folder, number):
    """Sends a message to every conversation, until SIGTERM. The next to start in its place goes on from there.

    No message is sent twice, once the store has it.
    """
    team = chatting(store, folder)
    stopping = asyncio.Event()
    known = {run.run_id for run in await team.stored_runs()}
    places = asyncio.Semaphore(40)

    async def send(conversation, text):
        async with places:
            with suppress(RunBusy):
                if not stopping.is_set():
                    await team.run(text, conversation=conversation, run_id=text)

    def stop():
        stopping.set()
        resuming.cancel()
        tasks.create_task(team.drain())

    async with asyncio.TaskGroup() as tasks:
        resuming = tasks.create_task(team.resume_interrupted())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
        for conversation in map(str, range(CONVERSATIONS)):
            if (text := f"{conversation}/{number}") not in known:
                tasks.create_task(send(conversation, text))
        note(folder / "started", os.getpid())


if __name__ == "__main__":
    with suppress(asyncio.CancelledError):
        asyncio.run(globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])))
