"""Making constraints of what a model says. How they add up, lift and block is in `swarm_contracts.constraints`."""

from collections.abc import Sequence
from difflib import get_close_matches

from swarm.core import prompts, render, transcripts
from swarm.core.arguments import Lift, Rule, listed
from swarm.core.events import Noted
from swarm.core.state import Branch, State
from swarm_contracts import Constraint
from swarm_contracts import constraints as rules
from swarm_contracts.constraints import Lifting

Lifted = tuple[tuple[str, str], ...]  # the text of each rule, with the user's words that lift it

_WHY_IT_STAYS = {
    Lifting.NO_SUCH_RULE: prompts.NO_SUCH_CONSTRAINT,
    Lifting.THE_CALLERS: prompts.CALLERS_CONSTRAINT,
    Lifting.NOT_SAID: prompts.NO_QUOTE,
}


def stated(
    state: State, branch: Branch, given: Sequence[Rule | str], lifted: Lifted, problems: list[str]
) -> tuple[tuple[Constraint, ...], tuple[str, ...]]:
    """The new rules, and the words of those that hold already. What was wrong with them is added to `problems`.

    A rule that the same call lifts holds no longer, so stating a narrower one in its words replaces it.
    """
    holding = rules.lifted_by_user(state.constraints, [text for text, _ in lifted])
    new: dict[Constraint, None] = {}
    again = []
    for each in given:
        rule = _constraint(state, branch, each, problems)
        if rule and not rules.holds_already(holding, rule):
            new[rule] = None
        elif rule:
            again.append(rule.text)
    return tuple(new), tuple(again)


def _since(state: State, branch: Branch) -> int:
    """How many messages the user had sent when they stated what is being recorded."""
    screening = branch.team.screening
    if branch is state.root and screening and screening.being_noted:
        return screening.being_noted[-1] + 1
    return len(state.team.messages)


def _constraint(state: State, branch: Branch, rule: Rule | str, problems: list[str]) -> Constraint | None:
    if isinstance(rule, str):
        rule = Rule(rule)
    names = listed(rule.forbids)
    text = rule.text.strip()
    if names and not text:
        text = prompts.FORBIDS.format(effects=prompts.names(names)).strip()
    if not text:
        return None
    effects = dict.fromkeys(_effect(state, name, problems) for name in names)
    return Constraint(text, tuple(effects), branch.hold.agent, _since(state, branch))


def _effect(state: State, name: str, problems: list[str]) -> str:
    """The effect that a model means by a name. In doubt it forbids too much rather than too little."""
    known = {effect.casefold(): effect for effect in state.roster.effects}
    for seat in (seat for team in state.roster.teams() for seat in team.seats.values()):
        for tool, card in seat.tools.items():
            if card.effect:
                known.setdefault(tool.casefold(), card.effect)
    if name.casefold() in known:
        return known[name.casefold()]
    problem = prompts.NO_SUCH_EFFECT.format(effect=name, effects=prompts.names(state.roster.effects))
    for match in get_close_matches(name.casefold(), known, n=1, cutoff=0.8):
        problems.append(problem + prompts.TAKEN_AS.format(effect=known[match]))
        return known[match]
    problems.append(problem)
    return name


def lifts(state: State, branch: Branch, given: Sequence[Lift], problems: list[str]) -> Lifted:
    """A nested team is not shown the user's words, so it can lift nothing."""
    messages = [] if branch.team.call else state.team.messages
    lifted = []
    for lift in given:
        verdict = rules.may_lift(state.constraints, lift.constraint, lift.quote, messages)
        if verdict is Lifting.ALLOWED:
            texts = (rule.text for rule in rules.worded(state.constraints, lift.constraint) if rule.agent)
            lifted += [(text, lift.quote) for text in dict.fromkeys(texts)]
        else:
            problems.append(_WHY_IT_STAYS[verdict].format(text=lift.constraint))
    return tuple(lifted)


# Applying.


def record(state: State, branch: Branch, event: Noted) -> None:
    if event.lifted:
        state.constraints = rules.lifted_by_user(state.constraints, [text for text, _ in event.lifted])
    if event.restated:
        state.constraints = rules.restated(state.constraints, event.restated, _since(state, branch))
    state.constraints = rules.added(state.constraints, event.constraints)


def record_callers(state: State, given: Sequence[Constraint]) -> None:
    for constraint in given:
        if constraint not in state.constraints:
            transcripts.add(state.root, render.constraint_line(constraint))
    state.constraints = rules.added(state.constraints, given)
