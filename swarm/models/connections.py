"""Reaching a server through an SDK's client, with this provider's credentials and no other's."""

import asyncio
import importlib
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from swarm.calling.user_call import call_user
from swarm.errors import ModelError, describe, without_secrets
from swarm_budgets import SwarmError

Key: TypeAlias = str | Callable[[], str | Awaitable[str]]
Client: TypeAlias = Any  # of either SDK, or of one of their clouds; they share no type

NO_KEY = "none"  # the SDKs look for a key of their own if they are given none
# For a user's client. Its pool outlives the event loop, and a connection that was kept would fail on the next.
CLOSE = {"Connection": "close"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OPENAI_AMBIENT = {"organization": "OPENAI_ORG_ID", "project": "OPENAI_PROJECT_ID", "admin_api_key": "OPENAI_ADMIN_KEY"}
_AUTH_HEADERS = ("authorization", "api-key", "x-api-key", "x-amz-security-token")


class Credentials:
    """Where a model's key comes from, and the headers that go with it."""

    def __init__(self, key: Key | None, variable: str | None, headers: Mapping[str, str]) -> None:
        if not (key is None or isinstance(key, str) or callable(key)):
            raise SwarmError(f"api_key is a {type(key).__name__}. Give text, or a function that returns it.")
        for name, value in headers.items():
            if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name) and _fits_a_header(value)):
                raise SwarmError(f"headers: {name!r} cannot be sent. Give its name and value as one line of ASCII.")
        self._key = key
        self.variable = variable
        self.headers = {name: value.strip() for name, value in headers.items()}

    @property
    def is_function(self) -> bool:
        return callable(self._key)

    async def key(self) -> str:
        """The key for this attempt, or "" if there is none. A function is asked each time, so that it can renew it."""
        if callable(self._key):
            try:
                key = await call_user(self._key)
            except Exception as error:
                message = f"its api_key function raised {describe(error)}"
                raise ModelError(message, billed=False, retry_after=0) from None
            if not isinstance(key, str) or not key.strip():
                raise ModelError("its api_key function returned no key. Return it as text.", billed=False)
        else:
            key = self._key or os.environ.get(self.variable or "", "")
        if not _fits_a_header(key.strip()):
            raise ModelError("its API key has a line break or a character outside ASCII.", billed=False)
        return key.strip()

    def redacted(self, text: str, key: str, sent: Mapping[str, str]) -> str:
        """An error's text without the credentials, which some servers repeat. `sent` are the request's headers."""
        values = [key, *self.headers.values(), *(sent.get(name, "") for name in _AUTH_HEADERS)]
        return without_secrets(text, {secret for value in values for secret in (value, value.rpartition(" ")[2])})


@dataclass
class _Pool:
    """The connections of one event loop, and the client for the latest key."""

    http: Any
    closer: AsyncGenerator[None, None]
    key: str | None = None
    client: Client = None


class Clients:
    """Our own clients. Connections belong to the event loop that opened them, so each loop has its pool."""

    def __init__(self, sdk: str, connect: Callable[[str, Any], Client]) -> None:
        self._sdk = sdk
        self._connect = connect
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}

    async def get(self, key: str) -> Client:
        loop = asyncio.get_running_loop()
        pool = self._pools.get(loop)
        if pool is None:
            http = importlib.import_module(self._sdk).DefaultAsyncHttpxClient()
            pool = self._pools[loop] = _Pool(http, self._until_shutdown(loop, http))
            await anext(pool.closer)
        if pool.key != key:
            pool.client = self._connect(key, pool.http)
            pool.key = key
        return pool.client

    async def _until_shutdown(self, loop: asyncio.AbstractEventLoop, http: Any) -> AsyncGenerator[None, None]:
        """A loop closes every unfinished async generator as it shuts down, and so closes its pool."""
        try:
            yield
        finally:
            self._pools.pop(loop, None)
            await http.aclose()


def sdk_of(client: object) -> str | None:
    """The SDK that this is an async client of, if it is one whose retries can be switched off."""
    bases = {(each.__module__.partition(".")[0], each.__name__) for each in type(client).__mro__}
    return next((sdk for sdk in ("openai", "anthropic") if (sdk, "AsyncAPIClient") in bases), None)


def check_client(client: Client, sdk: str) -> None:
    if sdk_of(client) != sdk:
        example = {"openai": "AsyncOpenAI or AsyncAzureOpenAI", "anthropic": "AsyncAnthropic or AsyncAnthropicBedrock"}
        raise SwarmError(
            f"client is a {type(client).__name__}. Give an async client of the {sdk} SDK, such as {example[sdk]}."
        )


def forget_environment(client: Client, sdk: str) -> None:
    """Take from a client what its SDK read from the environment for its own provider.

    The SDKs have no option against this, and they send it to any address, an `Authorization` header included.
    """
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    ambient = {(name.strip().lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)}
    headers = client._custom_headers.items()
    client._custom_headers = {name: value for name, value in headers if (name.lower(), value) not in ambient}
    if sdk == "openai":
        for attribute, variable in _OPENAI_AMBIENT.items():
            if getattr(client, attribute) == os.environ.get(variable):
                setattr(client, attribute, None)


def _fits_a_header(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable()
