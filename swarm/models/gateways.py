"""Money at a gateway that picks among providers, as OpenRouter does: a ceiling beforehand, and the bill afterwards."""

from decimal import Decimal

from swarm.core.messages import Request
from swarm.errors import ModelError
from swarm.models.hosted import Json
from swarm_budgets import Price, SwarmError, dollars

# A ceiling exactly at a route's price has been seen to shut that route out.
_ROUNDING = Decimal("0.000001")

# Without this, a PDF for a model that cannot read one goes through OCR, at a fee for each page.
_PDF_AS_TOKENS = {"id": "file-parser", "pdf": {"engine": "native"}}


def ceiling(body: Json, price: Price | None, request: Request) -> Json:
    """Fields that keep a call to what was reserved for it. The user's own settings for them stand."""
    if price is None or not request.spend_limited:
        return {}
    most = {"prompt": _above(price.input), "completion": _above(price.output), "request": _above(price.fee)}
    fields: Json = {"provider": {"max_price": most} | body.get("provider", {})}
    files = (file for message in request.messages for file in message.attachments)
    if "plugins" not in body and any(file.media_type == "application/pdf" for file in files):
        fields["plugins"] = [_PDF_AS_TOKENS]
    return fields


def explain_ceiling(body: Json, complaint: str) -> None:
    """Raise with the way out if the ceiling left no route. The gateway says so with the status of an unknown model."""
    most = body.get("provider", {}).get("max_price")
    if most and "price" in complaint.lower():
        rates = f"${float(most.get('prompt', 0)):.4g} in and ${float(most.get('completion', 0)):.4g} out"
        advice = "Give price=Price(input, output), with fee= if it has one, at what you will pay."
        raise ModelError(f"no route serves it within {rates} per million tokens. {advice}", billed=False)


def bill(usage: Json) -> Decimal | None:
    """What a call cost. With the user's own key at the provider, `cost` is only the gateway's fee."""
    try:
        cost = dollars(usage.get("cost"), "cost")
        if usage.get("is_byok"):
            cost += dollars((usage.get("cost_details") or {}).get("upstream_inference_cost"), "cost")
    except SwarmError:
        return None
    return cost


def _above(rate: Decimal) -> float:
    return float(rate + _ROUNDING) if rate else 0.0
