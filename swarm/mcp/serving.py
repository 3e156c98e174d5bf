"""A team as the one tool of an MCP server."""

from typing import Any

from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from swarm.team import Swarm
from swarm_budgets import Budget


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
