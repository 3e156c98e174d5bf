"""A whole contract in words."""

from collections.abc import Iterator, Sequence

from swarm.core.events import RunStarted
from swarm.explain.amounts import amount
from swarm.explain.changes import as_json, call_text, rule_text
from swarm.explain.exchanges import Passage, file_name
from swarm_budgets import LIMITS, Cap
from swarm_contracts import Constraint, Contract, Fact, Said

_Item = str | Said | Fact


class ContractText:
    """For the contracts of one run. They share most of their messages and facts, so each is worded once."""

    def __init__(self, start: RunStarted) -> None:
        self._inherited = start.earlier.contract.constraints if start.earlier else ()
        self._done = _Lines()
        self._messages = _Lines()
        self._facts = _Lines()

    def passages(self, contract: Contract, sees: tuple[str, ...] | None = None) -> list[Passage]:
        """Every field that is set. Values are JSON, so that none can pass for another line."""
        every = [
            Passage(f"version {contract.version}", list(_terms(contract, sees))),
            Passage("rules", [self._rule(rule) for rule in contract.constraints]),
            Passage("remaining", [as_json(work) for work in contract.remaining]),
            Passage("done", self._done.of(contract.done)),
            Passage("ends when", contract.done_when),
            Passage("messages", self._messages.of(contract.messages)),
            Passage("facts", self._facts.of(contract.facts)),
        ]
        return [passage for passage in every if passage.lines]

    def _rule(self, rule: Constraint) -> str:
        origin = f"recorded by {rule.agent}" if rule.agent else "from the caller"
        if rule in self._inherited:
            origin += ", inherited from an earlier turn"
        return f"{rule_text(rule)} ({origin})"


class _Lines:
    """The lines for one list of a contract. From hop to hop, such a list nearly always just grows."""

    def __init__(self) -> None:
        self._items: list[_Item] = []
        self._lines: list[str] = []
        self._worded: dict[int, tuple[_Item, str]] = {}  # by identity, with the item so that no other gets that one

    def of(self, given: Sequence[_Item]) -> list[str]:
        items = list(given)
        if items[: len(self._items)] != self._items:  # as in another branch
            self._lines = []
        self._items = items
        self._lines = self._lines + [self._line(item) for item in items[len(self._lines) :]]
        return self._lines

    def _line(self, item: _Item) -> str:
        if id(item) not in self._worded:
            self._worded[id(item)] = (item, _worded(item))
        return self._worded[id(item)][1]


def _terms(contract: Contract, sees: tuple[str, ...] | None) -> Iterator[str]:
    yield f"owner: {contract.owner}"
    if contract.sender:
        yield f"sender: {contract.sender}"
    if contract.reason:
        yield f"reason: {as_json(contract.reason)}"
    if contract.task:
        yield f"task: {as_json(contract.task)}"
    if contract.payload is not None:
        yield f"payload: {as_json(contract.payload)}"
    if contract.effects:
        yield f"confirmed effects: {', '.join(contract.effects)}"
    if sees is not None:
        yield f"sees only the facts of: {', '.join(dict.fromkeys((contract.owner, *sees)))}"
    yield f"budget left: {_left(contract.budget)}"


def _left(budget: Cap) -> str:
    limits = ((name, getattr(budget, name)) for name in LIMITS)
    return ", ".join(f"{name} {amount(name, left)}" for name, left in limits if left is not None) or "no limit"


def _worded(item: _Item) -> str:
    if isinstance(item, str):
        return as_json(item)
    if isinstance(item, Said):
        line = f"{item.agent or 'user'}: {as_json(item.text)}"
    else:
        name = call_text(item.name, item.scope or {}) if item.observed else item.name
        line = f"{item.id} {name} = {as_json(item.value)} ({', '.join(_standing(item))})"
    return line + "".join(f", with {file_name(file)}" for file in item.attachments)


def _standing(fact: Fact) -> Iterator[str]:
    yield f"{fact.kind.replace('_', ' ')} by {fact.agent}"
    if fact.confidence != 1:
        yield f"confidence {fact.confidence:g}"
    if fact.effect:
        yield f"effect {fact.effect}"
    if fact.failed:
        yield "failed"
    if fact.private:
        yield "private to that agent"
    if fact.standing:
        yield fact.standing
