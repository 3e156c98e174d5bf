"""Where a peer in another process is, and what the team says of it."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from swarm_budgets import SwarmError, dollars
from swarm_budgets.money import Dollars


@dataclass(frozen=True, eq=False)
class Remote:
    """An A2A agent's address. docs/remote.md describes each field.

    `cost` and `effects` are the team's word about a plain agent. A peer that takes a contract reports its own.
    """

    url: str
    _: KW_ONLY
    token: str | Callable[[], str | Awaitable[str]] | None = field(default=None, repr=False)
    cost: Dollars | None = None
    effects: Sequence[str] | None = None
    timeout: float = 30.0

    def __post_init__(self) -> None:
        _check_url(self.url)
        if not (self.token is None or callable(self.token) or is_token(self.token)):
            raise SwarmError("Remote(token=): give one line of ASCII, or a function that returns it.")
        if self.cost is not None:
            object.__setattr__(self, "cost", dollars(self.cost, "Remote(cost=)"))
        if self.effects is not None:
            effects = self.effects if isinstance(self.effects, list | tuple) else [self.effects]
            if not all(isinstance(each, str) and 0 < len(each) <= 200 and each.isprintable() for each in effects):
                raise SwarmError(f"Remote(effects={self.effects!r}): give names such as ['email'], or [] for none.")
            object.__setattr__(self, "effects", tuple(effects))
        if type(self.timeout) not in (int, float) or not 0 < self.timeout < math.inf:
            raise SwarmError(f"Remote(timeout={self.timeout!r}): give the seconds of silence to wait, above zero.")


def is_token(token: object) -> bool:
    return isinstance(token, str) and bool(token.strip()) and token.isascii() and token.isprintable()


def _check_url(url: object) -> None:
    """An error never repeats the address, which may hold a password."""
    try:
        parts = urlsplit(url) if isinstance(url, str) and url.isprintable() and " " not in url else None
        is_http = parts is not None and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if not (is_http and parts):
        raise SwarmError("remote: give the agent's address, such as 'https://billing.example.com'.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise SwarmError("remote: the address may have no user, query or fragment. Pass a secret as Remote(token=).")
