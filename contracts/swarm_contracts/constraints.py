"""Rules that bind every agent: what one is, and how they add up.

blocking.py says what a rule makes of a call, and lifting.py who may take one away.
"""

from collections.abc import Collection, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from swarm_budgets import SwarmError
from swarm_contracts.values import Value, as_moment, as_number, is_within
from swarm_contracts.words import folded

if TYPE_CHECKING:
    Given: TypeAlias = Value | Decimal | date | time | Enum  # callers pass these, and read a `Value` back
else:
    Given = Value

BOUNDS = ("only", "never", "min", "max", "total")
# What anyone who states one gives.
FIELDS = ("text", "forbids", "on", "argument", *BOUNDS, "source", "times", "unless_approved")


class Constraint(Struct, frozen=True, omit_defaults=True):
    """A rule in words, with what code can enforce of it. docs/constraints.md describes each field.

    `agent` recorded it from the user's words, when the conversation had `since` messages; it is None for the caller's.
    `by` is "intake" if a model read it from the quote in `text`, "code" if a Python agent set it, and "team" if it is
    a team's own, which binds only `within` that team if it is a nested one.
    `problem` says why a model's rule cannot be enforced as it was given. `described` has the user's words for a value
    that is not known yet, and which they want `excluded`, or else want as the only one.
    """

    text: str
    forbids: Sequence[str] = ()
    agent: str | None = None
    since: int = 0
    on: str | None = None
    argument: str | None = None
    only: Sequence[Given] | None = None
    never: Sequence[Given] = ()
    min: Given | None = None
    max: Given | None = None
    total: Given | None = None
    times: int | None = None
    unless_approved: bool = False
    problem: str | None = None
    by: Literal["intake", "code", "team"] | None = None
    described: str | None = None
    excluded: bool = False
    source: Sequence[str] = ()
    within: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise SwarmError(f"Constraint({self.text!r}): say the rule in words, such as 'No email'.")
        force_setattr(self, "forbids", _several(self.forbids))
        force_setattr(self, "source", _several(self.source))
        force_setattr(self, "never", tuple(map(_stored, _several(self.never))))
        if self.only is not None:
            force_setattr(self, "only", tuple(map(_stored, _several(self.only))))
        for name in ("min", "max", "total"):
            force_setattr(self, name, _stored(getattr(self, name)))

    @property
    def has_bound(self) -> bool:
        """Whether it limits the value of an argument."""
        return bool(self.never or self.source) or (self.only, self.min, self.max, self.total) != (None,) * 4

    @property
    def counts_writes(self) -> bool:
        return self.total is not None or self.times is not None

    @property
    def is_enforced(self) -> bool:
        """False for a rule in words alone, and for one that waits for its value."""
        if self.problem:
            return False
        return bool(self.forbids or self.has_bound or self.times is not None or (self.on and self.unless_approved))

    @property
    def awaits_value(self) -> bool:
        """Whether it names an argument and no value yet, and so holds the writes that it is about back."""
        return bool(self.argument) and not (self.is_enforced or self.problem)

    @property
    def terms(self) -> dict[str, Any]:
        """Its fields as a caller or a model gives them, without those that are not set."""
        given = {name: getattr(self, name) for name in FIELDS}
        unset = Constraint(self.text)
        return {"text": self.text} | {name: value for name, value in given.items() if value is not getattr(unset, name)}

    def mistake(self) -> str | None:
        """What is wrong with it, whatever the team. A stored rule is never checked, as redaction may have masked it."""
        needs_on = self.has_bound or self.argument or self.times is not None
        if not self.on and (needs_on or (self.unless_approved and not self.forbids)):
            return "on must name an effect or a tool"
        if not isinstance(self.on, str | None) or not isinstance(self.argument, str | None):
            return "on and argument are one name each"
        if self.has_bound and not self.argument:
            return "argument must name what is limited"
        if self.on and not (self.argument or self.is_enforced):
            return "on needs an argument, times or unless_approved; to rule an effect out, use forbids"
        if self.times is not None and (type(self.times) is not int or self.times < 0):
            return f"times={self.times!r} is no whole number"
        return self._mistake_in_bounds()

    def _mistake_in_bounds(self) -> str | None:
        if not all(isinstance(each, str) and each for each in self.source):
            return f"source={list(self.source)!r} must list 'user', tools, or paths in their results"
        for value in (*(self.only or ()), *self.never):
            if not isinstance(value, str | bool) and as_number(value) is None:
                return f"only and never list texts or numbers, not {value!r}"
        for name, bound in (("min", self.min), ("max", self.max)):
            if bound is not None and as_number(bound) is None and as_moment(bound) is None:
                return f"{name}={bound!r} is no number, and no ISO date or time"
        if self.total is not None and as_number(self.total) is None:
            return f"total={self.total!r} is no number"
        low: Any = self.min
        high: Any = self.max
        if low is not None and high is not None and not (is_within(low, None, high) or is_within(high, low, None)):
            return f"nothing lies between min={low!r} and max={high!r}"
        return None


