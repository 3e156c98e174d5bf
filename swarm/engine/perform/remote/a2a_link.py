"""The connection to one remote peer, through the official A2A client.

Every request goes to the address that the user gave, or below it: no redirect is followed, no proxy is taken from the
environment, and a card cannot name another host. Every response is limited in size as it is read.
"""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache

import httpx2
import msgspec
from a2a.client.errors import A2AClientError
from a2a.client.transports.base import ClientTransport
from a2a.client.transports.jsonrpc import JsonRpcTransport
from a2a.client.transports.tenant_decorator import TenantTransportDecorator
from a2a.compat.v0_3.jsonrpc_transport import CompatJsonRpcTransport
from a2a.types import AgentCard, CancelTaskRequest
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError

from swarm.calling.user_call import call_user
from swarm.core import limits
from swarm.core.roster import RemoteCard
from swarm.definitions.remote import Remote, is_token
from swarm.engine import spans
from swarm.engine.perform.remote import a2a_data
from swarm.errors import describe, masked, without_secrets

_TRY_LATER = (408, 429)


class Trouble(Exception):
    """A request failed. `sent` says whether the peer may have acted on it, and `passing` whether to try again."""

    def __init__(self, message: str, *, sent: bool, passing: bool, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.sent = sent
        self.passing = passing


class Link:
    """An open client."""

    def __init__(self, http: httpx2.AsyncClient, remote: Remote, card: RemoteCard, token: str) -> None:
        self.http = http
        url = remote.url.rstrip("/") + ("" if card.bare else f"/{card.path}")
        self.rpc: ClientTransport = (CompatJsonRpcTransport if card.legacy else JsonRpcTransport)(
            http, AgentCard(), url
        )
        if card.tenant:
            self.rpc = TenantTransportDecorator(self.rpc, card.tenant)
        self._token = token

    def scrubbed(self, text: str) -> str:
        """What a peer wrote, without the token, which some servers repeat."""
        return without_secrets(text, [self._token])

    def trouble(self, error: Exception) -> Trouble:
        """Name any failure of a request."""
        found = _named(error)
        text = masked(self.scrubbed(str(found)))[:500].encode(errors="replace").decode()
        return Trouble(text, sent=found.sent, passing=found.passing, status=found.status)


def _named(error: Exception) -> Trouble:
    if isinstance(error, Trouble):
        return error
    cause = error.__cause__ if isinstance(error, A2AClientError) and error.__cause__ else error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Trouble(f"no connection could be made ({describe(cause)})", sent=False, passing=True)
    if isinstance(cause, httpx2.TransportError):
        return Trouble(f"the connection was lost ({describe(cause)})", sent=True, passing=True)
    if isinstance(error, InternalError):
        return Trouble(f"its server failed: {error}", sent=True, passing=True)
    if isinstance(error, A2AError) and not isinstance(error, A2AClientError | InvalidAgentResponseError):
        return Trouble(f"it refused the request: {error}", sent=False, passing=False)
    return Trouble(f"its reply is not A2A ({type(cause).__name__})", sent=True, passing=False)


@asynccontextmanager
async def opened(remote: Remote, card: RemoteCard, most_bytes: int, headers: Mapping[str, str]) -> AsyncIterator[Link]:
    token = await _token(remote)
    sent = {"A2A-Version": "0.3" if card.legacy else "1.0", "Accept-Encoding": "identity", **spans.headers(), **headers}
    if token:
        sent["Authorization"] = f"Bearer {token}"

    async def check(response: httpx2.Response) -> None:
        await _check(response, most_bytes)
        if response.request.method == "POST" and not card.contract:  # whose report is text, and comes in a stream
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            async with aclosing(response.stream) as given:
                response.stream = httpx2.ByteStream(a2a_data.mended(b"".join([chunk async for chunk in given])))

    async with httpx2.AsyncClient(
        transport=httpx2.AsyncHTTPTransport(verify=_trust()),
        headers=sent,
        timeout=httpx2.Timeout(None, connect=remote.timeout),  # whoever calls limits the silence as a whole
        follow_redirects=False,
        trust_env=False,
        event_hooks={"response": [check]},
    ) as http:
        yield Link(http, remote, card, token)


async def cancel(remote: Remote, card: RemoteCard, task: str) -> bool:
    """Returns whether the peer has taken that in."""
    with suppress(Exception):
        async with opened(remote, card, limits.PEER_REPLY_BYTES, {}) as link:
            await link.rpc.cancel_task(CancelTaskRequest(id=task))
            return True
    return False


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than a call."""
    return httpx2.create_ssl_context()


async def _token(remote: Remote) -> str:
    token = remote.token
    if callable(token):
        try:
            token = await call_user(token)
        except Exception as error:
            raise Trouble(f"its token function raised {describe(error)}", sent=False, passing=False) from None
        if not is_token(token):
            raise Trouble("its token function returned no line of ASCII", sent=False, passing=False)
    return str(token or "").strip()


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, inner: httpx2.AsyncByteStream, most: int) -> None:
        self._inner = inner
        self._most = most

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._inner:
            size += len(chunk)
            if size > self._most:
                raise Trouble(f"its reply has more than {self._most:,} bytes", sent=True, passing=False)
            yield chunk

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Error(msgspec.Struct):
    message: str


class _Failure(msgspec.Struct):
    error: _Error


async def _check(response: httpx2.Response, most_bytes: int) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream, most_bytes)
    status = response.status_code
    if response.headers.get("content-encoding", "identity") != "identity":  # it could unpack to any size
        raise Trouble("its reply is compressed, which was not asked for", sent=True, passing=False)
    if response.is_success:
        return
    if status < 400:
        raise Trouble(f"it redirects (HTTP {status}), and only its given address is called", sent=False, passing=False)
    said = ""
    with suppress(msgspec.DecodeError, RecursionError):
        said = f": {msgspec.json.decode(await response.aread(), type=_Failure).error.message}"
    is_passing = status >= 500 or status in _TRY_LATER
    raise Trouble(f"it answered HTTP {status}{said}", sent=status >= 500, passing=is_passing, status=status)
