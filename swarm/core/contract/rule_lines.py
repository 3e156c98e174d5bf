"""A constraint in words: for a briefing, for a refusal, and for whoever reads a trace."""

from collections.abc import Sequence
from decimal import Decimal

from swarm.core import prompts
from swarm_contracts import Constraint
from swarm_contracts.blocking import Breach
from swarm_contracts.compact import compact, quoted, word
from swarm_contracts.constraints import BOUNDS
from swarm_contracts.sources import USER

_SHOWN_CHARS = 200


def line(rule: Constraint, counted: Sequence[Decimal] = ()) -> str:
    """`counted` has the amount of each write so far that counts towards it."""
    text = prompts.CONSTRAINT.format(text=quoted(rule.text)) + terms(rule)
    if rule.by == "intake":  # what the user has said since may not have been read yet
        text += prompts.UNTIL_TAKEN_BACK
    if counted and rule.total is not None:
        return text + prompts.RULE_USED.format(amount=sum(counted))
    if counted:
        return text + prompts.RULE_USED.format(amount=len(counted))
    return text


def terms(rule: Constraint) -> str:
    """What code enforces of a rule, in the keys that a model writes. It begins with a space, or is empty."""
    text = ""
    if rule.forbids:
        text += prompts.FORBIDS.format(effects=",".join(map(word, rule.forbids)))
    if rule.on or rule.argument:  # every limit needs one of them
        for name, value in rule.terms.items():
            if name in ("on", "argument", "times", "source", *BOUNDS):
                text += f" {name}={compact(value)}"
    if rule.unless_approved:
        text += " unless_approved"
    if rule.problem:
        text += prompts.RULE_UNCLEAR.format(problem=quoted(rule.problem))
    elif rule.awaits_value:
        text += prompts.RULE_AWAITS_VALUE
    return text


def breach(found: Breach) -> str:
    rule = found.rule
    if found.cause == "forbidden":
        return prompts.BLOCKED.format(constraint=rule.text, effect=found.value)
    if found.cause == "unclear":
        return prompts.BLOCKED_UNTIL_CORRECTED.format(constraint=rule.text, problem=rule.problem)
    if found.cause == "ask":
        return prompts.NEEDS_CONSENT.format(constraint=rule.text)
    if found.cause == "source":
        return prompts.BLOCKED_FOR_SOURCE.format(
            constraint=rule.text,
            argument=rule.argument,
            value=compact(found.value)[:_SHOWN_CHARS],
            advice=_where_to_look(rule.source),
        )
    why = prompts.BREACHES[found.cause].format(argument=rule.argument, value=compact(found.value)[:_SHOWN_CHARS])
    return prompts.BLOCKED_BY_BOUND.format(constraint=rule.text, terms=terms(rule), why=why)


def _where_to_look(sources: Sequence[str]) -> str:
    ways = [prompts.FROM_THE_USER] * (USER in sources)
    if results := [source for source in sources if source != USER]:
        ways.append(prompts.FROM_A_RESULT.format(sources=prompts.names(results)))
    return " or ".join(ways)
