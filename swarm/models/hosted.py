"""What the adapters share: settings, keys, a client for each event loop, and errors that name their cause."""

import asyncio
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from swarm.core.messages import Message, Native, Reply, Request
from swarm.definitions.downstream import Downstream
from swarm.errors import ModelError
from swarm.records.data import plain
from swarm_budgets import Price, SwarmError
from swarm_budgets.catalog import published_price

Json = dict[str, Any]

# These would break the bound on a call's cost, or belong to the runtime.
_RESERVED = (
    "model", "messages", "input", "instructions", "system", "tools", "stream", "n", "max_tokens",
    "max_completion_tokens", "max_output_tokens",
    "previous_response_id", "conversation", "background", "web_search_options", "cache_control",
)  # fmt: skip
_REPRICING = ("service_tier", "speed", "inference_geo")
_UNBILLED = (503, 529)  # overloaded; any other 5xx may come after the work was done


class HostedModel(ABC):
    """A model behind an official SDK. docs/models.md describes each option."""

    sdk_provider: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: Price | None = None,
        settings: Mapping[str, Any] | None = None,
        max_output_tokens: int = 4096,
        min_output_tokens: int = 256,
        hidden_tokens: int = 1024,
        retries: int = 2,
        timeout: float = 600,
        downstream: Downstream | None = None,
        provider: str | None = None,
        key_variable: str | None = None,
    ) -> None:
        self.name, self.base_url, self.settings = name, base_url, dict(settings or {})
        self.max_output_tokens, self.min_output_tokens, self.hidden_tokens = (
            max_output_tokens,
            min_output_tokens,
            hidden_tokens,
        )
        self.retries, self.timeout, self.downstream = retries, timeout, downstream
        self.provider = provider or self.sdk_provider
        self._price, self._api_key, self._listed = price, api_key, base_url is None or provider is not None
        # The provider's own key is never sent to another address unasked.
        self._key_variable = key_variable or (None if base_url else f"{self.sdk_provider.upper()}_API_KEY")
        self._clients: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[None, None]]] = {}
        for key in self.settings.keys() & _RESERVED:
            raise SwarmError(
                f"{self!r}: settings cannot hold {key!r}, which the runtime sets or cannot bound. Remove it."
            )
        if base_url is not None and urlsplit(base_url).scheme not in ("http", "https"):
            raise SwarmError(f"{self!r}: base_url must begin with http:// or https://.")
        if price is not None and not isinstance(price, Price):
            raise SwarmError(f"{self!r}: price={price!r}. Give Price(input, output), in dollars per million tokens.")
        if not min(min_output_tokens, max_output_tokens) >= 1:
            raise SwarmError(f"{self!r}: max_output_tokens and min_output_tokens must be 1 or more.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @cached_property
    def price(self) -> Price | None:
        """The price that was given, or else the published one if it applies."""
        if self._price or not self._listed or not self.settings.keys().isdisjoint(_REPRICING):
            return self._price
        return published_price(self.provider, self.name)

    @property
    def origin(self) -> str:
        """Whose native blocks this model may be sent."""
        return f"{self.provider}/{self.name}"

    def own(self, message: Message) -> Any:
        """A message in this model's native form, if this model wrote it."""
        return message.native.data if message.native and message.native.origin == self.origin else None

    def native(self, data: Any, *, reasoning: bool) -> Native:
        return Native(self.origin, plain(data, 8_000_000), reasoning)

    def _key(self) -> str:
        key = (self._api_key or os.environ.get(self._key_variable or "", "")).strip()
        if not key and self._key_variable:
            raise ModelError(
                f"there is no API key for {self.provider}. Set {self._key_variable}, or pass api_key=.", billed=False
            )
        return key or "none"

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one attempt."""

    @abstractmethod
    def connect(self, key: str) -> Any:
        """A client of the SDK, with its own retries off."""

    async def client(self) -> Any:
        """This event loop's client. The loop closes it on shutdown, as it does every unfinished async generator."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            client = self.connect(self._key())
            closer = _until_shutdown(self._clients, loop, client)
            self._clients[loop] = client, closer
            await anext(closer)
        return self._clients[loop][0]

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turn whatever an attempt raises into a `ModelError`. The two SDKs name their exceptions alike."""
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            failure = self._failure(error)
            if len(key := self._key()) > 4:
                failure.args = (str(failure).replace(key, "[redacted]"),)
            raise failure from None

    def _failure(self, error: Any) -> ModelError:
        where = urlsplit(self.base_url).netloc.rpartition("@")[2] if self.base_url else self.provider
        status = getattr(error, "status_code", 0)
        if status >= 400:
            body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
            detail = str(body.get("message", body) if isinstance(body, dict) else body)
            broke = isinstance(body, dict) and "insufficient_quota" in (body.get("code"), body.get("type"))
            cause = {
                401: f"{where} refused the API key",
                404: f"{where} does not know the model {self.name!r}, or the base_url is wrong",
                429: f"{where} says that the account is out of credit" if broke else f"{where} is limiting the rate",
            }.get(status, f"{where} {'failed' if status >= 500 else 'refused the request'}")
            again = (status in (408, 409, 429) and not broke) or status >= 500
            wait = _retry_after(error.response.headers) if again else None
            return ModelError(
                f"{cause} (HTTP {status}: {detail})", billed=status >= 500 and status not in _UNBILLED, retry_after=wait
            )
        kinds = {type(each).__name__ for each in (error, error.__cause__)}
        if kinds & {"ConnectError", "ConnectTimeout", "PoolTimeout"}:
            return ModelError(f"cannot connect to {where}. Is the server up?", billed=False, retry_after=0)
        if kinds & {"APITimeoutError", "ReadTimeout"}:
            return ModelError(f"{where} did not answer within {self.timeout:g} s", retry_after=0)
        if isinstance(error, LookupError | TypeError | AttributeError | ValueError):
            return ModelError(f"{where} sent a reply in an unexpected form ({error!r}). Check the base_url.")
        return ModelError(f"the call to {where} broke off: {error.__cause__ or error}", retry_after=0)


async def _until_shutdown(
    clients: dict[Any, Any], loop: asyncio.AbstractEventLoop, client: Any
) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        clients.pop(loop, None)
        await client.close()


def _retry_after(headers: Mapping[str, str]) -> float:
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):  # type: ignore[no-untyped-call]
                return max(0.0, float(seconds))
    return 0.0


def cut_short() -> ModelError:
    """The SDKs raise nothing when a stream closes early."""
    return ModelError("the reply ended before its stop reason", retry_after=0)


def count(mapping: Any, *path: str) -> int:
    """A number inside usage data, whose details may be missing or null."""
    for key in path:
        mapping = (mapping or {}).get(key)
    return int(mapping or 0)
