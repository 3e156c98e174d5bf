"""Keeping claims apart from evidence, and finding where a call's values came from."""

from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State
from swarm_contracts import Constraint, Fact
from swarm_contracts.blocking import covers
from swarm_contracts.sources import origin
from swarm_contracts.values import at_path


def origin_of(state: State, branch: Branch, rule: Constraint, value: object) -> str | None:
    """A nested team's request is an agent's words, so only the run's own messages are the user's."""
    return origin(value, rule.source, state.team.messages, _results(state, branch, rule))


def origins(state: State, branch: Branch, slot: ToolSlot, card: ToolCard) -> dict[str, str]:
    """For each argument that a rule wants from a source, where its values came from."""
    found = {}
    for rule in state.rules_for(branch):
        if rule.source and rule.argument and covers(rule, slot.call.name, card.effect):
            values = at_path(slot.values, rule.argument) or ()
            each = (origin_of(state, branch, rule, value) or "no source" for value in values)
            found[rule.argument] = "; ".join(dict.fromkeys(each))
    return found


def _results(state: State, branch: Branch, rule: Constraint) -> list[Fact]:
    """Newest first, seen by the holder or not: its own, its callers', and those of teams that have ended."""
    tools = {source.partition(".")[0] for source in rule.source}
    callers = (call.caller for call in branch.team.calls())
    ended = (team.root for team in state.teams.values() if team.root.outcome)
    found = (fact for each in (branch, *callers, *ended) for fact in each.facts if fact.name in tools)
    return sorted(found, key=lambda fact: fact.number, reverse=True)
