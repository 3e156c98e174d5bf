"""Calls that one turn holds up for a person while the conversation goes on.

The turn that asked makes them once they are approved. So later turns are told of them, and do not make them as well.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from swarm.core import prompts
from swarm.core.calls import answer
from swarm.core.events import Answered, Awaited, Pending
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import Branch, State
from swarm.core.writes import remote_awaiting


def all_held_up(state: State) -> list[Awaited]:
    """The run's own calls, and those that wait at its remote peers."""
    own = [awaited for _, awaited in held_up(state)]
    return [*own, *remote_awaiting.held_up(state)]


def held_up(state: State) -> Iterator[tuple[ToolSlot, Awaited]]:
    """The calls that a resting run may yet make: those that need approval, and the writes that wait behind them."""
    if state.closed:
        return
    for branch in state.live.values():
        hold = branch.hold
        own = [each for each in state.approvals if each.branch == branch.id]
        denied = {each.call for each in own if each.decision and each.decision.answer is not True}
        asked = {each.call for each in own}
        for slot in hold.batch.tools if hold.batch else ():
            call = canonical(slot.call.name, slot.arguments)
            is_write = hold.seat.tools[slot.call.name].effect is not None
            if call in denied or slot.write or slot.lapsed or not (is_write or call in asked):
                continue
            awaited = Awaited(
                run_id=state.start.run_id,
                agent=hold.agent,
                tool=slot.call.name,
                arguments=slot.arguments,
                identity=slot.checked.identity if slot.checked else None,
                expires_at=last_expiry([each.pending for each in own]),
                team=branch.team.place,
                context=_context(state, branch, slot),
            )
            yield slot, awaited


def _context(state: State, branch: Branch, slot: ToolSlot) -> str | None:
    """A digest of what a call may take its subject from, besides its arguments."""
    if not branch.hold.seat.tools[slot.call.name].takes_context or (slot.checked and slot.checked.keyed):
        return None
    values = state.shared.values if slot.state_as_asked is None else slot.state_as_asked
    return sha256(canonical("context", [values, branch.payload])).hexdigest()[:16]


def has_lost_its_subject(state: State, slot: ToolSlot, card: ToolCard) -> bool:
    """A write with no arguments may act on whatever `ctx.state` holds, and nobody has approved what it holds now."""
    is_bare = slot.checked is not None and slot.checked.bare and not slot.checked.keyed
    return is_bare and card.takes_context and slot.state_as_asked not in (None, state.shared.values)


def has_lapsed(awaited: Awaited, now: float) -> bool:
    return awaited.expires_at is not None and now > awaited.expires_at


def last_expiry(pending: Sequence[Pending]) -> float | None:
    """When all of these have expired. None if one never does."""
    times = [each.expires_at for each in pending if each.expires_at is not None]
    if not times or len(times) < len(pending):
        return None
    return max(times)


def refusal(state: State, branch: Branch, slot: ToolSlot) -> Answered | None:
    """For a call that an earlier turn is waiting to make, or may be."""
    call = canonical(slot.call.name, slot.arguments)
    identity = slot.checked.identity if slot.checked else None
    for each in state.awaited:
        is_alike = canonical(each.tool, each.arguments) == call
        if identity and each.identity:
            is_alike = identity == each.identity
        if is_alike and each.context in (None, _context(state, branch, slot)):
            return answer(branch, slot, "skipped", prompts.ALREADY_AWAITED)
        if is_alike:
            return answer(branch, slot, "undecided", prompts.MAY_BE_AWAITED)
    return None
