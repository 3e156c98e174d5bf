"""What a run, an agent or a conversation may use."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import force_setattr

from swarm_budgets.errors import SwarmError
from swarm_budgets.money import Dollars, dollars

LIMITS = ("hops", "calls", "tokens", "spend", "seconds", "repeats")


class Cap(Struct, frozen=True, kw_only=True):
    """Limits on an agent or a conversation. Only those that you give apply."""

    hops: int | None = None
    calls: int | None = None
    tokens: int | None = None
    spend: Dollars | None = None
    seconds: float | None = None
    repeats: int | None = None

    def __post_init__(self) -> None:
        for name in ("hops", "calls", "tokens", "repeats"):
            count = getattr(self, name)
            if count is not None and (type(count) is not int or count < 0):
                raise self._bad(name, "a whole number")
        seconds = self.seconds
        if seconds is not None and (type(seconds) not in (int, float) or not 0 <= seconds < math.inf):
            raise self._bad("seconds", "a finite number")
        if self.spend is not None:
            force_setattr(self, "spend", dollars(self.spend, f"{type(self).__name__}(spend=)"))

    def _bad(self, name: str, kind: str) -> SwarmError:
        given = f"{type(self).__name__}({name}={getattr(self, name)!r})"
        return SwarmError(f"{given}: give {kind}, zero or more, or None for no limit.")


class Budget(Cap, frozen=True, kw_only=True):
    """The limits of one run. All but `spend` (dollars) have finite defaults; `None` lifts one."""

    hops: int | None = 20
    calls: int | None = 60
    tokens: int | None = 1_000_000
    seconds: float | None = 300
    repeats: int | None = 8


def lowest(caps: Sequence[Cap]) -> Cap:
    """The strictest of each limit."""
    limits = {}
    for name in LIMITS:
        given = [limit for cap in caps if (limit := getattr(cap, name)) is not None]
        limits[name] = min(given, default=None)
    return Cap(**limits)
