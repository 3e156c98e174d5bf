"""What tools, guards, Python agents and instruction functions are told about the run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from swarm.core.messages import Call, CallResult, Reply, Request
from swarm.definitions.model import Models, OnText
from swarm_budgets import SwarmError
from swarm_contracts import Contract

# With these defaults, `Context` and `Context[Deps]` are whole types. Python's own TypeVar takes one from 3.13.
Deps = TypeVar("Deps", default=Any)
Payload = TypeVar("Payload", default=Any)
T = TypeVar("T")

Send: TypeAlias = Callable[[int, OnText | None], Awaitable[Reply]]

NOT_GIVEN: Any = None  # the default of a field whose type the user chooses


class Services(Protocol):
    """What the run does for user code while one of its steps is in flight."""

    async def complete(self, text: str, model: Models | None, output: Any) -> Any: ...

    async def model_call(self, send: Send, request: object, model: Models | None, speaks: bool) -> Reply: ...

    async def call(self, move: Call) -> CallResult: ...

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
    request: Request | None = None  # for an agent with `for_model`: what a model in its place would be sent

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that lasts through transfers, approvals, crashes and turns. Changes are kept with the step."""
        return self._services("state").state()

    def _services(self, option: str) -> Services:
        if self.services is None:
            raise SwarmError(
                f"This Context belongs to no run. In a test, make one with swarm.testing.context({option}=)."
            )
        return self.services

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
        return await self._services("model").complete(text, model, output)

    async def model_call(
        self, send: Send, request: object, model: Models | None = None, *, speaks: bool = False
    ) -> Reply:
        """Call a model yourself, on the run's budget and in its trace. `model` gives its name, price and limits.

        `request` is all that you will send, whose size is reserved. `await send(max_output_tokens, on_text)` makes one
        attempt within that cap. With `speaks`, `on_text` takes the text as it arrives, if a user is watching.
        """
        return await self._services("model").model_call(send, request, model, speaks)

    async def call(self, tool: str | Call, /, **arguments: Any) -> CallResult:
        """In a Python agent: call a tool or make a move, and wait for the result. Calls awaited together are one reply.

        A transfer, question or answer that is accepted ends the agent's stay, and the function is cancelled.
        """
        if not isinstance(tool, str) and (arguments or not isinstance(tool, Call)):
            raise SwarmError(f"ctx.call({tool!r:.80}): give a tool's name and its arguments, or one move.")
        return await self._services("results").call(Call(tool, arguments) if isinstance(tool, str) else tool)

    def progress(self, text: str) -> None:
        """Tell whoever watches the run how a long step is getting on. It may be called from any thread."""
        if self.services:
            self.services.progress(text)
