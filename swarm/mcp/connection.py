"""A connection to a server that outlasts its sessions, and that any thread, event loop or forked process can use."""

import asyncio
import os
import threading
from contextlib import ExitStack, suppress
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.types import CallToolResult, Tool

from swarm.core import prompts
from swarm.mcp.session import Address, NotRun, Refused, Session, SessionLost, is_read_only
from swarm_budgets import SwarmError


class Connection:
    """Calls a server's tools between `open` and `close`. A call that may have run is never sent again."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._is_open = False
        # A fork copies the parent's link without its thread. The child leaves the copy alone: to close it, or to
        # let it be collected, would disturb pipes and sockets that the parent still uses.
        self._links: dict[int, _Link] = {}

    def open(self) -> dict[str, Tool]:
        """Connect, and return the server's tools by name."""
        if self._is_open:
            raise SwarmError("This McpTools is open already. Share its list of tools, or make another McpTools.")
        self._is_open = True
        self._links[os.getpid()] = link = _Link(self._address)
        try:
            return link.portal().call(link.session).tools
        except BaseException as error:
            self.close()
            if isinstance(error, NotRun):
                raise SwarmError(
                    f"Cannot connect to the MCP server: {error.__cause__}. Check its address or command."
                ) from None
            raise

    def close(self) -> None:
        self._is_open = False
        if link := self._links.get(os.getpid()):
            link.close()

    async def call(self, name: str, arguments: dict[str, Any], *, must_be_read_only: bool) -> CallToolResult:
        """Raises `NotRun` if the tool certainly did not run. After any other exception it may have."""
        if not self._is_open:
            raise Refused(prompts.MCP_CLOSED)
        link = self._links.setdefault(os.getpid(), _Link(self._address))
        try:
            future = link.portal().start_task_soon(link.call, name, arguments, must_be_read_only)
        except RuntimeError:  # another thread has just closed the portal
            raise Refused(prompts.MCP_CLOSED) from None
        result: CallToolResult = await asyncio.wrap_future(future)
        return result


class _Link:
    """One process's sessions with the server. They live on a thread of their own, as do the async methods here."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None
        self._is_closed = False
        self._current: Session | None = None
        self._held: dict[Session, asyncio.Task[None]] = {}

    def portal(self) -> BlockingPortal:
        with self._lock:
            if self._is_closed:
                raise Refused(prompts.MCP_CLOSED)
            if self._portal is None:
                self._portal = self._stack.enter_context(start_blocking_portal(name="swarm-mcp"))
                self._stack.callback(self._portal.call, self._end_sessions)
            return self._portal

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._stack.close()

    async def _end_sessions(self) -> None:
        for session in self._held:
            session.end()
        await asyncio.gather(*self._held.values())

    async def session(self) -> Session:
        """The session in use, or a new one. Calls that find none share one attempt to connect."""
        if self._is_closed:
            raise Refused(prompts.MCP_CLOSED)
        session = self._current
        if session is None or session.is_spent:
            session = self._current = Session(self._address)
            self._held[session] = asyncio.create_task(session.hold())
            self._held[session].add_done_callback(lambda _: self._held.pop(session))
        try:
            await session.connected()
        except ConnectionError as error:
            raise NotRun(prompts.MCP_UNREACHABLE.format(error=error)) from error
        return session

    async def call(self, name: str, arguments: dict[str, Any], must_be_read_only: bool) -> CallToolResult:
        with suppress(SessionLost):
            return await self._attempt(name, arguments, must_be_read_only)
        return await self._attempt(name, arguments, must_be_read_only)

    async def _attempt(self, name: str, arguments: dict[str, Any], must_be_read_only: bool) -> CallToolResult:
        session = await self.session()
        # A server that has come back may be another version of itself.
        if must_be_read_only and name in session.tools and not is_read_only(session.tools[name]):
            raise Refused(prompts.MCP_NOW_WRITES)
        return await session.call(name, arguments)
