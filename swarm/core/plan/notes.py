"""Reading what a call adds to the contract: constraints, facts and work."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import msgspec

from swarm.core import prompts
from swarm.core.arguments import NOTES, Assertion, Lift, Rule, listed
from swarm.core.events import Noted
from swarm.core.state import Branch, State
from swarm_contracts import Constraint, Fact
from swarm_contracts.facts import Kind

_KINDS: dict[str | None, Kind] = {"assumption": "assumption", "ruled_out": "ruled_out", "artifact": "artifact"}
_UNSTATED_CONFIDENCE = 0.5


def noted(state: State, branch: Branch, arguments: dict[str, Any], call: int | None) -> Noted:
    """Each field and item is read by itself, so that a slip in one loses nothing in another."""
    given: dict[str, list[Any]] = {name: [] for name in NOTES}
    problems: list[str] = []
    unreadable = False
    for name, shape in NOTES.items():
        for item in _items(name, arguments.get(name), branch):
            try:
                given[name] += msgspec.convert([item], shape, strict=False)
            except msgspec.ValidationError as error:
                problems.append(prompts.BAD_NOTES.format(field=name, error=error))
                unreadable = unreadable or name == "constraints"
    agent = branch.hold.agent
    done = {_folded(work) for work in given["done"]}
    stated = [_constraint(state, agent, rule, problems) for rule in given["constraints"]]
    return Noted(
        agent,
        call,
        constraints=tuple(dict.fromkeys(c for c in stated if c and not _holds_already(state, c))),
        lifted=tuple(_lifts(state, given["lift"], problems)),
        facts=tuple(_facts(state, agent, given["facts"])),
        remaining=tuple(_new_work(branch, given["remaining"], done)),
        done=tuple(_done_work(branch, given["done"])),
        problems=tuple(problems),
        unreadable=unreadable,
        branch=branch.id,
    )


def _items(name: str, value: Any, branch: Branch) -> list[Any]:
    if name == "done" and value is True:
        return list(branch.remaining)
    if isinstance(value, str) and value.startswith("["):  # a list sent as JSON text
        try:
            return listed(msgspec.json.decode(value))
        except (msgspec.DecodeError, RecursionError):
            return [None if name == "constraints" else value]
    if name == "facts" and isinstance(value, dict) and "name" not in value:
        return [{"name": key, "value": item} for key, item in value.items()]
    return listed(value)


def _folded(text: str) -> str:
    return " ".join(text.replace("’", "'").casefold().split()).rstrip(".")


def _new_work(branch: Branch, work: list[str], done: set[str]) -> Iterator[str]:
    known = done | {"", *map(_folded, branch.remaining)} if work else done
    for item in work:
        if _folded(item) not in known:
            known.add(_folded(item))
            yield item


def _done_work(branch: Branch, work: list[str]) -> Iterator[str]:
    """The work as `remaining` spells it; work that was never listed is recorded too."""
    spelled = {_folded(item): item for item in branch.remaining} if work else {}
    for item in dict.fromkeys(spelled.get(_folded(item), item) for item in work if item.strip()):
        if item in branch.remaining or item not in branch.done:
            yield item


def _constraint(state: State, agent: str, rule: Rule | str, problems: list[str]) -> Constraint | None:
    text, forbids = (rule, []) if isinstance(rule, str) else (rule.text, listed(rule.forbids))
    text = text.strip() or prompts.FORBIDS.format(effects=prompts.names(forbids)).strip() * bool(forbids)
    effects = [effect for name in forbids for effect in _effects(state, name, problems)]
    return Constraint(text, tuple(dict.fromkeys(effects)), agent, len(state.messages)) if text else None


def _effects(state: State, name: str, problems: list[str]) -> list[str]:
    """The effect that a model means by a name. In doubt it forbids too much rather than too little."""
    known = {effect.casefold(): effect for effect in state.roster.effects}
    for seat in state.roster.seats.values():
        known = {tool.casefold(): card.effect for tool, card in seat.tools.items() if card.effect} | known
    if name.casefold() in known:
        return [known[name.casefold()]]
    problem = prompts.NO_SUCH_EFFECT.format(effect=name, effects=prompts.names(state.roster.effects))
    close = [known[match] for match in get_close_matches(name.casefold(), known, n=1, cutoff=0.8)]
    problems.append(problem + "".join(prompts.TAKEN_AS.format(effect=effect) for effect in close))
    return close or [name]


def _holds_already(state: State, new: Constraint) -> bool:
    return any(
        _folded(old.text) == _folded(new.text) and set(new.forbids) <= set(old.forbids) for old in state.constraints
    )


def _lifts(state: State, lifts: list[Lift], problems: list[str]) -> Iterator[tuple[str, str]]:
    for lift in lifts:
        matching = [c for c in state.constraints if _folded(c.text) == _folded(lift.constraint)]
        users = [c for c in matching if c.agent is not None]
        if not users:
            problems.append(
                (prompts.CALLERS_CONSTRAINT if matching else prompts.NO_SUCH_CONSTRAINT).format(text=lift.constraint)
            )
        elif _said_later(state, lift.quote, max(c.since for c in users)):
            yield from ((text, lift.quote) for text in dict.fromkeys(c.text for c in users))
        else:
            problems.append(prompts.NO_QUOTE.format(text=lift.constraint))


def _said_later(state: State, quote: str, since: int) -> bool:
    words = _folded(quote)
    whole_words = re.compile(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])")
    later = (said.text for said in state.messages[since:] if said.agent is None)
    return any(map(str.isalnum, words)) and any(whole_words.search(_folded(text)) for text in later)


def _facts(state: State, agent: str, assertions: list[Assertion]) -> Iterator[Fact]:
    for number, item in enumerate(assertions, state.fact_count + 1):
        confidence = item.confidence
        if confidence is None or not 0 <= confidence <= 100:
            confidence = _UNSTATED_CONFIDENCE
        confidence = confidence / 100 if confidence > 1 else confidence
        yield Fact(f"f{number}", item.name, item.value, _KINDS.get(item.kind, "inferred"), agent, state.now, confidence)
