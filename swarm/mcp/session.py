"""One session with a server, and what can be known of a call that fails in it."""

from collections import deque
from collections.abc import AsyncIterator, MutableSequence, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, CallToolResult, ErrorData, Tool

from swarm.core import prompts
from swarm.errors import describe
from swarm.mcp.credentials import Credentials
from swarm.mcp.mending import mend
from swarm_budgets import SwarmError

_REFUSING_CODES = (INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS)
_REFUSING_STATUSES = (400, 401, 403, 404, 405, 406, 413, 415, 422, 429)
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_MESSAGE_TYPES = ("application/json", "text/event-stream")
_EVENT_BYTES = 64 * 2**20  # the SDK's own limit is less than one screenshot

# The SDK's errors do not tell the HTTP status. It posts a request in its caller's context, so a hook can note it here.
_responses: ContextVar[MutableSequence[httpx2.Response]] = ContextVar("responses")


class NotRun(SwarmError):
    """The tool certainly did not run."""


class Refused(NotRun):
    """The same call would be refused again."""


class SessionLost(NotRun):
    """The session had ended before the call came, so a new one can take it."""


@dataclass(frozen=True)
class Address:
    """How to reach a server: at a URL, or by running a command."""

    server: str | Sequence[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    connect_seconds: float

    @cached_property
    def credentials(self) -> Credentials:
        return Credentials(self.server, self.env, self.headers)


def is_read_only(tool: Tool) -> bool:
    return tool.annotations is not None and tool.annotations.read_only_hint is True


class Session:
    """One task runs `hold`, and any others on its event loop may `call`. Once it is spent, it takes no new call."""

    def __init__(self, address: Address) -> None:
        self.tools: dict[str, Tool] = {}
        self.is_spent = False
        self._address = address
        self._client: Client | None = None
        self._failure = prompts.INTERRUPTED
        self._settled = anyio.Event()
        self._scope = anyio.CancelScope()
        self._calls = 0

    async def hold(self) -> None:
        """Connect, and stay connected until `end`."""
        responses: deque[httpx2.Response] = deque(maxlen=1)
        _responses.set(responses)
        seconds = self._address.connect_seconds
        self._scope.deadline = anyio.current_time() + seconds
        try:
            with self._scope:
                # A result that does not fit its own schema is still the result of a call that ran.
                async with Client(self._transport(), middleware=[mend], validate_tool_results=False) as client:
                    await self._list_tools(client)
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    if not self.is_spent:
                        await anyio.sleep_forever()
            if anyio.current_time() >= self._scope.deadline:
                self._failure = prompts.TIMED_OUT.format(seconds=seconds)
        except Exception as error:
            self._failure = self._address.credentials.redacted(_described(error, responses))
        finally:
            self.is_spent = True
            self._settled.set()

    def end(self) -> None:
        self.is_spent = True
        self._scope.cancel()

    async def connected(self) -> None:
        await self._settled.wait()
        if self._client is None:
            raise ConnectionError(self._failure)

    async def _list_tools(self, client: Client) -> None:
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                # Of two entries with one name, believe the one that may write.
                if tool.name not in self.tools or is_read_only(self.tools[tool.name]):
                    self.tools[tool.name] = tool
            cursor = page.next_cursor
            if not cursor:
                return

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        address = self._address
        async with AsyncExitStack() as stack:
            if isinstance(address.server, str):
                http = httpx2.AsyncClient(
                    headers=address.headers, timeout=httpx2.Timeout(30, read=None), event_hooks={"response": [_note]}
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    address.server, http_client=http, max_sse_event_size=_EVENT_BYTES, keep_open_on_network_error=True
                )
            else:
                command, *arguments = address.server
                transport = stdio_client(StdioServerParameters(command=command, args=arguments, env=address.env))
            incoming, outgoing = await stack.enter_async_context(transport)
            relay, relayed = anyio.create_memory_object_stream[Any]()

            # Once a call is made, the SDK cannot say whether the server died before it or during it. So we watch
            # for the end of the server's messages, and make no call after that.
            async def watch() -> None:
                with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await relay.send(message)
                self._retire()

            async with relayed, anyio.create_task_group() as group:
                group.start_soon(watch)
                yield relayed, outgoing
                group.cancel_scope.cancel()

    def _retire(self) -> None:
        """Calls under way may yet be answered, so the last of them ends the session. `hold` ends one that is new."""
        self.is_spent = True
        if self._client and not self._calls:
            self.end()

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        if self.is_spent or self._client is None:
            raise SessionLost(prompts.MCP_CLOSED)
        responses: list[httpx2.Response] = []
        _responses.set(responses)
        self._calls += 1
        try:
            return await self._client.call_tool(name, arguments)
        except MCPError as error:
            error.error = ErrorData(code=error.code, message=self._address.credentials.redacted(error.message))
            error.args = (error.code, error.message)
            not_run = _not_run(error, responses)
            if isinstance(not_run, SessionLost):
                self.is_spent = True
            if not_run:
                raise not_run from None
            raise
        finally:
            self._calls -= 1
            if self.is_spent:
                self._retire()


async def _note(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _responses.get([]).append(response)


def _described(error: Exception, responses: Sequence[httpx2.Response]) -> str:
    text = describe(error).removeprefix("MCPError: ")
    if responses and responses[-1].is_error:
        return f"{text} (HTTP {responses[-1].status_code})"
    return text


def _not_run(error: MCPError, responses: list[httpx2.Response]) -> NotRun | None:
    """The proof, if there is one, that a failed call did not run. `responses` is empty over stdio."""
    described = _described(error, responses)
    if isinstance(error, ConnectionClosedError):
        # Failing to connect proves nothing if it was to fetch the rest of an answer that had begun.
        if isinstance(error.__cause__, _UNSENT) and not any(response.is_success for response in responses):
            return SessionLost(prompts.MCP_UNREACHABLE.format(error=described))
        return None
    refusal = prompts.MCP_REFUSED.format(error=described)
    if not responses:
        return Refused(refusal) if error.code in _REFUSING_CODES else None
    *earlier, last = responses
    if any(response.is_success for response in earlier):  # the call took several rounds, and one was accepted
        return None
    if last.status_code in _REFUSING_STATUSES:
        # The protocol says 404 for a session that the server does not know, and many servers say 400.
        if last.status_code in (400, 404) and MCP_SESSION_ID in last.request.headers and error.code != INVALID_PARAMS:
            return SessionLost(refusal)
        if last.status_code == 429:
            return NotRun(refusal)
        return Refused(refusal)
    # The SDK makes up an INVALID_REQUEST of its own for a response that holds no message.
    is_message = last.status_code == 200 and last.headers.get("content-type", "").lower().startswith(_MESSAGE_TYPES)
    if is_message and error.code in _REFUSING_CODES:
        return Refused(refusal)
    return None
