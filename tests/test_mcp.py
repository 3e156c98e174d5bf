import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from swarm import Agent, Budget, Constraint, Swarm, SwarmError, call
from swarm.mcp import McpTools
from swarm.mcp import server as mcp_server
from tests.kit import ROOT, SWARM, free_port, listening, recorder, refusals, required, scripted, wait_for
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
    with served(request.param) as server, McpTools(server, effects={"refund": "refund"}) as listed:
        yield listed


def run(tools, *script, **options):
    return scripted([*script, "Done."], [Agent("a", tools=tools)]).run_sync("go", **options)


def test_write_runs_once(tools):
    assert [(tool.name, tool.effect) for tool in tools][:2] == [("orders_count_refunds", None), ("refund", "refund")]
    result = run(tools, call("refund", order=7), call("refund", order=7), call("orders_count_refunds"))
    assert [fact.value for fact in result.contract.facts] == [{"order": 7}, 1]


def test_text_that_repeats_the_structured_content_is_not_doubled(tools):
    assert run(tools, call("catalog")).contract.value("catalog") == [{"name": "boots"}, {"name": "hat"}]


def test_constraint_blocks_a_servers_write(tools):
    assert refusals(run(tools, call("refund", order=8), constraints=[Constraint("No refunds", ["refund"])])) == [
        "blocked"
    ]


def test_is_error_does_not_prove_that_nothing_was_written(tools):
    result = run(tools, call("refund", order=-1))
    assert (result.writes[0].state, result.contract.facts[0].failed) == ("unknown", True)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_server_that_dies_mid_write_leaves_it_unknown(transport):
    with served(transport) as server:
        async with McpTools(server) as tools:
            team = scripted([call("refund", order=500), "Done."], [Agent("a", tools=tools)])
            result = await team.run("go", budget=Budget(seconds=60))
    assert (result.status, result.stopped_by) == ("unknown", None)


def test_write_fails_while_the_server_is_down_and_runs_when_it_is_back():
    port = free_port()
    with started([*SHOP, port]) as first:
        wait_for(lambda: listening(port))
        with McpTools(f"http://127.0.0.1:{port}/mcp") as tools:
            first.kill()
            first.wait()
            [write] = run(tools, call("refund", order=7)).writes
            assert (write.state, "was not sent" in write.value) == ("failed", True)
            with started([*SHOP, port]):
                wait_for(lambda: listening(port))
                assert run(tools, call("refund", order=7)).writes[0].state == "confirmed"


@pytest.mark.parametrize("server", [["no-such-program"], f"http://127.0.0.1:{free_port()}/mcp"], ids=["stdio", "http"])
def test_server_that_is_not_there_is_named(server):
    with pytest.raises(SwarmError, match="Cannot connect to the MCP server"), McpTools(server):
        pass


def test_team_is_served_as_a_tool():
    with McpTools([*SWARM, "mcp", "swarm.demo:python_team"]) as tools:
        answer = run(tools, call("support", request="Where is order 1043?")).contract.value("support")
    assert (answer["status"], "shipped" in answer["answer"]) == ("completed", True)


@pytest.mark.parametrize("where", ["agent", "deps"])
async def test_a_served_team_logs_an_exception_and_tells_its_client_none_of_it(where, caplog):
    def broken(_):
        raise RuntimeError("duplicate key bob@example.com")

    team = Swarm([Agent("orders", run=broken)], name="shop", deps=broken if where == "deps" else None)
    reply = await mcp_server(team).call_tool("shop", {"request": "Hello."})
    assert (reply.is_error, "bob@" in repr(reply), "bob@" in caplog.text) == (True, False, True)


async def test_a_served_team_says_that_it_waits_and_not_with_what_arguments():
    pay = recorder("pay", effect="pay", approval=True)[0]
    team = scripted([call("pay", item="account 7731")], [Agent("a", tools=[pay])], name="shop")
    reply = await mcp_server(team).call_tool("shop", {"request": "Pay."})
    assert (reply.content[0].text.splitlines()[-1], "account" in repr(reply)) == ("Status: waiting", False)


@pytest.fixture
def git(tmp_path):
    """Runs git in a new repository, which is `git.path`."""

    def run_git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True).strip()

    run_git("init", "--quiet", "--initial-branch", "main")
    run_git("config", "user.name", "Ada")
    run_git("config", "user.email", "ada@example.com")
    run_git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", "First")
    run_git.path = str(tmp_path)
    return run_git


@pytest.fixture(scope="module")
def git_tools():
    places = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    with McpTools([required(shutil.which("mcp-server-git", path=places), "mcp-server-git")]) as listed:
        yield listed


def test_real_git_server_commits_and_keeps_to_a_constraint(git_tools, git):
    Path(git.path, "notes.txt").write_text("hello")
    result = run(
        git_tools,
        call("git_add", repo_path=git.path, files=["notes.txt"]),
        call("git_reset", repo_path=git.path),
        call("git_checkout", repo_path=git.path, branch_name="nowhere"),
        call("git_commit", repo_path=git.path, message="Add notes"),
        call("git_log", repo_path=git.path),
        constraints=[Constraint("Never reset", ["git_reset"])],
    )
    assert [write.state for write in result.writes] == ["confirmed", "unknown", "confirmed"]
    assert (refusals(result), git("log", "--format=%s")) == (["blocked", "unknown"], "Add notes\nFirst")
    assert "Add notes" in result.contract.value("git_log")


def test_real_git_server_goes_back_to_a_branch_that_it_has_been_on(git_tools, git):
    git("branch", "topic")
    moves = [call("git_checkout", repo_path=git.path, branch_name=name) for name in ("topic", "main", "topic")]
    assert (refusals(run(git_tools, *moves)), git("branch", "--show-current")) == ([], "topic")
