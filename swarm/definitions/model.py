"""What a model must do."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeAlias

from swarm.core.messages import Reply, Request

OnText: TypeAlias = Callable[[str], Awaitable[None]]


class Model(Protocol):
    """Anything with `complete`. It raises `ModelError` to say how a call failed.

    It may also have `async stream(request, on_text) -> Reply`, `count_tokens(request) -> int | None`, and the
    attributes `name`, `provider`, `price`, `max_output_tokens`, `min_output_tokens`, `hidden_tokens`, `retries`,
    `takes_pdf` and `downstream`.
    """

    async def complete(self, request: Request) -> Reply:
        """Make one attempt, within `request.max_output_tokens`."""


Models: TypeAlias = Model | str | Sequence[Model | str]  # in a list, the later ones are fallbacks
