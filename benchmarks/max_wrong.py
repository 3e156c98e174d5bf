"""Whether `EmbeddingRouter(max_wrong=0.04)` keeps its word on CLINC150, however its examples happen to fall.

    python -m benchmarks.max_wrong ../shared/data/clinc150.json ../shared/data/clinc150-domains.json

Each draw takes examples for ten domain agents from the training split, and is scored on the validation split's 3,000
requests that are in scope. Nothing is fitted on those, and every draw is reported.
"""

import random
import sys
from collections import Counter, defaultdict
from statistics import fmean

from benchmarks.clinc import INTENTS
from benchmarks.tables import table
from swarm import EmbeddingRouter
from swarm.compare import clinc_cases
from swarm_routing.encoder import MODEL, Encoder

MAX_WRONG = 0.04
SIZES = (15, 30, 150)
SEEDS = range(10)


class Clinc:
    def __init__(self, data, domains):
        self.training = [case for case in clinc_cases(data, domains, "train") if case.agent]
        self.validation = [case for case in clinc_cases(data, domains, "val") if case.agent]
        self.encoder = Encoder(MODEL, remember=True)

    def first_of_each_intent(self, size):
        examples = defaultdict(list)
        taken = Counter()
        for case in self.training:
            taken[case.kind] += 1
            if taken[case.kind] <= size // INTENTS:
                examples[case.agent[0]].append(case.request)
        return examples

    def at_random(self, size, seed):
        """As traffic would bring them: some intents come up several times, and some never."""
        examples = defaultdict(list)
        for case in random.Random(seed).sample(self.training, len(self.training)):
            if len(examples[case.agent[0]]) < size:
                examples[case.agent[0]].append(case.request)
        return examples

    def score(self, examples):
        """The shares of requests that go to the right agent and to a wrong one."""
        router = EmbeddingRouter(examples, max_wrong=MAX_WRONG, model=self.encoder)
        picks = [(router.choose(case.request, list(examples)).to, case.agent[0]) for case in self.validation]
        right = fmean(pick == agent for pick, agent in picks)
        wrong = fmean(pick not in (agent, None) for pick, agent in picks)
        return right, wrong


def row(name, shares):
    return [name, *(f"{share:.1%}" for share in shares)]


def main(data, domains):
    clinc = Clinc(data, domains)
    draws = [[share for size in SIZES for share in clinc.score(clinc.at_random(size, seed))] for seed in SEEDS]
    firsts = [share for size in SIZES for share in clinc.score(clinc.first_of_each_intent(size))]
    rows = [row(f"At random, seed {seed}", shares) for seed, shares in zip(SEEDS, draws, strict=True)]
    rows.append(row("Mean of those", map(fmean, zip(*draws, strict=True))))
    rows.append(row("The first of each intent", firsts))
    header = [f"{size}: {verdict}" for size in SIZES for verdict in ("right", "wrong")]
    table(f"CLINC150 at max_wrong={MAX_WRONG}, by examples an agent", ["Draw", *header], rows)


if __name__ == "__main__":
    main(*sys.argv[1:3])
