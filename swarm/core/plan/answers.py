"""Answering a call without running anything, and stopping when the budget says no."""

from swarm.core import prompts
from swarm.core.apply.slots import A_REPEAT
from swarm.core.arguments import BUILTINS, canonical
from swarm.core.events import Answer, Answered, Event, Halted
from swarm.core.plan.recall import recall
from swarm.core.state import Branch, Slot, State
from swarm_budgets import Ledger
from swarm_contracts import Status

_REFUNDABLE = ("tokens", "spend")


def answer(
    branch: Branch, slot: Slot, outcome: Answer, text: str, to: str | None = None, gaps: tuple[str, ...] = ()
) -> Answered:
    return Answered(branch.hold.agent, slot.index, slot.call.name, outcome, text, to, gaps, branch=branch.id)


def answer_again(
    state: State, branch: Branch, slot: Slot, outcome: Answer, text: str, gaps: tuple[str, ...] = ()
) -> Event | None:
    """Answer a call that is charged as a repeat if it brings nothing new."""
    repeat = outcome == "duplicate" or state.asked.get(canonical(slot.call.name, slot.arguments)) == state.established
    if repeat and state.ledger.short_of(A_REPEAT):
        return out_of(state, branch, state.ledger, "repeats")
    return Answered(branch.hold.agent, slot.index, slot.call.name, outcome, text, None, gaps, repeat, branch=branch.id)


def own_call(state: State, branch: Branch, slot: Slot) -> Event | None:
    """The answer to a call that is malformed, a note or a recall."""
    name, tools = slot.call.name, branch.hold.seat.tools
    if name not in BUILTINS and name not in tools:
        return answer(branch, slot, "invalid", prompts.NO_TOOL.format(tool=name[:100], tools=prompts.names(tools)))
    if slot.problem:
        return answer(branch, slot, "invalid", prompts.BAD_ARGUMENTS.format(problem=slot.problem))
    if name == "note":
        return answer_again(state, branch, slot, "ok", prompts.NOTED)
    if name == "recall":
        return answer_again(state, branch, slot, "ok", recall(state, branch, slot.typed))
    return None


def out_of(state: State, branch: Branch, ledger: Ledger, limit: str) -> Halted | None:
    """Halt the branch, unless a step in flight may yet give back part of what it holds."""
    for step in state.open.values():
        held = getattr(step, "reserved", None)
        nested = hasattr(step, "tool") and state.roster.card(step.agent, step.tool).team is not None
        if held and getattr(held, limit) and (nested or limit in _REFUNDABLE):
            return None
    amount = getattr(ledger.cap, limit)
    reason = f"the limit of ${amount}" if limit == "spend" else f"the limit of {amount:,} {limit}"
    whose = "" if ledger is state.ledger else f" for {branch.hold.agent}"
    return Halted(Status.partial, f"Stopped at {reason}{whose}.", limit, branch=branch.id)


def known_as(name: str, names: tuple[str, ...]) -> str:
    """The name that a model means, whatever its letter case."""
    return name if name in names else next((n for n in names if n.casefold() == name.strip().casefold()), name)
