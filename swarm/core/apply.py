"""Folding one event into the state. It is deterministic, and no slower late in a run than early.

This module only counts the time and the steps in flight. Its tables say which feature each event belongs to.
"""

from collections.abc import Callable, Iterable
from typing import Any

from swarm.core import calls, thinking
from swarm.core import events as ev
from swarm.core.contract import changes
from swarm.core.control import (
    delegations,
    intake,
    invocations,
    joins,
    notes,
    recovery,
    replies,
    results,
    screening,
    tools,
    transfers,
)
from swarm.core.messages import Purpose, Reply
from swarm.core.model import completions, model_calls, wrap_up
from swarm.core.remote import serving, visits
from swarm.core.run import catching_up, halting, teams, turns, undo
from swarm.core.run.turns import begin
from swarm.core.state.builtin_calls import BUILTINS
from swarm.core.state.state import Branch, State
from swarm.core.steps import deadlines, spending
from swarm.core.writes import allowances, approvals, unmade, writes
from swarm_contracts import Status


def fold(events: Iterable[ev.Event]) -> State:
    """The state after these events, of which the first starts the run."""
    first, *rest = events
    assert isinstance(first, ev.RunStarted)
    state = begin(first)
    for event in rest:
        apply(state, event)
    return state


def apply(state: State, event: Any) -> None:
    """Fold in one event."""
    table, fold_in = _BY_TYPE[type(event)]
    at = event.at
    if table is _FROM_CALLER:  # time spent down or waiting is free
        state.now = at
        fold_in(state, event)
        return
    if state.closed is None:
        state.ledger.seconds += at - state.now - event.idle
    state.now = at
    branch = state.live[event.branch]
    if table is _STARTED:
        state.steps = number = event.step
        state.timers_rest = False
        state.open[number] = event
        branch.busy += 1
        fold_in(state, branch, event)
    elif table is _FINISHED:
        number = event.step
        branch.busy -= 1
        if number in state.lost:
            state.lost.remove(number)
        step = state.open.pop(number, None) or teams.left(state, event)
        if state.open:
            completions.orphan(state, number)
        fold_in(state, branch, step, event)
    else:
        fold_in(state, branch, event)


def _model_started(state: State, branch: Branch, step: ev.ModelStarted) -> None:
    spending.charge(branch, step.reserved)
    if step.purpose == "wrap_up":
        wrap_up.began(branch)


def _model_finished(state: State, branch: Branch, step: ev.ModelStarted, event: ev.ModelFinished) -> None:
    model_calls.finished(state, branch, step, event)
    if step.prompt:
        invocations.model_called(branch.hold, step, event)
    elif event.reply is not None and step.inquiry:
        intake.replied(branch, step.inquiry, event.reply)
    elif event.reply is not None and step.purpose in _REPLIES:
        _REPLIES[step.purpose](state, branch, event.reply)


def _code_started(state: State, branch: Branch, step: ev.CodeStarted) -> None:
    if step.job == "give_back":
        allowances.began(state)
    elif step.job == "agent":
        invocations.began(state, branch, step)
    if step.call is not None:
        branch.batch.slots[step.call].busy = True


def _code_finished(state: State, branch: Branch, step: ev.CodeStarted, event: ev.CodeFinished) -> None:
    if step.call is not None:
        branch.batch.slots[step.call].busy = False
    if step.job == "give_back":
        allowances.ended(state, event)
        return
    if event.verdict == "lost":  # it is simply planned again
        return
    if event.changed and not changes.keep(state, event.changed):  # and so is this, on the state as it is now
        return
    if event.verdict == "reject":
        branch.team.guards_answer = event.value
    if step.job in _JUDGED_BY_THEMSELVES or event.verdict in ("ok", "retry", "turn_back"):
        _VERDICTS[step.job](state, branch, step, event)
    elif event.verdict == "reject":  # a guard speaks for its whole team
        branch.team.root.fail(Status.rejected, event.reason)
    else:
        branch.fail(Status.failed, event.reason, of_holder=step.job in _THE_HOLDERS_OWN)
        if step.job == "agent":
            invocations.raised(branch.hold)


def _wait_started(state: State, branch: Branch, step: ev.WaitStarted) -> None:
    if step.why != "backoff":
        deadlines.started(state, branch, step)
    elif step.call is None:
        model_calls.backs_off(branch.hold)
    else:
        tools.backs_off(branch.tool_slot(step.call))


def _wait_finished(state: State, branch: Branch, step: ev.WaitStarted, event: ev.WaitFinished) -> None:
    if step.why != "backoff":
        deadlines.finished(state, branch, step, event)
    elif step.call is not None:
        branch.batch.slots[step.call].busy = False


