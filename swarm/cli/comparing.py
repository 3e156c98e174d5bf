"""`swarm compare` and `swarm bench`."""

import asyncio
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.progress import MofNCompleteColumn, Progress

from swarm import compare as comparisons
from swarm.cli import loading
from swarm.cli.options import Dollars, Json, Limits
from swarm.cli.terminal import errors, say, say_json, say_table
from swarm.compare import SimulatedUser, Workload, formats
from swarm.compare.gate import Gate, Ruling
from swarm.compare.reports import wording
from swarm.compare.reports.standings import Standing
from swarm.compare.reports.tables import Table, tables
from swarm.compare.trials import record_at
from swarm.team import Swarm
from swarm_budgets import Budget, SwarmError, dollars

_FAILURES_SHOWN = 10
WORSE = 10  # an exit code that no outcome of a run has

Modes = Annotated[
    str | None,
    Parameter(help="Of swarm,supervised,single; the first is the baseline. Add a carry policy as in swarm/summary."),
]
Notes = Annotated[str, Parameter(help="Columns of the workload that are only notes, as in owner,ticket.")]


@Parameter(name="*")
@dataclass
class Plan:
    times: Annotated[int, Parameter(help="Runs of each case, for pass^k.")] = 1
    concurrency: Annotated[int, Parameter(help="Runs at once. Time is compared only at 1.")] = 4
    max_spend: Annotated[Dollars, Parameter(help="Dollars for all runs together. It needs --spend.")] = None
    sweep: Annotated[str | None, Parameter(help="Also run with the budget scaled, as in 0.25,0.5.")] = None
    faults: Annotated[bool, Parameter(help="Also make each agent on a passing run's path fail once.")] = False
    out: Annotated[Path | None, Parameter(help="A folder for the reports and the traces. It resumes.")] = None
    user_model: Annotated[str | None, Parameter(help="The model that plays the user, if not the team's.")] = None
    user_spend: Annotated[Dollars, Parameter(help="The simulated user's own --spend, for a conversation.")] = None
    user_turns: Annotated[int, Parameter(help="Turns after which the simulated user must be done.")] = 30

    def user(self) -> SimulatedUser:
        model = loading.model(self.user_model) if self.user_model else None
        spend = None if self.user_spend is None else dollars(self.user_spend, "--user-spend")
        return SimulatedUser(model, spend=spend, turns=self.user_turns)


def compare(
    team: str,
    workload: str,
    /,
    *,
    modes: Modes = None,
    notes: Notes = "",
    json: Json = False,
    plan: Plan | None = None,
    limits: Limits | None = None,
) -> int:
    """Run a workload as a swarm, under a supervisor and as one agent, and say how they differ.

    WORKLOAD is a CSV or JSONL file, or names a Workload as TEAM names a team.
    """
    members, cases = loading.team(team), loading.workload(workload, notes.split(","))
    return run(members, cases, modes, (limits or Limits()).budget(), plan or Plan(), json=json)


def mode_names(modes: str) -> list[str]:
    return list(dict.fromkeys(mode.strip() for mode in modes.split(",")))


def run(
    team: Swarm,
    workload: Workload,
    modes: str | None,
    budget: Budget,
    plan: Plan,
    *,
    json: bool,
    case_by_case: bool = False,
    gate: Gate | None = None,
) -> int:
    """Carry the plan out, and print the report."""
    try:
        sweep = [float(scale) for scale in plan.sweep.split(",")] if plan.sweep else []
    except ValueError:
        raise SwarmError(f"--sweep {plan.sweep}: give numbers with commas between them, as in 0.25,0.5.") from None
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Running")
        running = comparisons.compare(
            team,
            workload,
            modes=None if modes is None else mode_names(modes),
            budget=budget,
            repeats=plan.times,
            concurrency=plan.concurrency,
            max_spend=plan.max_spend,
            sweep=sweep,
            faults=plan.faults,
            out=plan.out,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
            user=plan.user(),
            case_by_case=case_by_case,
        )
        try:
            comparison = asyncio.run(running)
        except KeyboardInterrupt:
            advice = "The same command goes on from here." if plan.out else "With --out, it could go on."
            errors.print(f"Interrupted. {advice}")
            return 130
    if comparison.trials and all(trial.user_broke for trial in comparison.trials):
        raise SwarmError(f"Nothing was compared, since in every run {comparison.trials[0].failures[0]}")
    ruling = gate.rule(comparison) if gate else None
    if plan.out:
        formats.write(comparison, plan.out)
    if json:
        say_json(comparison.to_dict() | ({"gate": {"passed": ruling.passed, **asdict(ruling)}} if ruling else {}))
    else:
        _say(comparison, plan.out)
        if ruling:
            _say_ruling(ruling)
    return WORSE if ruling and not ruling.passed else 0


