"""Playing one case on a team, turn by turn, from a fresh start."""

from dataclasses import dataclass, field
from typing import Any

from swarm.compare.play.users import NAME, SimulatedUser, Speaker
from swarm.compare.workloads.cases import Case, tools_run
from swarm.compare.workloads.reasons import Miss
from swarm.core.events import ROOT, Halted
from swarm.engine.perform.deps import call_deps
from swarm.records.run import Result
from swarm.sessions.options import RunOptions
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
    speaker = Speaker(user, case.user) if case.user else None
    first = RunOptions(budget=budget, context=case.context, state=case.state, run_id=run_id)
    if case.is_conversation and budget.named_spend is not None:
        first["conversation_budget"] = Cap(spend=budget.spend)
    played.cut_short = await _converse(team, case, speaker, first, played.turns)
    if speaker:
        played.user = speaker.used
    if speaker and not played.turns:
        played.opening = speaker.latest
        played.cut_short = played.cut_short or Miss("user", "the simulated user left without a word", "model")
    return played


async def _converse(
    team: Swarm, case: Case, speaker: Speaker | None, options: RunOptions, turns: list[Result]
) -> Miss | None:
    """Add to `turns` until the user has no more to say. Returns what ended it before that, if anything did."""
    script = [text for text in (case.request, *case.replies) if text]
    while script or speaker:
        if turns and (cause := _breakdown(turns[-1])):
            text = f"the conversation stopped at turn {len(turns)}: {cause}"
            return Miss("status", text, turns[-1].status.value, turns[-1].run_id)
        said: str | Miss | None = None
        if script:
            said = script.pop(0)
        elif speaker:
            said = await speaker.next_message(turns, options.get("run_id"))
        if not isinstance(said, str):
            return said
        turns.append(await team.run(said, **options))
        if speaker and (failure := await _decide(team, speaker, turns)):
            return failure
        if _has_run(turns[-1], case):
            break
        options = RunOptions(budget=options["budget"], after=turns[-1])
    return None


async def _decide(team: Swarm, speaker: Speaker, turns: list[Result]) -> Miss | None:
    """The user decides where their own rule asks for it. What only a tool asks for is not theirs to approve."""
    while theirs := [pending for pending in turns[-1].pending if pending.constraints]:
        decision = await speaker.decision(turns, theirs[0])
        if isinstance(decision, Miss):
            return decision
        turns[-1] = await team.resume(turns[-1], {theirs[0].id: decision}, by=NAME)
    return None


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
    return bool(case.ends_after) and any(tool in case.ends_after for tool in tools_run(result))


def _breakdown(result: Result) -> str | None:
    """Why the team cannot go on. An agent that says it has failed, or a guard that refuses, has still answered."""
    if result.pending:
        return "a decision is awaited"
    if result.stopped_by:
        return f"the team reached its limit on {result.stopped_by}"
    for halt in result.trace.of(Halted):
        if halt.branch == ROOT and halt.status in (Status.failed, Status.cancelled):
            return halt.reason
    return None
