"""Published prices, from the data that ships inside genai-prices. Nothing is fetched."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from swarm_budgets.prices import Price

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_UNBOUNDED = ("output_citation_mtok", "output_reasoning_mtok")  # billed apart from the output that a cap bounds


def published_price(provider: str, model: str) -> Price | None:
    """Today's price of a model, or None where it is unknown. Of prices that follow the clock, the dearest."""
    return _price_on(datetime.now(UTC).date(), provider, model)


@lru_cache(maxsize=1024)
def _price_on(day: date, provider: str, model: str) -> Price | None:
    from genai_prices import Usage, calc_price

    hours = [datetime.combine(day, time(hour), UTC) for hour in range(24)]
    try:
        quotes = [
            calc_price(Usage(input_tokens=1), model, provider_id=provider, genai_request_timestamp=hour)
            for hour in hours
        ]
    except LookupError:
        return None
    listed = max(quotes, key=lambda quote: quote.total_price).model_price
    rates = [getattr(listed, name, None) for name in _RATES]
    if rates[0] is None or rates[1] is None:  # an empty entry means "not known" as often as "free"
        return None
    if any(getattr(listed, name, None) for name in _UNBOUNDED):
        return None
    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    tiers = tuple((start, Price(*_rates_above(rates, start))) for start in starts)
    fee = Decimal(getattr(listed, "requests_kcount", None) or 0) / 1000
    return Price(*_rates_above(rates, -1), tiers=tiers, fee=fee)


def _rates_above(rates: list[Any], size: int) -> tuple[Decimal, Decimal, Decimal, Decimal]:
    plain, output, read, write = (_rate_above(rate, size) for rate in rates)
    return plain, output, read, write


def _rate_above(rate: Any, size: int) -> Any:
    """A listed rate is a number, None, or a base with tiers for larger inputs."""
    if not hasattr(rate, "tiers"):
        return rate
    price = rate.base
    for tier in rate.tiers:
        if tier.start <= size:
            price = tier.price
    return price
