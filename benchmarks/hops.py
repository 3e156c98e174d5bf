"""The CPU of an empty hop and of a working one, against the fastest peer's. It takes about a minute."""

from statistics import median

from benchmarks.contestants import OURS, PEERS
from benchmarks.rounds import cpu_per_hop, ratio
from benchmarks.tables import table

ROUNDS = 21
KINDS = {"Empty hop": {"hops": 8}, "Working hop": {"hops": 8, "working": True}}


def fastest_peer(times, label):
    return min(PEERS, key=lambda name: median(times[name, label]))


def main(python):
    jobs = {(name, kind): options for kind, options in KINDS.items() for name in (OURS, *PEERS)}
    times = cpu_per_hop(python, jobs, ROUNDS)
    rows = [[name, *(f"{median(times[name, kind]):,.0f} µs" for kind in KINDS)] for name in (OURS, *PEERS)]
    fastest = {kind: fastest_peer(times, kind) for kind in KINDS}
    ratios = [ratio(times[peer, kind], times[OURS, kind], "1/{:.1f}") for kind, peer in fastest.items()]
    rows.append(["The fastest peer", *fastest.values()])
    rows.append(["Ours against it, with quartiles", *ratios])
    table("CPU per hop, in runs of 8 hops (scripted model)", ["", *KINDS], rows)
