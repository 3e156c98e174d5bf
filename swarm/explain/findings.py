"""What looks wrong in a run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from swarm.core import events as ev
from swarm.explain.amounts import amount
from swarm.explain.changes import call_text, pending_text
from swarm.explain.story import Stay, Story
from swarm.records.peers import unfolded
from swarm_budgets import NOTHING, Spent
from swarm_contracts.compact import unpacked

EACH = 5  # findings of one kind
_NO_NEWS = ("remaining", "payload")
_Found = Iterator[tuple[str, Stay]]


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    hops: tuple[int, ...] = ()  # the numbers of the stays in which it shows


def findings(story: Story, *, each: int | None = EACH) -> list[Finding]:
    """What looks wrong, and the costliest hop. Of one kind, the `each` most frequent; all with None."""
    kinds: dict[str, Callable[[Story], _Found]] = {
        "hand-back": _hand_backs,
        "breach": partial(_changes, kind="breach"),
        "conflict": _conflicts,
        "decision": partial(_changes, kind="decided"),
        "cycle": _cycles,
        "bounce": _bounces,
        "repeated work": _repeats,
        "refused route": _refusals,
        "blocked tool": _blocks,
        "failed call": _failures,
        "asked again": _questions,
        "overrun": _overruns,
        "costliest hop": _costliest,
    }
    found = []
    for kind, find in kinds.items():
        places: dict[str, list[int]] = {}
        for text, stay in find(story):
            places.setdefault(text, []).append(stay.number)
        for text, hops in sorted(places.items(), key=lambda entry: -len(entry[1]))[:each]:
            times = f" ({len(hops)} times)" if len(hops) > 1 else ""
            found.append(Finding(kind, text + times, tuple(dict.fromkeys(hops))))
    return found


def _events(story: Story) -> Iterator[tuple[ev.Event, Stay]]:
    return ((event, stay) for stay in story.stays for event in stay.events)


def _hand_backs(story: Story) -> _Found:
    for stay in story.stays:
        if stay.how == "recovery":
            yield f"{stay.sender} failed, and control went back to {stay.label}: {stay.reason}", stay


def _changes(story: Story, kind: str) -> _Found:
    return ((change.text, stay) for stay in story.stays for change in stay.changes if change.kind == kind)


def _conflicts(story: Story) -> _Found:
    waiting = story.state.pending()
    yield from _changes(story, "conflict")
    for event, stay in _events(story) if waiting else ():
        if isinstance(event, ev.ApprovalAsked) and event.pending in waiting and not event.pending.tool:
            yield f"a person has yet to choose: {pending_text(event.pending)}", stay


def _cycles(story: Story) -> _Found:
    """Each with what was spent in it by agents that had held control before, as `swarm costs` counts it."""
    laps = list(_laps(story))
    totals: dict[str, Spent] = {}
    cycle_of = {stay: text for text, lap in reversed(laps) for stay in lap}
    cycle = ""
    for stay in story.stays:
        cycle = cycle_of.get(stay, cycle)  # a lap that was cut short counts towards the one before
        totals[cycle] = totals.get(cycle, NOTHING) + stay.spent_again
    for text, lap in laps:
        share = _share(totals[text], story.usage)
        yield f"{text}, where going round again took {share}" if share else text, lap[-1]


def _share(part: Spent, whole: Spent) -> str:
    if part.spend and whole.spend:
        return f"{amount('spend', part.spend)}, {part.spend / whole.spend:.1%} of the run's dollars"
    return f"{part.tokens / whole.tokens:.1%} of the run's tokens" if part.tokens and whole.tokens else ""


def _laps(story: Story) -> Iterator[tuple[str, list[Stay]]]:
    """Each time that control came back to an agent: the way round, and the stays since that agent's last."""
    stays: dict[str, list[Stay]] = {}
    last: dict[tuple[str, str], int] = {}
    trails: dict[str, list[str]] = {}
    for stay in story.stays:
        trail = trails.setdefault(stay.branch, [])
        along = stays.setdefault(stay.branch, [])
        along.append(stay)
        if stay.label not in trail:
            trail.append(stay.label)
        elif stay.how in ("transfer", "recovery"):
            at = trail.index(stay.label)
            if stay.how == "transfer":
                yield " → ".join([*trail[at:], stay.label]), along[last[stay.branch, stay.label] :]
            del trail[at + 1 :]
        last[stay.branch, stay.label] = len(along)


