"""Folding in the verdicts of user code."""

from swarm.core import prompts, reserve
from swarm.core.apply import replies
from swarm.core.events import CodeFinished, CodeStarted
from swarm.core.state import Branch, State
from swarm_contracts import Status

_COUNT_MARGIN = 1.02  # providers call their counts estimates


def code_started(state: State, branch: Branch, event: CodeStarted) -> None:
    if event.call is not None:
        branch.hold.slots[event.call].busy = True


def code_finished(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    hold = branch.hold
    if step.call is not None:
        hold.slots[step.call].busy = False
    if event.verdict == "lost":
        return
    if step.job == "count":
        hold.counted = hold.size
        if event.verdict == "ok":
            hold.saved = reserve.byte_bound(hold) - int(event.value * _COUNT_MARGIN) - 8
    elif step.job == "wrap_up":
        state.wrap_up_checked, state.wrap_up = True, state.wrap_up if event.verdict == "ok" else ""
    elif event.verdict == "reject":
        state.root.hold.doom = (Status.rejected, event.reason)
        state.refused_input = step.job == "input"
    elif event.verdict == "error":
        hold.doom = (Status.failed, event.reason)
        state.refused_input = step.job == "input"
    elif step.call is not None:
        hold.slots[step.call].check = event
    elif step.job == "agent":
        _moved(state, branch, event)
    else:
        _supplied(state, branch, step, event)


def _moved(state: State, branch: Branch, event: CodeFinished) -> None:
    hold = branch.hold
    hold.steps += 1
    if event.reply is not None:
        replies.take(state, branch, event.reply)
    elif hold.seat.models:
        hold.by_code, hold.rebrief = False, "unsure"
    else:
        replies.strike(hold, prompts.EMPTY_REPLY)


def _supplied(state: State, branch: Branch, step: CodeStarted, event: CodeFinished) -> None:
    hold = branch.hold
    if step.job in ("input", "intake"):
        state.opening = state.opening[1:]
        state.intake_notes = [event.value] if event.value else []
    elif step.job == "instructions":
        if hold.briefed and event.value != hold.instructions:
            hold.rebrief = hold.rebrief or "control"
        hold.instructions, hold.instructed = event.value, True
    elif step.job == "carry":
        hold.carried = event.value
    elif hold.fan:
        hold.fan.winners = event.value
