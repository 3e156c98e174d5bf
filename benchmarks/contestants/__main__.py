"""python -m benchmarks.contestants NAME JOB JSON"""

import asyncio
import gc
import importlib
import json
import resource
import sys
import time

from benchmarks.contestants import workload


async def cpu_per_hop(contestant, hops, runs, **options):
    """Microseconds. The first run is a warm-up."""
    run = contestant.ring(hops, **options)
    await workload.checked(run, hops)
    gc.collect()
    start = time.process_time()
    for _ in range(runs):
        await workload.checked(run, hops)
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


name, job, arguments = sys.argv[1:]
module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
print(json.dumps(asyncio.run(globals()[job](module, **json.loads(arguments)))))
