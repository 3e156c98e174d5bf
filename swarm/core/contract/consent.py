"""Leaving a call to the user, where their words stand against it.

If an agent attempts what the intake read as forbidden, one of the two has misunderstood, and only the user knows
which. The same goes for a limit that no argument carries. So the call is held back, and the turn's answer ends with a
question in the runtime's own words. No agent can reword it, so the user knows what a "yes" agrees to.
"""

from hashlib import sha256
from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.core.events import Ended, Held
from swarm.core.prompts import spoken
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.state import State
from swarm_contracts import Constraint, Status
from swarm_contracts.blocking import Breach
from swarm_contracts.values import at_path

_MOST_QUESTIONS = 5
_SHOWN_CHARS = 300


def call_of(state: State, rule: Constraint, slot: ToolSlot) -> str:
    """What the user agrees to: the tool and its values, as the question shows them.

    Where a rule is about one of them, a text that is too long to be shown, and so to be copied, may be reworded.
    Defaults are left out, since one that is made anew each time would have the user asked for ever.
    """
    values = slot.values
    longest = 0 if state.roster.old.takes_names_for_prose else _SHOWN_CHARS
    given = {
        name: value if isinstance(value, dict | list) else values.get(name, value)
        for name, value in slot.arguments.items()
        if value is not None and not (rule.argument and _has_words(value) and len(value) > longest)
    }
    subject = at_path(values, rule.argument) if rule.argument else slot.checked and slot.checked.derived
    return sha256(canonical(slot.call.name, [rule.text, rule.argument, subject, given])).hexdigest()[:16]


def _has_words(value: object) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def held(state: State, found: Breach, slot: ToolSlot, card: ToolCard) -> Held | None:
    """Only the intake's reading of words can be wrong. Any other rule was meant as it is enforced."""
    rule = found.rule
    if rule.by != "intake":
        return None
    shown: dict[str, Any] = {}
    if slot.checked and not (rule.forbids or card.private):
        shown = {name: value for name, value in slot.values.items() if value is not None}
    return Held(rule.text, slot.call.name, call_of(state, rule, slot), shown, waits=rule.unless_approved)


def _to_ask(state: State) -> list[Held]:
    """One question for each call that the user can tell from the others."""
    distinct = {(each.rule, canonical(each.tool, each.shown)): each for each in state.held}
    return list(distinct.values())[-_MOST_QUESTIONS:]


def question(state: State) -> str:
    """Empty if no call is held back."""
    by_rule: dict[str, list[str]] = {}
    for each in _to_ask(state):
        by_rule.setdefault(each.rule, []).append(_in_words(state, each))
    sentences = [state.roster.says("held_back", calls="; ".join(calls), text=text) for text, calls in by_rule.items()]
    return " ".join((*sentences, state.roster.says("go_ahead"))) if sentences else ""


def _in_words(state: State, call: Held) -> str:
    details = ", ".join(f"{spoken(name)}: {_text(value)}" for name, value in call.shown.items())
    tool = state.roster.in_words(call.tool)
    return f"{tool} ({details})" if details else tool


def _text(value: object) -> str:
    """On one line, and in quotes if it is text, so that no argument can pass for a part of the question."""
    text = json.encode(value).decode()
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"


def asking(state: State, ended: Ended) -> Ended:
    """The run's outcome, with the question after its answer."""
    if not state.held:
        return ended
    calls = _to_ask(state)
    if ended.status is Status.waiting and not any(each.waits for each in calls):
        return ended  # the agent has a question of its own, and a yes to that must lift nothing
    if any(each.waits for each in calls) and ended.status in (Status.completed, Status.partial):
        ended = replace(ended, status=Status.waiting, done=())
    return replace(
        ended,
        answer=f"{ended.answer}\n\n{question(state)}",
        about=tuple(dict.fromkeys((*ended.about, *(each.rule for each in calls)))),
        held=tuple(each.call for each in calls),
    )


def asking_though_stopped(state: State, ended: Ended) -> Ended:
    """A model may send a held call until it is stopped, and the user's yes is still the way on.

    No output guard sees such an answer, so a team that has one shows no values that a model gave.
    """
    if state.roster.old.stops_without_asking or (state.roster.guards_output and any(each.shown for each in state.held)):
        return ended
    return replace(asking(state, ended), status=ended.status)


# Applying.


def began(state: State, slot: ToolSlot) -> None:
    """A call uses up the consent that it has, and takes the place of those that it mends."""
    if state.agreed:
        slot.agreed |= {call_of(state, rule, slot) for rule in state.constraints} & state.agreed
        state.agreed -= slot.agreed
    if state.held:
        state.held = [each for each in state.held if each.waits or not _is_mended(state, each, slot)]


def _is_mended(state: State, held: Held, slot: ToolSlot) -> bool:
    """The same call, but for what the rule is about and for prose. One for another order leaves the question open."""
    if held.tool != slot.call.name:
        return False
    if state.roster.old.forgets_held_calls:
        return True
    ruled = {(rule.argument or "").partition(".")[0] for rule in state.constraints if rule.text == held.rule}
    if slot.checked and slot.checked.derived:
        ruled.update(slot.checked.derived)
    values = slot.values
    others = (name for name, value in held.shown.items() if name not in ruled and not _has_words(value))
    return all(values.get(name) == held.shown[name] for name in others)
