"""Route CLINC150's requests to ten domain agents, with no model call.

    python -m benchmarks.clinc ../shared/data/clinc150.json ../shared/data/clinc150-domains.json

The router learns the first training requests of each intent, and sets its threshold on the training split's
out-of-scope requests. It is scored on the validation split, and on the test split's out-of-scope requests if the file
has them. Nothing is fitted on the requests that are scored.
"""

import asyncio
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.tables import table
from swarm import Agent, EmbeddingRouter, Swarm
from swarm.compare import clinc_cases

INTENTS = 15  # of each agent


async def answer(ctx):
    return f"{ctx.agent} has it."


def scored_cases(data, domains):
    """Each request with its group: "in" and "out" of scope in the validation split, or "test"."""
    for case in clinc_cases(data, domains, "val"):
        yield "in" if case.agent else "out", case
    if "oos_test" in json.loads(Path(data).read_text("utf-8")):
        for case in clinc_cases(data, domains, "test"):
            if not case.agent:
                yield "test", case


def verdict_on(case, result):
    if result.status == "waiting":
        return "asked"
    return "right" if result.path[-1] in case.agent else "wrong"


async def measure(data, domains, per_intent=10):
    examples = defaultdict(list)
    strays = []
    taken = Counter()
    for case in clinc_cases(data, domains, "train"):
        taken[case.kind] += 1
        if not case.agent:
            strays.append(case.request)
        elif taken[case.kind] <= per_intent:
            examples[case.agent[0]].append(case.request)
    router = EmbeddingRouter(examples, out_of_scope=strays)
    desks = [Agent(name, run=answer) for name in examples]
    team = Swarm([Agent("front", router=router), *desks], {"front": list(examples)})
    tally = Counter()
    for group, case in scored_cases(data, domains):
        result = await team.run(case.request)
        tally.update([group, (group, verdict_on(case, result))])
        tally["tokens"] += result.usage.tokens
    return tally, router.threshold


def share(tally, group, verdict):
    if not tally[group]:
        return "not in this file"
    return f"{tally[group, verdict] / tally[group]:.1%} of {tally[group]:,}"


def main(data, domains):
    rows = []
    for per_intent in (1, 10):
        tally, threshold = asyncio.run(measure(data, domains, per_intent))
        in_scope = [share(tally, "in", verdict) for verdict in ("right", "wrong", "asked")]
        declined = [share(tally, group, "asked") for group in ("out", "test")]
        rows.append([per_intent * INTENTS, *in_scope, *declined, f"{threshold:.3f}", tally["tokens"]])
    header = ["Right", "Wrong", "Asked about", "Declined, validation", "Declined, test", "Threshold", "Tokens"]
    table("Routing CLINC150", ["Examples an agent", *header], rows)


if __name__ == "__main__":
    main(*sys.argv[1:3])
