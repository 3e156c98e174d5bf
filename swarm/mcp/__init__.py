"""The Model Context Protocol, both ways: a server's tools for agents, and a team as a server's tool (extra `mcp`).

A server's tool becomes an ordinary `Tool`, so rules, approvals and budgets hold for it too. The work here is to say
truly what became of a call: `session` knows when one certainly did not run, and only then does `connection` send it
again. Servers bend the protocol, so `mending`, `schemas` and `results` take from each message what can be used.
"""

from swarm_budgets import SwarmError

try:
    import mcp  # noqa: F401
except ImportError:
    raise SwarmError("swarm.mcp needs the extra `mcp`. In the project's folder: pip install '.[mcp]'") from None

from swarm.mcp.serving import server
from swarm.mcp.tools import McpToolOptions, McpTools

__all__ = ["McpToolOptions", "McpTools", "server"]
