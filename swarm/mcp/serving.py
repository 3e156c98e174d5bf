"""A team as the one tool of an MCP server.

A client is shown what a front end is. That leaves out gaps, which quote exceptions, arguments and agents' notes.
"""

from typing import Any

from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from swarm.engine.faults import log, logger
from swarm.team import Swarm
from swarm_budgets import Budget

_SHOWN = ("run_id", "status", "answer", "output", "stopped_by", "usage")


def server(
    team: Swarm, *, name: str | None = None, description: str = "", budget: Budget | None = None
) -> MCPServer[Any]:
    """An MCP server with the team as its one tool. Call `.run()` on it for stdio, or `.run("streamable-http")`."""

    async def ask(request: str) -> CallToolResult:
        if not request.strip():
            return _error("The request is empty.")
        try:
            result = await team.run(request, budget=budget)
        except Exception as error:  # the SDK would send its text
            log(error, "An MCP request failed")
            return _error("The server could not do this. Its log has the cause.")
        fields = {name: value for name, value in result.to_dict().items() if name in _SHOWN}
        text = result.answer
        if result.status != "completed":
            text += f"\nStatus: {result.status}"
            logger.warning("Run %s ended %s: %r", result.run_id, result.status, result.gaps)
        wrote = any(write.state != "failed" for write in result.writes)  # an error would invite the caller to try again
        failed = result.status in ("failed", "rejected") and not wrote
        return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=fields, is_error=failed)

    served: MCPServer[Any] = MCPServer(team.name)
    about = description or team.compiled.description
    only_reads = not (team.compiled.may_write or team.compiled.roster.undeclared_tools())
    served.add_tool(ask, name or team.name, description=about, annotations=ToolAnnotations(read_only_hint=only_reads))
    return served


def _error(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)
