import sys
from contextlib import contextmanager

import pytest

from swarm import Agent, Budget, Constraint, SwarmError, call
from swarm.mcp import McpTools
from tests.kit import ROOT, SWARM, free_port, listening, refusals, scripted, wait_for
from tests.servers.processes import started

SHOP = [sys.executable, str(ROOT / "tests/servers/shop_mcp.py")]


@contextmanager
def served(transport):
    if transport == "stdio":
        yield SHOP
        return
    with started([*SHOP, port := free_port()]):
        wait_for(lambda: listening(port))
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request):
    with served(request.param) as server, McpTools(server) as listed:
        yield listed


def run(tools, *script, **options):
    return scripted([*script, "Done."], [Agent("a", tools=tools)]).run_sync("go", **options)


def test_tool_not_marked_read_only_is_an_effect_and_its_write_runs_once(tools):
    assert {tool.name: tool.effect for tool in tools} == {"orders_count_refunds": None, "refund": "refund"}
    result = run(tools, call("refund", order=7), call("refund", order=7), call("orders_count_refunds"))
    assert [fact.value for fact in result.contract.facts] == [{"order": 7}, 1]


def test_constraint_blocks_a_servers_write(tools):
    assert refusals(run(tools, call("refund", order=8), constraints=[Constraint("No refunds", ["refund"])])) == [
        "blocked"
    ]


def test_is_error_is_a_failure(tools):
    result = run(tools, call("refund", order=-1))
    assert (result.writes[0].state, result.contract.facts[0].failed) == ("failed", True)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_server_that_dies_mid_write_leaves_it_unknown(transport):
    with served(transport) as server:
        async with McpTools(server) as tools:
            team = scripted([call("refund", order=500), "Done."], [Agent("a", tools=tools)])
            result = await team.run("go", budget=Budget(seconds=60))
    assert (result.status, result.stopped_by) == ("unknown", None)


@pytest.mark.parametrize("server", [["no-such-program"], f"http://127.0.0.1:{free_port()}/mcp"], ids=["stdio", "http"])
def test_server_that_is_not_there_is_named(server):
    with pytest.raises(SwarmError, match="Cannot connect to the MCP server"), McpTools(server):
        pass


def test_team_is_served_as_a_tool():
    with McpTools([*SWARM, "mcp", "swarm.demo:python_team"]) as tools:
        answer = run(tools, call("support", request="Where is order 1043?")).contract.value("support")
    assert (answer["status"], "shipped" in answer["answer"]) == ("completed", True)
