import asyncio
import json
import os
from pathlib import Path

import pytest

from swarm import Agent, Constraint, Trace, call, tool, transfer
from swarm.events import ToolStarted
from tests.kit import recorder, scripted


@pytest.fixture
def paid(cli):
    look, _ = recorder("look", returns="r" * 3_000 + " end of result")
    pay, _ = recorder("pay", "money", approval=True)
    script = {
        "a": ["How much?", call("look"), transfer("b", "Pay it.", payload={"desk": 9})],
        "b": [call("pay", item="m" * 3_000 + " to account 77"), "Paid."],
    }
    agents = [Agent("a", tools=[look]), Agent("b", instructions="Pay at once.", tools=[pay], accepts=dict[str, int])]
    team = scripted(script, agents, store="runs.db")
    first = team.run_sync("Pay Ada.", constraints=[Constraint("Be brief")])
    team.run_sync("Forty.", after=first, run_id="r")
    team.resume_sync("r", {"a1": True}).trace.save("run.jsonl")
    return team


def test_timeline_has_the_conversation_cuts_no_approval_and_cuts_nothing_with_full(cli, paid):
    shown = cli("trace", "run.jsonl").out
    assert all(part in shown for part in ("user: Pay Ada.", "a: How much?", "UTC  Forty.", "to account 77"))
    assert ("end of result" in shown, "more characters" in shown) == (False, True)
    full = cli("trace", "run.jsonl", "--full").out
    assert ("end of result" in full, "more characters" in full) == (True, False)
    assert 'to account 77"), key' in cli("runs", "show", "r", "--store", "runs.db").out


def test_hop_has_every_line_that_its_model_was_sent_and_the_whole_contract(cli, paid):
    shown = cli("trace", "run.jsonl", "--hop", "1").out
    request = paid.model.requests[-1]
    texts = (request.instructions, *(each.text for each in request.messages), *(t.description for t in request.tools))
    assert all(line in shown for text in texts for line in text.splitlines())
    assert all(part in shown for part in ('payload: {"desk":9}', "inherited from an earlier turn", "reply\n    Paid."))
    assert cli("runs", "show", "r", "--store", "runs.db", "--hop", "1").out == shown
    data = json.loads(cli("trace", "run.jsonl", "--hop", "1", "--json").out)
    assert (data["contract"]["payload"], data["calls"][1]["reply"]["text"]) == ({"desk": 9}, "Paid.")


def test_html_overwrites_a_page_and_never_a_trace_or_a_store(cli, paid):
    os.link("run.jsonl", "link.html")
    before = Path("run.jsonl").read_bytes()
    for target in ("run.jsonl", "link.html", "runs.db"):
        ran = cli("trace", "run.jsonl", "--html", target)
        assert (ran.code, "would overwrite" in ran.err) == (2, True)
    assert Path("run.jsonl").read_bytes() == before
    assert cli("trace", "run.jsonl", "--html", "run.html").code == 0
    assert cli("trace", "run.jsonl", "--html", "run.html", "--why", "b").code == 0
    assert "Why b got control" in Path("run.html").read_text()


def test_trace_is_never_saved_over_a_store(cli, paid):
    ran = cli("runs", "show", "r", "--store", "runs.db", "--trace", "runs.db")
    assert (ran.code, "is a store" in ran.err) == (2, True)
    assert cli("runs", "show", "r", "--store", "runs.db").code == 0


def test_no_option_is_silently_ignored(cli, paid):
    for options, message in [
        (["--hop", "2"], "Its hops are 0 to 1"),
        (["--hop", "0", "--html", "x.html"], "does not go with"),
        (["--json", "--html", "x.html"], "Give one of them"),
        (["--why", "nobody", "--html", "x.html"], "never held control"),
    ]:
        assert message in cli("trace", "run.jsonl", *options).err
    assert not Path("x.html").exists()


def test_live_run_reads_as_running_and_its_copy_as_unfinished(cli):
    shown = []

    @tool
    async def look() -> str:
        for command in (["trace", "runs.db"], ["runs", "show", "r", "--store", "runs.db", "--trace", "copy.jsonl"]):
            shown.append((await asyncio.to_thread(cli, *command)).out)
        return "ok"

    scripted([call("look"), "Done."], [Agent("a", tools=[look])], store="runs.db").run_sync("go", run_id="r")
    assert isinstance(Trace.load("copy.jsonl")[-1], ToolStarted)
    for text, status in zip(
        [*shown, cli("trace", "copy.jsonl").out], ["running", "running", "unfinished"], strict=True
    ):
        assert (f"\n{status}  " in text, "! in flight   look()" in text, "failed" in text) == (True, True, False)
    assert json.loads(cli("trace", "copy.jsonl", "--json").out)["status"] == "unfinished"
