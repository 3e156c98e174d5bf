"""What the commands print of hand-backs, retries, nested teams, progress and calls from code."""

import json
import re
from pathlib import Path

import pytest

STORE = ["--store", "runs.db"]
APP = """
from swarm import Agent, Context, ModelError, Reply, Swarm, ask, call, tool, transfer
from swarm.testing import FunctionModel, ScriptedModel

@tool(effect="filing", approval=True)
def file(ctx: Context) -> str:
    ctx.progress("half way")
    return "filed"

async def judge(ctx: Context) -> str:
    ctx.progress("half way")
    return await ctx.complete("Is it fair?", ScriptedModel(["Quite fair."]))

def down(ctx):
    raise OSError("no line")

def front(ctx):
    if ctx.contract.sender is None:
        return transfer("billing")
    return "All sorted." if ctx.results else [call("judge"), call("archive", request="File it.")]

def clerk(ctx):
    return "Filed." if ctx.results else call("stamp")

inner = Swarm([Agent("front", tools=[tool(lambda: "ok", name="stamp", effect="ink")], run=clerk)]).as_tool("archive")
desk = Swarm([Agent("front", tools=[judge, inner], run=front), Agent("billing", run=down)], "mesh", recover=True)
asking = Swarm([Agent("a", tools=[file], run=lambda ctx: ctx.results[0].text if ctx.results else call("file"))])
talking = Swarm([Agent("a")], model=ScriptedModel(["One.", Reply("Two.", calls=[ask("Three?")]), ask("Four?")]))
"""


@pytest.fixture(autouse=True)
def _app(cli):
    Path("app.py").write_text(APP)


def test_run_shows_progress_a_hand_back_and_the_answer_once(cli):
    shown = cli("run", "app.py:desk", "go").out
    assert re.search(r"billing → front  handed back: .*no line", shown)
    assert (shown.count("front: half way"), shown.count("All sorted.")) == (1, 1)


def test_chat_prints_each_answer_once_however_it_came_about(cli):
    assert cli("chat", "app.py:talking", typed="1\n2\n3\n").out.split() == [
        "a>",
        "One.",
        "a>",
        "Two.",
        "Three?",
        "a>",
        "Four?",
    ]
    lines = cli("chat", "app.py:asking", typed="go\ny\n").out.splitlines()
    assert (len(lines), lines[-2], lines[-1].count("filed")) == (4, "  a: half way", 1)


def test_trace_tells_of_a_hand_back_and_a_call_from_code_and_keeps_namesakes_apart(cli):
    cli("run", "app.py:desk", "go", *STORE, "--run-id", "r")
    cli("trace", "runs.db", "--html", "run.html")
    shown = cli("runs", "show", "r", *STORE).out
    page = Path("run.html").read_text()
    for told in (shown, page):
        assert all(part in told for part in ("handed back:", "“Is it fair?”: Quite fair.", "front (archive)"))
        assert "cycle" not in told.casefold()
    assert re.findall(r"write confirmed: (\w+)", shown) == ["stamp"]
    assert re.findall(r'class="node.*?<title>(.*?)<', page) == ["front", "billing", "front (archive)"]
    assert re.findall("on offer(.*)", cli("trace", "runs.db", "--why", "front (archive)").out) == [" billing"]


def test_retry_changes_only_the_limits_that_it_is_given(cli):
    assert cli("run", "app.py:desk", "go", *STORE, "--run-id", "r", "--hops", "1", "--calls", "7").code == 4
    assert cli("runs", "retry", "r", "app.py:desk", *STORE).code == 4
    retried = cli("runs", "retry", "r", "app.py:desk", *STORE, "--hops", "5")
    assert (retried.code, "2/5 hops" in retried.out, "1/7 calls" in retried.out) == (0, True, True)
    assert cli("runs", "show", "r", *STORE).out.count("! retried") == 2
    assert "Only a failed, cancelled or partial run" in cli("runs", "retry", "r", "app.py:desk", *STORE).err


def test_reason_for_a_denial_reaches_the_agent_and_the_trace(cli):
    cli("run", "app.py:asking", "go", *STORE, "--run-id", "r")
    cli("runs", "deny", "r", "a1", "--reason", "Wrong drawer", "--by", "ada", *STORE)
    assert "Wrong drawer" in json.loads(cli("runs", "resume", "r", "app.py:asking", *STORE, "--json").out)["answer"]
    assert re.search("ada denied .* UTC: “Wrong drawer”", cli("runs", "show", "r", *STORE).out)
