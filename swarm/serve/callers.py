"""Who is calling, and how a server finds that out."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from starlette.requests import Request

from swarm_budgets import Allowance, Budget, SwarmError
from swarm_contracts import Constraint


@dataclass(frozen=True)
class Caller:
    """Someone whom the application has recognised. Callers of the same name share their conversations.

    An `operator` may use the console, and by default is the only one who may approve. The other fields are passed to
    each run that this caller starts. They are the application's word, so never fill them from a request's body.
    """

    name: str
    _: KW_ONLY
    operator: bool = False
    peer: bool = False  # another team, which may send a contract and is told its run's facts
    budget: Budget | None = None  # the limits that it names take the place of the server's
    allowances: Sequence[Allowance] = ()
    constraints: Sequence[Constraint] = ()
    context: Any = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and self.name.isprintable() and len(self.name) <= 1_000):
            raise SwarmError(f"Caller({self.name!r:.80}): give a name of printable text, such as the user's id.")
        if not isinstance(self.operator, bool):
            raise SwarmError(f"Caller(operator={self.operator!r}): give True or False.")


Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]


def bearer(callers: Mapping[str, Caller]) -> Authenticate:
    """An `authenticate` function that knows each of these callers by the token in `Authorization: Bearer TOKEN`."""
    for token, caller in callers.items():
        if not isinstance(caller, Caller):
            raise SwarmError("bearer() takes tokens and their callers, as in bearer({token: Caller('ada')}).")
        if not (isinstance(token, str) and token.isascii() and token.isprintable() and token and " " not in token):
            raise SwarmError(f"The token of {caller.name!r} is empty, or has spaces or characters outside ASCII.")
    # Looked up by digest, so that the time which a lookup takes says nothing about any token.
    known = {_digest(token): caller for token, caller in callers.items()}

    async def authenticate(request: Request) -> Caller | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return known.get(_digest(token.strip()))

    return authenticate


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
