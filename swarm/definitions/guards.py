"""Guards: plain functions that can refuse a run, or turn an agent back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from swarm_budgets import SwarmError

Guard = Callable[..., Any]
STAGES = ("input", "tool", "transfer", "output", "result")


@dataclass(frozen=True)
class Retry:
    """From a guard: do not let this through, tell the agent why, and go on."""

    reason: str


@dataclass(frozen=True)
class Deny:
    """As a decision: deny the call, and tell the agent why. From a guard: refuse, and give the user `answer`."""

    reason: str
    answer: str | None = None

    def __post_init__(self) -> None:
        if self.answer is not None and not (isinstance(self.answer, str) and self.answer.strip()):
            raise SwarmError(f"Deny(answer={self.answer!r:.80}): give the words that the user is to be told.")


@dataclass(frozen=True)
class Guards:
    """Functions, one or a list for each stage, that return None or True to allow, and a reason or False to refuse.

    `input` and `output` guards get the text, `tool` and `transfer` guards the `Call`, and `result` guards the
    `CallResult`. A second parameter gets the `Context`. A refusal ends the run as `rejected`, and a `Retry` does not.
    """

    input: Guard | Sequence[Guard] = ()
    tool: Guard | Sequence[Guard] = ()
    transfer: Guard | Sequence[Guard] = ()
    output: Guard | Sequence[Guard] = ()
    result: Guard | Sequence[Guard] = ()

    def __post_init__(self) -> None:
        for stage in STAGES:
            if not all(map(callable, self.at(stage))):
                raise SwarmError(f"Guards({stage}={getattr(self, stage)!r}): give a function, or a list of them.")

    def at(self, stage: str) -> Sequence[Guard]:
        given = getattr(self, stage)
        return given if isinstance(given, list | tuple) else (given,)