def _bounces(story: Story) -> _Found:
    for stay in story.stays:
        middle = stay.cause
        if middle and middle.cause and stay.how == middle.how == "transfer" and middle.cause.agent == stay.agent:
            learned = any(change.mark in "+✓" and change.kind not in _NO_NEWS for change in middle.changes)
            if stay.repeat or not learned:
                yield f"{middle.label} sent control straight back to {stay.label} with nothing learned", middle


def _repeats(story: Story) -> _Found:
    for event, stay in _events(story):
        if isinstance(event, ev.ToolStarted) and event.repeat:
            yield f"{event.agent} called {call_text(event.tool, event.arguments)} again", stay
        elif isinstance(event, ev.Answered) and event.outcome == "duplicate":
            yield f"{event.agent} asked again for the write {event.tool}, which did not run again", stay


def _refusals(story: Story) -> _Found:
    for event, stay in _events(story):
        if isinstance(event, ev.Answered) and event.outcome == "refused" and event.to:
            yield f"{event.agent} → {event.to}. {event.text}", stay


def _blocks(story: Story) -> _Found:
    steps = {step.step: step for step in story.trace.of(ev.ToolStarted)}
    for event, stay in _events(story):
        if isinstance(event, ev.Answered) and event.outcome == "blocked":
            yield f"{event.agent} tried {event.tool}. {event.text}", stay
        elif isinstance(event, ev.ToolFinished) and event.outcome == "blocked":  # while it waited to be sent
            yield f"{steps[event.step].agent} tried {steps[event.step].tool}. {event.error}", stay
        elif isinstance(event, ev.RemoteFinished):
            for way, there in unfolded(stay.agent, event):
                if isinstance(there, ev.Answered) and there.outcome == "blocked":
                    yield f"{there.agent} at {' / '.join(way)} tried {there.tool}. {there.text}", stay


def _failures(story: Story) -> _Found:
    tools = {step.step: step.tool for step in story.trace.of(ev.ToolStarted)}
    for event, stay in _events(story):
        if isinstance(event, ev.ToolFinished) and event.outcome in ("failed", "broke", "unknown"):
            yield f"{stay.label} called {tools[event.step]}: {event.error}", stay
        elif isinstance(event, ev.ModelFinished) and event.error and not (event.interrupted or event.declined):
            yield f"the model of {stay.label}: {event.error}", stay
        elif isinstance(event, ev.RemoteFinished) and event.error and not event.interrupted:
            yield f"the remote peer {stay.label}: {event.error}", stay


def _overruns(story: Story) -> _Found:
    """Each is one sum, and points to the first call that adds to it."""
    calls = [(event, stay) for event, stay in _events(story) if isinstance(event, ev.ModelFinished)]
    if over := sum(event.overrun for event, _ in calls):
        first = next(stay for event, stay in calls if event.overrun)
        yield f"the provider reported {over:,} tokens more than were reserved", first
    if overspent := sum(event.overspent for event, _ in calls):
        first = next(stay for event, stay in calls if event.overspent)
        yield f"the provider billed ${overspent:f} more than was reserved", first


def _questions(story: Story) -> _Found:
    """A question to the user that names a field whose value the contract holds. It goes by words, so it is a hint."""
    if not story.state.ended:
        return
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
            yield f"the user was asked for {name}, but fact {source} has it: {value}", story.last


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^_\W]+", text.casefold())) + " "


def _costliest(story: Story) -> _Found:
    """No one hop is to blame where going round in cycles cost more."""
    stay = max(story.stays, key=lambda each: (each.spent.spend, each.spent.tokens))
    again = sum((each.spent_again for each in story.stays), NOTHING)
    share = _share(stay.spent, story.usage)
    if len(story.stays) > 1 and share and (stay.spent.spend, stay.spent.tokens) >= (again.spend, again.tokens):
        yield f"#{stay.number} {stay.label}, with {share}", stay
