"""What a transfer lost: the text that the receiver was shown, set against the contract that the sender held."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from swarm_contracts.compact import leaves, unpacked
from swarm_contracts.constraints import BOUNDS, Constraint
from swarm_contracts.contract import Contract
from swarm_contracts.facts import Fact
from swarm_contracts.implying import is_recorded
from swarm_contracts.shown import Item, Shown, Wanted, spelled

FIELDS = ("context", "results", "constraints", "confidence", "stop")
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

    def count_all(self, wanted: Wanted, shown: Shown | None, *, withheld: bool, recallable: bool) -> None:
        if withheld:
            self.withheld += wanted.total
            return
        if shown is None:
            self.shown += wanted.total
            return
        found = dict(wanted.found_in(shown))
        missing = wanted.total - sum(found.values())
        self.shown += wanted.total - missing
        if recallable:
            self.recallable += missing
        elif missing:
            self.lost += missing
            labels = (label[:120] for item, label in wanted.labels.items() if item not in found)
            self.examples += islice(labels, _EXAMPLES - len(self.examples))

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        parts = list(tallies)
        counts = [sum(getattr(part, name) for part in parts) for name in ("shown", "recallable", "withheld", "lost")]
        examples = dict.fromkeys(example for part in parts for example in part.examples)
        return cls(counts[0], counts[1], counts[2], counts[3], list(examples)[:_EXAMPLES])


class Holdings:
    """What a growing list of facts holds, from position `start` on: by field, author and privacy."""

    def __init__(self, start: int = 0) -> None:
        self.groups: dict[tuple[str, str, bool], Wanted] = defaultdict(Wanted)
        self._taken = start

    def catch_up(self, facts: Sequence[Fact]) -> None:
        for fact in facts[self._taken :]:
            for value in _values(fact.value):
                wanted = self.groups["results" if fact.observed else "context", fact.agent, fact.private]
                wanted.add(Item(spelled(value)), f"{fact.name}: {value}")
            if not fact.observed:
                self.groups["confidence", fact.agent, fact.private].add(
                    Item(f"{fact.confidence:g}", fact.name), fact.name
                )
        self._taken = len(facts)


def score(
    held: Contract,
    shown: Shown | None,
    *,
    facts: Iterable[Holdings],
    visible: Callable[[str, bool], bool],
    recallable: bool,
    forbids: Iterable[str | Constraint] = (),
    values: Iterable[str] = (),
    tools: Sequence[tuple[str, str | None]] = (),
) -> dict[str, Tally]:
    """Tally each field. `shown` is None for a receiver that gets the contract itself.

    `facts` are the contract's, and `visible` says by author and privacy which were meant to travel.
    `forbids` and `values` are what the request is known to hold, whether or not any agent recorded it.
    A rule among `forbids` is judged for each of the team's `tools`, given by name and effect.
    """
    tallies = {name: Tally() for name in FIELDS}
    sees = shown.has if shown else lambda _: True
    for said in held.messages:
        if said.agent is None:
            tallies["context"].count(said.text, sees(said.text), recallable=recallable)
    for item in (*held.remaining, *filter(None, [held.task]), *_values(held.payload), *values):
        tallies["context"].count(str(item), sees(item))
    for (name, agent, private), wanted in (group for each in facts for group in each.groups.items()):
        tallies[name].count_all(wanted, shown, withheld=not visible(agent, private), recallable=recallable)
    for constraint in held.constraints:
        tallies["constraints"].count(constraint.text, sees(constraint.text))
        for name, bound in _bounds(constraint):  # a number that stands elsewhere in the text is not this bound
            is_beside = shown is None or shown.near(constraint.text, bound)
            tallies["constraints"].count(f"{name}={bound}, of {constraint.text}", is_beside)
    for stated in dict.fromkeys(forbids):
        if isinstance(stated, Constraint):
            if not is_recorded(stated, held.constraints, tools):
                tallies["constraints"].count(f"{stated.text} (never recorded)", shown=False)
        elif stated not in held.forbidden:
            tallies["constraints"].count(f"no {stated} (never recorded)", shown=False)
    for condition in held.done_when:
        tallies["stop"].count(condition, sees(condition))
    for name in ("hops", "calls", "tokens"):
        if (left := getattr(held.budget, name)) is not None:
            tallies["stop"].count(f"{name} left", shown is None or shown.near(name, left))
    return tallies


def _bounds(rule: Constraint) -> Iterator[tuple[str, Any]]:
    """Each value that a rule sets, with the name of its field."""
    for name, given in rule.terms.items():
        if name in (*BOUNDS, "times"):
            yield from ((name, value) for value in leaves(given))


def _values(value: Any) -> Iterator[Any]:
    """The distinct values inside a result. Nulls and empty strings say too little to be looked for."""
    return iter(dict.fromkeys(leaf for leaf in leaves(unpacked(value)) if leaf is not None and leaf != ""))
