"""Folding one event into the state. It is deterministic, and no slower late in a run than early."""

from collections.abc import Callable, Iterable
from typing import Any

from swarm.core import events as ev
from swarm.core.apply import branches, caller, code, control, replies, slots, tools
from swarm.core.apply.caller import begin
from swarm.core.state import Branch, State

__all__ = ["apply", "begin", "fold"]

_FROM_CALLER: dict[type, Callable[[State, Any], None]] = {
    ev.Resumed: caller.resumed,
    ev.Decided: caller.decided,
    ev.WriteSettled: caller.write_settled,
    ev.UndoAsked: caller.undo_asked,
}
_STARTED: dict[type, Callable[[State, Branch, Any], None]] = {
    ev.ModelStarted: replies.model_started,
    ev.ToolStarted: tools.tool_started,
    ev.CodeStarted: code.code_started,
    ev.WaitStarted: slots.wait_started,
}
_FINISHED: dict[type, Callable[[State, Branch, Any, Any], None]] = {
    ev.ModelFinished: replies.model_finished,
    ev.ToolFinished: tools.tool_finished,
    ev.CodeFinished: code.code_finished,
    ev.WaitFinished: slots.wait_finished,
}
_DECISIONS: dict[type, Callable[[State, Branch, Any], None]] = {
    ev.Briefed: control.briefed,
    ev.Noted: control.noted,
    ev.Warned: control.warned,
    ev.Transferred: control.transferred,
    ev.Answered: slots.answered,
    ev.ApprovalAsked: tools.approval_asked,
    ev.Forked: branches.forked,
    ev.Vetoed: branches.vetoed,
    ev.Joined: branches.joined,
    ev.Halted: branches.halted,
    ev.Ended: branches.ended,
}


def apply(state: State, event: Any) -> None:
    """Fold in one event."""
    kind = type(event)
    if kind in _FROM_CALLER:  # time spent down or waiting is free
        state.now = event.at
        _FROM_CALLER[kind](state, event)
        return
    if state.closed is None:
        state.ledger.seconds += event.at - state.now - event.idle
    state.now = event.at
    branch = state.live[event.branch]
    if kind in _DECISIONS:
        _DECISIONS[kind](state, branch, event)
    elif kind in _STARTED:
        state.steps, state.open[event.step] = event.step, event
        branch.busy += 1
        _STARTED[kind](state, branch, event)
    else:
        branch.busy -= 1
        if event.step in state.lost:
            state.lost.remove(event.step)
        _FINISHED[kind](state, branch, state.open.pop(event.step), event)


def fold(events: Iterable[ev.Event]) -> State:
    """The state after these events, of which the first starts the run."""
    first, *rest = events
    assert isinstance(first, ev.RunStarted)
    state = begin(first)
    for event in rest:
        apply(state, event)
    return state
