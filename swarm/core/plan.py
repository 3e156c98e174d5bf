"""Deciding the next event. Planning reads the state and changes nothing, so a run can stop and go on at any event."""

from collections.abc import Callable

from swarm.core import calls, prompts, thinking
from swarm.core.control import answers, joins, notes, outcomes, recovery, screening, tools, transfers
from swarm.core.events import Event, Finished, ModelStarted, Started, ToolStarted
from swarm.core.run import halting, overtaking, teams, undo
from swarm.core.run.halting import deadline
from swarm.core.state.batch import TransferSlot
from swarm.core.state.state import Branch, State
from swarm.core.steps import deadlines, steps
from swarm.core.writes import allowances

_CALLS = frozenset((ModelStarted, ToolStarted))


def plan(state: State, give_up: Callable[[Started], Finished] = steps.lost) -> Event | None:
    """A decision, or the start of a step. None if the run rests, or must wait for a step in flight."""
    if state.ended:
        return None
    if state.lost:
        return give_up(state.open[state.lost[0]])
    if state.to_give_back and (step := allowances.plan(state)):
        return step
    if state.closed:
        return undo.plan(state)
    if state.lapsed and not state.root.halt:
        return outcomes.pause(state)
    if state.calling and (event := teams.plan(state)):
        return event
    limit = state.ledger.cap.seconds
    if limit is not None and state.ledger.seconds >= limit and not (state.root.halt and state.root.halt.cut == "all"):
        return deadline(state)
    for branch in state.live.values():
        if event := _plan_branch(state, branch):
            return (state.overtaken and overtaking.instead_of(state, branch, event)) or event
    if not state.open:
        return outcomes.pause(state)
    if len(state.live) > 1:  # only a join or a nested team has a timer
        return deadlines.plan_rest(state)
    return None


def must_wait_for(state: State, step: Started) -> bool:
    """Whether `plan` need not be asked after a step has started: it is the only call of the only branch."""
    batch = state.root.hold.batch
    return type(step) in _CALLS and len(state.live) == 1 and (batch is None or len(batch.slots) == 1)


def _plan_branch(state: State, branch: Branch) -> Event | None:
    """The phases of the package's docstring, of which the first that applies holds."""
    hold = branch.hold
    batch = hold.batch
    reading = branch.team.screening
    if (batch and batch.unnoted) or hold.heard or (reading and reading.notes):  # a rule binds even on a halted branch
        return notes.plan(state, branch)
    if branch.halt:
        return halting.wind_down(state, branch)
    if branch.failure:
        return recovery.give_up(branch, branch.failure, cut="reads")
    if batch is None:
        return screening.plan(state, branch) if reading else thinking.plan(state, branch)
    if batch.immediate:
        return calls.plan_immediate(state, branch)
    if batch.tools:
        return tools.plan(state, branch)
    if batch.delegations:
        return joins.plan(state, branch)
    slot = batch.endings[0]  # of several endings in one reply, the first that is allowed wins
    if slot.busy or state.giving_back:  # no step may be in flight when the run ends
        return None
    if hold.invocation and hold.invocation.is_partial and hold.invocation.batch is batch:
        return calls.answer(branch, slot, "sent_back", prompts.READ_RESULTS)
    if hold.owes and (reminder := calls.owed_write(branch, slot)):
        return reminder
    if isinstance(slot, TransferSlot):
        return transfers.plan(state, branch, batch, slot)
    return answers.plan(state, branch, slot)
