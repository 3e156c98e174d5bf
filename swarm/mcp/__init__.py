"""The Model Context Protocol, both ways: a server's tools for agents, and a team as a server's tool (extra `mcp`)."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from typing import Any

import anyio
import anyio.from_thread

from swarm.core.arguments import BUILTINS
from swarm.definitions.tools import Tool, ToolOptions
from swarm.errors import ToolError, describe
from swarm.team import Swarm
from swarm_budgets import Budget, SwarmError
from swarm_routing import did_you_mean

try:
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client
    from mcp.server import MCPServer
    from mcp.types import CallToolResult, TextContent, ToolAnnotations
except ImportError:
    raise SwarmError("swarm.mcp needs the extra `mcp`. In the project's folder: pip install '.[mcp]'") from None


class McpTools:
    """The tools of a server, for the length of a `with` or `async with` block, which yields them as a list.

    `server` is a URL for streamable HTTP, or a command and its arguments for stdio. A tool that is not marked
    read-only has its own name as its effect, unless `effects` gives it another, or None. `options` gives a tool
    the keywords of `@tool`, and `only` picks tools by name.
    """

    def __init__(
        self,
        server: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        effects: Mapping[str, str | None] | None = None,
        options: Mapping[str, ToolOptions] | None = None,
        connect_seconds: float = 30,
    ) -> None:
        if isinstance(server, str) and not server.startswith(("http://", "https://")):
            raise SwarmError(
                f"McpTools({server!r}): give a URL, or a command as a list such as ['python', 'server.py']."
            )
        self._server, self._env, self._headers, self._connect_seconds = server, env, headers, connect_seconds
        self._only, self._effects, self._options = only, dict(effects or {}), dict(options or {})

    def __enter__(self) -> list[Tool]:
        # The connection lives on a thread of its own, so that runs on any event loop can share it.
        with ExitStack() as stack:
            self._portal = stack.enter_context(anyio.from_thread.start_blocking_portal())
            try:
                task, (self._client, listed, close) = self._portal.start_task(self._hold)
            except Exception as error:
                raise SwarmError(
                    f"Cannot connect to the MCP server: {describe(error)}. Check its address or command."
                ) from None
            stack.callback(task.exception)
            stack.callback(lambda: task.done() or self._portal.call(close.set))
            names = [each.name for each in listed]
            for name in (*(self._only or ()), *self._effects, *self._options):
                if name not in names:
                    raise SwarmError(f"The MCP server has no tool {name!r}. {did_you_mean(name, names)}")
            tools = [self._tool(each, names) for each in listed if self._only is None or each.name in self._only]
            self._stack = stack.pop_all()
        return tools

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> list[Tool]:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)

    async def _hold(self, *, task_status: Any) -> None:
        import httpx2

        with anyio.fail_after(self._connect_seconds) as scope:
            async with httpx2.AsyncClient(headers=self._headers, timeout=httpx2.Timeout(30, read=None)) as http:
                if isinstance(self._server, str):
                    target: Any = streamable_http_client(self._server, http_client=http)
                else:
                    command, *arguments = self._server
                    target = StdioServerParameters(command=command, args=arguments, env=dict(self._env or {}))
                async with Client(target) as client:
                    page = await client.list_tools()
                    listed = list(page.tools)
                    while page.next_cursor:
                        page = await client.list_tools(cursor=page.next_cursor)
                        listed += page.tools
                    scope.deadline, close = float("inf"), anyio.Event()
                    task_status.started((client, listed, close))
                    await close.wait()

    def _tool(self, listed: Any, names: list[str]) -> Tool:
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", listed.name)
        if len(name) > 64 or name in BUILTINS or (name != listed.name and name in names):
            name = f"{name[:55]}_{sha256(listed.name.encode()).hexdigest()[:8]}"
        reads = listed.annotations is not None and listed.annotations.read_only_hint is True

        async def call(**arguments: Any) -> Any:
            result = await asyncio.wrap_future(
                self._portal.start_task_soon(self._client.call_tool, listed.name, arguments)
            )
            text = "\n".join(
                getattr(getattr(part, "resource", part), "text", f"[{part.type} left out]") for part in result.content
            )
            if result.is_error:
                raise ToolError(text or "the tool reported an error")
            data = result.structured_content
            wrapped = isinstance(data, dict) and list(data) == ["result"]  # as servers send a value that is no object
            return text if data is None else data["result"] if wrapped else data

        effect = self._effects.get(listed.name, None if reads else name)
        return Tool.from_schema(
            name, listed.description or "", listed.input_schema, call, effect, **self._options.get(listed.name, {})
        )


def server(
    team: Swarm, *, name: str | None = None, description: str = "", budget: Budget | None = None
) -> MCPServer[Any]:
    """An MCP server with the team as its one tool. Call `.run()` on it for stdio, or `.run("streamable-http")`."""

    async def ask(request: str) -> CallToolResult:
        result = await team.run(request, budget=budget)
        fields = {
            k: v for k, v in result.to_dict().items() if k in ("run_id", "status", "answer", "output", "gaps", "usage")
        }
        text = "\n".join([result.answer, *(f"Gap: {gap}" for gap in result.gaps)])
        wrote = any(write.state != "failed" for write in result.writes)  # an error would invite the caller to try again
        failed = result.status in ("failed", "rejected") and not wrote
        return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=fields, is_error=failed)

    served: MCPServer[Any] = MCPServer(team.name)
    about = description or team.compiled.description
    served.add_tool(
        ask, name or team.name, description=about, annotations=ToolAnnotations(read_only_hint=not team.effects)
    )
    return served
