"""Stopping a branch short: at a limit, on a failure, or because the caller says so."""

from itertools import pairwise

from msgspec.structs import replace

from swarm.core.briefing.partial_answer import compose
from swarm.core.contract import consent
from swarm.core.control import joins, outcomes, results
from swarm.core.events import ROOT, Event, Halted, RemoteStarted, Started, WaitStarted
from swarm.core.model import wrap_up
from swarm.core.remote import visits
from swarm.core.state.state import Branch, State
from swarm.core.writes import writes
from swarm_contracts import Status

_LONGEST_CYCLE = 20
_CUTS = ("none", "reads", "all")


def deadline(state: State) -> Halted:
    reason = f"Stopped at the limit of {state.ledger.cap.seconds:g} seconds."
    return Halted(Status.partial, reason, "seconds", "all", branch=ROOT)


def cancellation(by: str | None = None) -> Halted:
    return Halted(Status.cancelled, f"Cancelled by {by or 'the caller'}.", cut="all", signed=bool(by), branch=ROOT)


def breakdown(reason: str) -> Halted:
    """The run fails, and waits for nothing."""
    return Halted(Status.failed, reason, cut="all", branch=ROOT)


def unattended() -> Halted:
    reason = "It stopped before a write, because whoever asked for it had gone."
    return Halted(Status.cancelled, reason, cut="all", unattended=True, branch=ROOT)


def wind_down(state: State, branch: Branch) -> Event | None:
    """Let steps in flight finish, read back unknown writes, take in the children's work, and end."""
    halt = branch.halt
    assert halt
    if branch.busy or branch.running:
        return None
    not_done = []
    if batch := branch.hold.batch:
        for slot in batch.tools:
            if slot.held:
                return results.plan_guard(state, branch, slot)
            if not slot.write:
                not_done.append(f"Not done: {slot.call.name}.")
            elif halt.cut != "all" and (step := writes.read_back(state, branch, slot, state.writes[slot.write])):
                return step
        if any(slot.forks for slot in batch.delegations):
            return joins.join(branch, {})
    text = None
    if branch.parent is None:
        if event := wrap_up.plan(state, branch, halt):
            return event
        text = wrap_up.words(branch.team)
    gaps = (halt.reason, *_cycle(branch, halt), *branch.unmet, *not_done)
    ended = outcomes.conclude(state, branch, halt.status, text or compose(branch), gaps=gaps)
    if branch is state.root and halt.status in (Status.failed, Status.partial):
        return consent.asking_though_stopped(state, ended)
    return ended


def _cycle(branch: Branch, halt: Halted) -> tuple[str, ...]:
    """The loop that control was going round when a limit stopped it, if it went round twice."""
    if not halt.stopped_by:
        return ()
    recent = branch.team.path[-2 * _LONGEST_CYCLE - 1 :]
    for length in range(2, len(recent) // 2 + 1):
        lap = recent[-length - 1 :]
        if recent[-length:] == recent[-2 * length : -length] and all(a != b for a, b in pairwise(lap)):
            return (f"Control was going in a cycle: {' → '.join(lap)}.",)
    return ()


# Applying.


def halted(state: State, branch: Branch, event: Halted) -> None:
    below = {id_: each for id_, each in state.live.items() if f"{id_}.".startswith(f"{branch.id}.")}
    for each in below.values():
        first = each.halt or event  # the first cause stands; a later halt can only cut deeper
        cut = max(first.cut, event.cut, key=_CUTS.index)
        each.halt = replace(first, cut=cut, stopped_by=first.stopped_by or event.stopped_by)
        each.get_over_failure()
        visits.halted(state, each)
        if each.parent is None:
            wrap_up.release(state, each.team)
    for number, step in state.open.items():
        if step.branch in below and number not in state.lost and _is_cut(state, step, event):
            state.lost.append(number)


def _is_cut(state: State, step: Started, halt: Halted) -> bool:
    if halt.cut == "all" or isinstance(step, WaitStarted):
        return True
    if isinstance(step, RemoteStarted):  # the peer is asked to cancel, and its report says what it has done and used
        return False
    return halt.cut == "reads" and not state.may_have_effect(step)


def withdrawn(state: State) -> None:
    """The user's answer is no longer wanted."""
    state.revise(status=Status.cancelled, answer=state.roster.says("cancelled"), gaps=(cancellation().reason,))


def signed(state: State, by: str) -> None:
    """A driver is only told to cancel. Whoever asked it adds their name, and the outcome is named again."""
    halt = state.root.halt
    assert state.closed
    unsigned = halt.reason if halt and not (halt.signed or halt.unattended) else None
    state.revise(gaps=tuple(cancellation(by).reason if gap == unsigned else gap for gap in state.closed.gaps))
