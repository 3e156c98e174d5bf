"""Performing an exchange with a remote peer: waiting for it, and telling the peer when the run no longer wants it."""

import asyncio
from typing import Protocol

import anyio

from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import abandon
from swarm.core.events import RemoteFinished, RemoteStarted
from swarm.core.state.state import Branch, State
from swarm.core.steps import steps
from swarm.definitions.remote import Remote
from swarm.engine.perform.environment import Environment

CANCEL_SECONDS = 3.0  # for a peer to stop, and to say what it has done
_LOOK_SECONDS = 0.05  # between looks at whether the branch has been halted
_CATCH_UP_SECONDS = 1.0  # the same, where that takes a query


class Exchange(Protocol):
    """One kind of peer's way through a step."""

    async def outcome(self) -> RemoteFinished:
        """Send the request, and wait until the peer has answered, or has been silent for too long."""

    async def cancel(self) -> None:
        """Ask the peer to stop, until it has heard that. `outcome` then returns what it says."""


async def perform(run: Environment, branch: Branch, step: RemoteStarted) -> RemoteFinished:
    from swarm.engine.perform.remote import a2a_contract, a2a_plain

    remote = run.team_of(branch).members[step.agent].remote
    card = branch.hold.seat.remote
    if not (isinstance(remote, Remote) and card):
        return steps.unreported(step, "this process's team does not have it as a remote agent", sent=False)
    kind = a2a_contract.ContractExchange if card.contract else a2a_plain.PlainExchange
    exchange: Exchange = kind(run, branch, step, remote, card)
    waiting = asyncio.create_task(exchange.outcome())
    try:
        try:
            while not waiting.done() and not await _is_unwanted(run, branch, step):
                await asyncio.wait([waiting], timeout=_CATCH_UP_SECONDS if run.catch_up else _LOOK_SECONDS)
        except asyncio.CancelledError:
            with anyio.CancelScope(shield=True):
                if await _goes_on_elsewhere(run, branch, step):
                    raise
                return await _stopped(run, step, exchange, waiting)
        return await _stopped(run, step, exchange, waiting)
    finally:
        abandon(waiting)


async def _is_unwanted(run: Environment, branch: Branch, step: RemoteStarted) -> bool:
    if run.catch_up:
        await run.catch_up()
    return step.step not in run.state.open or bool(branch.halt and branch.halt.cut != "none")


async def _goes_on_elsewhere(run: Environment, branch: Branch, step: RemoteStarted) -> bool:
    """A process that shuts down leaves the peer at work, for whoever takes the run up."""
    if run.catch_up:
        return not await _is_unwanted(run, branch, step)
    return run.leaving


async def _stopped(
    run: Environment, step: RemoteStarted, exchange: Exchange, waiting: asyncio.Task[RemoteFinished]
) -> RemoteFinished:
    if not waiting.done() and step.step in run.sent:
        cancelling = asyncio.create_task(exchange.cancel())
        try:
            await asyncio.wait([waiting], timeout=CANCEL_SECONDS)
        finally:
            abandon(cancelling)
    if waiting.done():
        return waiting.result()
    return steps.unreported(step, "it did not answer when it was cancelled", sent=step.step in run.sent)


async def let_go(team: CompiledTeam, state: State) -> None:
    """Cancel the runs of peers that wait for decisions which nobody here will make. They could not go on anyway."""
    if not state.forsaken:
        return
    from swarm.engine.perform.remote import a2a_link

    with anyio.move_on_after(CANCEL_SECONDS):
        for way, visit in state.forsaken:
            *place, agent = way
            seat = state.roster.within(tuple(place)).seats.get(agent)
            if seat and seat.remote and way in team.remotes:
                await a2a_link.cancel(team.remotes[way], seat.remote, visit)
