"""Recording what a call adds to the contract: constraints, facts and work."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.contract import constraints, facts, work
from swarm.core.control import intake, screening
from swarm.core.events import Noted
from swarm.core.model import intake_replies, model_calls
from swarm.core.state.builtin_calls import Assertion, read_notes
from swarm.core.state.state import Branch, State
from swarm_contracts import Fact, Status
from swarm_contracts.compact import quoted
from swarm_contracts.facts import Kind

_KINDS: dict[str | None, Kind] = {"assumption": "assumption", "ruled_out": "ruled_out", "artifact": "artifact"}
_UNSTATED_CONFIDENCE = 0.5


def plan(state: State, branch: Branch) -> Noted:
    if branch.hold.heard:
        inquiry, reply = branch.hold.heard
        given = reply.calls[0].arguments if len(reply.calls) == 1 and reply.stop == "end" else None
        if inquiry.job == "read" and isinstance(given, dict) and given.keys() == {"constraints"}:  # a script's `note`
            return read(state, branch, given, None)
        return intake_replies.noted(state, branch, inquiry, reply)
    if branch.team.screening:
        return read(state, branch, branch.team.screening.notes[0], None)
    slot = branch.batch.unnoted[0]
    return read(state, branch, slot.arguments, slot.index)


def read(state: State, branch: Branch, arguments: dict[str, Any], call: int | None) -> Noted:
    """`call` is None for what intake found."""
    given = read_notes(arguments)
    problems = given.problems
    is_code = call is None or branch.is_codes(call)
    done: Sequence[str] = ()
    if given.all_done:
        done = branch.remaining
    elif given.done:
        done = work.in_words(branch, given.done, problems)
    # The rule that cannot be read may be the one that was to take a lifted rule's place.
    lifted = constraints.lifts(state, branch, () if given.unreadable else given.lift, problems, is_code=is_code)
    stated, restated = constraints.stated(state, branch, given.constraints, lifted, problems)
    if is_code and call is not None:
        stated = tuple(replace(rule, by="code") for rule in stated)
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
    if branch.hold.heard:
        intake.recorded(state, branch, event)
        return
    constraints.record(state, branch, event)
    if event.call is None:
        _noted_by_intake(state, branch, event)
    else:
        _noted_by_call(branch, event.call, event)
    for fact in event.facts:
        facts.add(state, branch, fact)
    work.mark_done(branch, event.done)
    work.add(branch, event.remaining)
    if event.constraints or event.lifted or event.done:
        state.established += 1


def _noted_by_intake(state: State, branch: Branch, event: Noted) -> None:
    pending = branch.team.screening
    assert pending
    if pending.notes:
        del pending.notes[0]
    else:
        pending.unread = []
        model_calls.backs_off(branch.hold)
    if event.unreadable and not state.old.goes_on_without_unreadable_rules:
        branch.fail(Status.failed, screening.UNREADABLE)
        pending.unread[:0] = pending.being_noted
        pending.being_noted = []
    branch.team.end_screening_if_done()
    if event.constraints or event.lifted:  # the request kept from the last turn shows other rules
        branch.hold.outdate()


def _noted_by_call(branch: Branch, call: int, event: Noted) -> None:
    batch = branch.batch
    slot = batch.slots[call]
    batch.unnoted.remove(slot)
    if not event.unreadable:
        slot.notice = " ".join(event.problems)
        slot.recorded = _what_was_recorded(event) if slot.call.name == "note" else ""
        return
    batch.unreadable = True
    slot.problem = slot.problem or " ".join(event.problems)
    batch.dequeue(slot)
    batch.immediate.append(slot)
    batch.immediate.sort(key=lambda each: each.index)


def _what_was_recorded(event: Noted) -> str:
    items = [prompts.LIFTED.format(text=quoted(text)) for text, _ in event.lifted]
    for rule in event.constraints:
        if not event.problems:  # or else they say what holds
            standing = prompts.ENFORCED if rule.is_enforced or rule.awaits_value else prompts.NOT_ENFORCED
            items.append(standing.format(text=quoted(rule.text)))
    if event.constraints and event.problems:
        items.append(prompts.RULES_WITH_PROBLEMS)
    if event.facts:
        items.append(prompts.SOME_FACTS.format(count=len(event.facts)))
    if count := len(event.remaining) + len(event.done):
        items.append(prompts.SOME_WORK.format(count=count))
    return prompts.RECORDED.format(items="; ".join(items)) if items else ""
