"""`swarm serve` and `swarm demo --serve`, each in a process of its own."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from swarm.cli import main
from tests.kit import ROOT, SWARM, listening, required, until
from tests.serve.kit import Page, a2a_message, answer, interrupts, of, said, up_to
from tests.servers.processes import started

BANK = """
import asyncio, pathlib
from swarm import Agent, Swarm, call, finish, tool
from swarm.serve import Limits, app

here = pathlib.Path(__file__).parent

@tool(effect="pay")
async def pay() -> str:
    with open(here / "paid", "a") as ledger:
        ledger.write("x")
    return "paid"

@tool(read_only=True)
async def receipt() -> str:
    while not (here / "ready").exists():
        await asyncio.sleep(0.02)
    return "R-1"

def clerk(ctx):
    return [call("pay"), call("receipt"), finish("Paid.")][len(ctx.results)]

team = Swarm([Agent("clerk", tools=[pay, receipt], run=clerk)], store=here / "runs.db")
served = app(team, limits=Limits(shutdown_seconds=0))
"""


@contextmanager
def command(*arguments, cwd=ROOT, **environment):
    """Yields the process, and the address that it has printed."""
    options = {"cwd": cwd, "env": os.environ | environment, "text": True, "stdout": -1, "stderr": subprocess.STDOUT}
    with started([*SWARM, *arguments, "--port", 0], **options) as process:
        printed = ""
        while not (found := re.search(r"(http://127\.0\.0\.1:\d+)/console", printed)):
            line = process.stdout.readline()
            assert line, printed
            printed += line
        yield process, found[1]


async def test_the_command_takes_its_token_budget_and_policy():
    flags = ["--callers-approve", "--hops", 3, "--reveal", "issue_refund", "--store", ":memory:"]
    with command("serve", "examples/approval.py:team", *flags, SWARM_TOKEN="s3cret") as (process, url):
        assert await Page(url).refused("Refund") == (401, "unauthenticated")
        page = Page(url, "s3cret")
        events = await page.send(resume=answer(await page.send("Refund"), {"approved": True}))
        assert (await page.get("/console/runs")).status_code == 403
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
        process.wait()
    assert (said(events), process.returncode, "s3cret" in printed) == ("I have refunded $310.", 0, False)
    assert of(events, "STATE_SNAPSHOT")[-1]["snapshot"]["budget"]["left"]["hops"] == 3
    assert "refunded" in of(events, "TOOL_CALL_RESULT")[0]["content"]


async def test_a_run_survives_sigterm_a_crash_and_ctrl_c_and_pays_once(tmp_path):
    (tmp_path / "bank.py").write_text(BANK)
    with command("serve", f"{tmp_path}/bank.py:served") as (process, url):
        stream = Page(url).events("Pay")
        await up_to(stream, "TOOL_CALL_RESULT")
        process.terminate()
        assert [event async for event in stream][-1]["code"] == "shutting_down"
        assert ("Traceback" in process.stdout.read(), process.wait()) == (False, 0)
    with command("serve", f"{tmp_path}/bank.py:served") as (process, url):
        stream = Page(url).events("Pay")
        await up_to(stream, "TOOL_CALL_RESULT")
        await stream.aclose()
    with command("serve", f"{tmp_path}/bank.py:team") as (process, url):
        stream = Page(url).events()
        await up_to(stream, "TOOL_CALL_RESULT")
        process.send_signal(signal.SIGINT)
        await until(lambda: not listening(urlsplit(url).port))
        process.send_signal(signal.SIGINT)
        assert [event async for event in stream][-1]["code"] == "shutting_down"
        assert ("Traceback" in process.stdout.read(), process.wait()) == (False, 0)
    (tmp_path / "ready").touch()
    with command("serve", f"{tmp_path}/bank.py:team") as (process, url):
        assert said(await Page(url).send()) == "Paid."
    assert (tmp_path / "paid").read_text() == "x"


DESK = """
from swarm import Agent, Swarm, serve

team = Swarm([Agent("desk", run=lambda ctx: f"You began with {ctx.contract.messages[0].text}")])
served = serve.app(team)
"""


async def test_a_team_or_app_without_a_store_keeps_its_threads_in_a_file(tmp_path):
    (tmp_path / "desk.py").write_text(DESK)
    for number, name in enumerate(["team", "served"]):
        with command("serve", f"desk.py:{name}", cwd=tmp_path) as (_, url):
            assert said(await Page(url).send(name, id=f"m{number}")) == "You began with team"
    assert (tmp_path / "swarm.db").exists()


async def test_an_a2a_stream_gets_its_answer_during_a_shutdown(tmp_path):
    (tmp_path / "bank.py").write_text(BANK)
    with command("serve", f"{tmp_path}/bank.py:team") as (process, url):
        stream = Page(url).rpc("SendStreamingMessage", a2a_message("Pay"))
        await anext(stream)
        process.terminate()
        await until(lambda: not listening(urlsplit(url).port))
        await asyncio.sleep(1)  # the SDK looks for a shutdown twice a second
        (tmp_path / "ready").touch()
        last = [reply async for reply in stream][-1]
    assert last["result"]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


async def test_an_ag_ui_stream_gets_its_answer_during_a_shutdown(tmp_path):
    (tmp_path / "bank.py").write_text(BANK)
    with command("serve", f"{tmp_path}/bank.py:team") as (process, url):
        stream = Page(url).events("Pay")
        await up_to(stream, "TOOL_CALL_RESULT")
        process.terminate()
        await until(lambda: not listening(urlsplit(url).port))
        await asyncio.sleep(1)  # sse_starlette looks for a shutdown twice a second
        (tmp_path / "ready").touch()
        events = [event async for event in stream]
    assert (said(events), events[-1]["type"]) == ("Paid.", "RUN_FINISHED")


async def test_the_demo_is_served_with_examples_of_which_one_asks_for_approval():
    with command("demo", "--serve") as (_, url):
        examples = (await Page(url).get("/console/runs")).json()["examples"]
        assert interrupts(await Page(url).send(examples[-1]))[0]["metadata"]["tool"] == "issue_refund"


def test_importing_the_server_gives_no_warning():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    subprocess.run([sys.executable, "-W", "error", "-c", "import swarm.serve"], cwd=ROOT, env=environment, check=True)


def test_a_mistake_is_named_before_anything_listens(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("SWARM_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)  # so that a fault here cannot open a port
    (tmp_path / "bank.py").write_text(BANK)
    team = f"{tmp_path}/bank.py:team"
    for arguments, told in (
        ([team, "--host", "0.0.0.0"], "Set SWARM_TOKEN"),
        ([team, "--host", "0.0.0.0", "--token", ""], "is empty"),
        ([team, "--reveal", "reciept"], "'receipt'"),
        ([f"{tmp_path}/bank.py:served", "--token", "t"], "has its own settings"),
        ([f"{tmp_path}/bank.py:here"], "Name a Swarm"),
    ):
        assert (main(["serve", *arguments]), told in capsys.readouterr().err) == (2, True), told


def test_a_machine_without_npm_is_told_what_it_skips(tmp_path):
    make = required(shutil.which("make"), "make")
    made = subprocess.run([make, "ag-ui-client"], cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (made.returncode, made.stdout.startswith("npm is not installed")) == (0, True)
