"""What an agent did with past requests, and the examples that a router can take from that."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Protocol, runtime_checkable

MOST_EXAMPLES = 10_000  # fitting takes memory in the square of this

LeftOut = Literal["bounced", "unfinished"]


@dataclass(frozen=True, kw_only=True)
class Routing:
    """One request that an agent had, and where it sent it."""

    texts: tuple[str, ...]  # what a router in its place is asked, in order; the last says the most
    to: str | None  # None if it kept the request, to answer, ask or delegate
    left_out: LeftOut | None = None  # why it is no example
    by_model: bool = False
    tokens: int = 0  # of the model call that made the choice
    spend: Decimal = Decimal(0)
    did_more: bool = False  # it also ran a tool or added to the contract, which a router does not
    needs_more: bool = False  # the peer would refuse a router's bare transfer


@runtime_checkable
class Recorded(Protocol):
    """A past run, such as a `Trace`. This package knows nothing of events."""

    def routings(self, agent: str) -> Sequence[Routing]:
        """What that agent did with each request."""


class NotATrace(TypeError):
    """Something else was given as a trace."""


def routings_in(traces: Recorded | Iterable[Recorded], agent: str) -> Iterator[Routing]:
    """From one trace or many, which are read one at a time."""
    given: Iterable[object] = [traces]
    if isinstance(traces, Iterable) and not isinstance(traces, Recorded | str):
        given = traces
    for trace in given:
        if not isinstance(trace, Recorded):
            raise NotATrace(f"{trace!r:.80} is not a trace. Give each result's .trace, or Trace.load(path).")
        yield from trace.routings(agent)


def wording(text: str) -> str:
    """Equal for requests that differ only in letter case, spaces and punctuation."""
    return " ".join(re.findall(r"\w+", text.casefold())) or text.strip()


def examples_in(routings: Iterable[Routing]) -> tuple[dict[str, list[str]], list[str]]:
    """Each peer's requests, and those that were kept. A request counts once, for where it went most often."""
    texts: dict[str, str] = {}
    votes: dict[str, Counter[str | None]] = {}
    for routing in routings:
        if routing.left_out is None:
            text = routing.texts[-1]
            key = wording(text)
            texts.pop(key, None)  # so that the order is that of their last use
            texts[key] = text
            votes.setdefault(key, Counter())[routing.to] += 1
    examples: dict[str, list[str]] = {}
    kept = []
    for key in list(texts)[-MOST_EXAMPLES:]:
        [(to, _)] = votes[key].most_common(1)
        if to is None:
            kept.append(texts[key])
        else:
            examples.setdefault(to, []).append(texts[key])
    return examples, kept
