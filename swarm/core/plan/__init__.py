"""Deciding the next event. Planning reads the state and changes nothing, so a run can stop and go on at any event."""

from swarm.core import settle
from swarm.core.arguments import BUILTINS, ENDING
from swarm.core.events import ROOT, Event, Halted
from swarm.core.plan import closing, endings, fanout, notes, tools, turns, undo
from swarm.core.plan.answers import own_call
from swarm.core.state import Branch, State
from swarm_contracts import Status

__all__ = ["cancellation", "deadline", "plan"]


def plan(state: State) -> Event | None:
    """A decision, or the start of a step. None if the run has ended or must wait for a step in flight."""
    if state.ended:
        return None
    if state.lost:
        return settle.lost(state.open[state.lost[0]])
    if state.closed:
        return undo.next_event(state)
    limit, halt = state.ledger.cap.seconds, state.root.halt
    if limit is not None and state.ledger.seconds >= limit and not (halt and halt.cut == "all"):
        return deadline(state)
    for branch in state.live.values():
        if event := _next_on(state, branch):
            return event
    return None if state.open else closing.pause(state)


def deadline(state: State) -> Halted:
    reason = f"Stopped at the limit of {state.ledger.cap.seconds:g} seconds."
    return Halted(Status.partial, reason, "seconds", "all", branch=ROOT)


def cancellation() -> Halted:
    return Halted(Status.cancelled, "Cancelled by the caller.", cut="all", branch=ROOT)


def _next_on(state: State, branch: Branch) -> Event | None:
    hold = branch.hold
    for slot in hold.slots:  # constraints bind from the reply that states them, even on a halted branch
        if slot.unnoted:
            return notes.noted(state, branch, slot.arguments, slot.index)
    if branch.halt:
        return closing.wind_down(state, branch, branch.halt)
    if hold.doom:
        return Halted(*hold.doom, cut="reads", branch=branch.id)
    if hold.slots:
        return _next_call(state, branch)
    return None if branch.busy else turns.next_turn(state, branch)


def _next_call(state: State, branch: Branch) -> Event | None:
    """Work through a reply: tools first, then delegations, then the call that ends the holder's stay."""
    todo = [slot for slot in branch.hold.slots if slot.result is None]
    first = todo[0]
    if len(todo) == 1 and first.call.name in ENDING and not first.problem:  # by far the most common reply
        return endings.next_event(state, branch, todo)
    for slot in todo:
        if event := own_call(state, branch, slot):
            return event
    if calls := [slot for slot in todo if slot.call.name not in BUILTINS]:
        return tools.next_event(state, branch, calls)
    if delegations := [slot for slot in todo if slot.call.name == "delegate"]:
        return fanout.next_event(state, branch, delegations)
    return endings.next_event(state, branch, todo)
