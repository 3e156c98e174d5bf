"""Asking a person before a call runs. An approval covers one tool's exact values and subject, once."""

from collections.abc import Iterator
from typing import Any

from swarm.core import prompts
from swarm.core.calls import answer, answer_again
from swarm.core.contract import evidence
from swarm.core.events import ApprovalAsked, Awaited, Decided, Event, Pending
from swarm.core.roster import ToolCard
from swarm.core.state.batch import Decision, ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import Approval, Branch, State
from swarm.core.writes.identity import is_same_tool
from swarm_contracts.compact import quoted


def next_id(state: State) -> str:
    return f"a{len(state.decisions) + 1}"


def is_given(state: State, branch: Branch, slot: ToolSlot) -> bool:
    """A read that is tried again keeps the approval that its first attempt used."""
    if slot.approved:
        return True
    approval = _covering(state, branch, slot)
    return approval is not None and approval.decision.is_yes and not has_expired(approval.decision.pending, state.now)


def is_asked(state: State, branch: Branch, slot: ToolSlot) -> bool:
    """Once a person has been asked, their say holds, even if the call would no longer need it."""
    return _covering(state, branch, slot) is not None


def approved_values(state: State, branch: Branch, slot: ToolSlot) -> dict[str, Any] | None:
    """What a person has been shown of this call."""
    if state.old.approves_raw_arguments:
        return None
    if slot.approved:
        return slot.approved.arguments
    asked = list(_asked_for(state, branch, slot))
    return asked[-1].decision.pending.arguments if asked else None


def plan(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, rules: tuple[str, ...]) -> Event | None:
    """What to do about a call that lacks its approval. None while the person has not decided."""
    approval = _covering(state, branch, slot)
    if approval is None:
        pending = Pending(
            id=next_id(state),
            agent=branch.hold.agent,
            tool=slot.call.name,
            arguments=slot.arguments if state.roster.old.asks_about_raw_arguments else _values(slot),
            expires_at=None if card.expires is None else state.now + card.expires,
            payload=branch.payload if card.takes_context else None,
            constraints=rules,
            derived=_derived(slot),
            team=branch.team.place,
            sources=evidence.origins(state, branch, slot, card),
        )
        return ApprovalAsked(pending, slot.index, branch=branch.id)
    if (made := approval.decision.made) and approval.decision.is_no:
        told = prompts.DENIED + (prompts.DENIED_BECAUSE.format(reason=quoted(made.reason)) if made.reason else "")
        return answer_again(state, branch, slot, "denied", told)
    if has_expired(approval.decision.pending, state.now):
        return answer(branch, slot, "denied", prompts.EXPIRED)
    return None


def has_expired(pending: Pending | Awaited, now: float) -> bool:
    return pending.expires_at is not None and now > pending.expires_at


def _covering(state: State, branch: Branch, slot: ToolSlot) -> Approval | None:
    if not state.approvals:
        return None
    for approval in _asked_for(state, branch, slot):
        if not approval.decision.is_yes or _is_unchanged(state, slot, approval):
            return approval
    return None


def _asked_for(state: State, branch: Branch, slot: ToolSlot) -> Iterator[Approval]:
    name = slot.call.name
    call = canonical(name, slot.arguments)
    takes_context = branch.team.roster.card(branch.hold.agent, name).takes_context
    for approval in state.approvals:
        agent = approval.decision.pending.agent
        if approval.call != call or not is_same_tool(state, branch, approval.team, agent, name):
            continue
        if not takes_context or _has_same_subject(branch, slot, approval):
            yield approval


def _is_unchanged(state: State, slot: ToolSlot, approval: Approval) -> bool:
    """The call has been checked again since, and its price or its key may be another by now."""
    if approval.decision.pending.derived != _derived(slot):
        return False
    if state.old.approves_raw_arguments or slot.checked is None:
        return True
    is_same_write = not slot.checked.keyed or approval.identity == slot.checked.identity
    return is_same_write and approval.decision.pending.arguments == _values(slot)


def _values(slot: ToolSlot) -> dict[str, Any]:
    """The arguments as the tool will get them, after validators and defaults."""
    return {name: value for name, value in slot.values.items() if name not in _derived(slot)}


def _derived(slot: ToolSlot) -> dict[str, Any]:
    return slot.checked.derived if slot.checked else {}


def _has_same_subject(branch: Branch, slot: ToolSlot, approval: Approval) -> bool:
    """A tool that takes the context may act on the payload or deps, and one with no arguments on anything."""
    if approval.payload != branch.payload or approval.team != branch.team.place:
        return False
    if slot.arguments:
        return True
    then = (approval.decision.pending.agent, approval.task, approval.request)
    return then == (branch.hold.agent, branch.task, branch.team.request)


# Applying.


def asked(state: State, branch: Branch, event: ApprovalAsked) -> Decision:
    pending = event.pending
    decision = state.decisions[pending.id] = Decision(pending, branch.id)
    if event.call is not None:
        slot = branch.tool_slot(event.call)
        call = canonical(slot.call.name, slot.arguments)
        subject = (branch.team.place, branch.payload, branch.task, branch.team.request)
        state.approvals.append(Approval(decision, call, *subject, slot.checked.identity if slot.checked else None))
    return decision


def decided(state: State, event: Decided) -> None:
    decision = state.decisions[event.id]
    decision.made = event
    state.last_ruling = event.at
    if decision.branch in state.live:
        time_has_passed(state.live[decision.branch])


def time_has_passed(branch: Branch) -> None:
    """So the guards are asked afresh about each call, just before it is made."""
    for slot in branch.hold.batch.tools if branch.hold.batch else ():
        slot.has_waited = bool(slot.check or slot.checked or slot.busy)


def use(state: State, branch: Branch, slot: ToolSlot) -> None:
    approval = _covering(state, branch, slot)
    if approval and approval.decision.is_yes:
        state.approvals.remove(approval)
        slot.approved = approval.decision.pending


def withdraw(state: State, branch: Branch, slot: ToolSlot) -> None:
    """The call was not run. A denial lasts the turn, so that nobody is asked the same thing twice."""
    approval = _covering(state, branch, slot)
    if approval and not approval.decision.is_no:
        state.approvals.remove(approval)


def withdraw_undecided(state: State, branch: Branch) -> None:
    """A branch that has ended waits for nobody."""
    state.approvals = [each for each in state.approvals if each.decision.branch != branch.id or each.decision.made]
