"""An agent whose tools come from an MCP server, which is this same file. It needs the extra `mcp`.

python examples/mcp_tools.py
"""

import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from swarm import Agent, Swarm, call
from swarm.mcp import McpTools
from swarm.testing import ScriptedModel

server, tickets = MCPServer("helpdesk"), []


@server.tool()
def open_ticket(title: str) -> int:
    """Open a ticket, and return its number."""
    tickets.append(title)
    return len(tickets)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_tickets() -> list[str]:
    """The open tickets."""
    return tickets


def main() -> None:
    opening = call("open_ticket", title="Printer is jammed")
    forgetful = ScriptedModel([opening, opening, call("list_tickets"), "I have opened a ticket."])
    with McpTools([sys.executable, __file__, "serve"], effects={"open_ticket": "ticket"}) as tools:
        result = Swarm([Agent("helpdesk", tools=tools)], model=forgetful).run_sync("The printer is jammed.")
    print(f"The scripted model asked twice. Tickets: {result.contract.value('list_tickets')}")


if __name__ == "__main__":
    server.run() if sys.argv[1:] == ["serve"] else main()
