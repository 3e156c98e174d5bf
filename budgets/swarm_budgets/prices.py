"""What a model's tokens cost."""

from decimal import Decimal
from functools import cached_property

from msgspec import Struct
from msgspec.structs import force_setattr

from swarm_budgets.money import ZERO, Dollars, dollars
from swarm_budgets.usage import Usage

MILLION = 1_000_000


class Price(Struct, frozen=True, omit_defaults=True, dict=True):
    """Dollars per million tokens. Cached tokens cost as much as `input` unless they have a rate.

    `tiers` are pairs of an input size and the price of a whole call whose input is above that size.
    `fee` is in dollars per request, whatever its size. `margin` is the share that is reserved on top of the rates,
    for a surcharge that only the reply reveals.
    """

    input: Dollars
    output: Dollars
    cache_read: Dollars = None
    cache_write: Dollars = None
    tiers: "tuple[tuple[int, Price], ...]" = ()
    fee: Dollars = ZERO
    margin: Dollars = ZERO

    def __post_init__(self) -> None:
        for name in ("input", "output", "cache_read", "cache_write", "fee", "margin"):
            rate = getattr(self, name)
            if rate is None and name.startswith("cache"):
                rate = self.input
            force_setattr(self, name, dollars(rate, f"Price({name}=)"))
        force_setattr(self, "tiers", tuple(sorted(self.tiers, key=lambda tier: tier[0])))

    def cost(self, usage: Usage) -> Decimal:
        """The bill for one call: the provider's own figure if it gave one."""
        if usage.billed is not None:
            return usage.billed
        rates = self._reached(usage.input_tokens)[-1] if self.tiers else self
        plain = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        cached = usage.cache_read_tokens * rates.cache_read + usage.cache_write_tokens * rates.cache_write
        tokens = Decimal(plain * rates.input + cached + usage.output_tokens * rates.output) / MILLION
        fee: Decimal = max(self.fee, rates.fee)
        return tokens + fee

    def most(self, input_tokens: int, output_tokens: int) -> Decimal:
        """The most that a call of up to this size can cost."""
        per_input, per_output, fee = self.dearest(input_tokens)
        return per_input * input_tokens + per_output * output_tokens + fee

    def dearest(self, input_tokens: int) -> tuple[Decimal, Decimal, Decimal]:
        """The most that one input token, one output token and the request can cost in a call of up to this size."""
        return self._dearest_of(self._reached(input_tokens)) if self.tiers else self._dearest_without_tiers

    @cached_property
    def _dearest_without_tiers(self) -> tuple[Decimal, Decimal, Decimal]:
        return self._dearest_of([self])

    def _dearest_of(self, tiers: "list[Price]") -> tuple[Decimal, Decimal, Decimal]:
        per_input = max(max(t.input, t.cache_read, t.cache_write) for t in tiers) * (1 + self.margin)
        per_output = max(t.output for t in tiers) * (1 + self.margin)
        return per_input / MILLION, per_output / MILLION, max(t.fee for t in tiers)

    def times(self, factor: Decimal) -> "Price":
        """This price with every rate for tokens multiplied."""
        rates = [rate * factor for rate in (self.input, self.output, self.cache_read, self.cache_write)]
        tiers = tuple((start, price.times(factor)) for start, price in self.tiers)
        return Price(rates[0], rates[1], rates[2], rates[3], tiers, self.fee, self.margin)

    def _reached(self, input_tokens: int) -> "list[Price]":
        return [self, *(price for start, price in self.tiers if input_tokens > start)]
