"""What looks wrong in a run."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from swarm.core import events as ev
from swarm.explain.changes import call_text, short
from swarm.explain.story import Story
from swarm_contracts.compact import unpacked

_EACH = 5  # findings of one kind


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str


def findings(story: Story) -> list[Finding]:
    """Hand-backs, cycles, bounces, repeats, refused routes, blocked tools, needless questions, the costliest hop."""
    kinds = {
        "hand-back": _hand_backs, "cycle": _cycles, "bounce": _bounces, "repeated work": _repeats,
        "refused route": _refusals,
        "blocked tool": _blocks, "asked again": _questions, "overrun": _overruns, "costliest hop": _costliest,
    }  # fmt: skip
    return [
        Finding(kind, text + (f" ({count} times)" if count > 1 else ""))
        for kind, find in kinds.items()
        for text, count in Counter(find(story)).most_common(_EACH)
    ]


def _hand_backs(story: Story) -> Iterator[str]:
    for stay in story.stays:
        if stay.how == "recovery":
            yield f"{stay.sender} failed, and control went back to {stay.label}: {short(stay.reason)}"


def _cycles(story: Story) -> Iterator[str]:
    trails: dict[str, list[str]] = {}
    for stay in story.stays:
        trail = trails.setdefault(stay.branch, [])
        if stay.label not in trail:
            trail.append(stay.label)
        elif stay.how in ("transfer", "recovery"):
            at = trail.index(stay.label)
            if stay.how == "transfer":
                yield " → ".join([*trail[at:], stay.label])
            del trail[at + 1 :]


def _bounces(story: Story) -> Iterator[str]:
    for stay in story.stays:
        middle = stay.cause
        if middle and middle.cause and stay.how == middle.how == "transfer" and middle.cause.agent == stay.agent:
            learned = any(change.mark in "+✓" and change.kind != "remaining" for change in middle.changes)
            if stay.repeat or not learned:
                yield f"{middle.label} sent control straight back to {stay.label} with nothing learned"


def _repeats(story: Story) -> Iterator[str]:
    for event in story.trace:
        if isinstance(event, ev.ToolStarted) and event.repeat:
            yield f"{event.agent} called {call_text(event.tool, event.arguments)} again"
        elif isinstance(event, ev.Answered) and event.outcome == "duplicate":
            yield f"{event.agent} asked again for the write {event.tool}, which did not run again"


def _refusals(story: Story) -> Iterator[str]:
    refused = (each for each in story.trace.of(ev.Answered) if each.outcome == "refused" and each.to)
    return (f"{each.agent} → {each.to}. {short(each.text)}" for each in refused)


def _blocks(story: Story) -> Iterator[str]:
    steps = {step.step: step for step in story.trace.of(ev.ToolStarted)}
    for event in story.trace:
        if isinstance(event, ev.Answered) and event.outcome == "blocked":
            yield f"{event.agent} tried {event.tool}. {event.text}"
        elif isinstance(event, ev.ToolFinished) and event.outcome == "blocked":  # while it waited to be sent
            yield f"{steps[event.step].agent} tried {steps[event.step].tool}. {event.error}"


def _overruns(story: Story) -> Iterator[str]:
    if over := sum(event.overrun for event in story.trace.of(ev.ModelFinished)):
        yield f"the provider reported {over:,} tokens more than were reserved"
    if overspent := sum(event.overspent for event in story.trace.of(ev.ModelFinished)):
        yield f"the provider billed ${overspent:f} more than was reserved"


def _questions(story: Story) -> Iterator[str]:
    """A question to the user that names a field whose value the contract holds. It goes by words, so it is a hint."""
    asked = " ".join(re.findall(r"[^.!?\n]*[?？]", story.result.answer[-4_000:]))
    if story.result.status == "waiting" and not story.result.pending:
        asked = story.result.answer
    words = _words(asked)
    known: dict[str, tuple[Any, str]] = {}
    for fact in story.result.contract.facts if asked else ():
        if not fact.failed and fact.standing is None:
            fields = unpacked(fact.value) if fact.observed else {fact.name: fact.value}
            for name, value in ((fact.scope or {}) | (fields if isinstance(fields, dict) else {})).items():
                known[name] = value, fact.id
    for name, (value, source) in known.items():
        if len(name) > 2 and _words(name) in words and value not in (None, "") and str(value) not in asked:
            yield f"the user was asked for {name}, but fact {source} has it: {short(str(value), 60)}"


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^_\W]+", text.casefold())) + " "


def _costliest(story: Story) -> Iterator[str]:
    stay = max(story.stays, key=lambda each: (each.spent.spend, each.spent.tokens))
    used = story.result.usage
    if len(story.stays) > 1 and (stay.spent.spend or stay.spent.tokens):
        share = stay.spent.spend / used.spend if stay.spent.spend else stay.spent.tokens / used.tokens
        yield (
            f"#{stay.number} {stay.label}, with {share:.1%} of the run's {'dollars' if stay.spent.spend else 'tokens'}"
        )
