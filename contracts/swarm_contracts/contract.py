"""The contract: everything that the holder of control is answerable for."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import msgspec
from msgspec.structs import force_setattr, replace

from swarm_budgets import Cap, SwarmError
from swarm_contracts.claims import Claim, weigh
from swarm_contracts.constraints import Constraint
from swarm_contracts.facts import Fact, latest_named
from swarm_contracts.log import Copies, Log, copied
from swarm_contracts.words import Said

FORMAT = 1


class Contract(msgspec.Struct, frozen=True, kw_only=True):
    """A frozen view of a run. The runtime carries it from agent to agent; a sender can only add to it."""

    format: int = FORMAT
    version: int = 1
    builds_on: int | None = None
    owner: str
    sender: str | None = None
    reason: str = ""
    task: str | None = None  # what a delegated branch is to do
    messages: Sequence[Said] = ()
    facts: Sequence[Fact] = ()
    constraints: tuple[Constraint, ...] = ()
    remaining: tuple[str, ...] = ()
    done: Sequence[str] = ()
    budget: Cap = Cap()  # what is left
    done_when: tuple[str, ...] = ()
    payload: Any = None
    effects: tuple[str, ...] | None = None  # of this turn's writes that are confirmed and not undone

    def __post_init__(self) -> None:
        for name in ("messages", "facts", "done"):
            if not isinstance(items := getattr(self, name), Log):
                force_setattr(self, name, Log(list(items)))

    @property
    def goal(self) -> str:
        """The user's first message."""
        return next((said.text for said in self.messages if said.agent is None), "")

    @property
    def text(self) -> str:
        """The user's latest message."""
        return next((said.text for said in reversed(self.messages) if said.agent is None), "")

    @property
    def forbidden(self) -> frozenset[str]:
        """The effects that no tool may have."""
        return frozenset(effect for rule in self.constraints if not rule.unless_approved for effect in rule.forbids)

    def fact(self, name: str, *, fresh: bool = False) -> Fact | None:
        """A copy of the latest fact of this name. Under a tool's name, that is only ever a result of that tool.

        Failed calls and overruled claims are left out. With `fresh`, so is anything from before the last write.
        """
        fact = latest_named(reversed(self._originals()), name)
        if fact and fresh and any(each.effect and each.number > fact.number for each in self._originals()):
            return None
        return fact and fact.detached()

    def value(self, name: str, default: Any = None, *, fresh: bool = False) -> Any:
        """A copy of the value of `fact(name)`."""
        fact = self.fact(name, fresh=fresh)
        return default if fact is None else fact.value

    def values(self, name: str) -> list[Any]:
        """Copies of the values of all the facts of this name, oldest first, as a fan-out to one agent leaves them."""
        usable = (fact for fact in self._originals() if latest_named([fact], name))
        return [copied(fact.value) for fact in usable]

    def claim(self, name: str) -> Claim | None:
        """Whether what is said under this name is a candidate, verified, in conflict or rejected."""
        claim = weigh(name, self._originals())
        return claim and replace(claim, value=copied(claim.value))

    def _originals(self) -> Sequence[Fact]:
        return self.facts.originals if isinstance(self.facts, Copies) else self.facts

    def detached(self) -> Self:
        """The same contract, through which nothing in the run's record can be changed."""
        return replace(self, facts=Copies(self._originals(), Fact.detached), payload=copied(self.payload))

    def to_json(self) -> str:
        """The contract as JSON."""
        return msgspec.json.encode(self, enc_hook=list).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote."""
        try:
            contract = msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise SwarmError(f"This is not a contract: {error}. Pass the text that to_json() returned.") from None
        if contract.format > FORMAT:
            raise SwarmError(
                f"The contract has format {contract.format}; this release reads {FORMAT}. Upgrade peer-swarm."
            )
        return contract


def no_work_left(contract: Contract) -> bool:
    """all remaining work is marked done"""
    return not contract.remaining


def confirmed(effect: str) -> Callable[[Contract], bool]:
    """A `done_when` condition: in this turn, a write with this effect is known to have happened, and stands."""

    def condition(contract: Contract) -> bool:
        if contract.effects is not None:
            return effect in contract.effects
        # A contract that no run made, or an older one, has only its facts to go by.
        return any(fact.effect == effect and not fact.failed for fact in contract.facts)

    condition.__doc__ = f"a {effect} is confirmed"
    return condition
