"""Calls that a remote peer holds up for a person, while the caller's conversation goes on.

The peer cannot keep track of these alone. Each delegation is a conversation of its own there, and only the caller knows
whether a visit that waits will ever go on. So the peer reports them, and the caller names them in its later terms.
"""

from collections.abc import Iterator

from swarm.core import identity, prompts, remote_admission
from swarm.core.events import Awaited
from swarm.core.remote_wire import HeldCall
from swarm.core.state import Branch, State


def identity_of(call: Awaited) -> str:
    """What both ends know a call by, since its arguments may not be told."""
    return call.identity or identity.identity(call.tool, call.arguments, None)


# At the caller.


def held_up(state: State, branch: Branch) -> Iterator[Awaited]:
    """They are named as the peer's writes are, so that none stands in the way of a tool of this team's."""
    visit = branch.hold.visit
    if not (visit and visit.report and visit.report.paused) or visit.breaches:
        return
    peer = branch.hold.agent
    for call in visit.report.held:
        yield Awaited(
            run_id=state.start.run_id,
            agent=peer,
            tool=prompts.AT_PEER.format(peer=peer, tool=call.tool),
            arguments=call.arguments,
            identity=remote_admission.prefix(branch, peer) + call.identity,
            expires_at=call.expires_at,
            team=branch.team.place,
        )


def to_tell(state: State, branch: Branch) -> tuple[HeldCall, ...]:
    """Those of earlier turns that wait at the peer which holds control."""
    peer = branch.hold.agent
    prefix = remote_admission.prefix(branch, peer)
    calls = []
    for each in state.awaited:
        if each.identity and each.identity.startswith(prefix):
            tool = each.tool.removeprefix(prompts.AT_PEER.format(peer=peer, tool=""))
            calls.append(HeldCall(tool=tool, identity=each.identity.removeprefix(prefix), arguments=each.arguments))
    return tuple(calls)


# At the peer.


def told(state: State, calls: tuple[HeldCall, ...], caller: str) -> None:
    """They replace what this conversation knew, whose own record of a call is kept because it may say more."""
    known = {identity_of(each): each for each in state.awaited}
    state.awaited = tuple(
        known.get(call.identity) or Awaited("", caller, call.tool, call.arguments, call.identity) for call in calls
    )
