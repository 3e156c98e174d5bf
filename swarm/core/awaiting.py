"""Calls that one turn holds up for a person while the conversation goes on.

The turn that asked makes them once they are approved. So later turns are told of them, and do not make them as well.
"""

from collections.abc import Iterator, Sequence

from swarm.core import prompts
from swarm.core.arguments import canonical
from swarm.core.batch import ToolSlot
from swarm.core.events import Awaited, Pending
from swarm.core.state import Branch, State
from swarm_contracts.compact import pairs, word


def held_up(state: State) -> Iterator[Awaited]:
    """The calls that a resting run may yet make: those that need approval, and the writes that wait behind them."""
    if state.closed:
        return
    for branch in state.live.values():
        hold = branch.hold
        own = [each for each in state.approvals if each.branch == branch.id]
        expires_at = last_expiry([each.pending for each in own])
        denied = {each.call for each in own if each.decision and each.decision.answer is not True}
        asked = {each.call for each in own}
        for slot in hold.batch.tools if hold.batch else ():
            call = canonical(slot.call.name, slot.arguments)
            is_write = hold.seat.tools[slot.call.name].effect is not None
            if call in denied or slot.write or not (is_write or call in asked):
                continue
            identity = slot.checked.identity if slot.checked else None
            run_id = state.start.run_id
            yield Awaited(run_id, hold.agent, slot.call.name, slot.arguments, identity, expires_at, branch.team.place)


def last_expiry(pending: Sequence[Pending]) -> float | None:
    """When all of these have expired. None if one never does."""
    times = [each.expires_at for each in pending if each.expires_at is not None]
    if not times or len(times) < len(pending):
        return None
    return max(times)


def covers(state: State, slot: ToolSlot) -> bool:
    """Whether an earlier turn is waiting to make this call."""
    call = canonical(slot.call.name, slot.arguments)
    identity = slot.checked.identity if slot.checked else None
    for each in state.awaited:
        if canonical(each.tool, each.arguments) == call or (identity and each.identity == identity):
            return True
    return False


def lines(state: State, branch: Branch) -> list[str]:
    """What a holder is told of them. A nested team's calls are its own affair."""
    calls = []
    for each in state.awaited:
        if each.team or branch.team.call:
            continue
        if branch.hold.may_see(each.agent, state.roster.card(each.agent, each.tool).private):
            calls.append(f"{word(each.tool)}({pairs(each.arguments)})")
        else:
            calls.append(word(each.tool))
    if not calls:
        return []
    return [prompts.AWAITED.format(calls="; ".join(calls))]
