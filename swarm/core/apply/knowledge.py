"""Adding to what a branch knows: facts, and the transcript that other carry policies show."""

from typing import Any

from swarm.core.arguments import canonical
from swarm.core.state import Branch, State
from swarm_contracts import Fact


def source(fact: Fact) -> bytes:
    """Equal for facts that are readings of the same thing, or assertions under one name."""
    return canonical(fact.name, fact.scope if fact.observed else fact.kind)


def add_fact(state: State, branch: Branch, fact: Fact) -> None:
    """Append a fact. One that merely repeats an assertion is dropped, so it gains nothing by being repeated."""
    state.fact_count = max(state.fact_count, int(fact.id[1:]))
    key = source(fact) + b"!" * fact.failed
    before = branch.latest.get(key)
    if before is None or before.value != fact.value:
        state.established += 1
    elif not fact.observed and before.standing == fact.standing and fact.confidence >= before.confidence:
        hidden = branch.hold.seat.sees is not None and before.agent not in (fact.agent, *branch.hold.seat.sees)
        if not hidden:
            return
    branch.latest[key] = fact
    branch.facts.append(fact)


def assert_fact(state: State, branch: Branch, name: str, value: Any, agent: str) -> None:
    add_fact(state, branch, Fact(f"f{state.fact_count + 1}", name, value, "inferred", agent, state.now))


def tell(state: State, branch: Branch, author: str | None, line: str, *, private: bool = False) -> None:
    if state.roster.carry != "contract":
        branch.transcript.append((author, private, line))


def owe(branch: Branch, owed: dict[str, str]) -> None:
    """Add work that only counts as done once its agent has had control, or it is marked so."""
    branch.remaining += tuple(work for work in owed if work not in branch.remaining)
    branch.owed |= owed


def visit(state: State, branch: Branch, agent: str) -> None:
    """An agent gets control, and with it the work that was meant for it."""
    state.path.append(agent)
    if branch.owed:
        branch.owed = {work: owner for work, owner in branch.owed.items() if owner != agent}


def revise(state: State, branch: Branch) -> None:
    state.versions += 1
    branch.builds_on, branch.version = branch.version, state.versions
