"""What the intake is asked: three short forms, whose instructions and schemas are the same for all runs of a team.

    read    What do these messages forbid?      It sees the user's words, and the end of a question that they answer.
    review  Has the user taken this rule back?  It sees the user's words, and nothing that an agent or a tool wrote.
    value   Which of these is "my gift card"?   It sees results, and can only choose among values that they hold.

So no call that can weaken a rule is shown text that an outsider may have written. A reading first lists what the
user asks for: nothing uses that list, but a small model that has made it takes far fewer wishes for rules.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import json

from swarm.core import limits, prompts
from swarm.core.briefing import render
from swarm.core.contract import subjects
from swarm.core.events import Inquiry
from swarm.core.roster import Roster
from swarm.core.state.state import Branch, State, TeamState
from swarm_contracts import Constraint, Fact, Said
from swarm_contracts.compact import quoted, unpacked
from swarm_contracts.facts import may_see
from swarm_contracts.values import day_of

Schema = dict[str, Any]

LIMITS = ("ban", "only", "except", "at_most", "at_least", "earliest", "latest", "in_total", "times", "ask_first")
SOMETHING_ELSE = "something_else"
_QUESTION_CHARS = 200
_MOST_RULES = 24
_MOST_WISHES = 4


class Form(NamedTuple):
    instructions: str
    text: str
    schema: Schema


class Action(NamedTuple):
    """Something that a user can forbid: a tool, or an effect that several tools share."""

    description: str
    arguments: dict[str, tuple[str, ...]]  # each with its values, if it has a closed list of them
    banned_as: str


def actions(roster: Roster) -> dict[str, Action]:
    """A ban on the only tool of an effect is one on the effect, which is what code and remote peers ask about."""
    cards = {name: card for name, card in subjects.tools(roster) if card.may_write and not card.roster}
    by_effect: dict[str | None, list[str]] = {}
    for name, card in cards.items():
        by_effect.setdefault(card.effect, []).append(name)
    found = {}
    for name, card in cards.items():
        arguments = {path: card.choices.get(path, ()) for path in card.arguments if not path.endswith(subjects.ANY)}
        is_alone = len(by_effect[card.effect]) == 1
        found[name] = Action(card.description, arguments, card.effect if card.effect and is_alone else name)
    for effect, names in by_effect.items():
        if effect and len(names) > 1 and effect not in found:
            first, *others = (found[name].arguments for name in names)
            shared = {path: values for path, values in first.items() if all(path in each for each in others)}
            found[effect] = Action(prompts.ANY_OF.format(tools=prompts.names(names)), shared, effect)
    return found


def form(state: State, branch: Branch, inquiry: Inquiry) -> Form:
    team = state.team_on(inquiry.team)
    if inquiry.job == "read":
        return _reading(state, team, inquiry)
    assert inquiry.rule
    if inquiry.job == "review":
        return _review(team, inquiry.rule, inquiry)
    return _value(branch, inquiry.rule, inquiry.choices)


def instructions(state: State, inquiry: Inquiry) -> str:
    if inquiry.job == "review":
        return prompts.REVIEW
    if inquiry.job == "value":
        return prompts.VALUE
    lines = (_action_line(*each) for each in actions(state.team_on(inquiry.team).roster).items())
    return prompts.INTAKE + "\n".join(lines)


def _action_line(name: str, action: Action) -> str:
    arguments = (f"{path}={'|'.join(values)}" if values else path for path, values in action.arguments.items())
    return prompts.ACTION.format(name=name, arguments=", ".join(arguments), description=action.description).rstrip(": ")


def passages(team: TeamState, inquiry: Inquiry) -> Iterator[tuple[int, str]]:
    """The user's words that an inquiry is about, each with the position of its message."""
    first, begin = inquiry.start
    last, end = inquiry.end
    for position in range(first, last + bool(end)):
        said = team.messages[position]
        if said.agent is None:
            yield position, said.text[begin if position == first else 0 : end if position == last else None]


def _reading(state: State, team: TeamState, inquiry: Inquiry) -> Form:
    lines = [prompts.TODAY.format(day=day_of(state.start.at))]
    for position, text in passages(team, inquiry):
        if position and _is_an_agents_question(before := team.messages[position - 1]):
            lines.append(prompts.THEY_ASKED.format(text=quoted(before.text[-_QUESTION_CHARS:])))
        lines.append(prompts.THEY_SAID.format(text=quoted(text)))
    offered = actions(team.roster)
    arguments = dict.fromkeys(path for action in offered.values() for path in action.arguments)
    rule = _object(
        quote={"type": "string"},
        action=_one_of(list(offered)),
        limit=_one_of(LIMITS),
        argument=_one_of([*arguments, ""]),
        value={"type": "string"},
    )
    schema = _object(asks_for=_list(_one_of(list(offered)), _MOST_WISHES), rules_out=_list(rule, _MOST_RULES))
    return Form(instructions(state, inquiry), "\n".join(lines), schema)


def _is_an_agents_question(said: Said) -> bool:
    """ "No thanks" sets a rule only as the answer to something. The runtime's own question is for the review."""
    return said.agent is not None and not said.about and any(mark in said.text[-_QUESTION_CHARS:] for mark in "?？؟")


def _review(team: TeamState, rule: Constraint, inquiry: Inquiry) -> Form:
    subject = rule.on or prompts.names(rule.forbids)
    lines = [prompts.REVIEWED.format(text=quoted(rule.text), action=subject)]
    for position, text in passages(team, inquiry):
        if position and rule.text in team.messages[position - 1].about:
            lines.append(prompts.THEY_ASKED.format(text=quoted(prompts.ASKED_TO_GO_AHEAD.format(action=subject))))
        lines.append(prompts.THEY_SAID.format(text=quoted(text)))
    schema = _object(
        quote={"type": "string"}, about=_one_of((subject, SOMETHING_ELSE)), verdict=_one_of(("stands", "taken_back"))
    )
    return Form(prompts.REVIEW, "\n".join(lines), schema)


def _value(branch: Branch, rule: Constraint, choices: Sequence[str]) -> Form:
    lines = [f"{fact.name}: {json.encode(unpacked(fact.value)).decode()}" for fact in evidence(branch)]
    question = prompts.WHICH_VALUE.format(
        text=quoted(rule.text),
        described=quoted(rule.described or rule.text),
        argument=rule.argument,
        choices=prompts.quotes(choices),
    )
    schema = _object(values=_list(_one_of(choices), len(choices)))
    return Form(prompts.VALUE, "\n".join((*reversed(lines), question)), schema)


def evidence(branch: Branch) -> list[Fact]:
    """The results that fit, newest first. A rule is shown to every agent, so its value comes from what all may see."""
    seats = {name: seat for name, seat in branch.team.roster.seats.items() if not seat.remote}
    left = render.largest(branch.team)
    kept = []
    for fact in reversed(branch.facts[-limits.SHOWN_FACTS :]):
        if fact.failed or fact.private or not fact.observed:
            continue
        is_public = all(may_see(name, seat.sees, fact.agent, fact.private) for name, seat in seats.items())
        if is_public and (size := len(json.encode(fact.value))) <= left:
            left -= size
            kept.append(fact)
    return kept


def _object(**properties: Schema) -> Schema:
    """Closed, and with every key required, as providers' strict modes demand."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(items: Schema, most: int) -> Schema:
    return {"type": "array", "items": items, "maxItems": most}


def _one_of(names: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(names)}
