"""The Model Context Protocol, both ways: a server's tools for agents, and a team as a server's tool (extra `mcp`)."""

from swarm_budgets import SwarmError

try:
    import mcp  # noqa: F401
except ImportError:
    raise SwarmError("swarm.mcp needs the extra `mcp`. In the project's folder: pip install '.[mcp]'") from None

from swarm.mcp.serving import server
from swarm.mcp.tools import McpToolOptions, McpTools

__all__ = ["McpToolOptions", "McpTools", "server"]
