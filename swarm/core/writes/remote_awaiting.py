"""Calls that a remote peer holds up for a person, while the caller's conversation goes on.

The peer cannot keep track of these alone. Each delegation is a conversation of its own there, and only the caller knows
whether a visit that waits will ever go on. So the peer reports them, and the caller names them in its later terms.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.events import Awaited
from swarm.core.remote_wire import HeldCall
from swarm.core.state.state import Branch, State
from swarm.core.writes import identity, remote_admission

_ANOTHER_CONTEXT = "at the peer"  # in place of a digest, which it never equals


def identity_of(call: Awaited) -> str:
    """What both ends know a call by, since its arguments may not be told."""
    return call.identity or identity.identity(call.tool, call.arguments, None)


def _awaited(call: HeldCall, run_id: str, agent: str) -> Awaited:
    awaited = Awaited(run_id, agent, call.tool, call.arguments, call.identity, call.expires_at)
    if call.contextual:
        return replace(awaited, context=_ANOTHER_CONTEXT)
    return awaited


# At the caller.


def held_up(state: State) -> Iterator[Awaited]:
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
