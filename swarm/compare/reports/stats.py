"""The statistics of a comparison. The unit is the case: repeats of one case are not independent evidence."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, product
from math import comb, sqrt
from statistics import NormalDist, fmean

from swarm.explain.overview import percentile

RESAMPLES = 2_000
CLEAR = 0.05  # the most that the chance of a clear difference may be
FEWEST_CASES = 6  # that must differ for the chance to be so low
_EVERY_SWAP_UP_TO = 12  # differing cases; beyond that, swaps are drawn at random
_Z = NormalDist().inv_cdf(0.975)
_LOWEST_BIT = bytes(number & 1 for number in range(256))


@dataclass(frozen=True)
class Difference:
    """A mean of paired differences, with its 95% bootstrap interval.

    `chance` is how often two equal modes would differ by as much. `above` and `below` count the cases on each side.
    """

    mean: float
    low: float
    high: float
    cases: int
    clear: bool
    chance: float = 1.0
    above: int = 0
    below: int = 0


@dataclass(frozen=True)
class Share:
    """How many runs passed, with a 95% interval for the share."""

    passed: int
    runs: int
    low: float
    high: float

    @property
    def rate(self) -> float | None:
        return self.passed / self.runs if self.runs else None


def pass_k(outcomes: Iterable[Sequence[bool]], k: int) -> float | None:
    """The chance that k runs of one case all pass, averaged over the cases that have k runs."""
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in outcomes if len(runs) >= k]
    return fmean(chances) if chances else None


def share(outcomes: Iterable[Sequence[bool]]) -> Share:
    """Wilson's interval for the runs of these cases, as wide as if all runs of one case always agreed."""
    cases = list(outcomes)
    runs = sum(map(len, cases))
    passed = sum(map(sum, cases))
    if not runs:
        return Share(0, 0, 0.0, 1.0)
    size = runs**2 / sum(len(case) ** 2 for case in cases)  # the number of cases, if they have as many runs each
    rate = passed / runs
    centre = rate + _Z**2 / (2 * size)
    reach = _Z * sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return Share(passed, runs, max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale))


def paired(differences: Sequence[float]) -> Difference:
    """Clear only if the interval leaves out zero, and equal modes would seldom differ so much.

    The interval alone is too narrow on few cases, or where one case makes most of the difference.
    """
    count = len(differences)
    differing = [difference for difference in differences if difference]
    if not differing:
        return Difference(0.0, 0.0, 0.0, count, clear=False)
    generator = random.Random(0)
    means = [sum(generator.choices(differences, k=count)) / count for _ in range(RESAMPLES)]
    low = percentile(means, 0.025)
    high = percentile(means, 0.975)
    chance = _chance(differing, generator)
    above = sum(difference > 0 for difference in differing)
    clear = chance < CLEAR and (low > 0 or high < 0)
    return Difference(fmean(differences), low, high, count, clear, chance, above, len(differing) - above)


def _chance(differences: Sequence[float], generator: random.Random) -> float:
    """A two-sided permutation test: were the modes equal, each case's two results could as well be swapped."""
    swaps: list[Sequence[int]]
    if len(differences) <= _EVERY_SWAP_UP_TO:
        swaps = list(product((0, 1), repeat=len(differences)))
    else:  # what was observed counts as one of them, so the chance is never zero
        swaps = [(), *(generator.randbytes(len(differences)).translate(_LOWEST_BIT) for _ in range(RESAMPLES))]
    total = sum(differences)
    least = abs(total) * (1 - 1e-9)  # sums that are equal may differ in their last digit
    return sum(abs(total - 2 * sum(compress(differences, swap))) >= least for swap in swaps) / len(swaps)
