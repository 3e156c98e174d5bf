"""The figures of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import msgspec

from swarm.compare.cases import Case
from swarm.compare.stats import Difference, paired, pass_k
from swarm.compare.trials import Trial
from swarm.explain.amounts import SCRIPTED
from swarm.explain.overview import percentile

MEASURES: dict[str, Callable[[Trial], float]] = {
    "success": lambda trial: trial.passed,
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

    @property
    def timed(self) -> bool:
        """Whether every trial ran alone. Otherwise a trial's time depends on its neighbours, and none is reported."""
        return all(trial.alone for trial in self.trials)

    def by_case(self, mode: str, scale: float = 1.0) -> dict[str, list[Trial]]:
        """The trials without a fault."""
        grouped: dict[str, list[Trial]] = {}
        for trial in self.trials:
            if (trial.key.mode, trial.key.scale, trial.key.fault) == (mode, scale, None):
                grouped.setdefault(trial.key.case, []).append(trial)
        return grouped

    @cached_property
    def figures(self) -> dict[str, dict[str, float | None]]:
        """For each mode: means per run, pass^k, latency percentiles, and the share that recovered from a fault."""
        most = 1 + max((trial.key.repeat for trial in self.trials), default=0)
        return {mode: self._figures(mode, most) for mode in self.modes}

    def _figures(self, mode: str, repeats: int) -> dict[str, float | None]:
        groups = self.by_case(mode).values()
        trials = [trial for group in groups for trial in group]
        figures = {"runs": len(trials), "success": _mean(trials, "success")}
        figures |= {
            f"pass^{k}": pass_k(([t.passed for t in group] for group in groups), k) for k in range(2, repeats + 1)
        }
        figures |= {measure: _mean(trials, measure) for measure in MEASURES if measure != "seconds"}
        for rank in (50, 95):
            seconds = percentile([trial.usage.seconds for trial in trials], rank / 100)
            figures[f"p{rank} seconds"] = seconds if self.timed else None
        figures |= self._of_conversations(trials)
        if any(trial.key.fault for trial in self.trials):
            faulted = [t for t in self.trials if t.key.mode == mode and t.key.fault and not t.fault_missed]
            boss = [t for t in faulted if mode.startswith("supervised") and not t.fault_has_sender]
            figures["recovery: agent"] = _mean([t for t in faulted if t not in boss], "success")
            figures["recovery: supervisor"] = _mean(boss, "success")
            figures["recovery: with a sender"] = _mean([t for t in faulted if t.fault_has_sender], "success")
            figures["recovery: with no sender"] = _mean([t for t in faulted if not t.fault_has_sender], "success")
        return figures

    def _of_conversations(self, trials: Sequence[Trial]) -> dict[str, float | None]:
        """Each figure only where the workload has such cases. What the simulated user used is in no other figure."""
        figures: dict[str, float | None] = {}
        if any(case.constraints for case in self.cases):
            figures["rules recorded"] = None
            if stated := sum(trial.rules_stated for trial in trials):
                figures["rules recorded"] = sum(trial.rules_recorded for trial in trials) / stated
        if any(case.is_conversation for case in self.cases):
            figures["turns"] = _average([len(trial.run_ids) for trial in trials])
        if any(case.user for case in self.cases):
            figures["user tokens"] = _average([trial.user.tokens for trial in trials])
            figures["user spend"] = _average([float(trial.user.spend) for trial in trials])
        return figures

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """Each other mode minus the baseline, paired by case."""
        base, differences = self.by_case(self.modes[0]), {}
        for mode in self.modes[1:]:
            pairs = [(trials, base[case]) for case, trials in self.by_case(mode).items() if case in base]
            differences[mode] = {
                name: paired([fmean(map(read, these)) - fmean(map(read, those)) for these, those in pairs])
                for name, read in MEASURES.items()
            }
            if not self.timed:
                differences[mode]["seconds"] = paired([])
        return differences

    @cached_property
    def sweep(self) -> list[dict[str, Any]]:
        """Success and cost for each mode at each scale of the budget; empty without a sweep."""
        scales = sorted({trial.key.scale for trial in self.trials})
        groups = {(m, s): [t for ts in self.by_case(m, s).values() for t in ts] for m in self.modes for s in scales}
        return [
            {"mode": mode, "scale": scale, **{name: _mean(trials, name) for name in ("success", "tokens", "spend")}}
            for (mode, scale), trials in groups.items()
            if trials and len(scales) > 1
        ]

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [f"{len(self.cases)} cases. Models: {', '.join(self.models) or 'none'}."] + [SCRIPTED] * self.scripted
        if any(case.user for case in self.cases):
            notes += self._of_simulated_user()
        if not self.timed:
            notes.append("Time is not compared, because trials ran side by side. For that, set the concurrency to 1.")
        if firsts := self._without_sender():
            notes.append(f"These go first, so they have no sender to hand back to: {', '.join(firsts)}.")
        return notes + [f"The cap on total spend left {self.not_run} runs out."] * bool(self.not_run)

    def _of_simulated_user(self) -> list[str]:
        team = sum(trial.usage.spend for trial in self.trials)
        user = sum(trial.user.spend for trial in self.trials)
        notes = [f"In all, the team spent ${team:,.4f}, and the simulated user ${user:,.4f} besides."]
        if unfinished := sum(any(miss.kind == "user" for miss in trial.misses) for trial in self.trials):
            notes.append(f"Runs that count as failed because the simulated user could not finish: {unfinished}.")
        return notes

    def _without_sender(self) -> list[str]:
        """Each such agent that was made to fail, with its mode."""
        keys = (trial.key for trial in self.trials if trial.key.fault and not trial.fault_has_sender)
        return sorted({f"{key.fault} ({key.mode})" for key in keys})

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON data."""
        return {
            "notes": self.notes,
            "scripted": self.scripted,
            "not_run": self.not_run,
            "figures": self.figures,
            "differences": {mode: {n: asdict(d) for n, d in each.items()} for mode, each in self.differences.items()},
            "sweep": self.sweep,
            "trials": [msgspec.to_builtins(trial) | {"passed": trial.passed} for trial in self.trials],
        }
