"""Who wins on what, and how surely: each two modes, compared on the cases that both ran."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from swarm.compare.reports.stats import Difference, paired

COSTS = ("spend", "tokens", "calls", "hops", "seconds")  # these are won only on runs that passed
# A report makes many comparisons, so one in twenty of equal ones will look clear. One like this will not.
VERY_SURE = 0.001


class Measure(NamedTuple):
    """`by_case` gives a mode's value for each case that has one."""

    name: str
    higher_wins: bool
    by_case: Callable[[str], Mapping[str, float]]


@dataclass(frozen=True)
class Win:
    """A clear difference. `lead` is by how much the winner is better, so it is above zero."""

    measure: str
    winner: str
    winners_mean: float
    losers_mean: float
    lead: Difference

    @property
    def sureness(self) -> str:
        return "very sure" if self.lead.chance < VERY_SURE else "fairly sure"


@dataclass(frozen=True)
class Standing:
    """Two modes. `unclear` names the measures on which neither clearly wins."""

    modes: tuple[str, str]
    wins: tuple[Win, ...]
    unclear: tuple[str, ...]


def standings(modes: Sequence[str], measures: Iterable[Measure]) -> Iterator[Standing]:
    values = [(measure, {mode: measure.by_case(mode) for mode in modes}) for measure in measures]
    for pair in combinations(modes, 2):
        wins = []
        unclear = []
        for measure, by_mode in values:
            cases = [case for case in by_mode[pair[0]] if case in by_mode[pair[1]]]
            if not cases:
                continue
            win = _win(measure, {mode: [by_mode[mode][case] for case in cases] for mode in pair})
            if win:
                wins.append(win)
            else:
                unclear.append(measure.name)
        yield Standing(pair, tuple(wins), tuple(unclear))


def _win(measure: Measure, values: Mapping[str, Sequence[float]]) -> Win | None:
    """The test is that of `Comparison.differences`, the later mode minus the earlier."""
    earlier, later = values
    difference = paired([b - a for a, b in zip(values[earlier], values[later], strict=True)])
    if not difference.clear:
        return None
    winner, loser = sorted(values, key=lambda mode: fmean(values[mode]), reverse=measure.higher_wins)
    return Win(measure.name, winner, fmean(values[winner]), fmean(values[loser]), _positive(difference))


def _positive(d: Difference) -> Difference:
    if d.mean > 0:
        return d
    return Difference(-d.mean, -d.high, -d.low, d.cases, d.clear, d.chance, above=d.below, below=d.above)
