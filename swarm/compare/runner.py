"""Running every case in every mode."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import anyio
import msgspec

from swarm.calling.user_call import call_user
from swarm.compare.cases import Case, Workload
from swarm.compare.faults import Fault, with_fault
from swarm.compare.reasons import Miss, step_errors
from swarm.compare.report import Comparison
from swarm.compare.trials import Key, Notebook, Trial
from swarm.engine.arguments import check_prices
from swarm.errors import describe
from swarm.explain.loss import loss
from swarm.team import Swarm
from swarm_budgets import Budget, SwarmError, dollars
from swarm_routing import did_you_mean

MODES = ("swarm", "supervised", "single")
_CARRIES = ("contract", "transcript", "summary")


async def compare(
    team: Swarm,
    workload: Workload | Sequence[Case],
    *,
    modes: Sequence[str] = MODES,
    budget: Budget | None = None,
    repeats: int = 1,
    concurrency: int = 4,
    max_spend: Decimal | str | float | None = None,
    sweep: Sequence[float] = (),
    faults: bool = False,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run the same cases under the same budget in each mode, such as "supervised" or "swarm/summary".

    `sweep` runs them again with the budget scaled. `faults` runs each passing case again for each agent on its
    path, with that agent failing once. With `out`, trials and traces go to that folder, and a later call resumes.
    """
    budget = budget or Budget()
    if min(repeats, concurrency) < 1 or not modes or any(scale <= 0 for scale in sweep):
        raise SwarmError("compare(): give at least one mode, repeats and concurrency of 1 or more, and scales above 0.")
    if max_spend is not None and budget.spend is None:
        raise SwarmError(
            "A cap on the total needs a spend limit for each run, to reserve from it. Set the budget's spend."
        )
    cases = (workload if isinstance(workload, Workload) else Workload(workload)).for_team(team.roster)
    teams = {mode: _in_mode(team, mode) for mode in modes}
    for each in teams.values():
        check_prices(each.compiled, budget.spend is not None)
    fingerprint = sha256(msgspec.json.encode((team.roster, cases.cases, budget))).hexdigest()
    notebook = Notebook(None if out is None else Path(out), fingerprint)
    cap = None if max_spend is None else dollars(max_spend, "max_spend")
    runner = _Runner(teams, cases, budget, notebook, cap, faults, progress, concurrency)
    scales = dict.fromkeys((1.0, *map(float, sweep)))
    # Modes vary fastest, so that a comparison which stops early is still paired.
    runner.add(
        [Key(c.id, mode, n, scale) for scale in scales for n in range(repeats) for c in cases.cases for mode in teams]
    )
    await runner.run()
    trials = [notebook.trials[key] for key in runner.wanted if key in notebook.trials]
    models = dict.fromkeys(
        card.name for each in teams.values() for seat in each.roster.seats.values() for card in seat.models
    )
    scripted = any(each.roster.scripted for each in teams.values())
    return Comparison(list(teams), cases.cases, trials, len(runner.wanted) - len(trials), list(models), scripted)


def _in_mode(team: Swarm, mode: str) -> Swarm:
    arrangement, _, carry = mode.partition("/")
    for name, known in ((arrangement, MODES), (carry or "contract", _CARRIES)):
        if name not in known:
            raise SwarmError(f"mode {mode!r}: {name!r} is not known. {did_you_mean(name, known)}")
    team = team.replace(store=None, carry=carry or team.carry)
    return team if arrangement == "swarm" else team.supervised() if arrangement == "supervised" else team.single()


def scaled(budget: Budget, scale: float) -> Budget:
    """Hops, calls, tokens and dollars times `scale`."""
    counts = {name: round(limit * scale) for name in ("hops", "calls", "tokens") if (limit := getattr(budget, name))}
    return msgspec.structs.replace(budget, **counts, spend=budget.spend and budget.spend * Decimal(str(scale)))


@dataclass
class _Runner:
    teams: dict[str, Swarm]
    workload: Workload
    budget: Budget
    notebook: Notebook
    cap: Decimal | None
    faults: bool
    progress: Callable[[int, int], None] | None
    concurrency: int
    wanted: list[Key] = field(default_factory=list)
    queue: deque[Key] = field(default_factory=deque)
    done: int = 0

    def add(self, keys: list[Key]) -> None:
        self.wanted += keys
        self.queue += keys

    async def run(self) -> None:
        cases = {case.id: case for case in self.workload.cases}
        try:
            async with anyio.create_task_group() as workers:
                for _ in range(self.concurrency):
                    workers.start_soon(self._work, cases)
        except* SwarmError as errors:
            raise errors.exceptions[0] from None

    async def _work(self, cases: dict[str, Case]) -> None:
        while self.queue:
            key = self.queue[0]
            budget = scaled(self.budget, key.scale)
            known = self.notebook.trials.get(key)
            if not known and self.cap is not None and self.notebook.spend + (budget.spend or 0) > self.cap:
                return  # a worker that is still running looks again, with what it gave back
            self.queue.popleft()
            trial = known or await self._try(key, cases[key.case], budget)
            if self.faults and trial.passed and key == Key(key.case, key.mode):
                self.add([Key(key.case, key.mode, fault=agent) for agent in dict.fromkeys(trial.path)])
            self.done += 1
            if self.progress:
                self.progress(self.done, len(self.wanted))

    async def _try(self, key: Key, case: Case, budget: Budget) -> Trial:
        team, run_id = self.teams[key.mode], os.urandom(8).hex()
        self.notebook.begin(run_id, budget.spend or Decimal(0))
        fault = Fault(key.fault or "")
        if key.fault:
            team = with_fault(team, fault)
        result = await team.run(case.request, budget=budget, context=case.context, run_id=run_id)
        misses = list(case.misses(result, one_agent=key.mode.startswith("single")))
        if key.fault and result.status == "failed" and not misses:  # a case that may fail has not recovered by failing
            misses.append(Miss("status", "ended failed", "failed", run_id))
        try:
            if self.workload.scorer and not await call_user(self.workload.scorer, case, result):
                misses.append(Miss("scorer", "the scorer said no"))
        except Exception as error:
            raise SwarmError(f"The scorer raised {describe(error)} on case {case.id}.") from error
        trial = Trial(
            key=key,
            run_id=run_id,
            status=result.status.value,
            failures=tuple(miss.text for miss in misses),
            violations=len(case.violations(result)),
            loss=loss(result.trace, {case.request: (case.constraints, case.facts)}).total.loss,
            path=tuple(result.path),
            usage=result.usage,
            misses=tuple(misses),
            errors=step_errors([result.trace], key.fault if fault.struck else None),
            stopped_by=result.stopped_by,
            gaps=tuple(result.gaps),
            alone=self.concurrency == 1,
            fault_missed=key.fault is not None and not fault.struck,
        )
        self.notebook.end(trial, result.trace)
        return trial
