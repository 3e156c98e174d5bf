"""A comparison as plain tables, and as the files of its report."""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import astuple

from swarm.compare.reports import report_page, trial_pages
from swarm.compare.reports import tables as captioned
from swarm.compare.reports.report import MEASURES, Comparison
from swarm.compare.reports.wording import figure
from swarm.compare.trials import Key, Trial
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
        columns = _columns(comparison.scripted)
        writer = csv.writer(file)
        writer.writerow([*Key.__struct_fields__, *columns])
        for trial in comparison.trials:
            writer.writerow(map(_cell, [*astuple(trial.key), *(read(trial) for read in columns.values())]))
    cases = {case.id: case for case in comparison.cases}
    traces = folder / "traces"
    for trial in comparison.trials:
        if (traces / f"{trial.run_id}.html").exists():  # the last turn's is written last
            continue
        turns = [Trace.load(traces / f"{run_id}.jsonl") for run_id in trial.run_ids]
        for run_id, page in trial_pages.pages(trial, cases[trial.key.case], turns):
            private_files.write(traces / f"{run_id}.html", page)


def _columns(scripted: bool) -> dict[str, Callable[[Trial], object]]:
    return {
        "status": lambda trial: trial.status,
        **MEASURES,
        "failures": lambda trial: "; ".join(trial.failures),
        "scripted": lambda trial: scripted,
        "trace": lambda trial: f"traces/{trial.run_id}.jsonl",
        "alone": lambda trial: trial.alone,
        "stopped_by": lambda trial: trial.stopped_by,
        "real_errors": lambda trial: len(trial.real_errors),
        "fault_missed": lambda trial: trial.fault_missed,
        "turns": lambda trial: len(trial.run_ids),
        "user_tokens": lambda trial: trial.user.tokens,
        "user_spend": lambda trial: trial.user.spend,
        "rules_stated": lambda trial: trial.rules_stated,
        "rules_recorded": lambda trial: trial.rules_recorded,
    }


def _cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