def _several(given: Any) -> tuple[Any, ...]:
    if isinstance(given, set | frozenset):
        return tuple(sorted(given, key=repr))
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        return (given,)
    return tuple(given)


def _stored(value: Any) -> Any:
    """As JSON has it, so that a rule is equal to itself once it has been stored and read."""
    if isinstance(value, Enum):
        return _stored(value.value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    return value


Rules = tuple[Constraint, ...]


def worded(rules: Rules, text: str) -> list[Constraint]:
    """The rules that these words name."""
    return [rule for rule in rules if folded(rule.text) == folded(text)]


def holds_already(rules: Rules, new: Constraint) -> bool:
    """Whether a rule adds nothing to one in force. The caller lifts its own by their exact words, so only those do."""
    for old in worded(rules, new.text):
        if old.within or (old.agent is None and old.text != new.text):
            continue
        same_limit = _limit(new) in (_limit(old), _limit(Constraint(new.text)))
        if same_limit and set(new.forbids) <= set(old.forbids) and old.unless_approved <= new.unless_approved:
            return True
        if same_limit and not new.is_enforced and not new.problem:
            return True
    return False


def _limit(rule: Constraint) -> tuple[object, ...]:
    return rule.on, rule.argument, *_bounds(rule), rule.problem, rule.described


def _bounds(rule: Constraint) -> tuple[object, ...]:
    return rule.only, rule.never, rule.min, rule.max, rule.total, rule.times, rule.source


def added(rules: Rules, new: Sequence[Constraint]) -> Rules:
    """Rules only ever add to each other. One goes only if it enforced nothing, and the new one makes it exact."""
    for rule in new:
        if rule.by == "intake" and (said_before := [old for old in rules if _is_said_again(old, rule)]):
            rules = tuple(replace(old, since=rule.since) if old in said_before else old for old in rules)
        elif rule not in rules:
            rules = (*(old for old in rules if not _is_made_exact(old, rule)), rule)
    return rules


def _is_said_again(old: Constraint, new: Constraint) -> bool:
    """It then keeps its count, and only what the user says from there on can lift it."""
    return old.since <= new.since and replace(old, text=new.text, agent=new.agent, since=new.since) == new


def _is_made_exact(old: Constraint, new: Constraint) -> bool:
    if old.agent is None or old.is_enforced or not new.is_enforced:
        return False
    same_words = folded(old.text) == folded(new.text)
    if old.by and old.by != new.by:  # an agent's word on a value is only a claim
        return False
    if old.by == "intake":
        return same_words and (old.on, old.argument) == (new.on, new.argument)
    if not old.problem:
        return same_words and (old.argument is not None or new.on is not None)
    if not set(old.forbids) <= set(new.forbids):
        return False
    # Correcting a name is no occasion to loosen a bound. Where no argument will do, a person or a ban can stand in.
    if old.has_bound or old.times is not None:
        if _bounds(old) == _bounds(new):
            return same_words or old.on == new.on
        return same_words and (bool(new.forbids) or (new.unless_approved and not new.has_bound))
    return same_words


def restated(rules: Rules, texts: Collection[str], since: int) -> Rules:
    """What the user said before they stated a rule again cannot lift it any more."""
    again = {folded(text) for text in texts}
    return tuple(
        replace(rule, since=max(since, rule.since)) if rule.agent and folded(rule.text) in again else rule
        for rule in rules
    )


def in_force(rules: Rules) -> Rules:
    """Without those of the caller's whose value has been filled in, for which the exact rule stands."""
    if not any(rule.awaits_value for rule in rules):
        return rules
    return tuple(rule for rule in rules if rule.by or not (rule.awaits_value and _is_filled(rules, rule)))


def _is_filled(rules: Rules, rule: Constraint) -> bool:
    return any(other.has_bound and other.argument == rule.argument for other in worded(rules, rule.text))
