"""What tools, Python agents and instruction functions are told about the run."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from swarm.core.messages import CallResult
from swarm_contracts import Contract

Deps = TypeVar("Deps")


@dataclass(frozen=True, slots=True, repr=False)
class Context(Generic[Deps]):
    """Give a parameter this type to receive it. None of it is shown to a model."""

    deps: Deps
    contract: Contract  # with the facts that this agent may see
    run_id: str
    agent: str
    idempotency_key: str | None = None  # for a write: the same on every attempt, in every process
    peers: tuple[str, ...] = ()
    payload: Any = None  # as an instance of the agent's `accepts`
    results: tuple[CallResult, ...] = ()  # of a Python agent's calls since it got control
    written: Any = None  # for `undo`: what the write returned

    def result(self, tool: str) -> CallResult | None:
        """The latest of `results` for this tool."""
        return next((result for result in reversed(self.results) if result.call.name == tool), None)
