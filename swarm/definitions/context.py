"""What tools, guards, Python agents and instruction functions are told about the run."""

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, overload

from typing_extensions import TypeForm, TypeVar

from swarm.core.messages import CallResult
from swarm.definitions.model import Models
from swarm_budgets import SwarmError
from swarm_contracts import Contract

# With these defaults, `Context` and `Context[Deps]` are whole types. Python's own TypeVar takes one from 3.13.
Deps = TypeVar("Deps", default=Any)
Payload = TypeVar("Payload", default=Any)
T = TypeVar("T")

NOT_GIVEN: Any = None  # the default of a field whose type the user chooses


class Services(Protocol):
    """What the run does for user code while one of its steps is in flight."""

    async def complete(self, text: str, model: Models | None, output: Any) -> Any: ...

    def progress(self, text: str) -> None: ...

    def state(self) -> dict[str, Any]: ...


@dataclass(frozen=True, slots=True, repr=False)
class Context(Generic[Deps, Payload]):
    """Give a parameter this type to receive it. None of it is shown to a model."""

    deps: Deps
    contract: Contract  # with the facts that this agent may see
    run_id: str
    agent: str
    idempotency_key: str | None = None  # for a write: the same on every attempt, in every process
    peers: tuple[str, ...] = ()
    payload: Payload = NOT_GIVEN  # as an instance of the agent's `accepts`
    results: tuple[CallResult, ...] = ()  # of a Python agent's calls since it got control
    written: Any = None  # for `undo`: what the write returned
    services: Services | None = field(default=None, compare=False)

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that lasts through transfers, approvals, crashes and turns. Changes are kept with the step."""
        if self.services is None:
            raise SwarmError("This Context belongs to no run. In a test, make one with swarm.testing.context(state=).")
        return self.services.state()

    def result(self, tool: str) -> CallResult | None:
        """The latest of `results` for this tool."""
        return next((result for result in reversed(self.results) if result.call.name == tool), None)

    @overload
    async def complete(self, text: str, model: Models | None = None, output: None = None) -> str: ...
    @overload
    async def complete(self, text: str, model: Models | None = None, *, output: TypeForm[T]) -> T: ...
    @overload
    async def complete(self, text: str, model: Models | None, output: TypeForm[T]) -> T: ...
    async def complete(self, text: str, model: Models | None = None, output: Any = None) -> Any:
        """Ask a model, on the run's budget and in its trace. Raises `ModelError` if no reply can be had."""
        if self.services is None:
            raise SwarmError("This Context belongs to no run. In a test, make one with swarm.testing.context(model=).")
        return await self.services.complete(text, model, output)

    def progress(self, text: str) -> None:
        """Tell whoever watches the run how a long step is getting on. It may be called from any thread."""
        if self.services:
            self.services.progress(text)
