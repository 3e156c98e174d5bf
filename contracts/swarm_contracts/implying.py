"""Whether the rules that were recorded are at least as strict as one that is known to have been stated."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from swarm_contracts.blocking import ToolUse, ban, breach, covers
from swarm_contracts.constraints import Constraint, in_force
from swarm_contracts.values import is_within

Tools = Iterable[tuple[str, str | None]]  # each by its name and its effect


def is_recorded(stated: Constraint, rules: Sequence[Constraint], tools: Tools) -> bool:
    """Words do not count, nor whether a rule names a tool or its effect. One that awaits its value is recorded."""
    about = [(tool, effect) for tool, effect in tools if ban(stated, tool, effect) or covers(stated, tool, effect)]
    return bool(about) and all(_holds_for(stated, rules, tool, effect) for tool, effect in about)


def _holds_for(stated: Constraint, rules: Sequence[Constraint], tool: str, effect: str | None) -> bool:
    firm = [rule for rule in rules if not rule.problem and (stated.unless_approved or not rule.unless_approved)]
    covering = [rule for rule in firm if covers(rule, tool, effect)]
    on_every_call = [rule for rule in firm if not (rule.has_bound or rule.awaits_value)]
    if any(breach(rule, ToolUse(tool, effect, {})) for rule in on_every_call):
        return True
    if ban(stated, tool, effect) or not (stated.has_bound or stated.times is not None):
        return False
    if stated.times is not None and not any(is_within(rule.times, None, stated.times) for rule in covering):
        return False
    alike = [rule for rule in in_force(tuple(covering)) if rule.argument == stated.argument]
    return any(rule.awaits_value for rule in alike) or all(_bounds_kept(stated, alike, tool, effect))


def _bounds_kept(stated: Constraint, alike: Sequence[Constraint], tool: str, effect: str | None) -> Iterator[bool]:
    """For each bound that was stated, whether one of the rules about the same argument keeps it."""

    def stops(rule: Constraint, value: object) -> bool:
        return breach(rule, ToolUse(tool, effect, {stated.argument or "": value})) is not None

    low: Any = stated.min
    high: Any = stated.max
    total: Any = stated.total
    lists_only_right_values = any(
        rule.only is not None and not any(stops(stated, value) for value in rule.only) for rule in alike
    )
    for value in stated.never:
        yield any(stops(rule, value) for rule in alike)
    if stated.only is not None:
        yield lists_only_right_values
    if low is not None:
        yield lists_only_right_values or any(is_within(rule.min, low, None) for rule in alike)
    if high is not None:
        ceilings = [ceiling for rule in alike for ceiling in (rule.max, rule.total)]
        yield lists_only_right_values or any(is_within(ceiling, None, high) for ceiling in ceilings)
    if total is not None:
        yield any(is_within(rule.total, None, total) for rule in alike)
