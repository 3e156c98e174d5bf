"""A framework's model as one of ours."""

from collections.abc import Mapping
from typing import Any

from swarm.adapters.adapter import Adapter
from swarm.adapters.parts import ForeignModel, refuse
from swarm.core.messages import Reply, Request
from swarm.definitions.model import Model
from swarm.errors import ModelError
from swarm.models.anthropic import AnthropicModel
from swarm.models.connections import CLOSE, sdk_of
from swarm.models.hosted import HIDDEN_TOKENS
from swarm.models.openai import OpenAIModel
from swarm.models.settings import RESERVED
from swarm_budgets import Price

_EXTRAS = ("extra_body", "extra_args", "model_kwargs")  # under which the frameworks pass fields on unread
_UNBOUNDED = (
    "previous_response_id", "use_previous_response_id", "conversation", "conversation_id", "background",
    "web_search_options", "mcp_servers", "context_management", "container", "native_tools",
)  # fmt: skip
_PRICED = ("service_tier", "speed", "inference_geo", "betas")


def without_retries(client: Any) -> Any:
    """A copy of an SDK's client. The runtime retries, so that each attempt is reserved."""
    return client.with_options(max_retries=0, default_headers=CLOSE)


def borrowed(model: ForeignModel, adapter: Adapter, price: Price | None) -> Model:
    """With its published price unless one is given. It raises for a setting that breaks the bound on a call."""
    options: dict[str, Any] = {"client": model.client, "price": price, "settings": _on_the_wire(model)}
    if model.max_output_tokens:
        options["max_output_tokens"] = model.max_output_tokens
    if model.client is None:
        return _Through(adapter, model, price)
    if sdk_of(model.client) == "anthropic":
        return AnthropicModel(model.name, **options)
    return OpenAIModel(model.name, api=model.api, **options)


def signature(model: ForeignModel) -> object:
    """All that `borrowed` goes by. The key counts, since it is what errors are cleared of."""
    key = getattr(model.client, "api_key", None)
    return model.name, model.client, key, model.api, model.max_output_tokens, model.kind, repr(_on_the_wire(model))


def _on_the_wire(model: ForeignModel) -> dict[str, Any]:
    """Those of its settings that bear on what a call costs."""
    given = {name: value for name, value in model.settings.items() if value}
    wire = {name: given[name] for name in _PRICED if name in given}
    if isinstance(given.get("thinking"), Mapping):
        wire["thinking"] = given["thinking"]
    for name in _EXTRAS:
        wire |= given.get(name, {})
    unbounded = [name for name in (*given, *wire) if name in _UNBOUNDED or (name in wire and name in RESERVED)]
    if given.get("n", 1) != 1:
        unbounded.append("n")
    for name in unbounded:
        raise refuse(f"The setting {name!r} of {model.name!r}", "Remove it.")
    return wire


class _Through(Model):
    """A model that only its framework can call."""

    hidden_tokens = HIDDEN_TOKENS

    def __init__(self, adapter: Adapter, model: ForeignModel, price: Price | None) -> None:
        self._adapter = adapter
        self.name = model.name
        self.price = price
        self.scripted = self.fixed = model.kind == "scripted"
        self.max_output_tokens = model.max_output_tokens or self.max_output_tokens

    async def complete(self, request: Request) -> Reply:
        if request.tools:
            raise ModelError(f"only its own agent can offer {self.name!r} tools. Give this one a model=.", billed=False)
        return await self._adapter.complete(request)
