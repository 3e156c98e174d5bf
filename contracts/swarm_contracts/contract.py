"""The contract: everything that the holder of control is answerable for."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Self

import msgspec
from msgspec.structs import force_setattr

from swarm_budgets import Cap, SwarmError
from swarm_contracts.claims import Claim, weigh
from swarm_contracts.constraints import Constraint
from swarm_contracts.facts import Fact
from swarm_contracts.log import Log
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
        return frozenset(effect for constraint in self.constraints for effect in constraint.forbids)

    def fact(self, name: str) -> Fact | None:
        """The latest fact of this name, leaving out failed calls and overruled claims."""
        usable = (f for f in reversed(self.facts) if f.name == name and not f.failed and f.standing is None)
        return next(usable, None)

    def value(self, name: str, default: Any = None) -> Any:
        """A copy of the value of `fact(name)`."""
        fact = self.fact(name)
        return default if fact is None else deepcopy(fact.value)

    def claim(self, name: str) -> Claim | None:
        """Whether what is said under this name is a candidate, verified, in conflict or rejected."""
        return weigh(name, self.facts)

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
    """A `done_when` condition: a tool with this effect ran and is known to have succeeded."""

    def condition(contract: Contract) -> bool:
        return any(fact.effect == effect and not fact.failed for fact in contract.facts)

    condition.__doc__ = f"a {effect} is confirmed"
    return condition
