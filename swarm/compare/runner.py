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

from swarm.building.checks import CARRIES
from swarm.building.modes import unmergeable
from swarm.building.roster import model_card
from swarm.compare.play import code
from swarm.compare.play.faults import Fault, can_fail, with_fault
from swarm.compare.play.judging import judge, reads_deps
from swarm.compare.play.playing import play
from swarm.compare.play.users import SimulatedUser
from swarm.compare.reports.report import Comparison
from swarm.compare.trials import Key, Notebook, Trial
from swarm.compare.workloads.cases import Case, Workload
from swarm.core.roster import ModelCard
from swarm.sessions.options import check_prices
from swarm.team import Swarm
from swarm_budgets import Budget, Cap, SwarmError, dollars
from swarm_routing import did_you_mean

MODES = ("swarm", "supervised", "single")


async def compare(
    team: Swarm,
    workload: Workload | Sequence[Case],
    *,
    modes: Sequence[str] | None = None,
    budget: Budget | None = None,
    repeats: int = 1,
    concurrency: int = 4,
    max_spend: Decimal | str | float | None = None,
    sweep: Sequence[float] = (),
    faults: bool = False,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    user: SimulatedUser | None = None,
    case_by_case: bool = False,
) -> Comparison:
    """Run the same cases under the same budget in each mode, such as "supervised" or "swarm/summary".

    `sweep` runs them again with the budget scaled. `faults` runs each passing case again for each agent on its
    path, with that agent failing once. With `out`, trials and traces go to that folder, and a later call resumes.
    `case_by_case` runs all repeats of a case before the next case, so that stopping early still leaves a pass^k.
    """
    budget = budget or Budget()
    if modes is None:  # all that the team can take
        modes = [mode for mode in MODES if mode != "single" or not unmergeable(team.compiled)]
    if min(repeats, concurrency) < 1 or not modes or any(scale <= 0 for scale in sweep):
        raise SwarmError("compare(): give at least one mode, repeats and concurrency of 1 or more, and scales above 0.")
    if max_spend is not None and budget.named_spend is None:
        raise SwarmError(
            "A cap on the total needs a spend limit for each run, to reserve from it. Set the budget's spend."
        )
    cases = Workload.of(workload).for_team(team.compiled.roster)
    if reads_deps(cases.scorer) and team.deps is None:
        raise SwarmError("The scorer takes deps, and the team has none. Give it deps=, a function that builds them.")
    teams = {mode: _in_mode(team, mode) for mode in modes}
    for each in teams.values():
        check_prices(each.compiled, budget.named_spend is not None)
    user = user or SimulatedUser()
    user_models: list[ModelCard] = []
    limits = msgspec.structs.replace(budget, spend=budget.named_spend)  # as earlier releases wrote the default
    identity: list[object] = [team.compiled.roster, cases.cases, limits]
    if any(case.user for case in cases.cases):
        user = user.beside(team, budget)
        user_models = [model_card(model) for model in user.models]
        identity += [user_models, user.cap, user.turns]
    notebook = Notebook(None, "")
    if out is not None:
        fingerprint = sha256(msgspec.json.encode(identity)).hexdigest()
        notebook = Notebook(Path(out), fingerprint, code.digest(team.replace(store=None), cases.scorer), cases.cases)
    earlier = {trial.run_id for trial in notebook.trials.values()}
    cap = None if max_spend is None else dollars(max_spend, "max_spend")
    runner = _Runner(teams, cases, budget, user, notebook, cap, faults, progress, concurrency)
    tries = [(case.id, repeat) for repeat in range(repeats) for case in cases.cases]
    if case_by_case:
        tries = [(case.id, repeat) for case in cases.cases for repeat in range(repeats)]
    scales = dict.fromkeys((1.0, *map(float, sweep)))
    # Modes vary fastest, so that a comparison which stops early is still paired.
    runner.add([Key(id_, mode, repeat, scale) for scale in scales for id_, repeat in tries for mode in teams])
    await runner.run()
    trials = [notebook.trials[key] for key in runner.wanted if key in notebook.trials]
    rosters = [each.compiled.roster for each in teams.values()]
    cards = [card for roster in rosters for seat in roster.seats.values() for card in seat.models]
    models = dict.fromkeys(card.name for card in (*cards, *user_models))
    scripted = any(roster.scripted for roster in rosters) or any(card.scripted for card in user_models)
    return Comparison(
        list(teams),
        cases.cases,
        trials,
        len(runner.wanted) - len(trials),
        list(models),
        scripted,
        team=team.name,
        workload=cases.name,
        budget=budget,
        reused=sum(trial.run_id in earlier for trial in trials),
    )


def _in_mode(team: Swarm, mode: str) -> Swarm:
    arrangement, _, carry = mode.partition("/")
    for name, known in ((arrangement, MODES), (carry or "contract", CARRIES)):
        if name not in known:
            raise SwarmError(f"mode {mode!r}: {name!r} is not known. {did_you_mean(name, known)}")
    team = team.replace(store=None, carry=carry or team.carry)
    return team if arrangement == "swarm" else team.supervised() if arrangement == "supervised" else team.single()


def scaled(budget: Budget, scale: float) -> Budget:
    """Hops, calls, tokens and dollars times `scale`."""
    counts = {name: round(limit * scale) for name in ("hops", "calls", "tokens") if (limit := getattr(budget, name))}
    spend = budget.named_spend and budget.named_spend * Decimal(str(scale))
    return Cap(**counts, spend=spend).over(budget)


@dataclass
class _Runner:
    teams: dict[str, Swarm]
    workload: Workload
    budget: Budget
    user: SimulatedUser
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
            case = cases[key.case]
            budget = scaled(self.budget, key.scale)
            trial = self.notebook.trials.get(key)
            if trial and trial.user_broke:  # in an earlier call, perhaps for want of a key
                trial = None
            if not trial and self.cap is not None and self.notebook.spend + self._most(case, budget) > self.cap:
                return  # a worker that is still running looks again, with what it gave back
            self.queue.popleft()
            trial = trial or await self._try(key, case, budget)
            if self.faults and trial.passed and key == Key(key.case, key.mode):
                self.add([Key(key.case, key.mode, fault=agent) for agent in can_fail(self.teams[key.mode], trial.path)])
            self.done += 1
            if self.progress:
                self.progress(self.done, len(self.wanted))

    def _most(self, case: Case, budget: Budget) -> Decimal:
        """The dollars that one trial can cost."""
        most: Decimal = budget.named_spend or Decimal(0)
        if case.user:
            most += self.user.cap.spend or 0
        return most

    async def _try(self, key: Key, case: Case, budget: Budget) -> Trial:
        run_id = os.urandom(8).hex()
        self.notebook.begin(run_id, self._most(case, budget))
        team = self.teams[key.mode]
        fault = Fault(key.fault or "")
        if key.fault:
            team = with_fault(team, fault)
        played = await play(team, case, budget, self.user, run_id, keep_deps=reads_deps(self.workload.scorer))
        trial = await judge(key, case, played, self.workload.scorer, fault, alone=self.concurrency == 1)
        self.notebook.end(trial, [result.trace for result in (*played.turns, played.opening) if result])
        return trial
