"""After a run has ended: undoing its writes, last first."""

from swarm.core import prompts
from swarm.core.contract import facts
from swarm.core.control import outcomes
from swarm.core.events import ROOT, Ended, Event, ToolFinished, ToolStarted, UndoAsked
from swarm.core.state.state import State
from swarm.core.writes import writes
from swarm.core.writes.writes import News
from swarm_contracts import Status


def plan(state: State) -> Event | None:
    assert state.closed
    if state.open:
        return None
    if state.undoing is None:  # a person has settled a write
        return outcomes.revised(state, state.closed)
    last_first = [write for write in reversed(state.confirmed.values()) if not write.calls_a_team]
    standing = [write for write in last_first if write.state == "confirmed"]
    for write in standing:
        if write.key not in state.undoing and writes.card_of(state, write).undoes:
            return ToolStarted(
                state.steps + 1, write.agent, write.tool, write.arguments, key=write.key, mode="undo", branch=ROOT
            )
    gaps = [f"Not undone: {writes.describe(w)}: {state.undoing.get(w.key) or 'it has no undo'}." for w in standing]
    gaps += map(outcomes.doubt, state.doubted())
    status = Status.cancelled
    if state.doubted():
        status = Status.unknown
    elif gaps:
        status = Status.partial
    text = state.roster.says("nothing_undone")
    if undone := [state.roster.in_words(write.tool) for write in last_first if write.state == "undone"]:
        text = state.roster.says("undone", items="; ".join(undone))
    return Ended(state.closed.agent, status, text, gaps=tuple(gaps), branch=ROOT)


# Applying.


def asked(state: State, event: UndoAsked) -> None:
    state.undoing = {}
    state.revise()


def finished(state: State, step: ToolStarted, event: ToolFinished) -> None:
    write = state.writes[step.key or ""]
    assert state.undoing is not None
    state.undoing[write.key] = event.error
    if event.outcome == "ok":
        writes.learn(state, write, News.UNDONE)
        facts.observe(state, state.root, step, writes.card_of(state, write), prompts.WAS_UNDONE, failed=True)
    elif event.outcome == "unknown":
        writes.learn(state, write, News.NO_ANSWER)
