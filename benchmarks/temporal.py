"""What Temporal adds: its dev server, one worker and the client, all on this machine."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.contestants.peer_swarm import ring_team
from benchmarks.contestants.workload import NEXT
from benchmarks.tables import table
from swarm import Budget, transfer
from swarm.temporal import Cluster
from swarm.testing import FunctionModel, estimated
from tests.servers import processes

HOPS, RUNS = 8, 200


async def reply(request):
    return estimated(request, transfer(NEXT[request.agent]))


team = ring_team(FunctionModel(reply))


def cpu():
    """Seconds that the server and the worker have used."""
    return [sum(child.cpu_times()[:2]) for child in sorted(psutil.Process().children(), key=lambda each: each.pid)]


async def measure(address):
    cluster = await Cluster.connect(address, patience=60)

    async def run():
        start = time.perf_counter()
        result = await cluster.run(team, "go", budget=Budget(hops=HOPS))
        assert result.usage.hops == HOPS
        return time.perf_counter() - start, result.run_id

    alone = [await run() for _ in range(11)][1:]
    history = (await cluster.client.get_workflow_handle(f"swarm-{alone[0][1]}").describe()).raw_info
    start, before = time.perf_counter(), cpu()
    await asyncio.gather(*(run() for _ in range(RUNS)))
    seconds = time.perf_counter() - start
    server, worker = ((now - then) / (RUNS * HOPS) * 1_000 for now, then in zip(cpu(), before, strict=True))
    return [
        ["Latency of a hop, one run at a time", f"{median(each for each, _ in alone) / HOPS * 1_000:.0f} ms"],
        ["Worker CPU per hop", f"{worker:.1f} ms"],
        ["Server CPU per hop", f"{server:.1f} ms"],
        [f"Throughput, {RUNS} runs of {HOPS} hops at once", f"{RUNS / seconds:.1f} runs/s"],
        ["History of one such run", f"{history.history_length} events, {history.history_size_bytes / 1_000:.0f} KB"],
    ]


def main():
    with tempfile.TemporaryDirectory() as folder, processes.temporal(Path(folder)) as address:
        worker = [sys.executable, "-m", "swarm", "worker", f"{__name__}:team", "--temporal", address]
        with processes.started(worker, stdout=sys.stderr):
            table("Temporal (scripted model)", ["Measure", "Result"], asyncio.run(measure(address)))
