"""What an adapter says of another framework's agent, and how it runs one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from swarm.adapters.parts import ForeignModel, ForeignTool
from swarm.adapters.stay import Stay
from swarm.core.messages import Reply, Request
from swarm.errors import ModelError


class Adapter(ABC):
    """One agent of another framework. Its constructor raises `SwarmError` for what cannot be governed."""

    name: str | None = None
    description: str = ""
    output: Any = None  # the type of its answers, if they are not text
    checks_answers: bool = False  # so they are not streamed, and it is not offered `finish`, which would skip that

    @abstractmethod
    def tools(self) -> Iterable[ForeignTool]: ...

    @abstractmethod
    def models(self) -> Iterable[ForeignModel]:
        """Its first choice, and any others that are known before it runs."""

    @abstractmethod
    async def run(self, stay: Stay) -> Any:
        """Run the framework's loop, with every model call and tool call made through `stay`. Returns the answer."""

    def doubts(self) -> Iterable[tuple[str, str]]:
        """Each of its parts that may break a promise, by name, and how. The user can allow these."""
        return ()

    async def complete(self, request: Request) -> Reply:
        """Ask its first model for text alone. The intake needs this of one that has no `client`."""
        raise ModelError("the runtime cannot call this framework's model. Give the Swarm a model=.", billed=False)
