"""What the statements need of a database."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

LEASE_SECONDS = 8.0
EXPIRY = f"swarm.clock() + {LEASE_SECONDS}"  # of a lease or a hold that is taken or renewed now
BATCH = 200  # rows in one statement
Row = Sequence[Any]
T = TypeVar("T")


class Database(Protocol):
    """A connection. It has the functions `swarm.clock()` and `swarm.is_held(host, pid, expires)`."""

    def rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        """Run a statement, and return its rows, if it has any.

        Only looking at the rows waits for the server. So give all the statements that you can before you look.
        """

    def lock(self, name: str) -> None:
        """Keep other transactions that lock this name waiting until this one ends."""


def marks(count: int, each: str = "?") -> str:
    """A list of so many parameters, or of rows of them."""
    return ", ".join([each] * count)


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as one statement takes."""
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def as_text(text: str) -> str:
    """PostgreSQL refuses NUL. Events are kept as bytes, so only a listing loses it."""
    return text.replace("\0", " ")
