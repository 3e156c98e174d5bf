"""What was attempted and not done. Each is a gap of the run, whatever an agent claims, until something takes its place.

A write's place is taken by a later one of the same effect and subject: a smaller refund after one that was blocked, or
the same refund to another card. Honouring an outright ban leaves nothing undone.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from swarm.core.contract import enforcing, subjects
from swarm.core.events import Ended, LeftUndone
from swarm.core.remote_wire import PeerWrite, Undone
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State, TeamState, Unmade
from swarm.core.writes.identity import names_an_id
from swarm_contracts import Status
from swarm_contracts.blocking import Breach, ban
from swarm_contracts.compact import quoted
from swarm_contracts.sameness import is_same

_NEARLY = 0.9
_WHY = {
    "blocked": "a rule blocked it",
    "denied": "it was not approved",
    "failed": "it failed",
    "invalid": "its arguments were not valid",
    "refused": "it was refused",
    "early": "it was sent back to wait for a look-up, and not asked for again",
    "skipped": "it was held back, and not asked for again",
    "unknown": "it may repeat a write whose outcome is unknown. Give the tool a key= that tells its writes apart",
    "undecided": (
        "it may or may not repeat an earlier write. Give the tool a key= that says which calls are the same, "
        "or repeatable=True"
    ),
    "duplicate": "an earlier turn made a write with the same key, and other arguments",
}


def gaps(state: State, team: TeamState) -> tuple[str, ...]:
    """A team answers for its own, and for those of the teams that it has called."""
    if state.roster.old.has_few_gaps:
        return tuple(each.gap for each in state.unmade if each.outcome == "undecided" and team is state.team)
    return tuple(each.gap for each in state.unmade if each.team[: len(team.place)] == team.place)


def left_open(state: State) -> tuple[LeftUndone, ...]:
    """A turn that ends with a question names no gaps, so the next one answers for its writes."""
    if not (state.closed and state.closed.status is Status.waiting):
        return ()
    writes = (each for each in state.unmade if each.outcome not in ("", "undecided"))
    return tuple(LeftUndone(each.gap, each.kind, each.subject) for each in writes)


# Applying.


def inherit(state: State, undone: Iterable[LeftUndone]) -> None:
    state.unmade += (Unmade(each.gap, (), each.kind, each.subject, "failed") for each in undone)


def not_held(state: State, branch: Branch, name: str) -> None:
    """The holder called a tool that it lacks. If that is another agent's write, or nearly, it meant to write."""
    writes = {tool: card.effect for tool, card in subjects.tools(branch.team.roster) if card.effect}
    for tool in get_close_matches(name, writes, n=1, cutoff=_NEARLY):
        if not any(ban(rule, tool, writes[tool]) for rule in state.constraints):
            gap = f"Not done: {tool}, since {branch.hold.agent} called {quoted(name)}, which it does not have."
            state.unmade.append(Unmade(gap, branch.team.place, writes[tool], outcome="invalid"))


def not_made(state: State, branch: Branch, slot: ToolSlot, outcome: str) -> Breach | None:
    """A tool that declares nothing may be a look-up, so its failure is no gap. Being kept from running is.

    For a write that was blocked, it returns the first breach that the rules find.
    """
    tool = slot.call.name
    card = branch.hold.seat.tools[tool]
    if outcome not in _WHY or not (card.effect or (card.may_write and outcome in ("blocked", "unknown"))):
        return None
    why = _WHY[outcome]
    at_fault = first = None
    if outcome == "blocked":
        first = enforcing.judge(state, branch, slot, card).blocked
        found = enforcing.outright(state, branch, tool, card) or first
        if found and found.cause == "forbidden":
            return first
        if found:
            why, at_fault = f"the rule {quoted(found.rule.text)} blocked it", found.rule.argument
    subject = None if outcome == "invalid" else _subject(card, slot.values, at_fault)
    gap = f"Not done: {tool}, since {why}."
    kind = card.effect or tool
    state.unmade.append(Unmade(gap, branch.team.place, kind, subject, outcome, slot.arguments, branch.batch, tool))
    return first


def _subject(card: ToolCard, values: dict[str, Any], at_fault: str | None) -> tuple[str, Any] | None:
    """Tools name what they act on first: the first argument that is an id or one word, unless a rule is about that."""
    for name in card.arguments:
        value = values.get(name)
        if value is not None and name != at_fault and (names_an_id(name) or _is_one_word(value)):
            return name, value
    return None


def _is_one_word(value: object) -> bool:
    return isinstance(value, str) and len(value.split()) == 1


def made(state: State, branch: Branch, slot: ToolSlot, *, is_new: bool = True) -> None:
    """A call has done what it was for. If an earlier write had done that, it makes up for no write that was stopped."""
    if not state.unmade:
        return
    card = branch.hold.seat.tools[slot.call.name]
    kind = card.effect or slot.call.name
    lasting: tuple[str, ...] = ("undecided",) if is_new else ("undecided", "blocked", "denied", "failed")
    if not (is_new or state.roster.old.takes_a_duplicate_for_a_refused_write):
        lasting += ("refused",)
    state.unmade = [
        each for each in state.unmade if each.outcome in lasting or each.kind != kind or _is_another(each, branch, slot)
    ]
    taken_up(state, branch)


def _is_another(unmade: Unmade, branch: Branch, slot: ToolSlot) -> bool:
    """Where no subject tells, two calls of one reply are two jobs: the second was composed before the first failed."""
    if unmade.tool not in (None, slot.call.name) and unmade.arguments == slot.arguments:  # as unlock is to lock
        return True
    if unmade.subject is None:
        return unmade.batch is branch.batch and unmade.arguments != slot.arguments
    return _has_another_subject(unmade, slot.values)


def _has_another_subject(unmade: Unmade, values: dict[str, Any]) -> bool:
    if unmade.subject is None:
        return False
    name, value = unmade.subject
    return not is_same(values.get(name, value), value)


def left_by_peer(state: State, branch: Branch, undone: Iterable[Undone]) -> None:
    """A remote peer has handed control on. One that answers names its gaps itself."""
    state.unmade += (Unmade(each.gap, branch.team.place, each.effect, outcome="failed") for each in undone)


def made_by_peer(state: State, write: PeerWrite) -> None:
    state.unmade = [
        each
        for each in state.unmade
        if each.outcome == "undecided" or each.kind != write.effect or _has_another_subject(each, write.arguments)
    ]


def team_ended(state: State, caller: Branch, tool: str, outcome: Ended) -> None:
    """Its own gaps of this kind are the run's already."""
    kind = f"team {tool}"
    state.unmade = [each for each in state.unmade if (each.kind, each.team) != (kind, caller.team.place)]
    if outcome.status not in (Status.completed, Status.waiting):
        state.unmade.append(
            Unmade(f"Not done: {tool}, since that team ended {outcome.status}.", caller.team.place, kind)
        )


def handed_back(state: State, branch: Branch, agent: str) -> None:
    gap = f"Not done: the part of {agent}, which failed. Nothing was done in its place."
    state.unmade.append(Unmade(gap, branch.team.place, f"branch {branch.id}"))


def taken_up(state: State, branch: Branch) -> None:
    """The agent that control came back to has found another way: a tool, or another agent."""
    if state.unmade:
        state.unmade = [each for each in state.unmade if each.kind != f"branch {branch.id}"]
