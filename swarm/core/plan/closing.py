"""Naming the outcome of a branch or a run, with its gaps."""

from itertools import pairwise
from typing import Any

from msgspec import json

from swarm.core import prompts, reserve
from swarm.core.compose import compose, spoken
from swarm.core.events import ROOT, Ended, Event, Halted, ModelStarted, Write
from swarm.core.plan import fanout, tools
from swarm.core.plan.turns import code
from swarm.core.state import Branch, State
from swarm_contracts import Status


def pause(state: State) -> Ended:
    """Nothing can move until a person decides."""
    pending = state.pending()
    assert pending, "no step is in flight, and no decision is awaited"
    gaps = [
        f"Waiting for approval {p.id}: {p.tool}({json.encode(p.arguments).decode()})"
        if p.tool
        else f"Waiting for decision {p.id}: a choice between {prompts.names(p.options)}"
        for p in pending
    ]
    gaps += map(doubt, doubted(state))
    return Ended(state.root.hold.agent, Status.waiting, prompts.AWAITING, gaps=tuple(gaps), paused=True, branch=ROOT)


def wind_down(state: State, branch: Branch, halt: Halted) -> Event | None:
    """Let steps in flight finish, read back unknown writes, take in the children's work, and end."""
    if branch.busy or branch.running:
        return None
    slots = [slot for slot in branch.hold.slots if slot.result is None]
    for slot in slots:
        if slot.write and halt.cut != "all" and (step := tools.read_back(state, branch, slot)):
            return step
    if any(slot.children for slot in slots):
        return fanout.join(branch, {})
    if branch.parent is None and (step_or_check := _wrap_up(state, halt)):
        return step_or_check
    undone = [
        f"Not done: {slot.call.name}." for slot in slots if slot.call.name in branch.hold.seat.tools and not slot.write
    ]
    gaps = (halt.reason, *_cycle(state, halt), *branch.unmet, *undone)
    checked = state.wrap_up_checked or not state.roster.guards_output
    text = state.wrap_up if state.wrap_up and checked and branch.parent is None else compose(state, branch)
    return conclude(state, branch, halt.status, text, None, gaps, halt.stopped_by)


def _wrap_up(state: State, halt: Halted) -> Event | None:
    root = state.root
    if not (state.roster.wrap_up and halt.stopped_by and halt.cut != "all" and root.hold.seat.models) or state.opening:
        return None
    if state.wrap_up is None:
        card = reserve.card_for(state, root.hold, "wrap_up")
        step = reserve.fit(state, root, card, reserve.aside_bound(state, root, "wrap_up"), "wrap_up")
        return step if isinstance(step, ModelStarted) else None
    return (
        code(state, root, "wrap_up")
        if state.wrap_up and state.roster.guards_output and not state.wrap_up_checked
        else None
    )


def _cycle(state: State, halt: Halted) -> tuple[str, ...]:
    """The loop that control was going round when a limit stopped it, if it went round twice."""
    recent = state.path[-41:] if halt.stopped_by else []
    for length in range(2, len(recent) // 2 + 1):
        lap = recent[-length - 1 :]
        if recent[-length:] == recent[-2 * length : -length] and all(a != b for a, b in pairwise(lap)):
            return (f"Control was going in a cycle: {' → '.join(lap)}.",)
    return ()


def conclude(
    state: State,
    branch: Branch,
    status: Status,
    text: str,
    output: Any,
    gaps: tuple[str, ...],
    stopped_by: str | None = None,
) -> Ended:
    """A completed answer claims the remaining work, except what is owed to another agent.

    The facts outrank the claim.
    """
    done: tuple[str, ...] = ()
    if status is Status.completed and not gaps:
        done, gaps = tuple(work for work in branch.remaining if work not in branch.owed), tuple(branch.owed)
    elif status is not Status.waiting:
        gaps += branch.remaining
    if status is Status.completed and gaps:
        status = Status.partial
    if status not in (Status.completed, Status.waiting) and not gaps:
        gaps = (f"{branch.hold.agent} ended {status}: {text}",)
    if not text.strip():
        text = json.encode(output).decode()
    beneath = None
    if branch.parent is None:
        if state.stale and status is not Status.waiting:
            gaps += tuple(f"{tool} did not run, for want of a fresh fact." for tool in state.stale)
            status = Status.stale if status in (Status.completed, Status.partial) and not stopped_by else status
        if state.doubted:
            gaps += tuple(map(doubt, doubted(state)))
            status, beneath = Status.unknown, status
            text += "" if branch.halt and not state.wrap_up else f" {unconfirmed(doubted(state))}"
    gaps = tuple(dict.fromkeys(gaps))
    return Ended(branch.hold.agent, status, text, output, gaps, stopped_by, done, beneath=beneath, branch=branch.id)


def doubted(state: State) -> list[Write]:
    return [write for write in state.writes.values() if write.key in state.doubted]


def describe(write: Write) -> str:
    return f"{write.tool}({json.encode(write.arguments).decode()[:500]})"


def doubt(write: Write) -> str:
    return f"Unknown whether this write happened: {describe(write)}, key {write.key}."


def unconfirmed(writes: list[Write]) -> str:
    return prompts.UNCONFIRMED.format(items="; ".join(dict.fromkeys(spoken(write.tool) for write in writes)))
