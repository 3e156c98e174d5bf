"""Deciding the next event. Planning reads the state and changes nothing, so a run can stop and go on at any event."""

from collections.abc import Callable

from swarm.core import calls, thinking
from swarm.core.control import answers, joins, notes, outcomes, recovery, screening, tools, transfers
from swarm.core.events import Event
from swarm.core.run import halting, overtaking, teams, undo
from swarm.core.run.halting import cancellation, deadline
from swarm.core.state.batch import Stage, TransferSlot
from swarm.core.state.state import Branch, Phase, State
from swarm.core.steps import deadlines, steps
from swarm.core.writes import shared_limits

__all__ = ["cancellation", "deadline", "plan"]

Planner = Callable[[State, Branch], Event | None]


def plan(state: State) -> Event | None:
    """A decision, or the start of a step. None if the run rests, or must wait for a step in flight."""
    if state.ended:
        return None
    if state.lost:
        return steps.lost(state.open[state.lost[0]])
    if state.to_give_back and (step := shared_limits.plan(state)):
        return step
    if state.closed:
        return undo.plan(state)
    if state.lapsed and not state.root.halt:
        return outcomes.pause(state)
    if state.calling and (event := teams.plan(state)):
        return event
    if halting.is_overdue(state):
        return deadline(state)
    for branch in state.live.values():
        if event := _BY_PHASE[branch.phase](state, branch):
            return (state.overtaken and overtaking.instead_of(state, branch, event)) or event
    if not state.open:
        return outcomes.pause(state)
    if len(state.live) > 1:  # only a join or a nested team has a timer
        return deadlines.plan_rest(state)
    return None


def _act(state: State, branch: Branch) -> Event | None:
    stage = branch.batch.stage
    assert stage
    return _BY_STAGE[stage](state, branch)


def _end_stay(state: State, branch: Branch) -> Event | None:
    """Of several endings in one reply, the first that is allowed wins."""
    slot = branch.batch.endings[0]
    if slot.busy or state.giving_back:  # no step may be in flight when the run ends
        return None
    if isinstance(slot, TransferSlot):
        return transfers.plan(state, branch, slot)
    return answers.plan(state, branch, slot)


_BY_PHASE: dict[Phase, Planner] = {
    Phase.SCREENING: screening.plan,
    Phase.THINKING: thinking.plan,
    Phase.NOTING: notes.plan,
    Phase.ACTING: _act,
    Phase.FAILING: recovery.plan,
    Phase.HALTED: halting.wind_down,
}
_BY_STAGE: dict[Stage, Planner] = {
    Stage.IMMEDIATE: calls.plan_immediate,
    Stage.TOOLS: tools.plan,
    Stage.DELEGATIONS: joins.plan,
    Stage.ENDINGS: _end_stay,
}