def _say_ruling(ruling: Ruling) -> None:
    say()
    if ruling.differences:
        rows = [(name, wording.difference_text(name, each)) for name, each in ruling.differences.items()]
        say_table("Against the baseline, paired by case", ["", "now minus then"], rows)
    for each in ruling.changed:
        mark = ("worse  ", "red") if each.now < each.before else ("better ", "green")
        say(mark, f"{each.case}: {each.before:.0%} → {each.now:.0%}", f", {each.reason}" if each.reason else "")
    for note in ruling.notes:
        say(note)
    if ruling.passed:
        say(("The gate passed.", "bold green"))
    else:
        say(("The gate failed. ", "bold red"), " ".join(ruling.failures))


def _say(comparison: comparisons.Comparison, out: Path | None) -> None:
    cautions = comparison.cautions
    for caution in cautions:
        say((caution, "bold yellow"))
    _say_standings(comparison.standings, bool(comparison.not_run))
    _say_tables(tables(comparison))
    failed: dict[tuple[str, str], dict[str, None]] = {}
    for trial in comparison.trials:
        if not trial.passed and trial.key.scale == 1 and not trial.key.fault:
            failed.setdefault((trial.key.case, "; ".join(trial.failures)), {})[trial.key.mode] = None
    for (case, reason), modes in list(failed.items())[:_FAILURES_SHOWN]:
        say(("✗ ", "red"), f"{case} ({', '.join(modes)}): {reason}")
    if len(failed) > _FAILURES_SHOWN:
        say((f"… and {len(failed) - _FAILURES_SHOWN} more", "dim"))
    notes = [comparison.about, *(note for note in comparison.notes if note not in cautions)]
    for note in notes + ([f"The report is {out / 'report.html'}"] if out else []):
        say(note)


def _say_standings(standings: list[Standing], is_cut_short: bool) -> None:
    for standing in standings:
        say((" against ".join(standing.modes), "bold"))
        for win in standing.wins:
            claim = f"{win.winner} {wording.verb(is_cut_short)} {win.measure}"
            say((claim, "cyan"), f", {win.sureness}: ", (wording.evidence(win), "dim"), indent=2)
        if standing.unclear:
            say(f"No clear difference in {', '.join(standing.unclear)}.", indent=2)
    if standings:
        say((wording.SURENESS, "dim"))
        say()


def _say_tables(shown: list[Table]) -> None:
    """And then what their terms mean."""
    for table in shown:
        say_table(*table)
    for term in dict.fromkeys(row[0] for table in shown for row in table.rows):
        if meaning := wording.meaning(term):
            say((f"{term}: {meaning}", "dim"))
    say()


def bench(
    team: str,
    workload: str,
    /,
    *,
    mode: str = "swarm",
    min_success: float | None = None,
    baseline: Path | None = None,
    notes: Notes = "",
    json: Json = False,
    plan: Plan | None = None,
    limits: Limits | None = None,
) -> int:
    """Run a workload in one mode. With a gate, it exits with 10 if the team falls short.

    Args:
        min_success: The least share of runs that must pass, such as 0.9.
        baseline: The --out folder of an earlier run, or its trials.jsonl. The team must not be clearly worse.
    """
    members, cases, plan = loading.team(team), loading.workload(workload, notes.split(",")), plan or Plan()
    gate = None
    if min_success is not None or baseline is not None:
        if baseline and plan.out and record_at(plan.out).resolve() == record_at(baseline).resolve():
            raise SwarmError("--out is where the baseline is, so a run would be set against itself. Give another.")
        if len(mode_names(mode)) > 1:
            raise SwarmError(f"--mode {mode}: a gate takes one mode.")
        gate = Gate(members, cases, mode=mode.strip(), min_success=min_success, baseline=baseline)
    return run(members, cases, mode, (limits or Limits()).budget(), plan, json=json, gate=gate)
