"""Setting a cut-off on a sample, so that it holds for the requests to come as well.

Sort the sample, and put the cut-off where k of its n items get through. Whatever the distribution, the share of new
items that get through then exceeds p only if at most k of n draws fell in a region of chance p: a binomial tail.
"""

import math


def most_misses(count: int, share: float, confidence: float) -> int | None:
    """How many of `count` items may get through, to be that confident that at most `share` of new ones will.

    None if the sample is too small to show that, even with no miss at all.
    """
    if share >= 1:
        return count
    if share <= 0:
        return None
    allowed = None
    tail = 0.0
    for misses in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(misses + 1) - math.lgamma(count - misses + 1)
        tail += math.exp(ways + misses * math.log(share) + (count - misses) * math.log1p(-share))
        if tail > 1 - confidence:
            break
        allowed = misses
    return allowed


def fewest_items(share: float, confidence: float) -> int:
    """The smallest sample for which `most_misses` has an answer."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-share))
