"""Performing a call of a team that is another team's tool."""

from typing import Any

from msgspec.structs import replace

from swarm.building.compiled import Nested
from swarm.core.events import ToolFinished, ToolOutcome, ToolStarted
from swarm.core.state import Branch
from swarm.definitions.tools import Tool
from swarm.engine.arguments import first_event
from swarm.engine.environment import Environment
from swarm.errors import describe
from swarm_budgets import Budget, Spent, SwarmError
from swarm_contracts import Constraint, Status


async def perform(run: Environment, branch: Branch, step: ToolStarted, tool: Tool) -> ToolFinished:
    """Run the inner team on what the step reserved, under the outer run's constraints."""
    assert isinstance(tool.nested, Nested)
    team, most = tool.nested.team, tool.nested.cap
    state = run.state
    caps = [most, *(ledger.cap for ledger in branch.hold.ledgers)]
    grant: dict[str, Any] = {
        name: getattr(step.reserved, name) if any(getattr(cap, name) is not None for cap in caps) else None
        for name in ("hops", "calls", "tokens", "spend", "repeats")
    }
    repeat = Spent(repeats=int(step.repeat))
    if grant["repeats"] is not None:
        grant["repeats"] -= step.repeat
    inherited = [
        Constraint(c.text, [effect for effect in c.forbids if effect in team.effects]) for c in state.constraints
    ]
    try:
        first = first_event(
            team,
            step.arguments["request"],
            {
                "budget": Budget(seconds=most.seconds, **grant),  # the outer deadline cancels it
                "constraints": inherited,
                "context": state.start.context,
                "run_id": step.key,
            },
        )
        result = await run.start_nested(team, first)
    except SwarmError as error:
        return ToolFinished(step.step, "failed", None, describe(error), repeat, branch=step.branch)
    wrote = any(write.state == "confirmed" for write in result.writes)
    outcome: ToolOutcome = "unknown" if result.status is Status.unknown else "ok"
    if outcome == "ok" and result.status not in (Status.completed, Status.waiting) and not wrote:
        outcome = "failed"
    summary = f"{result.status}: {result.answer} {' '.join(result.gaps)}".strip()
    value = (result.to_dict()["output"] or result.answer) if result.status is Status.completed else summary
    return ToolFinished(
        step.step,
        outcome,
        value if outcome == "ok" else None,
        None if outcome == "ok" else summary,
        replace(result.usage, seconds=0.0) + repeat,
        tuple(constraint for constraint in result.contract.constraints if constraint.agent is not None),
        branch=step.branch,
    )
