"""CPU per hop, start-up and memory. Contestants take turns, and each figure is the median of its rounds."""

import tempfile
from statistics import median

from benchmarks.contestants import OURS, PEERS, ask
from benchmarks.tables import table

ROUNDS = 5


def main(python):
    with tempfile.TemporaryDirectory() as folder:
        jobs = {(name, 8): {"hops": 8, "runs": 20} for name in PEERS} | {
            (name, 200): {"hops": 200, "runs": 1} for name in PEERS
        }
        jobs |= {(OURS, hops): {"hops": hops, "runs": 8_000 // hops} for hops in (8, 200, 2_000)}
        jobs |= {
            (OURS, f"results {hops}"): {"hops": hops, "runs": 4_000 // hops, "results": True} for hops in (200, 2_000)
        }
        jobs[OURS, "sync"] = {"hops": 8, "runs": 500, "sync": True}
        jobs[OURS, "store"] = {"hops": 8, "runs": 200, "store": f"{folder}/runs.db"}
        rounds = [{key: ask(python, key[0], "cpu_per_hop", **job) for key, job in jobs.items()} for _ in range(ROUNDS)]
    cpu = {key: median(each[key] for each in rounds) for key in jobs}
    rounds = [{name: ask(python, name, "cold_start") for name in (OURS, *PEERS)} for _ in range(ROUNDS)]
    start = {name: [median(each[name][part] for each in rounds) for part in (0, 1)] for name in (OURS, *PEERS)}
    table(
        "Speed (scripted model)",
        ["", "CPU per hop, 8 hops", "200 hops", "Import", "Import, build and first run"],
        [
            [name, *(f"{cpu[name, hops]:,.0f} µs" for hops in (8, 200)), *(f"{s:.2f} s" for s in start[name])]
            for name in start
        ],
    )
    fastest, quickest = min(cpu[name, 8] for name in PEERS), min(start[name][1] for name in PEERS)
    seconds, memory = ask(python, OURS, "crowd", hops=8, runs=10_000, latency=0.05)
    table(
        "Ratios (scripted model)",
        ["Measure", "Result"],
        [
            ["A hop, against the fastest peer's", f"1/{fastest / cpu[OURS, 8]:.1f}"],
            ["The same if our model is a sync function, on a thread", f"1/{fastest / cpu[OURS, 'sync']:.1f}"],
            ["A hop at 2,000 hops, against one at 8", f"{cpu[OURS, 2_000] / cpu[OURS, 8]:.2f}"],
            [
                "With a new result at every hop: 2,000 hops against 200",
                f"{cpu[OURS, 'results 2000'] / cpu[OURS, 'results 200']:.2f}",
            ],
            ["A hop with SQLite, against the fastest peer's in memory", f"{cpu[OURS, 'store'] / fastest:.2f}"],
            ["Import, build and first run, against the fastest peer's", f"{start[OURS][1] / quickest:.2f}"],
            ["10,000 runs at once, 8 hops, 50 ms a call", f"all finish in {seconds:.1f} s; {memory:.0f} KB a run"],
        ],
    )
