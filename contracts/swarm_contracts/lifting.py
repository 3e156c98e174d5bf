"""Who may take a rule away: the caller any but a team's own, and the user's later words those that they set."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto

from swarm_contracts.constraints import Constraint, Rules, worded
from swarm_contracts.words import Said, folded


class Lifting(Enum):
    """What comes of the wish of code, or of a remote peer, to lift a rule."""

    ALLOWED = auto()
    NO_SUCH_RULE = auto()
    THE_CALLERS = auto()
    NOT_SAID = auto()


def is_the_users(rule: Constraint) -> bool:
    """Whether the user can take it back. What the caller or a Python agent set is an order."""
    return rule.agent is not None and rule.by != "code"


def may_lift(rules: Rules, text: str, quote: str, messages: Sequence[Said]) -> Lifting:
    """The quote must come from after the rule was recorded. What the user meant by it is for whoever lifts to say."""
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
    return tuple(rule for rule in rules if rule.by == "team" or rule.text not in texts)
