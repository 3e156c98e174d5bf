"""Rules that bind every agent: how they add up, who can lift them, and what they block."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from swarm_budgets import SwarmError
from swarm_contracts.words import Said, folded


class Constraint(Struct, frozen=True, omit_defaults=True):
    """A rule in words, and the effects that no tool may have while it holds.

    `agent` recorded it from the user's words, when the conversation had `since` messages; it is None for the caller's.
    """

    text: str
    forbids: Sequence[str] = ()
    agent: str | None = None
    since: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise SwarmError(f"Constraint({self.text!r}): say the rule in words, such as 'No email'.")
        force_setattr(self, "forbids", (self.forbids,) if isinstance(self.forbids, str) else tuple(self.forbids))


Rules = tuple[Constraint, ...]


# Adding.


def holds_already(rules: Rules, new: Constraint) -> bool:
    """Whether a rule adds nothing to one in force. The caller lifts its own by their exact words, so only those do."""
    for old in worded(rules, new.text):
        if set(new.forbids) <= set(old.forbids) and (old.agent is not None or old.text == new.text):
            return True
    return False


def restated(rules: Rules, texts: Collection[str], since: int) -> Rules:
    """What the user said before they stated a rule again cannot lift it any more."""
    again = {folded(text) for text in texts}
    return tuple(
        replace(rule, since=max(since, rule.since)) if rule.agent and folded(rule.text) in again else rule
        for rule in rules
    )


def added(rules: Rules, new: Sequence[Constraint]) -> Rules:
    for rule in new:
        if rule not in rules:
            rules += (rule,)
    return rules


def worded(rules: Rules, text: str) -> list[Constraint]:
    """The rules that these words name."""
    return [rule for rule in rules if folded(rule.text) == folded(text)]


# Lifting.


class Lifting(Enum):
    """What comes of an agent's wish to lift a rule."""

    ALLOWED = auto()
    NO_SUCH_RULE = auto()
    THE_CALLERS = auto()
    NOT_SAID = auto()


def may_lift(rules: Rules, text: str, quote: str, messages: Sequence[Said]) -> Lifting:
    """An agent lifts the user's rule only by quoting what the user said after it was recorded."""
    named = worded(rules, text)
    if not named:
        return Lifting.NO_SUCH_RULE
    users = [rule for rule in named if rule.agent is not None]
    if not users:
        return Lifting.THE_CALLERS
    later = messages[max(rule.since for rule in users) :]
    if any(said.agent is None and _contains(said.text, quote) for said in later):
        return Lifting.ALLOWED
    return Lifting.NOT_SAID


def _contains(text: str, quote: str) -> bool:
    words = folded(quote)
    if not any(map(str.isalnum, words)):
        return False
    return re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", folded(text)) is not None


def lifted_by_user(rules: Rules, texts: Collection[str]) -> Rules:
    return tuple(rule for rule in rules if rule.agent is None or rule.text not in texts)


def lifted_by_caller(rules: Rules, texts: Collection[str]) -> Rules:
    return tuple(rule for rule in rules if rule.text not in texts)


# Blocking.


def blocking(rules: Rules, effect: str) -> Constraint | None:
    """The first rule that keeps a tool with this effect from running."""
    for rule in rules:
        if effect in rule.forbids:
            return rule
    return None
