"""`@tool(requires=)`: a call runs only on a result of another tool that is young enough, or still the same."""

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.calls import answer
from swarm.core.contract import facts
from swarm.core.events import Answered, ToolFinished, ToolStarted
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State
from swarm_budgets import Spent
from swarm_contracts import Fact
from swarm_contracts.facts import newest_reading, reading_of

_SHOWN_CHARS = 4_000


def missing(branch: Branch, slot: ToolSlot, card: ToolCard) -> Answered | None:
    """The refusal of a call that needs a result which nobody has read."""
    for need in card.requires:
        if newest_reading(facts.newest_first(branch), need.name, slot.arguments, need.about) is None:
            return answer(branch, slot, "stale", prompts.READ_FIRST.format(tool=need.name))
    return None


def plan_refresh(state: State, branch: Branch, slot: ToolSlot, card: ToolCard) -> ToolStarted | Answered | None:
    """Read a result that is too old once more, as the agent that read it first."""
    for need in card.requires:
        fact = newest_reading(facts.newest_first(branch), need.name, slot.arguments, need.about)
        if fact is None or need.name in slot.refreshed:
            continue
        if state.now - fact.at <= need.seconds and not _is_spoiled(state, branch, fact):
            continue
        reader = branch.team.roster.seats.get(fact.agent)
        read = reader.tools.get(fact.name) if reader else None
        # The runtime gets no approval for a read of its own, and sets no team to work.
        if read is None or read.approval or read.team:
            return answer(branch, slot, "stale", prompts.NOT_REFRESHED.format(tool=need.name))
        return ToolStarted(
            step=state.steps + 1,
            agent=fact.agent,
            tool=fact.name,
            arguments=fact.scope or {},
            call=slot.index,
            mode="refresh",
            reserved=Spent(spend=read.cost),
            branch=branch.id,
        )
    return None


def _is_spoiled(state: State, branch: Branch, fact: Fact) -> bool:
    """Whether a write that required such a result has been made since, on any branch or in an earlier turn."""
    if state.roster.old.keeps_reads_fresh:
        return False
    if fact.at <= state.spoiled.get(fact.name, -1):
        return True
    later = (each for each in branch.older if each.effect and each.number > fact.number)
    return any(_requires(branch.team.roster.card(each.agent, each.name), fact.name) for each in later)


def _requires(card: ToolCard, tool: str) -> bool:
    return any(need.name == tool for need in card.requires)


def must_wait(state: State, card: ToolCard) -> bool:
    """While another write that rests on the same reads is in flight, nobody knows what they would give."""
    for step in state.open.values():
        if isinstance(step, ToolStarted) and step.key and step.mode == "run" and not state.roster.old.keeps_reads_fresh:
            other = state.team_on(step.branch).roster.card(step.agent, step.tool)
            if any(_requires(other, need.name) for need in card.requires):
                return True
    return False


# Applying.


def spoil(state: State, card: ToolCard) -> None:
    """A write has been made, so what it required is read again before the next that does."""
    names = [need.name for need in card.requires]
    state.spoiled |= dict.fromkeys(names, state.now)
    for branch in state.live.values():
        for slot in branch.hold.batch.tools if branch.hold.batch else ():
            slot.refreshed = tuple(name for name in slot.refreshed if name not in names)


def refreshed(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    slot.refreshed += (step.tool,)
    if event.outcome != "ok":
        slot.stale = prompts.NOT_REFRESHED.format(tool=step.tool)
        return
    before = facts.latest(branch, step.tool, reading_of(step.tool, step.arguments), step.arguments)
    assert before
    fact = facts.observe(state, branch, step, branch.team.roster.card(step.agent, step.tool), event.value, failed=False)
    if fact.version != before.version:
        value = prompts.WITHHELD
        if branch.hold.may_see(fact.agent, fact.private):
            value = render.as_text(fact.value)[:_SHOWN_CHARS]
        slot.stale = prompts.CHANGED.format(tool=step.tool, value=value)
