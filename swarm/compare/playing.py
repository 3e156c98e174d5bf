"""Playing one case on a team, turn by turn, from a fresh start."""

from dataclasses import dataclass, field
from typing import Any

from swarm.compare.cases import Case
from swarm.compare.reasons import Miss
from swarm.compare.users import SimulatedUser, Speaker
from swarm.core.events import ROOT, Halted
from swarm.engine.arguments import RunOptions
from swarm.engine.deps import call_deps
from swarm.records.run import Result
from swarm.team import Swarm
from swarm_budgets import NOTHING, Budget, Cap, Spent
from swarm_contracts import Status


@dataclass
class Played:
    """The turns of one trial, and what they left behind."""

    turns: list[Result] = field(default_factory=list)
    deps: Any = None
    user: Spent = NOTHING
    cut_short: Miss | None = None  # why the conversation did not reach its end
    opening: Result | None = None  # the simulated user's own run, if it gave the team nothing to answer


async def play(team: Swarm, case: Case, budget: Budget, user: SimulatedUser, run_id: str, *, keep_deps: bool) -> Played:
    """Each turn has the whole `budget`, except that its dollars are for all turns together."""
    played = Played()
    if keep_deps or case.is_conversation:
        team = _with_lasting_deps(team, played)
    speaker = None
    if case.user:
        speaker = Speaker(user, case.user)
    script = [text for text in (case.request, *case.replies) if text]
    options = RunOptions(budget=budget, context=case.context, run_id=run_id)
    if case.is_conversation and budget.spend is not None:
        options["conversation_budget"] = Cap(spend=budget.spend)

    while True:
        said: str | Miss | None = None
        if script:
            said = script.pop(0)
        elif speaker:
            said = await speaker.next_message(played.turns, options.get("run_id"))
            played.user = speaker.used
        if not isinstance(said, str):
            played.cut_short = said
            break
        result = await team.run(said, **options)
        played.turns.append(result)
        options = RunOptions(budget=budget, after=result)
        if _has_run(result, case):
            break
        if script and result.pending:
            played.cut_short = _stopped(played, "a decision is awaited")
            break
        if (script or speaker) and (cause := _breakdown(result)):
            played.cut_short = _stopped(played, cause)
            break
        if result.pending:
            break

    if speaker and not played.turns:
        played.opening = speaker.latest
        played.cut_short = played.cut_short or Miss("user", "the simulated user left without a word", "model")
    return played


def _with_lasting_deps(team: Swarm, played: Played) -> Swarm:
    """A run builds its own deps. A trial builds them once, so that a later turn finds what an earlier one did."""
    build = team.deps
    if build is None:
        return team

    async def once(context: Any) -> Any:
        if played.deps is None:
            played.deps = await call_deps(build, context)
        return played.deps

    return team.replace(deps=once)


def _has_run(result: Result, case: Case) -> bool:
    """Whether a tool that ends the conversation has run."""
    if not case.ends_after:
        return False
    return any(fact.observed and not fact.failed and fact.name in case.ends_after for fact in result.contract.facts)


def _breakdown(result: Result) -> str | None:
    """Why the team cannot go on. An agent that says it has failed, or a guard that refuses, has still answered."""
    if result.stopped_by:
        return f"the team reached its limit on {result.stopped_by}"
    for halt in result.trace.of(Halted):
        if halt.branch == ROOT and halt.status in (Status.failed, Status.cancelled):
            return halt.reason
    return None


def _stopped(played: Played, cause: str) -> Miss:
    last = played.turns[-1]
    text = f"the conversation stopped at turn {len(played.turns)}: {cause}"
    return Miss("status", text, last.status.value, last.run_id)
