"""The tables of a comparison, which the page and the terminal both show."""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from swarm.compare.reports.report import MEASURES, Comparison, passed_share
from swarm.compare.reports.wording import difference_text, figure, share_text
from swarm.compare.trials import Trial

_KINDS_UP_TO = 20
_BRACKETS = "Brackets hold the runs that passed, and a 95% interval."
_MISSES = {
    "status": "ended in the wrong status",
    "agent": "never reached an expected agent",
    "tool": "did not run an expected tool",
    "forbidden": "had a forbidden effect",
    "rule": "broke a rule on arguments",
    "fact": "lacked a fact",
    "answer": "lacked something in the answer",
    "state": "left the wrong state behind",
    "scorer": "did not satisfy the scorer",
    "user": "had a simulated user that could not finish",
}
_SOURCES = {"model": "a model call", "tool": "a tool", "code": "the team's code"}


class Table(NamedTuple):
    """Each row begins with its name. `caption` says how to read the rest."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str


def tables(comparison: Comparison) -> list[Table]:
    """Those that have a row."""
    every = (per_run, differences, kinds, failures, recovery, sweep)
    return [table for table in (make(comparison) for make in every) if table.rows]


def per_run(comparison: Comparison) -> Table:
    modes = comparison.modes
    figures = comparison.figures
    rows = []
    for name in figures[modes[0]]:
        if name == "success":
            rows.append([name, *(share_text(passed_share(comparison.plain(mode))) for mode in modes)])
        elif not name.startswith("recovery") and (comparison.timed or "seconds" not in name):
            rows.append([name, *(figure(name, figures[mode][name]) for mode in modes)])
    return Table("Per run", ["", *modes], rows, f"Means, on the full budget and with no injected fault. {_BRACKETS}")


def differences(comparison: Comparison) -> Table:
    found = comparison.differences
    rows = [[name, *(difference_text(name, each[name]) for each in found.values())] for name in MEASURES if found]
    baseline = comparison.modes[0]
    title = f"Against {baseline}, paired by case, with 95% intervals"
    return Table(title, ["", *found], rows, f"Each mode minus {baseline}, on the cases that both ran, failed runs too.")


def kinds(comparison: Comparison) -> Table:
    kind_of = {case.id: case.kind or "other" for case in comparison.cases}
    names = dict.fromkeys(kind_of.values())
    rows = []
    for name in names if 1 < len(names) <= _KINDS_UP_TO else ():
        groups = ([t for t in comparison.plain(mode) if kind_of[t.key.case] == name] for mode in comparison.modes)
        rows.append([name, *(f"{sum(trial.passed for trial in group)}/{len(group)}" for group in groups)])
    return Table("Runs passed, by kind of case", ["", *comparison.modes], rows, "")


def failures(comparison: Comparison) -> Table:
    counts: dict[str, Counter[str]] = {}
    for troubles in (_misses, _errors):
        for mode in comparison.modes:
            for name in chain.from_iterable(dict.fromkeys(troubles(trial)) for trial in comparison.plain(mode)):
                counts.setdefault(name, Counter())[mode] += 1
    rows = [[name, *(str(by_mode[mode]) for mode in comparison.modes)] for name, by_mode in counts.items()]
    caption = "How many runs on the full budget, with no injected fault, did each of these. A run may do several."
    return Table("Real failures", ["", *comparison.modes], rows, caption)


def _misses(trial: Trial) -> list[str]:
    found = [_MISSES.get(miss.kind, "missed another expectation") for miss in trial.misses]
    if trial.stopped_by and not trial.passed:
        found.append(f"failed at the limit on {trial.stopped_by}")
    return found


def _errors(trial: Trial) -> list[str]:
    ending = "passed" if trial.passed else "failed"
    return [f"met an error of {_SOURCES[error.source]}, and {ending}" for error in trial.real_errors]


def recovery(comparison: Comparison) -> Table:
    modes = comparison.modes
    faulted = [trial for trial in comparison.trials if trial.key.fault]

    def counts(name: str, applies: Callable[[Trial], object]) -> list[str]:
        return [name, *(str(sum(t.key.mode == mode for t in faulted if applies(t))) for mode in modes)]

    shares = comparison.recovery
    rows = [[name, *(share_text(shares[mode][name]) for mode in modes)] for name in shares.get(modes[0], ())]
    for agent in sorted({trial.key.fault or "" for trial in faulted}):
        groups = ([t for t in comparison.struck(mode) if t.key.fault == agent] for mode in modes)
        rows.append([f"fault in {agent}", *(share_text(passed_share(group)) for group in groups)])
    asides = (counts("never struck", lambda t: t.fault_missed), counts("also met a real error", _struck_and_broke))
    rows += [row for row in asides if set(row[1:]) != {"0"}]
    caption = (
        "Each case that passed ran again for each agent on its path, with that agent made to fail once, past its "
        f"retries. Recovery is the share of these runs that still passed. No other table counts them. {_BRACKETS}"
    )
    return Table("Recovery from injected faults", ["", *modes], rows, caption)


def _struck_and_broke(trial: Trial) -> bool:
    return bool(trial.real_errors) and not trial.fault_missed


def sweep(comparison: Comparison) -> Table:
    modes = comparison.modes
    points = {(point["mode"], point["scale"]): point for point in comparison.sweep}
    cost = cost_of(comparison)
    scales = sorted({scale for _, scale in points})
    rows = []
    for scale in scales:
        rows.append([f"success at {scale:g}×", *(share_text(passed_share(comparison.plain(m, scale))) for m in modes)])
    for scale in scales:
        rows.append([f"{cost} at {scale:g}×", *(figure(cost, points.get((m, scale), {}).get(cost)) for m in modes)])
    caption = "The same cases, with the limits on hops, calls, tokens and dollars multiplied. Costs are means per run."
    return Table("Budget sweep", ["", *modes], rows, f"{caption} {_BRACKETS}")


def cost_of(comparison: Comparison) -> str:
    """What a sweep is priced in: dollars, unless nothing has a price."""
    return "spend" if any(point["spend"] for point in comparison.sweep) else "tokens"
