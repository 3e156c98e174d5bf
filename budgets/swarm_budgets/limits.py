"""What a run, an agent or a conversation may use."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, force_setattr

from swarm_budgets.errors import SwarmError
from swarm_budgets.money import Dollars, dollars

LIMITS = ("hops", "calls", "tokens", "spend", "seconds", "repeats")
_DEFAULTS = {"hops": 20, "calls": 60, "tokens": 1_000_000, "spend": 5, "seconds": 300, "repeats": 8}
_UNNAMED: Any = object()

C = TypeVar("C", bound="Cap")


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

    @property
    def named(self) -> dict[str, Any]:
        """The limits that were given, by name."""
        return {name: limit for name in LIMITS if (limit := getattr(self, name)) is not None}

    @property
    def unnamed(self) -> tuple[str, ...]:
        """The names of the other limits. With them, `only_named` restores a budget that was stored or sent."""
        named = self.named
        return tuple(name for name in LIMITS if name not in named)

    @property
    def named_spend(self) -> Dollars | None:
        """The limit in dollars, if it was asked for. Only such a one refuses what has no known price."""
        return self.named.get("spend")

    def over(self, base: C) -> C:
        """`base`, with the limits that this one names in place of its own."""
        return type(base)(**(base.named | self.named))

    def _bad(self, name: str, kind: str) -> SwarmError:
        given = f"{type(self).__name__}({name}={getattr(self, name)!r})"
        return SwarmError(f"{given}: give {kind}, zero or more, or None for no limit.")


class Budget(Cap, frozen=True, kw_only=True, dict=True):
    """The limits of one run. Those that you do not name have defaults, and `None` lifts one.

    The default for `spend` covers what has a known price, and lets the rest run.
    A budget remembers which limits were named, so that it changes no others when it is laid `over` another.
    """

    hops: int | None = _UNNAMED
    calls: int | None = _UNNAMED
    tokens: int | None = _UNNAMED
    spend: Dollars | None = _UNNAMED
    seconds: float | None = _UNNAMED
    repeats: int | None = _UNNAMED

    def __post_init__(self) -> None:
        names = [name for name in LIMITS if getattr(self, name) is not _UNNAMED]
        for name in _DEFAULTS.keys() - names:
            force_setattr(self, name, _DEFAULTS[name])
        super().__post_init__()
        # It is no field, since a budget is stored and sent as its six limits.
        vars(self)["named"] = {name: getattr(self, name) for name in names}

    @property
    def named(self) -> dict[str, Any]:
        """The limits that were given, by name, with `None` for one that was lifted."""
        return dict(vars(self)["named"])

    @cached_property
    def cap(self) -> Cap:
        """Its six limits, as a run stores them."""
        return Cap(**asdict(self))

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        return partial(type(self), **self.named), ()


def only_named(stored: Cap, unnamed: Sequence[str]) -> Budget:
    """The budget that was given, from its six limits and the names of those that it left open."""
    return Budget(**{name: getattr(stored, name) for name in LIMITS if name not in unnamed})


def lowest(caps: Sequence[Cap]) -> Cap:
    """The strictest of each limit."""
    limits = {}
    for name in LIMITS:
        given = [limit for cap in caps if (limit := getattr(cap, name)) is not None]
        limits[name] = min(given, default=None)
    return Cap(**limits)
