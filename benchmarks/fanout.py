"""How the CPU of a fan-out grows: 120 delegations in one reply, against 12. Linear growth would give 10."""

import asyncio
import time
from statistics import median

from benchmarks.rounds import TURN, ratio
from benchmarks.tables import table
from swarm import Agent, Budget, Reply, Swarm, Usage, delegate
from swarm.testing import FunctionModel

ROUNDS = 5
FEW = 12
MANY = 120


async def fan_out(count):
    """A lead hands out `count` tasks, and answers once all are done. Returns the seconds of CPU, and who replied."""
    replies = []

    async def reply(request):
        replies.append(request.agent)
        if len(replies) == 1:
            return Reply(calls=[delegate("worker", f"Check item {n}.") for n in range(count)], usage=Usage(90, 10))
        return Reply("Checked.", usage=Usage(90, 10))

    team = Swarm([Agent("lead", delegates=["worker"]), Agent("worker")], model=FunctionModel(reply))
    budget = Budget(hops=2 * count, calls=2 * count, tokens=10_000_000)
    start = time.process_time()
    result = await team.run("Check every item.", budget=budget)
    seconds = time.process_time() - start
    assert result.status == "completed", result.gaps
    return seconds, replies


async def one_turn(count):
    runs = []
    while sum(runs) < TURN:
        seconds, replies = await fan_out(count)
        assert replies.count("worker") == count
        runs.append(seconds)
    return sum(runs) / len(runs)


async def measure():
    await fan_out(FEW)  # a warm-up
    times = {FEW: [], MANY: []}
    for _ in range(ROUNDS):
        for count, seconds in times.items():
            seconds.append(await one_turn(count))
    return times


def main():
    times = asyncio.run(measure())
    row = [
        *(f"{median(seconds) * 1e3:,.1f} ms" for seconds in times.values()),
        ratio(times[MANY], times[FEW], "{:.1f}"),
    ]
    table("CPU of a fan-out (scripted model)", [f"{FEW} delegations", f"{MANY}", "Growth, with quartiles"], [row])
