"""Published prices, from the data that ships inside genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from swarm_budgets.prices import Price

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


@cache
def published_price(provider: str, model: str) -> Price | None:
    """The price of a model, or None where it is unknown. Of prices that follow the clock, the dearest."""
    from genai_prices import Usage, calc_price

    today = datetime.now(UTC)
    try:
        hourly = [
            calc_price(
                Usage(input_tokens=1), model, provider_id=provider, genai_request_timestamp=today.replace(hour=hour)
            )
            for hour in range(24)
        ]
    except LookupError:
        return None
    listed = max(hourly, key=lambda quote: quote.total_price).model_price
    rates = [getattr(listed, name, None) for name in _RATES]
    if rates[0] is None or rates[1] is None:  # an empty entry means "not known" as often as "free"
        return None
    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    tiers = tuple((start, Price(*_rates_above(rates, start))) for start in starts)
    return Price(*_rates_above(rates, -1), tiers=tiers)


def _rates_above(rates: list[Any], size: int) -> tuple[Decimal, Decimal, Decimal, Decimal]:
    plain, output, read, write = (
        [rate.base, *(tier.price for tier in rate.tiers if tier.start <= size)][-1] if hasattr(rate, "tiers") else rate
        for rate in rates
    )
    return plain, output, read, write
