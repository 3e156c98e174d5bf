"""An MCP server: over stdio, or over streamable HTTP if it is given a port."""

import os
import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, refunds = MCPServer("shop"), []


@server.tool(name="orders.count_refunds", annotations=ToolAnnotations(read_only_hint=True))
def count_refunds() -> int:
    """How many refunds were made."""
    return len(refunds)


@server.tool()
def refund(order: int) -> dict[str, int]:
    """Refund an order."""
    if order == 500:
        os._exit(1)
    if order < 0:
        raise ValueError("no such order")
    refunds.append(order)
    return {"order": order}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def catalog() -> list[dict[str, str]]:
    """What is for sale."""
    return [{"name": "boots"}, {"name": "hat"}]


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
