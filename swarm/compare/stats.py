"""The statistics of a comparison. The unit is the case: repeats of one case are not independent evidence."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb
from statistics import fmean

from swarm.explain.overview import percentile

RESAMPLES = 2_000
FEWEST_DIFFERING = 6  # with fewer, even a clean sweep happens by chance more than one time in twenty


@dataclass(frozen=True)
class Difference:
    """A mean of paired differences, with its 95% bootstrap interval."""

    mean: float
    low: float
    high: float
    cases: int
    clear: bool


def pass_k(outcomes: Iterable[Sequence[bool]], k: int) -> float | None:
    """The chance that k runs of one case all pass, averaged over the cases that have k runs."""
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in outcomes if len(runs) >= k]
    return fmean(chances) if chances else None


def paired(differences: Sequence[float]) -> Difference:
    """Clear only if the interval leaves out zero, and enough cases differ for that to mean something."""
    if not differences:
        return Difference(0.0, 0.0, 0.0, 0, clear=False)
    generator, count = random.Random(0), len(differences)
    means = [sum(generator.choices(differences, k=count)) / count for _ in range(RESAMPLES)]
    low, high = percentile(means, 0.025), percentile(means, 0.975)
    enough = sum(difference != 0 for difference in differences) >= FEWEST_DIFFERING
    return Difference(fmean(differences), low, high, count, enough and (low > 0 or high < 0))