def _answered(state: State, branch: Branch, event: ev.Answered) -> None:
    if event.outcome == "withheld":
        results.withhold(state, branch, branch.tool_slot(event.call), event.text)
    elif event.tool in branch.hold.seat.tools:
        tools.not_run(state, branch, event)
    else:
        if event.tool not in BUILTINS:
            unmade.not_held(state, branch, event.tool)
        calls.answered(state, branch, event)


def _approval_asked(state: State, branch: Branch, event: ev.ApprovalAsked) -> None:
    decision = approvals.asked(state, branch, event)
    if branch.hold.visit:
        visits.asked(branch.hold.visit, decision)
    elif event.call is None:
        joins.asked(branch, decision)


def _resumed(state: State, event: ev.Resumed) -> None:
    """Whatever has changed the rules meanwhile, each holder is briefed again."""
    rules = state.constraints
    turns.resumed(state, event)
    visits.resumed(state)
    if event.withdrawn:
        halting.withdrawn(state)
    if event.cancelled_by:
        halting.signed(state, event.cancelled_by)
    if state.start.assignment:
        serving.resumed(state, event)
    if state.constraints != rules or (event.constraints and not event.afresh):
        for branch in state.live.values():
            branch.hold.outdate()


def _tool_started(state: State, branch: Branch, step: ev.ToolStarted) -> None:
    if step.mode != "undo":
        tools.started(state, branch, step)
    if step.child:
        teams.entered(state, branch, step)


def _tool_finished(state: State, branch: Branch, step: ev.ToolStarted, event: ev.ToolFinished) -> None:
    if step.mode == "undo":
        undo.finished(state, step, event)
        if event.changed:
            changes.keep_of_write(state, event.changed)
    else:
        tools.finished(state, branch, step, event)


def _ended(state: State, branch: Branch, event: ev.Ended) -> None:
    if branch.parent:
        delegations.returned(state, branch, event)
    elif branch.team.call:
        teams.ended(state, branch, event)
    else:
        turns.ended(state, event)


_FROM_CALLER: dict[type, Callable[[State, Any], None]] = {
    ev.Resumed: _resumed,
    ev.Decided: approvals.decided,
    ev.WriteSettled: writes.settled,
    ev.UndoAsked: undo.asked,
    ev.CaughtUp: catching_up.caught_up,
    ev.Retried: recovery.retried,
}
_STARTED: dict[type, Callable[[State, Branch, Any], None]] = {
    ev.ModelStarted: _model_started,
    ev.ToolStarted: _tool_started,
    ev.CodeStarted: _code_started,
    ev.WaitStarted: _wait_started,
    ev.RemoteStarted: visits.started,
}
_FINISHED: dict[type, Callable[[State, Branch, Any, Any], None]] = {
    ev.ModelFinished: _model_finished,
    ev.ToolFinished: _tool_finished,
    ev.CodeFinished: _code_finished,
    ev.WaitFinished: _wait_finished,
    ev.RemoteFinished: visits.finished,
}
_DECISIONS: dict[type, Callable[[State, Branch, Any], None]] = {
    ev.Briefed: thinking.briefed,
    ev.Warned: thinking.warned,
    ev.Noted: notes.noted,
    ev.Answered: _answered,
    ev.ApprovalAsked: _approval_asked,
    ev.Transferred: transfers.transferred,
    ev.Forked: delegations.forked,
    ev.Vetoed: joins.vetoed,
    ev.Joined: joins.joined,
    ev.Halted: halting.halted,
    ev.Ended: _ended,
}
_BY_TYPE: dict[type, tuple[object, Callable[..., None]]] = {
    kind: (table, table[kind]) for table in (_FROM_CALLER, _STARTED, _FINISHED, _DECISIONS) for kind in table
}
_REPLIES: dict[Purpose, Callable[[State, Branch, Reply], None]] = {
    "turn": replies.take,
    "intake": screening.intake_replied,
    "summary": thinking.summarised,
    "wrap_up": wrap_up.replied,
}
_VERDICTS: dict[ev.Job, Callable[[State, Branch, ev.CodeStarted, ev.CodeFinished], None]] = {
    "input": screening.guarded,
    "intake": screening.intake_returned,
    "instructions": thinking.instructed,
    "carry": thinking.carried,
    "agent": thinking.moved,
    "count": model_calls.counted,
    "tool": tools.checked,
    "route": calls.checked,
    "answer": calls.checked,
    "resolve": joins.resolved,
    "wrap_up": wrap_up.guarded,
    "offer": thinking.offered,
    "result": results.guarded,
    "report": visits.guarded,
}
_JUDGED_BY_THEMSELVES = ("input", "count", "wrap_up", "result")  # a refusal or an error here need not end the branch
_THE_HOLDERS_OWN = ("agent", "instructions", "offer")  # a guard that breaks is never got round by another agent
