"""Making constraints of what a model says. How they add up, lift and block is in `swarm_contracts`."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.contract import enforcing, rule_lines, subjects, transcripts
from swarm.core.events import Noted
from swarm.core.state.builtin_calls import Lift, Rule, known_as, listed
from swarm.core.state.state import Branch, State
from swarm_contracts import Constraint
from swarm_contracts import constraints as rules
from swarm_contracts.lifting import Lifting, lifted_by_user, may_lift
from swarm_contracts.values import Value, as_amount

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
    holding = lifted_by_user(state.constraints, [text for text, _ in lifted])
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


def _constraint(state: State, branch: Branch, given: Rule | str, problems: list[str]) -> Constraint | None:
    if isinstance(given, str):
        given = Rule(given)
    rule = Constraint(
        text=given.text.strip() or prompts.UNNAMED_RULE,
        forbids=tuple(dict.fromkeys(_effect(state, name, problems) for name in listed(given.forbids))),
        agent=branch.hold.agent,
        since=_since(state, branch),
        on=given.on or None,
        argument=given.argument or None,
        only=_values(given.only) or None,  # models fill in what they do not mean with an empty list
        never=_values(given.never),
        min=_bound(given.min),
        max=_bound(given.max),
        total=_bound(given.total),
        source=listed(given.source),
        times=given.times,
        unless_approved=bool(given.unless_approved),
    )
    if rule.forbids and rule.on in rule.forbids and not (rule.argument or rule.times is not None or rule.has_bound):
        rule = replace(rule, on=None)
    rule = _fitted(state, rule)
    if not given.text.strip():
        words = rule_lines.terms(replace(rule, problem=None)).strip()
        if not words:
            return None
        rule = replace(rule, text=words)
    if rule.problem:
        problems.append(prompts.CORRECT_RULE.format(text=rule.text, problem=rule.problem))
    return rule


def _values(given: list[Value] | Value | None) -> list[Value]:
    if isinstance(given, list):
        return given
    return [] if given is None or given == "" else [given]


def _bound(given: Any) -> Any:
    """A model may write an amount as a price."""
    if isinstance(given, str) and (amount := as_amount(given)):
        return amount
    return None if given == "" else given


def _fitted(state: State, rule: Constraint) -> Constraint:
    """The rule with its names as the team spells them; or with a `problem`, which holds back the writes it is about."""
    roster = state.roster
    mistake = rule.mistake()
    if rule.on is None and mistake is None:
        return rule
    on = known_as(rule.on or "", tuple(subjects.names(roster)))
    if on not in subjects.names(roster):
        return replace(
            rule, on=None, problem=prompts.NO_SUCH_SUBJECT.format(names=prompts.names(subjects.names(roster)))
        )
    known = subjects.arguments(roster, on)
    rule = replace(rule, on=on, argument=rule.argument and known_as(rule.argument.replace("[]", ""), tuple(known)))
    if mistake:  # its bounds cannot be trusted, so a correction need not keep them
        return replace(
            rule, only=None, never=(), min=None, max=None, total=None, times=None, source=(), problem=mistake
        )
    if rule.argument and not subjects.has_argument(roster, on, rule.argument):
        return replace(rule, problem=prompts.NO_SUCH_ARGUMENT.format(on=on, names=prompts.names(known)))
    if subjects.counts_reads(roster, rule):
        return replace(rule, total=None, times=None, problem=prompts.COUNTS_WRITES)
    return rule


def _effect(state: State, name: str, problems: list[str]) -> str:
    """The effect or tool that a model means by a name. In doubt it forbids too much rather than too little."""
    known = {effect.casefold(): effect for effect in state.roster.effects}
    for tool, card in subjects.tools(state.roster):
        known.setdefault(tool.casefold(), card.effect or tool)
    if name.casefold() in known:
        return known[name.casefold()]
    problem = prompts.NO_SUCH_EFFECT.format(effect=name, effects=prompts.names(subjects.names(state.roster)))
    for match in get_close_matches(name.casefold(), known, n=1, cutoff=0.8):
        problems.append(problem + prompts.TAKEN_AS.format(effect=known[match]))
        return known[match]
    problems.append(problem)
    return name


def lifts(state: State, branch: Branch, given: Sequence[Lift], problems: list[str], *, is_code: bool) -> Lifted:
    """Only the author's code may say what the user's words lift. A nested team is not shown them."""
    if given and not is_code:
        problems.append(prompts.CANNOT_LIFT)
        return ()
    messages = [] if branch.team.call else state.team.messages
    lifted = []
    for lift in given:
        verdict = may_lift(state.constraints, lift.constraint, lift.quote, messages)
        if verdict is Lifting.ALLOWED:
            texts = (rule.text for rule in rules.worded(state.constraints, lift.constraint) if rule.agent)
            lifted += [(text, lift.quote) for text in dict.fromkeys(texts)]
        else:
            problems.append(_WHY_IT_STAYS[verdict].format(text=lift.constraint))
    return tuple(lifted)


def lines(state: State, branch: Branch) -> list[str]:
    """The rules in force, as a model is shown them."""
    binding = state.rules_for(branch)
    if state.tallies or state.rule_lines[0] is not binding:  # without a count, they change only when the rules do
        shown = rules.in_force(binding)
        made = [rule_lines.line(rule, list(enforcing.counted(state, rule).values())) for rule in shown]
        state.rule_lines = (binding, made)
    return state.rule_lines[1][:]


# Applying.


def record(state: State, branch: Branch, event: Noted) -> None:
    if event.lifted:
        enforcing.set_rules(state, lifted_by_user(state.constraints, [text for text, _ in event.lifted]))
    if event.restated:
        enforcing.set_rules(state, rules.restated(state.constraints, event.restated, _since(state, branch)))
    if event.constraints:
        enforcing.set_rules(state, rules.added(state.constraints, event.constraints))


def record_the_teams(state: State) -> None:
    """They are those of the team as it is now, whatever an earlier turn or process had."""
    policy = state.roster.policy
    if policy or any(rule.by == "team" for rule in state.constraints):
        for rule in policy:
            if rule not in state.constraints and not rule.within:
                transcripts.add(state.root, rule_lines.line(rule))
        enforcing.set_rules(state, (*policy, *(rule for rule in state.constraints if rule.by != "team")))


def record_callers(state: State, given: Sequence[Constraint], *, afresh: bool = False) -> None:
    """Rules given `afresh` take the place of the last that were, and of no others: not a user's, nor an operator's."""
    gone = [rule for rule in state.given_afresh if rule not in given] if afresh else []
    lasting = [rule for rule in state.constraints if rule not in state.given_afresh]
    if afresh:
        state.given_afresh = tuple(rule for rule in given if rule not in lasting)
    else:
        state.given_afresh = tuple(rule for rule in state.given_afresh if rule not in given)
    for constraint in given:
        if constraint not in state.constraints:
            transcripts.add(state.root, rule_lines.line(constraint))
    enforcing.set_rules(state, rules.added(state.constraints, given))
    if gone:
        enforcing.withdraw(state, gone, successors=given)
