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
        self._worded: dict[int, tuple[_Item, str]] = {}  # by identity, with the item so that no other gets that one

    def passages(self, contract: Contract, sees: tuple[str, ...] | None = None) -> list[Passage]:
        """Every field that is set. Values are JSON, so that none can pass for another line."""
        every = [
            Passage(f"version {contract.version}", list(_terms(contract, sees))),
            Passage("rules", [self._rule(rule) for rule in contract.constraints]),
            Passage("remaining", [as_json(work) for work in contract.remaining]),
            Passage("done", self._lines(contract.done)),
            Passage("ends when", contract.done_when),
            Passage("messages", self._lines(contract.messages)),
            Passage("facts", self._lines(contract.facts)),
        ]
        return [passage for passage in every if passage.lines]

    def _rule(self, rule: Constraint) -> str:
        origin = f"recorded by {rule.agent}" if rule.agent else "from the caller"
        if rule in self._inherited:
            origin += ", inherited from an earlier turn"
        return f"{rule_text(rule)} ({origin})"

    def _lines(self, items: Sequence[_Item]) -> list[str]:
        known = self._worded
        known.update((id(item), (item, _worded(item))) for item in items if id(item) not in known)
        return [known[id(item)][1] for item in items]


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
