"""Calls that one turn holds up for a person while the conversation goes on.

The turn that asked makes them once they are approved. So later turns are told of them, and do not make them as well.

A remote peer cannot keep track of its own. Each delegation is a conversation of its own there, and only the caller
knows whether a visit that waits will ever go on. So the peer reports them, and the caller names them in later terms.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.calls import answer
from swarm.core.events import Answered, Awaited, Pending
from swarm.core.remote_wire import HeldCall
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import Branch, State
from swarm.core.writes import identity, remote_admission

_ANOTHER_CONTEXT = "at the peer"  # in place of a digest, which it never equals


def all_held_up(state: State) -> list[Awaited]:
    """The run's own calls, and those that wait at its remote peers."""
    own = [awaited for _, awaited in held_up(state)]
    return [*own, *_held_at_peers(state)]


def held_up(state: State) -> Iterator[tuple[ToolSlot, Awaited]]:
    """The calls that a resting run may yet make: those that need approval, and the writes that wait behind them."""
    if state.closed:
        return
    for branch in state.live.values():
        hold = branch.hold
        own = [each for each in state.approvals if each.decision.branch == branch.id]
        denied = {each.call for each in own if each.decision.is_no}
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
                expires_at=last_expiry([each.decision.pending for each in own]),
                team=branch.team.place,
                context=_context(state, branch, slot),
            )
            yield slot, awaited


def _context(state: State, branch: Branch, slot: ToolSlot) -> str | None:
    """A digest of what a call may take its subject from, besides its arguments."""
    if not branch.hold.seat.tools[slot.call.name].takes_context or (slot.checked and slot.checked.keyed):
        return None
    values = state.user_state.values if slot.state_as_asked is None else slot.state_as_asked
    return sha256(canonical("context", [values, branch.payload])).hexdigest()[:16]


def has_lost_its_subject(state: State, slot: ToolSlot, card: ToolCard) -> bool:
    """A write with no arguments may act on whatever `ctx.state` holds, and nobody has approved what it holds now."""
    is_bare = slot.checked is not None and slot.checked.bare and not slot.checked.keyed
    return is_bare and card.takes_context and slot.state_as_asked not in (None, state.user_state.values)


def are_the_same(these: Sequence[Awaited], those: Sequence[Awaited]) -> bool:
    """However much of their runs had been seen."""
    return [replace(each, seen=0) for each in these] == [replace(each, seen=0) for each in those]


def last_expiry(pending: Sequence[Pending]) -> float | None:
    """When all of these have expired. None if one never does."""
    times = [each.expires_at for each in pending if each.expires_at is not None]
    if not times or len(times) < len(pending):
        return None
    return max(times)


def refusal(state: State, branch: Branch, slot: ToolSlot) -> Answered | None:
    """For a call that an earlier turn is waiting to make, or may be."""
    call = canonical(slot.call.name, slot.arguments)
    own = slot.checked.identity if slot.checked else None
    for each in state.awaited:
        is_alike = canonical(each.tool, each.arguments) == call
        if own and each.identity:
            is_alike = own == each.identity
        if is_alike and each.context in (None, _context(state, branch, slot)):
            return answer(branch, slot, "skipped", prompts.ALREADY_AWAITED)
        if is_alike:
            return answer(branch, slot, "undecided", prompts.MAY_BE_AWAITED)
    return None


def identity_of(call: Awaited) -> str:
    """What both ends know a call by, since its arguments may not be told."""
    return call.identity or identity.identity(call.tool, call.arguments, None)


def _awaited(call: HeldCall, run_id: str, agent: str) -> Awaited:
    awaited = Awaited(run_id, agent, call.tool, call.arguments, call.identity, call.expires_at)
    if call.contextual:
        return replace(awaited, context=_ANOTHER_CONTEXT)
    return awaited


# At the caller of a remote peer.


def _held_at_peers(state: State) -> Iterator[Awaited]:
    """They are named as the peer's writes are, so that none stands in the way of a tool of this team's."""
    if state.closed:
        return
    for branch in state.live.values():
        visit = branch.hold.visit
        if not (visit and visit.report and visit.report.paused) or visit.breaches:
            continue
        peer = branch.hold.agent
        for call in visit.report.held:
            yield replace(
                _awaited(call, state.start.run_id, peer),
                tool=prompts.AT_PEER.format(peer=peer, tool=call.tool),
                identity=remote_admission.prefix(branch, peer) + call.identity,
                team=branch.team.place,
            )


def to_tell(state: State, branch: Branch) -> Iterator[HeldCall]:
    """Those of earlier turns that wait at the peer which holds control."""
    peer = branch.hold.agent
    prefix = remote_admission.prefix(branch, peer)
    for each in state.awaited:
        if each.identity and each.identity.startswith(prefix):
            yield HeldCall(
                tool=each.tool.removeprefix(prompts.AT_PEER.format(peer=peer, tool="")),
                identity=each.identity.removeprefix(prefix),
                arguments=each.arguments,
                contextual=each.context is not None,
            )


# At the peer.


def told(state: State, calls: tuple[HeldCall, ...], caller: str) -> None:
    """They replace what this conversation knew, whose own record of a call is kept because it may say more."""
    known = {identity_of(each): each for each in state.awaited}
    state.awaited = tuple(known.get(call.identity) or _awaited(call, "", caller) for call in calls)
