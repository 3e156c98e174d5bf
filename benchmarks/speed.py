"""CPU per hop in short and long runs, the growth of a fan-out, start-up and memory."""

import tempfile
from statistics import median

from benchmarks import fanout, hops
from benchmarks.contestants import OURS, PEERS, ask
from benchmarks.rounds import cpu_per_hop, ratio
from benchmarks.tables import table

ROUNDS = 5


def time_rings(python):
    jobs = {(name, length): {"hops": length} for length in (200, 8) for name in (*PEERS, OURS)}
    with tempfile.TemporaryDirectory() as folder:
        jobs[OURS, "sync"] = {"hops": 8, "sync": True}
        jobs[OURS, "store"] = {"hops": 8, "store": f"{folder}/runs.db"}
        jobs[OURS, 2_000] = {"hops": 2_000}
        jobs[OURS, "results 200"] = {"hops": 200, "results": True}
        jobs[OURS, "results 2,000"] = {"hops": 2_000, "results": True}
        return cpu_per_hop(python, jobs, ROUNDS)


def time_starts(python):
    """Each contestant's seconds to import, and to end its first run."""
    rounds = [{name: ask(python, name, "cold_start") for name in (OURS, *PEERS)} for _ in range(ROUNDS)]
    return {name: [median(each[name][part] for each in rounds) for part in (0, 1)] for name in (OURS, *PEERS)}


def main(python):
    hops.main(python)
    fanout.main()
    cpu = time_rings(python)
    starts = time_starts(python)
    table(
        "Long runs and start-up (scripted model)",
        ["", "Empty hop, in a run of 200", "Import", "Import, build and first run"],
        [[name, f"{median(cpu[name, 200]):,.0f} µs", *(f"{s:.2f} s" for s in starts[name])] for name in starts],
    )
    fastest = cpu[hops.fastest_peer(cpu, 8), 8]
    quickest = min(starts[name][1] for name in PEERS)
    seconds, memory = ask(python, OURS, "crowd", hops=8, runs=10_000, latency=0.05)
    figures = {
        "With a sync model, against the fastest peer's": ratio(fastest, cpu[OURS, "sync"], "1/{:.1f}"),
        "With SQLite, against the fastest peer's in memory": ratio(cpu[OURS, "store"], fastest, "{:.2f}"),
        "A hop at 2,000 hops, against one at 8": ratio(cpu[OURS, 2_000], cpu[OURS, 8], "{:.2f}"),
        "With a new result at every hop: 2,000 hops against 200": ratio(
            cpu[OURS, "results 2,000"], cpu[OURS, "results 200"], "{:.2f}"
        ),
        "Import, build and first run, against the fastest peer's": f"{starts[OURS][1] / quickest:.2f}",
        "10,000 runs at once, 8 hops, 50 ms a call": f"all finish in {seconds:.1f} s; {memory:.0f} KB a run",
    }
    table("More on empty hops (scripted model)", ["Measure", "Result, with quartiles"], figures.items())
