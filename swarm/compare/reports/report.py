"""The figures of a comparison."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import product
from statistics import fmean
from typing import Any

import msgspec

from swarm.compare.reports.standings import COSTS, Measure, Standing, standings
from swarm.compare.reports.stats import Difference, Share, paired, pass_k, share
from swarm.compare.trials import Trial
from swarm.compare.workloads.cases import Case
from swarm.explain.amounts import SCRIPTED, amount, counted, moment
from swarm.explain.overview import percentile
from swarm_budgets import LIMITS, Cap

MEASURES: dict[str, Callable[[Trial], float]] = {
    "success": lambda trial: int(trial.passed),
    "violations": lambda trial: trial.violations,
    "hops": lambda trial: trial.usage.hops,
    "calls": lambda trial: trial.usage.calls,
    "tokens": lambda trial: trial.usage.tokens,
    "spend": lambda trial: float(trial.usage.spend),
    "seconds": lambda trial: trial.usage.seconds,
    "repeats": lambda trial: trial.usage.repeats,
    "loss": lambda trial: trial.loss,
}


def _mean(trials: Sequence[Trial], measure: str) -> float | None:
    return _average([MEASURES[measure](trial) for trial in trials])


def _average(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def by_case(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    grouped: dict[str, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.key.case, []).append(trial)
    return grouped


def _case_means(trials: Iterable[Trial], measure: str) -> dict[str, float]:
    return {case: fmean(map(MEASURES[measure], group)) for case, group in by_case(trials).items()}


def passed_share(trials: Iterable[Trial]) -> Share:
    """How many of these trials passed."""
    return share([trial.passed for trial in group] for group in by_case(trials).values())


@dataclass(frozen=True)
class Comparison:
    """The trials of a comparison.

    The first mode is the baseline; `not_run` counts those that the spend cap left out.
    """

    modes: Sequence[str]
    cases: Sequence[Case]
    trials: Sequence[Trial]
    not_run: int
    models: Sequence[str]
    scripted: bool
    team: str = ""
    workload: str = ""
    budget: Cap | None = None
    reused: int = 0  # the trials that an earlier call had left in the folder

    @property
    def timed(self) -> bool:
        """Whether every trial ran alone. Otherwise a trial's time depends on its neighbours, and none is reported."""
        return all(trial.alone for trial in self.trials)

    def plain(self, mode: str, scale: float = 1.0) -> list[Trial]:
        """A mode's trials without an injected fault."""
        return [t for t in self.trials if t.key.is_plain(mode, scale)]

    def struck(self, mode: str) -> list[Trial]:
        """A mode's trials in which an injected fault struck."""
        return [t for t in self.trials if t.key.mode == mode and t.key.fault and not t.fault_missed]

    @property
    def _repeats(self) -> int:
        return 1 + max((trial.key.repeat for trial in self.trials), default=0)

    @cached_property
    def figures(self) -> dict[str, dict[str, float | None]]:
        """For each mode: means per run, pass^k, latency percentiles, and the share that recovered from a fault."""
        return {mode: self._figures(mode) for mode in self.modes}

    def _figures(self, mode: str) -> dict[str, float | None]:
        trials = self.plain(mode)
        outcomes = [[trial.passed for trial in group] for group in by_case(trials).values()]
        figures = {"runs": len(trials), "success": _mean(trials, "success")}
        figures |= {f"pass^{k}": pass_k(outcomes, k) for k in range(2, self._repeats + 1)}
        figures |= {measure: _mean(trials, measure) for measure in MEASURES if measure != "seconds"}
        for rank in (50, 95):
            seconds = percentile([trial.usage.seconds for trial in trials], rank / 100)
            figures[f"p{rank} seconds"] = seconds if self.timed else None
        figures |= self._of_conversations(trials)
        if any(trial.key.fault for trial in self.trials):
            figures |= {f"recovery: {name}": passed.rate for name, passed in self.recovery[mode].items()}
        return figures

    def _of_conversations(self, trials: Sequence[Trial]) -> dict[str, float | None]:
        """Each figure only where the workload has such cases. What the simulated user used is in no other figure."""
        figures: dict[str, float | None] = {}
        if any(case.constraints for case in self.cases):
            stated = sum(trial.rules_stated for trial in trials)
            figures["rules recorded"] = sum(trial.rules_recorded for trial in trials) / stated if stated else None
        if any(case.is_conversation for case in self.cases):
            figures["turns"] = _average([len(trial.run_ids) for trial in trials])
        if any(case.user for case in self.cases):
            figures["user tokens"] = _average([trial.user.tokens for trial in trials])
            figures["user spend"] = _average([float(trial.user.spend) for trial in trials])
        return figures

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """Each other mode minus the baseline, paired by case."""
        return {mode: {name: self._difference(mode, name) for name in MEASURES} for mode in self.modes[1:]}

    def _difference(self, mode: str, measure: str) -> Difference:
        if measure == "seconds" and not self.timed:
            return paired([])
        these = self._means(measure, 1.0, mode)
        baseline = self._means(measure, 1.0, self.modes[0])
        return paired([these[case] - base for case, base in baseline.items() if case in these])

    @cached_property
    def standings(self) -> list[Standing]:
        """For each two modes, who clearly wins on what."""
        return list(standings(self.modes, self._contested()))

    def _contested(self) -> Iterator[Measure]:
        """What can be won, with quality before cost. A measure that this comparison lacks has no cases."""
        yield Measure("success", True, partial(self._means, "success", 1.0))
        if self._repeats > 1:
            yield Measure(f"pass^{self._repeats}", True, self._always_passed)
        yield Measure("violations", False, partial(self._means, "violations", 1.0))
        yield Measure("rules recorded", True, self._rules_recorded)
        yield Measure("recovery", True, lambda mode: _case_means(self.struck(mode), "success"))
        for scale in sorted({trial.key.scale for trial in self.trials} - {1.0}):
            yield Measure(f"success at {scale:g}× the budget", True, partial(self._means, "success", scale))
        for name in COSTS:
            if any(map(MEASURES[name], self.trials)) and (name != "seconds" or self.timed):
                yield Measure(name, False, partial(self._cost_of_passing, name))

    def _cost_of_passing(self, measure: str, mode: str) -> dict[str, float]:
        """Giving up is cheap, so a run that failed wins nothing."""
        return _case_means((trial for trial in self.plain(mode) if trial.passed), measure)

    def _means(self, measure: str, scale: float, mode: str) -> dict[str, float]:
        return _case_means(self.plain(mode, scale), measure)

    def _always_passed(self, mode: str) -> dict[str, float]:
        repeats = self._repeats
        cases = by_case(self.plain(mode)).items()
        return {case: float(all(t.passed for t in group)) for case, group in cases if len(group) == repeats}

    def _rules_recorded(self, mode: str) -> dict[str, float]:
        cases = by_case(trial for trial in self.plain(mode) if trial.rules_stated).items()
        return {case: fmean(t.rules_recorded / t.rules_stated for t in group) for case, group in cases}

    @cached_property
    def recovery(self) -> dict[str, dict[str, Share]]:
        """For each mode, the runs that still passed when an agent was made to fail; empty without faults."""
        if not any(trial.key.fault for trial in self.trials):
            return {}
        return {
            mode: {
                "any agent": passed_share(self.struck(mode)),
                "with a sender": passed_share(t for t in self.struck(mode) if t.fault_has_sender),
                "with no sender": passed_share(t for t in self.struck(mode) if not t.fault_has_sender),
            }
            for mode in self.modes
        }

    @cached_property
    def sweep(self) -> list[dict[str, Any]]:
        """For each mode and scale of the budget: success with counts and interval, and cost. Empty without a sweep."""
        scales = sorted({trial.key.scale for trial in self.trials})
        points = []
        for mode, scale in product(self.modes, scales):
            if len(scales) > 1 and (trials := self.plain(mode, scale)):
                means = {name: _mean(trials, name) for name in ("success", "tokens", "spend")}
                points.append({"mode": mode, "scale": scale, **means, **asdict(passed_share(trials))})
        return points

    @property
    def about(self) -> str:
        """The team, the workload, the budget and the date."""
        parts = [f"Team {self.team}" if self.team else "", f"workload {self.workload}" if self.workload else ""]
        if self.budget:
            limits = ((name, getattr(self.budget, name)) for name in LIMITS)
            words = (amount(name, most) + f" {name}" * (name != "spend") for name, most in limits if most is not None)
            parts.append(f"each run within {', '.join(words) or 'no limit'}")
        if times := [trial.at for trial in self.trials if trial.at]:
            parts.append(moment(max(times)))
        return " · ".join(filter(None, parts))

    @property
    def cautions(self) -> list[str]:
        """Why this may be no result at all. They stand above everything else."""
        found = []
        if self.not_run:
            ran = set.intersection(*(set(by_case(self.plain(mode))) for mode in self.modes))
            found.append(
                f"Cut short: the cap on total spend left {self.not_run:,} runs out. "
                f"{len(ran):,} of {counted(len(self.cases), 'case')} ran in every mode."
            )
        if self.reused:
            first = min(trial.at for trial in self.trials)
            found.append(
                f"Not new: {self.reused:,} of {counted(len(self.trials), 'run')} were in the folder already"
                f"{f', from {moment(first)} on' if first else ''}. If data or a service has changed, use a new folder."
            )
        for mode in self.modes:
            passed = passed_share(self.plain(mode))
            if passed.passed * 2 < passed.runs:
                found.append(
                    f"Most runs of {mode} failed ({passed.runs - passed.passed:,} of {passed.runs:,}), "
                    "so its means are mostly those of failing."
                )
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [f"{counted(len(self.cases), 'case')}. Models: {', '.join(self.models) or 'none'}."]
        if self.scripted:
            notes.append(SCRIPTED)
        if any(case.user for case in self.cases):
            notes += self._of_simulated_user()
        if not self.timed:
            notes.append("Time is not compared, because trials ran side by side. For that, set the concurrency to 1.")
        firsts = {f"{t.key.fault} ({t.key.mode})" for t in self.trials if t.key.fault and not t.fault_has_sender}
        if firsts:
            notes.append(f"These go first, so they have no sender to hand back to: {', '.join(sorted(firsts))}.")
        return notes + self.cautions

    def _of_simulated_user(self) -> list[str]:
        team = sum(trial.usage.spend for trial in self.trials)
        user = sum(trial.user.spend for trial in self.trials)
        notes = [f"In all, the team spent ${team:,.4f}, and the simulated user ${user:,.4f} besides."]
        if unfinished := sum(any(miss.kind == "user" for miss in trial.misses) for trial in self.trials):
            notes.append(f"Runs that count as failed because the simulated user could not finish: {unfinished}.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON data."""
        return {
            "about": self.about,
            "notes": self.notes,
            "scripted": self.scripted,
            "not_run": self.not_run,
            "reused": self.reused,
            "figures": self.figures,
            "differences": {mode: {n: asdict(d) for n, d in each.items()} for mode, each in self.differences.items()},
            "standings": list(map(asdict, self.standings)),
            "recovery": {mode: {n: asdict(s) for n, s in each.items()} for mode, each in self.recovery.items()},
            "sweep": self.sweep,
            "trials": [msgspec.to_builtins(trial) | {"passed": trial.passed} for trial in self.trials],
        }
