"""python -m benchmarks.contestants NAME

Each line of input is a job and its arguments, in JSON. Each line of output is the answer to one.
"""

import asyncio
import importlib
import json
import resource
import sys
import time

from benchmarks.contestants import workload

rings = {}


async def cpu_per_hop(contestant, hops, seconds, working=False, **options):
    """Microseconds, over as many whole runs as fill `seconds` of CPU. A ring is built and warmed up once."""
    key = json.dumps([hops, working, options])
    if key not in rings:
        rings[key] = contestant.ring(hops, working, **options)
        await workload.checked(rings[key], hops, working=working)
    runs = 0
    start = time.process_time()
    while runs == 0 or time.process_time() - start < seconds:
        await workload.checked(rings[key], hops, working=working)
        runs += 1
    return (time.process_time() - start) / (hops * runs) * 1e6


async def cold_start(contestant):
    """Seconds of CPU since the process began: after the imports, and after the first run."""
    imported = time.process_time()
    await workload.checked(contestant.ring(8), 8)
    return imported, time.process_time()


def peak_kb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)


async def crowd(contestant, hops, runs, latency):
    """Seconds for all runs at once, and the growth of peak memory in KB per run."""
    run = contestant.ring(hops)
    await workload.checked(run, hops)
    before, start = peak_kb(), time.perf_counter()
    await asyncio.gather(*(workload.checked(run, hops, latency) for _ in range(runs)))
    return time.perf_counter() - start, (peak_kb() - before) / runs


async def play(contestant, **scene):
    try:
        ending = await contestant.play(workload.Scene(**scene))
    except Exception as error:
        ending = f"raises {type(error).__name__}"
    return {"ending": ending, "writes": workload.writes}


answers = sys.stdout
sys.stdout = sys.stderr  # what a framework prints must not pass for an answer
module = importlib.import_module(f"{__package__}.{sys.argv[1].replace('-', '_')}")
with asyncio.Runner() as runner:
    for line in sys.stdin:
        job, arguments = json.loads(line)
        print(json.dumps(runner.run(globals()[job](module, **arguments))), file=answers, flush=True)
