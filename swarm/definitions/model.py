"""What a model must do, and what the runtime takes for granted of one that says no more."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from swarm.core.messages import Reply, Request
from swarm.definitions.downstream import Downstream
from swarm_budgets import Price

OnText: TypeAlias = Callable[[str], Awaitable[None]]


class Model(ABC):
    """The base class of models. A subclass writes `complete`, and overrides whatever else it knows."""

    provider: str = ""
    price: Price | None = None
    max_output_tokens: int = 4096
    min_output_tokens: int = 64  # a smaller cap would buy nothing of use
    hidden_tokens: int = 0  # that its server may add to a request
    retries: int = 2
    takes_pdf: bool = True
    downstream: Downstream | None = None
    scripted: bool = False  # its figures show what the framework costs, not how well a model reasons
    fixed: bool = False  # it is a list of replies, and has none for a call that its author did not foresee
    compact_results: bool | None = None  # None leaves it to the roster, which goes by whether it has a provider

    # Two methods that a model may lack: `async stream(request, on_text)`, and `count_tokens(request)`, sync or async.
    stream: Callable[..., Awaitable[Reply]] | None = None
    count_tokens: Callable[..., Awaitable[int | None] | int | None] | None = None

    @cached_property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one attempt, within `request.max_output_tokens`. Raise `ModelError` to say how it failed."""


class Completes(Protocol):
    """All that a plain object needs to be given as a model."""

    async def complete(self, request: Request) -> Reply: ...


Models: TypeAlias = Completes | str | Sequence[Completes | str]  # in a list, the later ones are fallbacks

_MEMBERS = frozenset(name for name in vars(Model) if not name.startswith("_")) - {"complete"}


class Adapted(Model):
    """An object as a `Model`. Each member is that of `changes`, or else the object's own, or else the default.

    They are read when they are needed, since a price may have dates, and a test may patch a method.
    """

    def __init__(self, inner: Completes, **changes: Any) -> None:
        self._inner = inner
        self._changes = changes
        self.name = type(inner).__name__

    def __getattribute__(self, name: str) -> Any:
        default = super().__getattribute__(name)
        if name not in _MEMBERS:
            return default
        return self._changes.get(name, getattr(self._inner, name, default))

    async def complete(self, request: Request) -> Reply:
        return await self._inner.complete(request)
