"""Choosing a peer without a model call."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Choice:
    """A router's verdict. `to` is None when it is unsure."""

    to: str | None
    reason: str


class Router(Protocol):
    """Picks the peer for a request."""

    def choose(self, text: str, peers: Sequence[str]) -> Choice:
        """Pick one of `peers`, or none."""

    def problems(self, peers: Collection[str]) -> Iterator[str]:
        """What is wrong with this router for an agent that can reach `peers`."""


def unreachable(named: Collection[str], peers: Collection[str]) -> Iterator[str]:
    """Findings for a router that names nobody, or somebody out of reach."""
    if not named:
        yield "the router names no peer. Give it at least one."
    for name in named:
        if name not in peers:
            yield f"the router names {name!r}, but the routes lead only to {list(peers)}. Add the route."


class RuleRouter:
    """Picks the one peer whose rule matches: a regular expression (any letter case) or a function of the text.

    It is unsure when no rule matches, or several do.
    """

    def __init__(self, rules: Mapping[str, str | Callable[[str], object]]) -> None:
        self._rules = dict(rules)

    def choose(self, text: str, peers: Sequence[str]) -> Choice:
        matching = [
            peer
            for peer, rule in self._rules.items()
            if peer in peers and (re.search(rule, text, re.IGNORECASE) if isinstance(rule, str) else rule(text))
        ]
        if len(matching) == 1:
            return Choice(matching[0], f"the rule for {matching[0]} matched")
        return Choice(None, f"the rules for {' and '.join(matching)} matched" if matching else "no rule matched")

    def problems(self, peers: Collection[str]) -> Iterator[str]:
        yield from unreachable(self._rules, peers)
        for peer, rule in self._rules.items():
            try:
                callable(rule) or re.compile(rule)
            except (re.error, TypeError) as error:
                yield f"the rule for {peer!r}, {rule!r}, is no regular expression or function: {error}."
