"""Asking a person before a call runs. An approval covers one call's exact arguments, once."""

from swarm.core import prompts
from swarm.core.arguments import canonical
from swarm.core.batch import ToolSlot
from swarm.core.calls import answer, answer_again
from swarm.core.events import ApprovalAsked, Decided, Event, Pending
from swarm.core.roster import ToolCard
from swarm.core.state import Approval, Branch, State


def next_id(state: State) -> str:
    return f"a{state.decisions_asked + 1}"


def is_given(state: State, slot: ToolSlot) -> bool:
    approval = _of(state, slot)
    if approval is None or approval.decision is None:
        return False
    return approval.decision.answer is True and not _has_expired(state, approval)


def plan(state: State, branch: Branch, slot: ToolSlot, card: ToolCard) -> Event | None:
    """What to do about a call that lacks its approval. None while the person has not decided."""
    approval = _of(state, slot)
    if approval is None:
        expires_at = None if card.expires is None else state.now + card.expires
        pending = Pending(next_id(state), branch.hold.agent, slot.call.name, slot.arguments, expires_at=expires_at)
        return ApprovalAsked(pending, slot.index, branch=branch.id)
    if _is_denied(approval):
        return answer_again(state, branch, slot, "denied", prompts.DENIED)
    if _has_expired(state, approval):
        return answer(branch, slot, "denied", prompts.EXPIRED)
    return None


def _of(state: State, slot: ToolSlot) -> Approval | None:
    return state.approvals.get(canonical(slot.call.name, slot.arguments))


def _is_denied(approval: Approval) -> bool:
    return approval.decision is not None and approval.decision.answer is not True


def _has_expired(state: State, approval: Approval) -> bool:
    return approval.pending.expires_at is not None and state.now > approval.pending.expires_at


# Applying.


def asked(state: State, branch: Branch, event: ApprovalAsked) -> None:
    state.decisions_asked += 1
    pending = event.pending
    if pending.tool is not None:
        state.approvals[canonical(pending.tool, pending.arguments)] = Approval(pending, branch.id)
    elif branch.batch.fan:
        branch.batch.fan.asked = pending


def decided(state: State, event: Decided) -> None:
    state.decided[event.id] = event.answer
    state.last_ruling = event.at
    for approval in state.approvals.values():
        if approval.pending.id == event.id:
            approval.decision = event
    for branch in state.live.values():
        fan = branch.hold.batch and branch.hold.batch.fan
        if fan and fan.asked and fan.asked.id == event.id:
            chosen = str(event.answer)
            fan.winners = dict.fromkeys(fan.asked.options.get(chosen, ()), chosen)


def use(state: State, slot: ToolSlot) -> None:
    if state.approvals:
        state.approvals.pop(canonical(slot.call.name, slot.arguments), None)


def withdraw(state: State, slot: ToolSlot) -> None:
    """The call was not run. A denial lasts the turn, so that nobody is asked the same thing twice."""
    approval = _of(state, slot)
    if approval and not _is_denied(approval):
        use(state, slot)


def withdraw_undecided(state: State, branch: Branch) -> None:
    """A branch that has ended waits for nobody."""
    if state.approvals:
        state.approvals = {
            key: each for key, each in state.approvals.items() if each.branch != branch.id or each.decision
        }
