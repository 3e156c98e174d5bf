"""Allowances on writes. An engine reserves a write in them just before it is sent; here is what it owes them back.

A write that is known not to have happened, or was undone, gives its part back in a step of its own, since that may be
found out long after, by a read-back or a person. One that is unknown stays counted.
"""

from swarm.core.events import ROOT, CodeFinished, CodeStarted
from swarm.core.state.state import State
from swarm_budgets import Allowance


def covering(state: State, tool: str, effect: str | None) -> list[Allowance]:
    """In one order for all runs, so that no two wait for each other."""
    found = (each for each in state.allowances if each.on is not None and each.on in (tool, effect))
    return sorted(found, key=lambda each: (each.name, each.per or ""))


def plan(state: State) -> CodeStarted | None:
    """A run that is cut off starts nothing more, so its parts stay counted until it is taken up again."""
    halt = state.root.halt
    if (halt and halt.cut == "all" and not state.closed) or state.giving_back:
        return None
    return CodeStarted(state.steps + 1, state.root.hold.agent, "give_back", branch=ROOT)


def is_owed(state: State, key: str | None) -> bool:
    return key in state.to_give_back or key in state.giving_back


# Applying.


def began(state: State) -> None:
    state.giving_back, state.to_give_back = state.to_give_back, []


def ended(state: State, event: CodeFinished) -> None:
    """If the store cannot be reached, they stay counted."""
    if event.verdict == "lost":
        state.to_give_back += state.giving_back
    state.giving_back = []
