"""What the statements need of a database."""

from collections.abc import Sequence
from typing import Any, Protocol

LEASE_SECONDS = 8.0
Row = Sequence[Any]


class Database(Protocol):
    """A connection. It has the functions `swarm.clock()` and `swarm.is_held(host, pid, expires)`."""

    def rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        """Run a statement, and return its rows, if it has any."""

    def lock(self, name: str) -> None:
        """Keep other transactions that lock this name waiting until this one ends."""


def marks(count: int, each: str = "?") -> str:
    """A list of so many parameters, or of rows of them."""
    return ", ".join([each] * count)


def as_text(text: str) -> str:
    """PostgreSQL refuses NUL. Events are kept as bytes, so only a listing loses it."""
    return text.replace("\0", " ")
