"""What the adapters share: their options, their price, and the course of one attempt."""

import asyncio
import importlib
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar, TypeAlias
from urllib.parse import parse_qsl, urljoin, urlsplit

from msgspec import json
from msgspec.structs import replace

from swarm.core.messages import Message, Native, Reply, Request
from swarm.definitions.downstream import Downstream
from swarm.definitions.model import Model, OnText
from swarm.errors import ModelError
from swarm.models import connections, dialects, markup
from swarm.models import settings as known
from swarm.models.connections import Client, Key
from swarm.models.failures import Attempt, failure, status_of
from swarm.models.schemas import Schemas
from swarm.records.data import plain
from swarm_budgets import Price, SwarmError
from swarm_budgets.catalog import published_price

Json: TypeAlias = dict[str, Any]
Post: TypeAlias = Callable[..., Awaitable[Any]]

HIDDEN_TOKENS = 1024  # what a provider may add to a request
_TIMEOUT = 600.0
_CONNECT_TIMEOUT = 5.0
_ABOUT_FORMAT = re.compile(r"format|schema|structured|output_config|grammar|\bjson\b", re.IGNORECASE)
_NO_SUCH_OPERATION = (404, 405, 501)


class HostedModel(Model):
    """A model behind an official SDK. docs/models.md describes each option.

    Plain JSON goes through the SDK's transport, so that fields which it does not know come back whole.
    """

    sdk_provider: ClassVar[str]
    cloud: ClassVar[str | None] = None

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: Key | None = None,
        headers: Mapping[str, str] | None = None,
        client: Client = None,
        price: Price | None = None,
        settings: Mapping[str, Any] | None = None,
        max_output_tokens: int = 4096,
        min_output_tokens: int = 256,
        hidden_tokens: int = HIDDEN_TOKENS,
        retries: int = 2,
        timeout: float | None = None,
        downstream: Downstream | None = None,
        provider: str | None = None,
        key_variable: str | None = None,
    ) -> None:
        self.name = name
        self.base_url = base_url
        self.settings = dict(settings or {})
        self.retries = retries
        self.downstream = downstream
        self.timeout = _TIMEOUT if timeout is None and client is None else timeout  # the user's client keeps its own
        self._check(price, min(min_output_tokens, max_output_tokens))
        self._price = price

        thinking = sum(known.thinking_budgets(self.settings).values())
        self.min_output_tokens = min_output_tokens + thinking
        self.max_output_tokens = max(max_output_tokens, self.min_output_tokens) if thinking else max_output_tokens
        self.hidden_tokens = hidden_tokens + known.added_input(self.settings)

        cloud = self.cloud
        self._address = base_url
        if client is not None:
            if base_url is not None or api_key is not None:
                raise SwarmError(f"{self!r}: a client has its own address and key. Leave out base_url and api_key.")
            connections.check_client(client, self.sdk_provider)
            cloud = cloud or dialects.cloud_of(client)
            self._address = self._chosen_address(client)
        # Whether it speaks to OpenAI or Anthropic themselves, wherever the environment says that they are.
        self.direct = cloud is None and self._address is None
        self._in_cloud = cloud is not None
        self.provider = provider or cloud or self.sdk_provider
        self._listed = self.direct or bool(provider or cloud)
        self.region: str | None = getattr(client, "region", None)
        host = dialects.provider_at(self._address or "")
        self.dialect = dialects.DIALECTS.get(self.provider if self._listed else host or "", dialects.Dialect())
        self.takes_pdf = self.dialect.pdf_part is not None
        self._takes_schemas = self.dialect.takes_schemas
        self.schemas = Schemas(follows_refs=self.dialect.follows_refs)
        self.template = markup.Template(is_split=self.dialect.splits_reasoning)

        # The provider's own key and headers are never sent to another address unasked.
        if key_variable is None and self.direct:
            key_variable = f"{self.sdk_provider.upper()}_API_KEY"
        self._keeps_environment = self.direct or host == self.sdk_provider
        self.credentials = connections.Credentials(api_key, key_variable, headers or {})
        self._clients = connections.Clients(self.sdk_provider, self._own_client)
        # A copy with our options, so that the user's client stays as it is.
        self._borrowed = client and self._scrubbed(client.with_options(**self._client_options()))

    def _check(self, price: object, smallest_cap: int) -> None:
        for key in self.settings.keys() & known.RESERVED:
            raise SwarmError(
                f"{self!r}: settings cannot hold {key!r}, which the runtime sets or cannot bound. Remove it."
            )
        if self.base_url is not None and urlsplit(self.base_url).scheme not in ("http", "https"):
            raise SwarmError(f"{self!r}: base_url must begin with http:// or https://.")
        if price is not None and not isinstance(price, Price):
            raise SwarmError(f"{self!r}: price={price!r}. Give Price(input, output), in dollars per million tokens.")
        if not smallest_cap >= 1:
            raise SwarmError(f"{self!r}: max_output_tokens and min_output_tokens must be 1 or more.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    # The price.

    @property
    def price(self) -> Price | None:
        """The price that was given, or else today's published one if it applies."""
        price = self._price or self._published()
        return price and self._as_used(price)

    @price.setter
    def price(self, price: Price | None) -> None:
        self._price = price

    def _as_used(self, price: Price) -> Price:
        """The price with the rates that this model's options select."""
        return price

    def _published(self) -> Price | None:
        if not self._listed or self.costly_setting:
            return None
        price = published_price(self.dialect.catalog or self.provider, self._listed_name())
        if price is None:
            return None
        if self.region != "global" and self.dialect.regional_factor != 1:
            price = price.times(self.dialect.regional_factor)
        return replace(price, margin=self.dialect.margin)

    @property
    def costly_setting(self) -> str | None:
        """A setting whose cost we do not know, and which so keeps the published price from applying."""
        return known.of_unknown_cost(self.settings, self.credentials.headers)

    def _listed_name(self) -> str:
        return self.name

    # What each API does in its own way.

    @property
    @abstractmethod
    def path(self) -> str:
        """Where a request is posted."""

    @abstractmethod
    def body(self, request: Request, *, streamed: bool) -> Json:
        """The request on the wire."""

    @abstractmethod
    async def assemble(self, events: AsyncIterable[Json], on_text: OnText, attempt: Attempt) -> Json:
        """The response that a stream adds up to, so that one function reads both."""

    @abstractmethod
    def reply(self, response: Json, request: Request) -> Reply:
        """The reply in a response. It raises if there is no whole one."""

    @abstractmethod
    def connect(self, key: str, **options: Any) -> Client:
        """A client of the SDK with this key, which is empty if there is none. `options` are for its constructor."""

    async def vouch_for(self, request: Request, reply: Reply) -> None:
        """Raise if a reply that looks whole may not be to the whole request."""

    def learn(self, error: Exception, body: Json) -> None:
        """Adapt to a server that refused a field that we can do without, and raise for another attempt."""
        has_schema = self._takes_schemas and b'"json_schema"' in json.encode([body.get(key) for key in known.FORMATS])
        if has_schema and status_of(error) in (400, 422) and _ABOUT_FORMAT.search(str(error)):
            self._takes_schemas = False
            raise ModelError("the server takes no schema for its reply.", billed=False, retry_after=0)

    # What the wire formats ask of their model.

    @property
    def origin(self) -> str:
        """Whose native blocks this model may be sent."""
        return f"{self.provider}/{self.name}"

    def own(self, message: Message) -> Any:
        """A message in this model's native form, if this model wrote it."""
        if message.native and message.native.origin == self.origin:
            return message.native.data
        return None

    def native(self, data: Any, *, reasoning: bool) -> Native:
        return Native(self.origin, plain(data, 8_000_000), reasoning)

    def settings_for(self, request: Request) -> Json:
        """Those that suit a call. A cap that leaves no room for the thinking budget means no thinking."""
        budgets = known.thinking_budgets(self.settings)
        kept = {key: value for key, value in self.settings.items() if budgets.get(key, -1) < request.max_output_tokens}
        unsuited = () if request.tools else known.FOR_TOOLS
        if request.schema:
            unsuited += known.FOR_ANSWERS
        return {key: value for key, value in kept.items() if key not in unsuited}

    def schema_for(self, request: Request) -> Json | None:
        """The schema to hold the reply to, unless the server has refused one."""
        return request.schema if self._takes_schemas else None

    # The client.

    def address(self) -> Json:
        """`base_url` as a client's options. The SDKs would append the path after a query, such as `?api-version=`."""
        if self.base_url is None:
            return {}
        root, _, query = self.base_url.partition("?")
        return {"base_url": root, "default_query": dict(parse_qsl(query, keep_blank_values=True))}

    def needed(self, key: str) -> str:
        """The key, for a client that cannot do without one."""
        variable = self.credentials.variable
        authorized = any(name.lower() == "authorization" for name in self.credentials.headers)
        if not key and variable and not authorized:
            message = f"there is no API key for {self.provider}. Set {variable}, or pass api_key=."
            raise ModelError(message, billed=False)
        return key or connections.NO_KEY

    def _chosen_address(self, client: Client) -> str | None:
        """A client's address, unless it is the SDK's default."""
        address = str(client.base_url).rstrip("/")
        default = os.environ.get(f"{self.sdk_provider.upper()}_BASE_URL", "").rstrip("/")
        if address == default or dialects.provider_at(address) == self.sdk_provider:
            return None
        return address

    def _client_options(self) -> Json:
        options: Json = {"max_retries": 0}  # the runtime retries, so that each attempt is reserved
        if self.timeout is not None:
            sdk = importlib.import_module(self.sdk_provider)
            options["timeout"] = sdk.Timeout(self.timeout, connect=_CONNECT_TIMEOUT)
        return options

    def _own_client(self, key: str, http: object) -> Client:
        return self._scrubbed(self.connect(key, http_client=http, **self._client_options()))

    def _scrubbed(self, client: Client) -> Client:
        if not self._keeps_environment:
            connections.forget_environment(client, self.sdk_provider)
        return client

    # An attempt.

    async def complete(self, request: Request) -> Reply:
        """Make one attempt."""
        async with self.attempt() as (post, _):
            reply = self._checked(await post(self.path, self.body(request, streamed=False)), request)
        await self.vouch_for(request, reply)
        return reply

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        """Make one attempt, and pass on the text of the answer as it arrives."""
        answer = self.template.filter()
        shown = 0

        async def show(piece: str) -> None:
            nonlocal shown
            if text := answer.feed(piece):
                shown += len(text)
                await on_text(text)

        async with self.attempt() as (post, attempt):
            stream_class = importlib.import_module(self.sdk_provider).AsyncStream[object]
            body = self.body(request, streamed=True)
            async with await post(self.path, body, stream=True, stream_cls=stream_class) as events:
                async with self._patience():
                    whole = await _unstreamed(events.response)
                reply = self._checked(whole or await self.assemble(self._in_time(events), show, attempt), request)
        if reply.stop != "length" and (text := reply.text[shown:]):  # what was cut off may be all reasoning
            await on_text(text)
        await self.vouch_for(request, reply)
        return reply

    async def get(self, relative: str) -> Any:
        """Something beside the API, on the same server. It is for use within an `attempt`."""
        client = self._borrowed or await self._clients.get(await self.credentials.key())
        options = {"headers": dict(self.credentials.headers), "follow_redirects": False, "timeout": _CONNECT_TIMEOUT}
        return await client.get(urljoin(str(client.base_url), relative), cast_to=object, options=options)

    async def ask_counter(self, path: str, request: Request, fields: Collection[str]) -> int | None:
        """What the API's token counter makes of these fields, or None from a gateway that does not have one."""
        body = {key: value for key, value in self.body(request, streamed=False).items() if key in fields}
        async with self.attempt() as (post, _):
            try:
                response = await post(path, body)
            except Exception as error:
                if self._says_it_has_no_counter(error):
                    return None
                raise
        return int(response["input_tokens" if "input_tokens" in response else "inputTokens"])  # the second is Bedrock's

    def _says_it_has_no_counter(self, error: Any) -> bool:
        """The provider and its clouds do have one, so from them such a status is a fault.

        This goes by where the request went, since the environment can name a gateway too.
        """
        if status_of(error) not in _NO_SUCH_OPERATION or self._in_cloud:
            return False
        return dialects.provider_at(str(error.request.url)) != self.sdk_provider

    def _patience(self) -> asyncio.Timeout:
        """The SDK's timeout starts anew at each byte, and a stalled server may send pings or spaces for ever.

        This one is the later, so that the SDK's can first tell a call that never connected, and so was not billed.
        """
        return asyncio.timeout(None if self.timeout is None else self.timeout + _CONNECT_TIMEOUT)

    async def _in_time(self, events: AsyncIterable[Json]) -> AsyncIterator[Json]:
        remaining = aiter(events)
        while True:
            try:
                async with self._patience():
                    event = await anext(remaining)
            except StopAsyncIteration:
                return
            yield event

    def _checked(self, response: Json, request: Request) -> Reply:
        reply = self.reply(response, request)
        answer = self.template.answer(reply, request)
        return replace(reply, text=answer, model=response.get("model"), id=response.get("id"))

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[tuple[Post, Attempt]]:
        """A function that posts a body. Whatever is raised inside leaves as a `ModelError` with no key in it."""
        where = self.provider
        if self._address:
            where = urlsplit(self._address).netloc.rpartition("@")[2]  # without a user and password
        attempt = Attempt(where, self.name, self.timeout)
        headers = dict(self.credentials.headers)
        options: Json = {"headers": headers}
        if headers:  # a redirect would take them to another host
            options["follow_redirects"] = False
        key = ""
        client = self._borrowed
        if client is None:
            key = await self.credentials.key()
            client = await self._clients.get(key)
        else:
            headers |= connections.CLOSE

        async def post(path: str, body: Json, **streaming: object) -> Any:
            try:
                async with self._patience():
                    response = await client.post(path, body=body, cast_to=object, options=options, **streaming)
            except Exception as error:
                self.learn(error, body)
                raise
            attempt.answered = True
            return response

        try:
            yield post, attempt
        except Exception as error:
            named = error if isinstance(error, ModelError) else failure(error, attempt)
            key = key or str(getattr(client, "api_key", None) or "")
            named.args = (self.credentials.redacted(str(named), key, _sent_headers(error)),)
            raise named from None


async def _unstreamed(response: Any) -> Json | None:
    """The response of a server that ignored `stream`."""
    if not response.headers.get("content-type", "").startswith("application/json"):
        return None
    content = await response.aread()
    if not content.lstrip().startswith(b"{"):
        return None
    return json.decode(content, type=dict[str, Any])


def _sent_headers(error: Exception) -> Mapping[str, str]:
    """The headers of the request that an SDK's exception is about, where a user's client has put its token.

    OpenAI's SDK masks them. The tokens that Azure's client renews are caught by their shape, in `describe`.
    """
    return getattr(vars(error).get("request"), "headers", {})


def count(mapping: Any, *path: str) -> int:
    """A number inside usage data, whose details may be missing or null."""
    for key in path:
        mapping = (mapping or {}).get(key)
    return int(mapping or 0)
