"""Where a peer in another process is, and what the team says of it."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import SplitResult, urlsplit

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


def is_address(url: object) -> bool:
    """Whether it is of HTTP, with no user, query or fragment."""
    parts = _http_parts(url)
    return parts is not None and not ("@" in parts.netloc or parts.query or parts.fragment)


def _check_url(url: object) -> None:
    """An error never repeats the address, which may hold a password."""
    if _http_parts(url) is None:
        raise SwarmError("remote: give the agent's address, such as 'https://billing.example.com'.")
    if not is_address(url):
        raise SwarmError("remote: the address may have no user, query or fragment. Pass a secret as Remote(token=).")


def _http_parts(url: object) -> SplitResult | None:
    if not isinstance(url, str) or not url.isprintable() or " " in url:
        return None
    with suppress(ValueError):  # reading a port that is no number raises it too
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    return None
