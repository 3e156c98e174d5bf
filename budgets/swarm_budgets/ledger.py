"""Reserve the most that a step can cost, then settle to what it did cost."""

from decimal import Decimal
from typing import Self

from swarm_budgets.limits import LIMITS, Cap
from swarm_budgets.money import ZERO
from swarm_budgets.prices import Price
from swarm_budgets.usage import Spent


class Ledger:
    """The account of one set of limits.

    The counters hold what is spent plus what is reserved, so that whatever fits now cannot pass a limit later.
    `spend_is_default` says that nobody asked for the limit in dollars, so that it covers only what has a known price.
    """

    __slots__ = ("calls", "cap", "hops", "repeats", "seconds", "spend", "spend_is_default", "tokens")

    def __init__(self, cap: Cap, *, spend_is_default: bool = False) -> None:
        self.cap = cap
        self.spend_is_default = spend_is_default
        self.hops = self.calls = self.tokens = self.repeats = 0
        self.spend: Decimal = ZERO
        self.seconds = 0.0

    @classmethod
    def after(cls, used: Spent, cap: Cap) -> Self:
        """An account from which this much has gone."""
        ledger = cls(cap)
        ledger.charge(used)
        ledger.seconds = used.seconds
        return ledger

    @property
    def needs_prices(self) -> bool:
        """Whether it must refuse a step whose cost is not known."""
        return self.cap.spend is not None and not self.spend_is_default

    def charge(self, amount: Spent) -> None:
        """Reserve or spend an amount."""
        self.hops += amount.hops
        self.calls += amount.calls
        self.tokens += amount.tokens
        self.repeats += amount.repeats
        if amount.spend:  # adding Decimals is slow
            self.spend += amount.spend

    def settle(self, reserved: Spent, actual: Spent) -> None:
        """Replace a reservation by the real cost, which is charged in full even if it is higher."""
        self.hops += actual.hops - reserved.hops
        self.calls += actual.calls - reserved.calls
        self.tokens += actual.tokens - reserved.tokens
        self.repeats += actual.repeats - reserved.repeats
        if actual.spend or reserved.spend:
            self.spend += actual.spend - reserved.spend

    def short_of(self, amount: Spent) -> str | None:
        """The first limit that this amount would pass, if any."""
        cap = self.cap
        if amount.hops and cap.hops is not None and self.hops + amount.hops > cap.hops:
            return "hops"
        if amount.calls and cap.calls is not None and self.calls + amount.calls > cap.calls:
            return "calls"
        if amount.tokens and cap.tokens is not None and self.tokens + amount.tokens > cap.tokens:
            return "tokens"
        # A call without a price reserves no dollars, but its provider may have said what the earlier ones were billed.
        costs = amount.spend or (amount.calls and self.spend)
        if costs and cap.spend is not None and self.spend + amount.spend > cap.spend:
            return "spend"
        if amount.repeats and cap.repeats is not None and self.repeats + amount.repeats > cap.repeats:
            return "repeats"
        return None

    def affordable_output(self, wanted: int, input_tokens: int, price: Price | None, ways: int = 1) -> int:
        """How many of `wanted` output tokens fit after this input, in one of `ways` equal parts of what is left."""
        cap = self.cap
        if cap.tokens is not None and (fitting := (cap.tokens - self.tokens) // ways - input_tokens) < wanted:
            wanted = fitting
        if cap.spend is not None and price is not None:
            _, per_output, _ = price.dearest(input_tokens)
            if per_output:
                room = (cap.spend - self.spend) / ways - price.most(input_tokens, 0)
                wanted = min(wanted, int(room / per_output))
        return wanted

    def running_low(self) -> bool:
        """Whether a fifth or less is left of any limit that the run has begun to use."""
        cap = self.cap
        return (
            (cap.hops is not None and self.hops * 5 >= cap.hops * 4 and self.hops > 0)
            or (cap.calls is not None and self.calls * 5 >= cap.calls * 4 and self.calls > 0)
            or (cap.tokens is not None and self.tokens * 5 >= cap.tokens * 4 and self.tokens > 0)
            or (self.spend is not ZERO and self.short_of_dollars())
            or (cap.seconds is not None and self.seconds * 5 >= cap.seconds * 4 and self.seconds > 0)
            or (self.repeats > 0 and self.short_of_repeats())
        )

    def short_of_repeats(self) -> bool:
        """Whether `running_low` holds of the limit on repeats."""
        return self.cap.repeats is not None and 0 < self.repeats * 5 >= self.cap.repeats * 4

    def short_of_dollars(self) -> bool:
        """Whether `running_low` holds of the limit in dollars."""
        return self.cap.spend is not None and 0 < self.spend * 5 >= self.cap.spend * 4

    def used(self) -> Spent:
        """What is spent or reserved."""
        return Spent(self.hops, self.calls, self.tokens, self.spend, self.seconds, self.repeats)

    def left(self) -> Cap:
        """What is neither spent nor reserved."""
        left = {}
        for name in LIMITS:
            if (limit := getattr(self.cap, name)) is not None:
                left[name] = max(0, limit - getattr(self, name))
        return Cap(**left)
