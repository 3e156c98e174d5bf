"""A comparison as plain tables, and as the files of its report."""

import csv
import io
import json
from pathlib import Path

from swarm.compare.reports import report_page, trial_pages
from swarm.compare.reports import tables as captioned
from swarm.compare.reports.report import MEASURES, Comparison
from swarm.compare.reports.wording import figure
from swarm.compare.trials import Trial
from swarm.records import private_files
from swarm.records.run import Trace

__all__ = ["figure", "tables", "write"]


def tables(comparison: Comparison) -> list[tuple[str, list[str], list[list[str]]]]:
    """Each table's title, header and rows."""
    return [(table.title, table.header, table.rows) for table in captioned.tables(comparison)]


def write(comparison: Comparison, folder: Path) -> None:
    """Write report.json, report.csv, report.html, and a page beside each trace."""
    private_files.write(folder / "report.json", json.dumps(comparison.to_dict(), indent=1))
    private_files.write(folder / "report.html", report_page.page(comparison))
    with io.TextIOWrapper(private_files.opened(folder / "report.csv"), encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        writer.writerows(map(_cell, _row(trial, comparison.scripted)) for trial in comparison.trials)
    cases = {case.id: case for case in comparison.cases}
    traces = folder / "traces"
    for trial in comparison.trials:
        if (traces / f"{trial.run_id}.html").exists():  # the last turn's is written last
            continue
        turns = [Trace.load(traces / f"{run_id}.jsonl") for run_id in trial.run_ids]
        for run_id, page in trial_pages.pages(trial, cases[trial.key.case], turns):
            private_files.write(traces / f"{run_id}.html", page)


_COLUMNS = (
    "case", "mode", "repeat", "scale", "fault", "status", *MEASURES, "failures", "scripted", "trace",
    "alone", "stopped_by", "real_errors", "fault_missed", "turns", "user_tokens", "user_spend", "rules_stated",
    "rules_recorded",
)  # fmt: skip


def _row(trial: Trial, scripted: bool) -> list[object]:
    key = trial.key
    return [
        key.case,
        key.mode,
        key.repeat,
        key.scale,
        key.fault,
        trial.status,
        *(read(trial) for read in MEASURES.values()),
        "; ".join(trial.failures),
        scripted,
        f"traces/{trial.run_id}.jsonl",
        trial.alone,
        trial.stopped_by,
        len(trial.real_errors),
        trial.fault_missed,
        len(trial.run_ids),
        trial.user.tokens,
        trial.user.spend,
        trial.rules_stated,
        trial.rules_recorded,
    ]


def _cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
