"""After a run has ended: undoing its writes, and revising its outcome once a person has settled one."""

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.compose import spoken
from swarm.core.events import ROOT, Ended, Event, ToolStarted
from swarm.core.plan.closing import describe, doubt, doubted, unconfirmed
from swarm.core.state import State
from swarm_contracts import Status


def next_event(state: State) -> Event | None:
    assert state.closed
    if state.open:
        return None
    if state.undoing is None:
        return _revised(state, state.closed)
    standing = [write for key in reversed(state.confirmed) if (write := state.writes[key]).state == "confirmed"]
    for write in standing:
        if write.key not in state.undoing and state.roster.card(write.agent, write.tool).undoes:
            return ToolStarted(
                state.steps + 1, write.agent, write.tool, write.arguments, key=write.key, mode="undo", branch=ROOT
            )
    gaps = [f"Not undone: {describe(write)}: {state.undoing.get(write.key) or 'it has no undo'}." for write in standing]
    gaps += map(doubt, doubted(state))
    undone = [spoken(write.tool) for key in reversed(state.confirmed) if (write := state.writes[key]).state == "undone"]
    text = prompts.UNDONE.format(items="; ".join(undone)) if undone else prompts.NOTHING_UNDONE
    status = Status.unknown if state.doubted else Status.partial if gaps else Status.cancelled
    return Ended(state.closed.agent, status, text, gaps=tuple(gaps), branch=ROOT)


def _revised(state: State, before: Ended) -> Ended:
    """Replace the doubt about each settled write by what the person found."""
    was_doubted = [write for write in state.writes.values() if doubt(write) in before.gaps]
    settled = {doubt(write): write for write in was_doubted if write.state != "unknown"}
    missing = [write for write in settled.values() if write.state == "failed"]
    gaps = (*(gap for gap in before.gaps if gap not in settled), *(f"Did not happen: {describe(w)}." for w in missing))
    status = before.beneath or before.status
    status = Status.partial if status is Status.completed and missing else status
    if state.doubted:
        return replace(before, gaps=gaps, beneath=status, done=(), at=0.0)
    text = prompts.UNFINISHED if missing else before.answer.replace(f" {unconfirmed(was_doubted)}", "")
    return replace(before, status=status, answer=text, gaps=gaps, beneath=None, done=(), at=0.0)
