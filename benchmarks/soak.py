"""Many runs with injected faults, with a count of what the process holds on to."""

import asyncio
import gc
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.tables import table
from swarm import Agent, Budget, Downstream, ModelError, Reply, Swarm, ToolError, call, delegate, tool, transfer
from swarm.testing import FunctionModel, estimated
from tests.servers.provider import Failure, Turn, provider

AT_ONCE = 250
dice = random.Random(0)


async def trouble(*errors):
    """Once in twenty times, raise one of these or hang."""
    await asyncio.sleep(0)
    if dice.random() < 0.05:
        raise dice.choice([*errors, None]) or await asyncio.Event().wait()


@tool(read_only=True, downstream=Downstream("orders", concurrency=20, wait=0.2))
def look(order: int) -> dict:
    if order < 5:
        raise OSError("the database is away")
    time.sleep(0.001)
    return {"order": order}


@tool(effect="money", timeout=0.05, confirm=lambda order: order % 2 or 1 / 0, retries=0)
async def pay(order: int) -> str:
    await trouble(ToolError("declined"), ConnectionResetError())
    return "paid"


async def reply(request):
    await trouble(ModelError("overloaded", billed=False, retry_after=0), ModelError("gone"), KeyError())
    order = dice.randrange(100)
    if len(request.messages) > 1:
        return estimated(request, "Done.")
    moves = {
        "a": [[call("look", order=order), transfer("b")], [delegate("b", "pay"), delegate("b", "check")]],
        "b": [call("pay", order=order), transfer("a"), Reply("")],
    }
    return estimated(request, dice.choice(moves[request.agent]))


def served(body):
    return dice.choice([Turn("Done.")] * 3 + [Failure(500), Turn("Do", ends_early=True), Turn("Do", hangs=True)])


async def one_run(team):
    """Most are awaited, some are streamed and left early, and some have their task cancelled."""
    budget, luck = Budget(hops=6, seconds=1.5), dice.random()
    if luck < 0.1:
        async with team.stream("go", budget=budget) as run:
            for _ in range(dice.randrange(30)):
                await anext(run, None)
        return run.result.status
    with suppress(TimeoutError):
        async with asyncio.timeout(dice.random() / 5 if luck < 0.15 else None):
            return (await team.run("go", budget=budget)).status
    return "task cancelled"


async def held():
    """Memory in MB, tasks, our threads, and file descriptors, which include the connections in the SDK's pool."""
    await asyncio.sleep(1)
    gc.collect()
    process = psutil.Process()
    threads = sum(thread.name.startswith("swarm") for thread in threading.enumerate())
    return round(process.memory_info().rss / 2**20), len(asyncio.all_tasks()) - 1, threads, process.num_fds()


async def soak(server, runs, stages=5):
    """One run in fifty goes through the real SDK. Returns the outcomes, and what was held after each stage."""
    agents = [Agent("a", tools=[look], delegates=["b"]), Agent("b", tools=[pay])]
    local = Swarm(agents, "mesh", model=FunctionModel(reply))
    remote = local.replace(model=server.model("chat"))
    outcomes, samples = Counter(), []

    async def work(numbers):
        for number in numbers:
            outcomes[str(await one_run(local if number % 50 else remote))] += 1

    for _ in range(stages):
        numbers = iter(range(runs // stages))
        await asyncio.gather(*(work(numbers) for _ in range(AT_ONCE)))
        server.bodies.clear()
        samples.append(await held())
    return outcomes, samples


def measure(runs):
    """Also returns how many files and connections are left open once the event loop has closed."""
    with provider() as server:
        server.script, before = served, psutil.Process().num_fds()
        outcomes, samples = asyncio.run(soak(server, runs))
        time.sleep(0.5)  # the server's ends close after ours
        return outcomes, samples, psutil.Process().num_fds() - before


def main(runs=100_000):
    outcomes, samples, left = measure(runs)
    rows = [[f"{runs * stage // len(samples):,}", *sample] for stage, sample in enumerate(samples, 1)]
    table("Soak (scripted model)", ["After runs", "Memory, MB", "Tasks", "Threads", "File descriptors"], rows)
    print(f"\nOutcomes: {', '.join(f'{count:,} {name}' for name, count in outcomes.most_common())}.")
    print(f"File descriptors left once the event loop has closed: {left}.")
