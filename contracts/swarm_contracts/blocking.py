"""What a rule makes of a call. It fails closed: a value that is missing or cannot be compared breaks the rule."""

from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from swarm_contracts.constraints import Constraint
from swarm_contracts.sameness import is_comparable, is_same, may_be_same
from swarm_contracts.values import as_number, at_path, is_within

Cause = Literal[
    "forbidden", "unclear", "unknown", "missing", "only", "never", "range", "total", "times", "source", "ask"
]


class ToolUse(NamedTuple):
    """A call of a tool. `values` are its validated arguments and what the tool derives from them."""

    tool: str
    effect: str | None
    values: dict[str, Any]


class Breach(NamedTuple):
    """Why a rule stands against a call, and the value at fault."""

    rule: Constraint
    cause: Cause
    value: Any = None


def ban(rule: Constraint, tool: str, effect: str | None) -> Breach | None:
    """The breach that a tool makes by its name or its effect, whatever its arguments."""
    if effect in rule.forbids:
        return Breach(rule, "forbidden", effect)
    if tool in rule.forbids:
        return Breach(rule, "forbidden", tool)
    return None


def covers(rule: Constraint, tool: str, effect: str | None) -> bool:
    """Whether a rule's limits are about this tool. One that is unclear, and names nothing real, covers every write."""
    if rule.on is None:
        return rule.problem is not None and effect is not None
    return rule.on in (tool, effect)


def breach(rule: Constraint, use: ToolUse, before: Collection[Decimal] = ()) -> Breach | None:
    """`before` has the `amount` of each write that counts towards the rule already. `unsourced` has the rest."""
    if banned := ban(rule, use.tool, use.effect):
        return banned
    if not covers(rule, use.tool, use.effect):
        return None
    if rule.problem:
        return Breach(rule, "unclear")
    if rule.awaits_value:
        return _breach_of_description(rule, use)
    if rule.times is not None and len(before) >= rule.times:
        return Breach(rule, "times", len(before))
    if rule.has_bound:
        return _breach_of_bounds(rule, use, before)
    if rule.unless_approved and rule.times is None:
        return Breach(rule, "ask")
    return None


def unsourced(rule: Constraint, use: ToolUse, has_source: Callable[[Constraint, Any], object]) -> Breach | None:
    """The part of a rule that needs the run's evidence."""
    if rule.source and covers(rule, use.tool, use.effect):
        for value in at_path(use.values, rule.argument or "") or ():
            if not has_source(rule, value):
                return Breach(rule, "source", value)
    return None


def _breach_of_description(rule: Constraint, use: ToolUse) -> Breach | None:
    """Until the value is known, only a call that gives the very words of the description can be judged."""
    values = at_path(use.values, rule.argument or "")
    if not values:
        return Breach(rule, "missing")
    for value in values:
        if rule.described is None or not is_same(value, rule.described):
            return Breach(rule, "unknown", value)
        if rule.excluded:
            return Breach(rule, "never", value)
    return None


def _breach_of_bounds(rule: Constraint, use: ToolUse, before: Collection[Decimal]) -> Breach | None:
    values = at_path(use.values, rule.argument or "")
    if values is None or (rule.only and not values):
        return Breach(rule, "missing")
    low: Any = rule.min
    high: Any = rule.max
    for value in values:
        if not is_comparable(value) or (rule.total is not None and as_number(value) is None):
            return Breach(rule, "missing")
        if rule.only is not None and not any(is_same(value, named) for named in rule.only):
            return Breach(rule, "only", value)
        if any(may_be_same(value, named) for named in rule.never):
            return Breach(rule, "never", value)
        if not is_within(value, low, high):
            return Breach(rule, "range", value)
    if rule.total is not None:
        whole = sum(before, amount(rule, use))
        limit = as_number(rule.total)
        if limit is None or whole > limit:
            return Breach(rule, "total", whole)
    return None


def amount(rule: Constraint, use: ToolUse) -> Decimal:
    """What a write adds to a rule's `total`. A negative value makes no room for others."""
    values = at_path(use.values, rule.argument or "") or []
    return sum((max(as_number(value) or Decimal(0), Decimal(0)) for value in values), Decimal(0))


def can_be_approved(found: Breach) -> bool:
    """What the intake read as a wish to be asked first is for the user to answer, in the conversation."""
    return found.rule.unless_approved and found.cause != "unclear" and found.rule.by != "intake"
