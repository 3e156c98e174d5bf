"""Route CLINC150's validation requests to ten domain agents, with no model call.

    python -m benchmarks.clinc ../shared/data/clinc150.json ../shared/data/clinc150-domains.json

The router learns the first ten training requests of each intent, and sets its threshold on the training split's
out-of-scope requests. Nothing is fitted on the requests that are scored.
"""

import asyncio
import sys
from collections import Counter, defaultdict

from swarm import Agent, EmbeddingRouter, Swarm
from swarm.compare import clinc_cases

PER_INTENT = 10


async def answer(ctx):
    return f"{ctx.agent} has it."


async def measure(data, domains):
    examples, strays, taken = defaultdict(list), [], Counter()
    for case in clinc_cases(data, domains, "train"):
        taken[case.kind] += 1
        if not case.agent:
            strays.append(case.request)
        elif taken[case.kind] <= PER_INTENT:
            examples[case.agent[0]].append(case.request)
    router = EmbeddingRouter(examples, out_of_scope=strays)
    desks = [Agent(name, run=answer) for name in examples]
    team = Swarm([Agent("front", router=router), *desks], {"front": list(examples)})
    tally = Counter()
    for case in clinc_cases(data, domains, "val"):
        result = await team.run(case.request)
        verdict = "asked" if result.status == "waiting" else "right" if result.path[-1] in case.agent else "wrong"
        tally.update({("in" if case.agent else "out", verdict): 1, "in" if case.agent else "out": 1})
        tally["tokens"] += result.usage.tokens
    return tally, router.threshold


if __name__ == "__main__":
    tally, threshold = asyncio.run(measure(*sys.argv[1:3]))
    shares = ", ".join(f"{tally['in', verdict] / tally['in']:.1%} {verdict}" for verdict in ("right", "wrong", "asked"))
    print(f"{tally['in']:,} requests in scope: {shares}")
    print(f"{tally['out']:,} out of scope: {tally['out', 'asked'] / tally['out']:.1%} declined")
    print(f"threshold {threshold:.3f}, {tally['tokens']} tokens")
