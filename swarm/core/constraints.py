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

_WHY_IT_STAYS = {
    Lifting.NO_SUCH_RULE: prompts.NO_SUCH_CONSTRAINT,
    Lifting.THE_CALLERS: prompts.CALLERS_CONSTRAINT,
    Lifting.NOT_SAID: prompts.NO_QUOTE,
}


def stated(state: State, branch: Branch, given: Sequence[Rule | str], problems: list[str]) -> tuple[Constraint, ...]:
    """The rules that do not hold already. What was wrong with them is added to `problems`."""
    made = (_constraint(state, branch.hold.agent, rule, problems) for rule in given)
    return tuple(dict.fromkeys(rule for rule in made if rule and not rules.holds_already(state.constraints, rule)))


def _constraint(state: State, agent: str, rule: Rule | str, problems: list[str]) -> Constraint | None:
    if isinstance(rule, str):
        rule = Rule(rule)
    names = listed(rule.forbids)
    text = rule.text.strip()
    if names and not text:
        text = prompts.FORBIDS.format(effects=prompts.names(names)).strip()
    if not text:
        return None
    effects = dict.fromkeys(_effect(state, name, problems) for name in names)
    return Constraint(text, tuple(effects), agent, len(state.team.messages))


def _effect(state: State, name: str, problems: list[str]) -> str:
    """The effect that a model means by a name. In doubt it forbids too much rather than too little."""
    known = {effect.casefold(): effect for effect in state.roster.effects}
    for seat in state.roster.seats.values():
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


def lifts(state: State, given: Sequence[Lift], problems: list[str]) -> tuple[tuple[str, str], ...]:
    """The text of each rule that is lifted, with the user's words that lift it."""
    lifted = []
    for lift in given:
        verdict = rules.may_lift(state.constraints, lift.constraint, lift.quote, state.team.messages)
        if verdict is Lifting.ALLOWED:
            texts = (rule.text for rule in rules.worded(state.constraints, lift.constraint) if rule.agent)
            lifted += [(text, lift.quote) for text in dict.fromkeys(texts)]
        else:
            problems.append(_WHY_IT_STAYS[verdict].format(text=lift.constraint))
    return tuple(lifted)


# Applying.


def record(state: State, event: Noted) -> None:
    if event.lifted:
        state.constraints = rules.lifted_by_user(state.constraints, [text for text, _ in event.lifted])
    state.constraints = rules.added(state.constraints, event.constraints)


def record_callers(state: State, given: Sequence[Constraint]) -> None:
    for constraint in given:
        if constraint not in state.constraints:
            transcripts.add(state.root, render.constraint_line(constraint))
    state.constraints = rules.added(state.constraints, given)
