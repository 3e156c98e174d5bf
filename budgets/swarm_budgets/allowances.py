"""Limits that many runs share."""

from collections.abc import Sequence
from time import gmtime, strftime
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from swarm_budgets.errors import SwarmError
from swarm_budgets.limits import Cap
from swarm_budgets.money import Dollars, dollars

SHARED_LIMITS = ("calls", "tokens", "spend")
MOST_DOLLARS = 100_000_000  # so that a store can count them exactly, in whole numbers
MOST_COUNT = 10**18
_OF_WRITES = {"calls": "times", "spend": "total"}
_PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m", None: ""}


class Allowance(Struct, frozen=True, omit_defaults=True):
    """Dollars, tokens or calls for all the runs that name it, in each hour, day or month (UTC), or in all.

    With `on`, an effect or a tool, it limits those writes instead: their number to `times`, and the sum of their
    `argument` to `total`. A store counts these as it does calls and dollars.
    """

    name: str
    spend: Dollars | None = None
    tokens: int | None = None
    calls: int | None = None
    per: Literal["hour", "day", "month"] | None = None
    on: str | None = None
    argument: str | None = None
    total: Dollars | None = None
    times: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and 0 < len(self.name) <= 200 and self.name.isprintable()):
            raise SwarmError(f"Allowance({self.name!r:.80}): give a name of 1 to 200 printable characters.")
        what = f"Allowance({self.name!r})"
        if self.per not in tuple(_PERIODS):
            raise SwarmError(f"{what}: per={self.per!r}. Give 'hour', 'day', 'month', or None for all time.")
        self._check_kind(what)
        for name, count in (("tokens", self.tokens), ("calls", self.calls), ("times", self.times)):
            if count is not None and (type(count) is not int or not 0 <= count <= MOST_COUNT):
                raise SwarmError(f"{what}: {name}={count!r}. Give a whole number from 0 to {MOST_COUNT:,}.")
        for name in ("spend", "total"):
            if (given := getattr(self, name)) is not None:
                force_setattr(self, name, dollars(given, f"{what}: {name}"))
                if getattr(self, name) > MOST_DOLLARS:
                    raise SwarmError(f"{what}: {name}={given}. Give at most {MOST_DOLLARS:,}.")

    def _check_kind(self, what: str) -> None:
        of_models = (self.spend, self.tokens, self.calls) != (None,) * 3
        of_writes = (self.total, self.times) != (None, None)
        if not (of_models or of_writes):
            raise SwarmError(f"{what} limits nothing. Give it spend=, tokens= or calls=; or on= with total= or times=.")
        if of_models and (of_writes or self.on or self.argument):
            raise SwarmError(f"{what} limits both spending and writes. Give each an Allowance of its own.")
        if of_writes and not (isinstance(self.on, str) and self.on):
            raise SwarmError(f"{what}: on={self.on!r}. Name the effect or the tool whose writes it limits.")
        if (self.total is None) != (self.argument is None):
            raise SwarmError(f"{what}: total= is the most that one argument may add up to. Give both, or neither.")

    @property
    def cap(self) -> Cap:
        """Its limits, as a store counts them."""
        if self.on:
            return Cap(calls=self.times, spend=self.total)
        return Cap(calls=self.calls, tokens=self.tokens, spend=self.spend)

    def name_of(self, limit: str) -> str:
        """What the user calls one of the limits of `cap`."""
        return _OF_WRITES.get(limit, limit) if self.on else limit

    def period(self, at: float) -> str:
        """The name of the period that a time falls in, such as "2026-03" for a month."""
        return strftime(_PERIODS[self.per], gmtime(at))

    def describe(self, limit: str) -> str:
        """One of its limits, in words."""
        most = getattr(self.cap, limit)
        if self.on:
            amount = f"{most:,} in {self.argument}" if limit == "spend" else f"{most:,} times {self.on}"
        elif limit == "spend":
            amount = f"${most}"
        elif most == 1:
            amount = f"1 {limit.removesuffix('s')}"
        else:
            amount = f"{most:,} {limit}"
        if self.per:
            amount += f" per {self.per}"
        return f"the allowance {self.name!r} of {amount}"


def checked_allowances(given: Sequence[Allowance]) -> tuple[Allowance, ...]:
    """Those of one run. A name may come once for each length of period."""
    if not isinstance(given, list | tuple) or not all(isinstance(each, Allowance) for each in given):
        raise SwarmError(f"allowances={given!r}: give a list such as [Allowance('acme', spend=5, per='day')].")
    distinct = tuple(dict.fromkeys(given))
    seen = set()
    for each in distinct:
        if (each.name, each.per) in seen:
            raise SwarmError(f"allowances= has {each.name!r} twice, with other limits. Put them in one Allowance.")
        seen.add((each.name, each.per))
    return distinct
