"""What a transfer lost: the text that the receiver was shown, set against the contract that the sender held."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from swarm_contracts.compact import leaves, quoted, unpacked
from swarm_contracts.contract import Contract
from swarm_contracts.facts import Fact

FIELDS = ("context", "results", "constraints", "confidence", "stop")
_WORD = re.compile(r"\w+")
_EXAMPLES = 5


@dataclass
class Tally:
    """How many items were shown, left to `recall`, withheld on purpose, and lost."""

    shown: int = 0
    recallable: int = 0
    withheld: int = 0
    lost: int = 0
    examples: list[str] = field(default_factory=list)  # of what was lost

    @property
    def loss(self) -> float:
        """The share that was lost, of what was meant to travel."""
        return self.lost / ((self.shown + self.recallable + self.lost) or 1)

    def count(self, item: str, shown: bool, *, recallable: bool = False) -> None:
        if shown:
            self.shown += 1
        elif recallable:
            self.recallable += 1
        else:
            self.lost += 1
            if len(self.examples) < _EXAMPLES:
                self.examples.append(item[:120])

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        parts = list(tallies)
        counts = [sum(getattr(part, name) for part in parts) for name in ("shown", "recallable", "withheld", "lost")]
        examples = dict.fromkeys(example for part in parts for example in part.examples)
        return cls(counts[0], counts[1], counts[2], counts[3], list(examples)[:_EXAMPLES])


class Shown:
    """A text in which values are looked for verbatim, as whole words, plain or as JSON escapes them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._words = set(_WORD.findall(text))

    def has(self, value: Any) -> bool:
        text = value if isinstance(value, str) else "null" if value is None else str(value).lower()
        if text in self._words:
            return True
        escaped = quoted(text)[1:-1]
        forms = dict.fromkeys((text, escaped, quoted(escaped)[1:-1]))
        return any(self._has_whole(form) for form in forms)

    def _has_whole(self, form: str) -> bool:
        at = self.text.find(form)
        while at >= 0:
            before, after = self.text[max(0, at - 2) : at], self.text[at + len(form) : at + len(form) + 1]
            starts = not (_joins(form[:1]) and _joins(before[-1:])) or before[:1] == "\\"
            if starts and not (_joins(form[-1:]) and _joins(after)):
                return True
            at = self.text.find(form, at + 1)
        return False

    def near(self, name: str, value: Any) -> bool:
        """Whether a value stands on a line with this name."""
        return any(Shown(line).has(value) for line in self.text.split("\n") if quoted(name)[1:-1] in line)


def _joins(character: str) -> bool:
    return character.isascii() and character.isalnum()


def score(
    held: Contract,
    shown: Shown | None,
    *,
    withheld: Callable[[Fact], bool],
    recallable: bool,
    forbids: Iterable[str] = (),
    values: Iterable[str] = (),
) -> dict[str, Tally]:
    """Tally each field. `shown` is None for a receiver that gets the contract itself.

    `forbids` and `values` are what the request is known to hold, whether or not any agent recorded it.
    """
    tallies = {name: Tally() for name in FIELDS}
    sees = shown.has if shown else lambda _: True
    for said in held.messages:
        if said.agent is None:
            tallies["context"].count(said.text, sees(said.text), recallable=recallable)
    for item in (*held.remaining, *filter(None, [held.task]), *_values(held.payload), *values):
        tallies["context"].count(str(item), sees(item))
    for fact in held.facts:
        tally = tallies["results" if fact.observed else "context"]
        for value in _values(fact.value):
            if withheld(fact):
                tally.withheld += 1
            else:
                tally.count(f"{fact.name}: {value}", sees(value), recallable=recallable)
        if not fact.observed and withheld(fact):
            tallies["confidence"].withheld += 1
        elif not fact.observed:
            marked = shown is None or shown.near(fact.name, f"{fact.confidence:g}")
            tallies["confidence"].count(fact.name, marked, recallable=recallable)
    for constraint in held.constraints:
        tallies["constraints"].count(constraint.text, sees(constraint.text))
    for effect in set(forbids) - held.forbidden:
        tallies["constraints"].count(f"no {effect} (never recorded)", shown=False)
    for condition in held.done_when:
        tallies["stop"].count(condition, sees(condition))
    for name in ("hops", "calls", "tokens"):
        if (left := getattr(held.budget, name)) is not None:
            tallies["stop"].count(f"{name} left", shown is None or shown.near(name, left))
    return tallies


def _values(value: Any) -> Iterator[Any]:
    """The distinct values inside a result. Nulls and empty strings say too little to be looked for."""
    return iter(dict.fromkeys(leaf for leaf in leaves(unpacked(value)) if leaf is not None and leaf != ""))
