"""Naming the outcome of a branch or a run, with its gaps. The facts outrank what an agent claims."""

from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.contract import changes
from swarm.core.events import ROOT, Ended, Pending
from swarm.core.model import wrap_up
from swarm.core.roster import Roster
from swarm.core.state.state import Branch, State, WriteEntry
from swarm.core.writes import awaiting, unmade
from swarm.core.writes.writes import UNDECLARED, describe
from swarm_contracts import Status


def conclude(
    state: State,
    branch: Branch,
    status: Status,
    text: str,
    *,
    output: Any = None,
    gaps: tuple[str, ...] = (),
    closes_work: bool = True,
) -> Ended:
    """A call of `finish` that completes closes the remaining work, except what is owed to another agent."""
    agent = branch.hold.agent
    stopped_by = branch.halt.stopped_by if branch.halt else None
    done: tuple[str, ...] = ()
    if status is Status.completed and closes_work and not gaps:
        done = tuple(work for work in branch.remaining if work not in branch.owed)
        gaps = tuple(branch.owed)
    elif status is not Status.waiting:
        gaps += branch.remaining
    if branch.parent is None and state.unmade and status is not Status.waiting:
        gaps += unmade.gaps(state, branch.team)
    if branch is state.root and (state.user_state.clashes or state.breaches):
        gaps += changes.gaps(state) + tuple(breach for breaches in state.breaches.values() for breach in breaches)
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
    if branch.parent is None and (doubted := branch.team.doubted()):  # its caller is not told the writes' arguments
        return replace(_in_doubt(branch, ended, doubted), gaps=ended.gaps, doubts={})
    return ended


def broken(state: State, reason: str) -> Ended:
    """The outcome of a run that cannot even wind down. It asks as little of the state as it can."""
    unsure = [write.tool for write in state.writes.values() if write.doubted or write.state == "submitted"]
    gaps = (reason, *(f"Unknown whether this write happened: {tool}." for tool in unsure))
    status = Status.unknown if unsure else Status.failed
    return Ended(state.root.hold.agent, status, state.roster.says("unfinished"), gaps=gaps, branch=ROOT)


def _in_doubt(root: Branch, ended: Ended, doubted: list[WriteEntry]) -> Ended:
    caveat = _unconfirmed(root.team.roster, doubted)
    text = ended.answer
    if not root.halt or wrap_up.words(root.team):  # an answer that the runtime composed says so already
        text += caveat
    named = doubts(doubted)
    ended = replace(ended, answer=text, gaps=(*ended.gaps, *named.values()), doubts=named, caveat=caveat)
    return replace(ended, status=Status.unknown, beneath=ended.status)


def pause(state: State) -> Ended:
    """Nothing can move until a person decides."""
    pending = state.pending()
    assert pending or state.lapsed, "no step is in flight, and no decision is awaited"
    awaited = [*map(_awaited, pending)] or ["Waiting for the team that called this one to ask again."]
    gaps = (*awaited, *map(doubt, state.doubted()))
    ended = Ended(
        state.root.hold.agent, Status.waiting, state.roster.says("awaiting"), gaps=gaps, paused=True, branch=ROOT
    )
    if state.doubted():
        return ended
    return replace(ended, expires_at=awaiting.last_expiry(pending))


def _awaited(pending: Pending) -> str:
    if pending.tool:
        call = f"{pending.tool}({json.encode(pending.arguments).decode()})"
        if pending.payload is not None:
            call += f" for {json.encode(pending.payload).decode()}"
        if pending.derived:
            call += f", which comes to {json.encode(pending.derived).decode()}"
        for argument, origin in pending.sources.items():
            call += f", with {argument} from {origin}"
        if pending.constraints:
            call += f", because of {prompts.quotes(pending.constraints)}"
        if pending.elsewhere:
            call += f", at the server of {pending.agent}"
        return f"Waiting for approval {pending.id}: {call}"
    return f"Waiting for decision {pending.id}: a choice between {prompts.names(pending.options)}"


def revised(state: State, before: Ended) -> Ended:
    """Replace the doubt about each settled write by what the person found."""
    was_doubted = [state.writes[key] for key in state.named_doubts]
    settled = {state.named_doubts[write.key]: write for write in was_doubted if write.state != "unknown"}
    missing = [write for write in settled.values() if write.state == "failed"]
    kept = (gap for gap in before.gaps if gap not in settled)
    gaps = tuple(dict.fromkeys((*kept, *(f"Did not happen: {describe(write)}." for write in missing))))
    status = before.beneath or before.status
    if status is Status.completed and missing:
        status = Status.partial
    if state.doubted():
        return replace(before, gaps=gaps, beneath=status, done=(), at=0.0)
    text = before.answer.replace(before.caveat or _unconfirmed(state.roster, was_doubted), "")
    if missing:
        text = state.roster.says("unfinished")
    return replace(before, status=status, answer=text, gaps=gaps, beneath=None, doubts={}, caveat="", done=(), at=0.0)


def doubts(writes: list[WriteEntry]) -> dict[str, str]:
    return {write.key: doubt(write) for write in writes}


def doubt(write: WriteEntry) -> str:
    gap = f"Unknown whether this write happened: {describe(write)}, key {write.key}."
    if write.identity.startswith(UNDECLARED):
        gap += " If that tool only reads, declare it with @tool(read_only=True), and otherwise with effect=."
    return gap


def _unconfirmed(roster: Roster, writes: list[WriteEntry]) -> str:
    return " " + roster.says(
        "unconfirmed", items="; ".join(dict.fromkeys(roster.in_words(write.tool) for write in writes))
    )
