"""How the branches of one reply's delegations are joined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from swarm.core.roster import JoinCard
from swarm_budgets import SwarmError


@dataclass(frozen=True)
class Veto:
    """A reviewer goes last and wins conflicts.

    If it finishes `rejected`, the others redo their work, `rounds` times at most.
    """

    reviewer: str
    rounds: int = 1


@dataclass(frozen=True)
class Join:
    """By default, wait for all branches, retry none, and leave conflicts to the delegating agent.

    `quorum` ends the wait once so many have completed, and `seconds` takes what has arrived by then. A failed
    branch is run again up to `retries` times. `conflict` decides between facts of one name: a list of agents in
    order of priority, a `Veto`, "person", or a function `(name, {agent: value})` that returns the winning agent.
    With `reads=False`, what the branches looked up stays with them, and only what they conclude is merged.
    """

    quorum: int | None = None
    seconds: float | None = None
    retries: int = 0
    conflict: Sequence[str] | Veto | Literal["person"] | Callable[[str, dict[str, Any]], Any] | None = None
    reads: bool = True

    def __post_init__(self) -> None:
        for name, least in (("quorum", 1), ("retries", 0)):
            if (value := getattr(self, name)) is not None and (type(value) is not int or value < least):
                raise SwarmError(f"Join({name}={value!r}): give a whole number, {least} or more.")
        if self.seconds is not None and not (isinstance(self.seconds, int | float) and self.seconds > 0):
            raise SwarmError(f"Join(seconds={self.seconds!r}): give a number above zero.")
        if isinstance(self.conflict, str) and self.conflict != "person":
            raise SwarmError(
                f"Join(conflict={self.conflict!r}): give a list of agents, a Veto, a function or 'person'."
            )
        if self.quorum and isinstance(self.conflict, Veto):
            raise SwarmError("Join: a quorum could end the wait before the reviewer has spoken. Use one or the other.")

    def card(self) -> JoinCard:
        card = JoinCard(quorum=self.quorum, seconds=self.seconds, retries=self.retries, reads=self.reads)
        rule = self.conflict
        if isinstance(rule, list | tuple):
            return replace(card, priority=tuple(rule))
        if isinstance(rule, Veto):
            return replace(card, reviewer=rule.reviewer, rounds=rule.rounds)
        if rule == "person":
            return replace(card, arbiter="person")
        if callable(rule):
            return replace(card, arbiter="code")
        return card
