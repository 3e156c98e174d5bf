"""Input tokens on the wire, for a ring in which each agent looks five orders up and then hands over."""

import itertools

from benchmarks.contestants import OURS, PEERS
from benchmarks.contestants.workload import NAMES, NEXT
from benchmarks.stage import perform
from benchmarks.tables import table

HOPS = 40
SHOWN = (1, 4, 8, 16, 40)


def totals(seen):
    """The input tokens of a run that ends after each number of hops."""
    stays = itertools.groupby(zip(seen.prompts, seen.inputs, strict=True), key=lambda call: call[0][0])
    return list(itertools.accumulate(sum(size for _, size in calls) for _, calls in stays))


def measure(python, name):
    holders = itertools.islice(itertools.cycle(NAMES), HOPS)
    moves = [
        move for hop, agent in enumerate(holders) for move in (("call", "lookup", f"K{hop}"), ("to", NEXT[agent], {}))
    ]
    desks = {agent: [["lookup"], [to]] for agent, to in NEXT.items()}
    return perform(python, name, moves, task="go", desks=desks, hops=HOPS)


def main(python):
    runs = {name: measure(python, name) for name in (OURS, *PEERS)}
    alone = perform(python, PEERS[0], [], task="go", desks={"agent_0": [["lookup"], []]}).inputs[0]
    rows, ours = [], totals(runs[OURS])[:HOPS]
    for name, seen in runs.items():
        theirs = totals(seen)[:HOPS]
        dearer = max((hop for hop in range(1, HOPS + 1) if ours[hop - 1] >= theirs[hop - 1]), default=0)
        even = "" if name == OURS else f"not within {HOPS}" if dearer == HOPS else dearer + 1
        passed_on = "K0-5" in next(text for agent, text in seen.prompts if agent == NAMES[1])
        rows.append(
            [
                name,
                seen.inputs[0] - alone,
                *(f"{theirs[hop - 1]:,}" for hop in SHOWN),
                "yes" if passed_on else "no",
                even,
            ]
        )
    header = [
        "Added to a call",
        *(f"{hop} hop{'s' * (hop > 1)}" for hop in SHOWN),
        "Results passed on",
        "We are cheaper from hop",
    ]
    table("Input tokens (scripted model)", ["", *header], rows)
