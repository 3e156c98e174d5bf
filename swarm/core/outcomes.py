"""Naming the outcome of a branch or a run, with its gaps. The facts outrank what an agent claims."""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.core import prompts, wrap_up
from swarm.core.compose import spoken
from swarm.core.events import ROOT, Ended, Pending
from swarm.core.state import Branch, State, WriteEntry
from swarm.core.writes import describe
from swarm_contracts import Status


def conclude(
    state: State, branch: Branch, status: Status, text: str, *, output: Any = None, gaps: tuple[str, ...] = ()
) -> Ended:
    """A completed answer claims the remaining work, except what is owed to another agent."""
    agent = branch.hold.agent
    stopped_by = branch.halt.stopped_by if branch.halt else None
    done: tuple[str, ...] = ()
    if status is Status.completed and not gaps:
        done = tuple(work for work in branch.remaining if work not in branch.owed)
        gaps = tuple(branch.owed)
    elif status is not Status.waiting:
        gaps += branch.remaining
    if status is Status.completed and gaps:
        status = Status.partial
    if status not in (Status.completed, Status.waiting) and not gaps:
        gaps = (f"{agent} ended {status}: {text}",)
    if not text.strip():
        text = json.encode(output).decode()
    if branch.parent is None and branch.team.stale and status is not Status.waiting:
        gaps += tuple(f"{tool} did not run, for want of a fresh fact." for tool in branch.team.stale)
        if status in (Status.completed, Status.partial) and not stopped_by:
            status = Status.stale
    ended = Ended(agent, status, text, output, tuple(dict.fromkeys(gaps)), stopped_by, done, branch=branch.id)
    if branch is state.root and (doubted := state.doubted()):
        return _in_doubt(branch, ended, doubted)
    return ended


def _in_doubt(root: Branch, ended: Ended, doubted: list[WriteEntry]) -> Ended:
    text = ended.answer
    if not root.halt or wrap_up.words(root.team):  # an answer that the runtime composed says so already
        text += _unconfirmed(doubted)
    gaps = (*ended.gaps, *map(doubt, doubted))
    return replace(ended, status=Status.unknown, beneath=ended.status, answer=text, gaps=gaps)


def pause(state: State) -> Ended:
    """Nothing can move until a person decides."""
    pending = state.pending()
    assert pending, "no step is in flight, and no decision is awaited"
    gaps = (*map(_awaited, pending), *map(doubt, state.doubted()))
    return Ended(state.root.hold.agent, Status.waiting, prompts.AWAITING, gaps=gaps, paused=True, branch=ROOT)


def _awaited(pending: Pending) -> str:
    if pending.tool:
        return f"Waiting for approval {pending.id}: {pending.tool}({json.encode(pending.arguments).decode()})"
    return f"Waiting for decision {pending.id}: a choice between {prompts.names(pending.options)}"


def revised(state: State, before: Ended) -> Ended:
    """Replace the doubt about each settled write by what the person found."""
    was_doubted = [write for write in state.writes.values() if doubt(write) in before.gaps]
    settled = {doubt(write): write for write in was_doubted if write.state != "unknown"}
    missing = [write for write in settled.values() if write.state == "failed"]
    gaps = (*(gap for gap in before.gaps if gap not in settled), *(f"Did not happen: {describe(w)}." for w in missing))
    status = before.beneath or before.status
    if status is Status.completed and missing:
        status = Status.partial
    if state.doubted():
        return replace(before, gaps=gaps, beneath=status, done=(), at=0.0)
    text = prompts.UNFINISHED if missing else before.answer.replace(_unconfirmed(was_doubted), "")
    return replace(before, status=status, answer=text, gaps=gaps, beneath=None, done=(), at=0.0)


def doubt(write: WriteEntry) -> str:
    return f"Unknown whether this write happened: {describe(write)}, key {write.key}."


def _unconfirmed(writes: list[WriteEntry]) -> str:
    return " " + prompts.UNCONFIRMED.format(items="; ".join(dict.fromkeys(spoken(write.tool) for write in writes)))
