"""Who may take a rule away. The caller can lift any. An agent lifts the user's only by quoting the user."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto

from swarm_contracts.constraints import Constraint, Rules, worded
from swarm_contracts.words import Said, folded

_WORD = re.compile(r"[^\W_]+")
_QUESTION = re.compile(r"[^.!?。！？\n]*[?？]")
_STEM = 4  # letters that two forms of one word are taken to share

# A quote of one or two words says nothing by itself, in any language. These lists only widen that to longer English
# ones, such as "yes please, go ahead with that".
_ASSENT = frozenset(
    [
        "yes",
        "yeah",
        "yep",
        "ok",
        "okay",
        "sure",
        "fine",
        "good",
        "great",
        "please",
        "thanks",
        "thank",
        "you",
        "go",
        "ahead",
        "on",
        "proceed",
        "confirm",
        "confirmed",
        "agree",
        "agreed",
        "correct",
        "right",
        "do",
        "it",
        "that",
        "this",
        "s",
        "is",
        "sounds",
        "works",
        "i",
        "am",
        "with",
        "all",
        "of",
        "course",
        "absolutely",
        "definitely",
        "and",
    ]
)
_FILLER = frozenset(
    [
        "a",
        "an",
        "the",
        "my",
        "me",
        "i",
        "to",
        "of",
        "or",
        "and",
        "any",
        "no",
        "not",
        "never",
        "don",
        "t",
        "do",
        "only",
        "at",
        "most",
        "all",
        "please",
    ]
)


class Lifting(Enum):
    """What comes of an agent's wish to lift a rule."""

    ALLOWED = auto()
    NO_SUCH_RULE = auto()
    THE_CALLERS = auto()
    NOT_SAID = auto()
    NOT_ASKED = auto()  # a bare "yes", to a question about something else


def may_lift(rules: Rules, text: str, quote: str, messages: Sequence[Said]) -> Lifting:
    """The quote must come from after the rule was recorded. Nothing checks what the user meant by it."""
    named = worded(rules, text)
    if not named:
        return Lifting.NO_SUCH_RULE
    users = [rule for rule in named if rule.agent is not None]
    if not users:
        return Lifting.THE_CALLERS
    since = max(rule.since for rule in users)
    saying = [
        n for n in range(since, len(messages)) if messages[n].agent is None and _contains(messages[n].text, quote)
    ]
    if not saying:
        return Lifting.NOT_SAID
    if not _is_bare(quote, users) or any(n and _asks_about(messages[n - 1], text) for n in saying):
        return Lifting.ALLOWED
    return Lifting.NOT_ASKED


def _contains(text: str, quote: str) -> bool:
    words = folded(quote)
    if not any(map(str.isalnum, words)):
        return False
    return re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", folded(text)) is not None


def _is_bare(quote: str, rules: Sequence[Constraint]) -> bool:
    """Whether the words could be the answer to anything."""
    words = _WORD.findall(folded(quote))
    subject = " ".join(f"{rule.text} {' '.join(rule.forbids)} {rule.on or ''}" for rule in rules)
    if _stems(quote, _ASSENT | _FILLER) & _stems(subject, _FILLER):
        return False
    is_short = len(words) <= 2 and sum(len(word.encode()) for word in words) <= 20  # some scripts have no spaces
    return is_short or _ASSENT.issuperset(words)


def _asks_about(said: Said, rule: str) -> bool:
    """An agent said so with `ask(about=)`, or put every word of the rule that matters into one question."""
    if said.agent is None:
        return False
    if said.about:
        return folded(rule) in map(folded, said.about)
    wanted = _stems(rule, _FILLER)
    return bool(wanted) and any(
        wanted <= _stems(question, _FILLER) for question in _QUESTION.findall(said.text[-2_000:])
    )


def _stems(text: str, leaving_out: frozenset[str]) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(folded(text)) if word not in leaving_out}


def lifted_by_user(rules: Rules, texts: Collection[str]) -> Rules:
    return tuple(rule for rule in rules if rule.agent is None or rule.text not in texts)


def lifted_by_caller(rules: Rules, texts: Collection[str]) -> Rules:
    return tuple(rule for rule in rules if rule.text not in texts)
