"""Whether a team is good enough to ship: against a least share of successes, and against a saved run."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from swarm.compare.reports.report import MEASURES, Comparison, by_case, passed_share
from swarm.compare.reports.stats import FEWEST_CASES, Difference, paired
from swarm.compare.reports.wording import difference_text, figure
from swarm.compare.trials import Trial, read_saved
from swarm.compare.workloads.cases import Case, Workload
from swarm.explain.amounts import counted
from swarm.team import Swarm
from swarm_budgets import SwarmError

_COMPARED = ("success", "violations", "spend", "tokens")


@dataclass(frozen=True)
class Changed:
    """A case whose share of passed runs is not the baseline's. `reason` is why it fails now, if it does."""

    case: str
    before: float
    now: float
    reason: str


@dataclass(frozen=True)
class Ruling:
    """`failures` says why the team did not pass. `differences` are this run minus the baseline, paired by case."""

    failures: list[str]
    changed: list[Changed] = field(default_factory=list)
    differences: dict[str, Difference] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures


class Gate:
    """Make it before the comparison is run, so that a mistake costs nothing."""

    def __init__(
        self,
        team: Swarm,
        workload: Workload | Sequence[Case],
        *,
        mode: str = "swarm",
        min_success: float | None = None,
        baseline: str | os.PathLike[str] | None = None,
    ) -> None:
        if min_success is not None and not 0 <= min_success <= 1:
            raise SwarmError(f"A least success of {min_success:g}: give a share from 0 to 1, such as 0.9.")
        cases = Workload.of(workload).for_team(team.compiled.roster).cases
        self._mode = mode
        self._min_success = min_success
        self._before = None if baseline is None else _saved_trials(Path(baseline), cases, mode)
        if self._before is not None and len(self._before) < FEWEST_CASES and min_success is None:
            raise SwarmError(
                f"The baseline shares {counted(len(self._before), 'case')} with this workload, and it takes "
                f"{FEWEST_CASES} to tell a worse team from chance. Add cases, or give a least success too."
            )

    def rule(self, comparison: Comparison) -> Ruling:
        if comparison.trials and comparison.reused == len(comparison.trials) and not comparison.not_run:
            raise SwarmError(
                "Nothing was run, because the output folder had every run already. A gate needs new runs: "
                "delete that folder, or give another."
            )
        failures = []
        if comparison.not_run:
            failures.append(f"The cap on total spend left {counted(comparison.not_run, 'run')} out.")
        success = passed_share(comparison.plain(self._mode)).rate or 0.0
        if self._min_success is not None and success < self._min_success:
            rates = (figure("success", each) for each in (success, self._min_success))
            failures.append("Success is {}, and must be at least {}.".format(*rates))
        if self._before is None:
            return Ruling(failures)
        now = by_case(comparison.plain(self._mode))
        pairs = {case: (trials, now[case]) for case, trials in self._before.items() if case in now}
        differences = {name: paired([_mean(b, name) - _mean(a, name) for a, b in pairs.values()]) for name in _COMPARED}
        for name, worse in (("success", -1), ("violations", 1)):
            if differences[name].clear and differences[name].mean * worse > 0:
                failures.append(f"It is worse than the baseline in {name}: {difference_text(name, differences[name])}.")
        changed = [
            Changed(case, _mean(before, "success"), _mean(after, "success"), _reason(after))
            for case, (before, after) in pairs.items()
            if _mean(before, "success") != _mean(after, "success")
        ]
        changed.sort(key=lambda each: each.now - each.before)
        notes = []
        if differences["success"].below and not differences["success"].clear:
            notes.append("Some cases are worse, but too few to rule out chance. A least success would catch them.")
        if unpaired := [case.id for case in comparison.cases if case.id not in self._before]:
            notes.append(f"Not in the baseline as they are now, and so not compared: {', '.join(unpaired)}.")
        return Ruling(failures, changed, differences, notes)


def _saved_trials(place: Path, cases: Sequence[Case], mode: str) -> dict[str, list[Trial]]:
    """By each case's id now. Cases are matched by what they say, since adding a row renumbers those with no id."""
    digests, trials = read_saved(place)
    by_id = by_case(trial for trial in trials if trial.key.is_plain(mode) and not trial.user_broke)
    if not by_id:
        raise SwarmError(f"The baseline {place} has no run in the mode {mode!r}.")
    if not digests:
        raise SwarmError(
            f"The baseline {place} is from an earlier release, which did not record its cases. Run it again."
        )
    ids: dict[str, list[str]] = {}
    for id_ in by_id:
        ids.setdefault(digests.get(id_, ""), []).append(id_)
    found = {case.id: by_id[alike.pop(0)] for case in cases if (alike := ids.get(case.digest))}
    if not found:
        raise SwarmError(f"The baseline {place} is of another workload: none of its cases is among these.")
    return found


def _mean(trials: Iterable[Trial], measure: str) -> float:
    return fmean(map(MEASURES[measure], trials))


def _reason(trials: Iterable[Trial]) -> str:
    return next(("; ".join(trial.failures) for trial in trials if not trial.passed), "")
