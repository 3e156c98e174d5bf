"""A team that is another's tool. It works as a branch of the same run, so it needs no books of its own.

It has its own agents, guards, message and facts. It shares the run's trace, writes, constraints and budget. The call
is a step that no engine performs: it is finished here, when the team's branch has ended.
"""

from swarm.core.events import Ended, Event, Halted, ToolFinished, ToolStarted, WaitStarted
from swarm.core.model import wrap_up
from swarm.core.run import turns
from swarm.core.state.state import Branch, State, TeamCall, TeamState
from swarm.core.steps import deadlines, spending, steps
from swarm.core.writes import approvals, unmade
from swarm_budgets import Cap, Ledger, Spent
from swarm_contracts import Said, Status


def plan(state: State) -> Event | None:
    """Hand back the outcome of a team that has ended, and hold each of the others to its own deadline."""
    for team in state.calling.values():
        call = _call_of(team)
        root = team.root
        if root.outcome and call.deadline.timer is not None:
            return steps.lost(state.open[call.deadline.timer])
        if root.outcome:
            return _result(team, call.step, root.outcome)
        if call.deadline.late and not (root.halt and root.halt.cut == "all"):
            reason = f"Stopped at the limit of {call.seconds:g} seconds."
            return Halted(Status.partial, reason, "seconds", "all", branch=root.id)
        if call.seconds is not None and deadlines.needs_timer(state, call.deadline) and not root.halt:
            step = call.step
            seconds = deadlines.seconds_left(state, call.deadline, call.seconds)
            return WaitStarted(state.steps + 1, step.agent, seconds, "team", step.call, branch=step.branch)
    return None


def _call_of(team: TeamState) -> TeamCall:
    assert team.call
    return team.call


def _result(team: TeamState, step: ToolStarted, outcome: Ended) -> ToolFinished:
    """The team's own steps were charged as they were made."""
    charged = Spent(repeats=step.reserved.repeats)
    if outcome.status is Status.completed:
        value = outcome.answer if outcome.output is None else outcome.output
        return ToolFinished(step.step, "ok", value, charged=charged, branch=step.branch)
    summary = f"{outcome.status}: {outcome.answer} {' '.join(outcome.gaps)}".strip()
    did_something = outcome.status is Status.waiting or team.standing_effects()
    if did_something:
        return ToolFinished(step.step, "ok", summary, charged=charged, branch=step.branch)
    return ToolFinished(step.step, "failed", error=summary, charged=charged, branch=step.branch)


# Applying.


def entered(state: State, caller: Branch, step: ToolStarted) -> None:
    card = caller.team.roster.card(step.agent, step.tool)
    assert card.roster and step.child
    cap = card.team or Cap()
    team = turns.new_team(card.roster, (*caller.hold.ledgers, Ledger(cap)), step.child, card.roster.entry)
    team.place = (*caller.team.place, step.agent, step.tool)
    team.call = TeamCall(step, caller, cap.seconds)
    side_by_side = sum(caller.hold.seat.tools[slot.call.name].roster is not None for slot in caller.batch.tools)
    team.root.shares = (spending.equal_share(state, side_by_side), *caller.shares)
    caller.forks += 1
    del state.open[step.step]
    state.calling[step.step] = state.teams[step.child] = team
    state.live[step.child] = team.root
    turns.receive(state, team, Said(step.arguments["request"]))


def ended(state: State, root: Branch, event: Ended) -> None:
    root.outcome = event
    del state.live[root.id]
    wrap_up.release(state, root.team)
    approvals.withdraw_undecided(state, root)


def left(state: State, event: ToolFinished) -> ToolStarted:
    """The step that this event finishes."""
    team = state.calling.pop(event.step)
    call = _call_of(team)
    step = call.step
    outcome = team.root.outcome
    if outcome:
        unmade.team_ended(state, call.caller, step.tool, outcome)
    if step.key:
        state.writes[step.key].parts += tuple(
            write for writes in team.writes.values() for write in writes.values() if not write.calls_a_team
        )
    return step
