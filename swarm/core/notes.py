"""Recording what a call adds to the contract: constraints, facts and work."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarm.core import constraints, facts, screening, work
from swarm.core.arguments import Assertion, read_notes
from swarm.core.events import Noted
from swarm.core.state import Branch, State
from swarm_contracts import Fact
from swarm_contracts.facts import Kind

_KINDS: dict[str | None, Kind] = {"assumption": "assumption", "ruled_out": "ruled_out", "artifact": "artifact"}
_UNSTATED_CONFIDENCE = 0.5


def plan(state: State, branch: Branch) -> Noted:
    if branch.team.screening:
        return read(state, branch, branch.team.screening.notes[0], None)
    slot = branch.batch.unnoted[0]
    return read(state, branch, slot.arguments, slot.index)


def read(state: State, branch: Branch, arguments: dict[str, Any], call: int | None) -> Noted:
    """`call` is None for what intake found."""
    given = read_notes(arguments)
    problems = given.problems
    done: Sequence[str] = ()
    if given.all_done:
        done = branch.remaining
    elif given.done:
        done = work.in_words(branch, given.done, problems)
    # The rule that cannot be read may be the one that was to take a lifted rule's place.
    lifted = constraints.lifts(state, branch, () if given.unreadable else given.lift, problems)
    stated, restated = constraints.stated(state, branch, given.constraints, lifted, problems)
    return Noted(
        branch.hold.agent,
        call,
        constraints=stated,
        lifted=lifted,
        facts=tuple(_facts(state, branch.hold.agent, given.facts)),
        remaining=tuple(work.newly_listed(branch, given.remaining, done)),
        done=tuple(work.newly_done(branch, done)),
        problems=tuple(problems),
        unreadable=given.unreadable,
        restated=restated,
        branch=branch.id,
    )


def _facts(state: State, agent: str, assertions: Sequence[Assertion]) -> Iterator[Fact]:
    for number, item in enumerate(assertions, state.fact_count + 1):
        confidence = item.confidence
        if confidence is None or not 0 <= confidence <= 100:
            confidence = _UNSTATED_CONFIDENCE
        elif confidence > 1:  # a percentage
            confidence /= 100
        yield Fact(f"f{number}", item.name, item.value, _KINDS.get(item.kind, "inferred"), agent, state.now, confidence)


# Applying.


def noted(state: State, branch: Branch, event: Noted) -> None:
    constraints.record(state, branch, event)
    if event.call is None:
        _noted_by_intake(state, branch, event)
    else:
        _noted_by_call(branch, event.call, event)
    for fact in event.facts:
        facts.add(state, branch, fact)
    work.mark_done(branch, event.done)
    branch.remaining += event.remaining
    if event.constraints or event.lifted or event.done:
        state.established += 1


def _noted_by_intake(state: State, branch: Branch, event: Noted) -> None:
    pending = branch.team.screening
    assert pending
    del pending.notes[0]
    if event.unreadable and state.start.format > 1:  # in format 1 the run went on without that rule
        branch.failure = screening.UNREADABLE
        pending.unread[:0] = pending.being_noted
        pending.being_noted = []
    branch.team.end_screening_if_done()
    if event.constraints or event.lifted:  # the request kept from the last turn shows other rules
        branch.hold.must_brief = "control"


def _noted_by_call(branch: Branch, call: int, event: Noted) -> None:
    batch = branch.batch
    slot = batch.slots[call]
    batch.unnoted.remove(slot)
    if not event.unreadable:
        slot.notice = " ".join(event.problems)
        return
    batch.unreadable = True
    slot.problem = slot.problem or " ".join(event.problems)
    batch.dequeue(slot)
    batch.immediate.append(slot)
    batch.immediate.sort(key=lambda each: each.index)
