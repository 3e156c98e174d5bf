"""A comparison as tables, CSV and a page."""

import csv
import json
from pathlib import Path

from swarm.compare.report import MEASURES, Comparison
from swarm.compare.stats import Difference
from swarm.compare.trials import Trial
from swarm.explain import drawing, viewer
from swarm.explain.changes import short
from swarm.explain.markup import Markup, document, table, tag
from swarm.records.run import Trace

Table = tuple[str, list[str], list[list[str]]]


def figure(name: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    if name.startswith(("success", "pass^", "loss", "recovery", "rules recorded")):
        return f"{value:{sign}.1%}"
    digits = 5 if "spend" in name else 3 if "seconds" in name else 0 if name.endswith(("runs", "tokens")) else 2
    return f"{'$' * ('spend' in name)}{value:{sign},.{digits}f}".replace("$+", "+$").replace("$-", "-$")


def _verdict(name: str, difference: Difference) -> str:
    if not difference.cases:
        return "not measured"
    if not difference.clear and difference.low == difference.high == 0:
        return "no clear difference"
    mean, low, high = (figure(name, value, "+") for value in (difference.mean, difference.low, difference.high))
    return f"{mean} ({low} to {high})" if difference.clear else f"no clear difference ({low} to {high})"


def tables(comparison: Comparison) -> list[Table]:
    """Each table's title, header and rows."""
    modes, figures, differences = list(comparison.modes), comparison.figures, comparison.differences
    rows = [[name, *(figure(name, figures[mode][name]) for mode in modes)] for name in figures[modes[0]]]
    found = [("Per run", ["", *modes], rows)]
    if differences:
        rows = [[name, *(_verdict(name, each[name]) for each in differences.values())] for name in MEASURES]
        found.append((f"Against {modes[0]}, paired by case, with 95% intervals", ["", *differences], rows))
    if len(kinds := dict.fromkeys(case.kind for case in comparison.cases)) > 1 and len(kinds) <= 20:
        rows = [[kind or "other", *(_success(comparison, mode, kind) for mode in modes)] for kind in kinds]
        found.append(("Runs passed, by kind of case", ["", *modes], rows))
    if comparison.sweep:
        names = ["success", "tokens", "spend"]
        rows = [[p["mode"], f"{p['scale']:g}×", *(figure(name, p[name]) for name in names)] for p in comparison.sweep]
        found.append(("Budget sweep", ["mode", "budget", *names], rows))
    return found


def _success(comparison: Comparison, mode: str, kind: str) -> str:
    grouped = comparison.by_case(mode)
    trials = [trial for case in comparison.cases if case.kind == kind for trial in grouped.get(case.id, ())]
    return f"{sum(trial.passed for trial in trials)}/{len(trials)}"


def write(comparison: Comparison, folder: Path) -> None:
    """Write report.json, report.csv, report.html, and a page beside each trace."""
    (folder / "report.json").write_text(json.dumps(comparison.to_dict(), indent=1), encoding="utf-8")
    (folder / "report.html").write_text(_page(comparison), encoding="utf-8")
    with (folder / "report.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["case", "mode", "repeat", "scale", "fault", "status", *MEASURES, "failures", "scripted", "trace"]
        )
        for trial in comparison.trials:
            key, figures = trial.key, [read(trial) + 0 for read in MEASURES.values()]
            row = [
                key.case,
                key.mode,
                key.repeat,
                key.scale,
                key.fault,
                trial.status,
                *figures,
                "; ".join(trial.failures),
            ]
            writer.writerow(map(_cell, [*row, comparison.scripted, f"traces/{trial.run_id}.jsonl"]))
    for trial in comparison.trials:
        page = folder / "traces" / f"{trial.run_id}.html"
        if not page.exists():
            page.write_text(viewer.page(Trace.load(page.with_suffix(".jsonl"))), encoding="utf-8")


def _cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _page(comparison: Comparison) -> str:
    title = " against ".join(comparison.modes)
    sections = [tag("section", tag("h2", name), table(header, rows)) for name, header, rows in tables(comparison)]
    if comparison.sweep:
        cost = "spend" if any(point["spend"] for point in comparison.sweep) else "tokens"
        series = {m: [(p[cost], p["success"]) for p in comparison.sweep if p["mode"] == m] for m in comparison.modes}
        plot = drawing.chart(
            [drawing.Line(m, p) for m, p in series.items() if p], f"{cost} per run", lambda x: figure(cost, x)
        )
        sections.append(tag("section", tag("h2", "Success against cost"), plot))
    links: dict[tuple[str, str], list[Markup]] = {}
    for trial in comparison.trials:
        links.setdefault((trial.key.case, trial.key.mode), []).append(_link(trial))
    rows = (
        [case.id, short(case.title), *(links.get((case.id, m)) for m in comparison.modes)] for case in comparison.cases
    )
    cases = tag(
        "section", tag("h2", "Cases: each mark links to its trace"), table(["case", "request", *comparison.modes], rows)
    )
    head = tag("section", tag("h1", title), (tag("p", note) for note in comparison.notes))
    return document(title, head, tag("div", sections, class_="pair"), cases)


def _link(trial: Trial) -> Markup:
    key = trial.key
    label = ("✓" if trial.passed else "✗") + (
        f"\u00a0fault\u00a0in\u00a0{key.fault}" if key.fault else f"{key.scale:g}×" * (key.scale != 1)
    )
    title = "; ".join(trial.failures) or trial.status
    return tag(
        "span",
        tag("a", label, href=f"traces/{trial.run_id}.html", title=title, class_="pass" if trial.passed else "fail"),
        " ",
    )
