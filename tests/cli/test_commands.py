import json
from pathlib import Path

import pytest

from swarm.demo import WORKLOAD
from tests.kit import swarm

SUPPORT, STAND_IN, REFUNDS = "swarm.demo:python_team", "swarm.demo:stand_in_team", "tests.refund_team:team"
STORE = ["--store", "runs.db"]
APP = """
from swarm import Agent, Swarm, call, finish, tool

def lose():
    raise OSError

team = Swarm([Agent("a", run=lambda ctx: finish("Over.", status=ctx.contract.text))])
echo = Swarm([Agent("a", run=lambda ctx: ctx.contract.text)])
odd = Swarm([Agent('a"]; x', run=print), Agent("b", run=print)], "mesh")
wire = Swarm([Agent("a", "", tool(lose, effect="money"), run=lambda ctx: "Sent." if ctx.results else call("lose"))])
"""


@pytest.fixture(autouse=True)
def _app(cli):
    Path("app.py").write_text(APP)


@pytest.mark.parametrize(
    ("status", "code"), [("completed", 0), ("partial", 3), ("failed", 4), ("rejected", 5), ("waiting", 8)]
)
def test_exit_code_follows_the_outcome(cli, status, code):
    ran = cli("run", "app.py:team", status, "--json")
    assert (ran.code, json.loads(ran.out)["status"]) == (code, status)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "app.py:teem", "go"], "Did you mean 'team'"),
        (["run", "app", "go"], "write module:attribute"),
        (["run", "nowhere:team", "go"], "No module named 'nowhere'"),
        (["run", "app.py:team", "go", "--hops", "many"], "--hops many"),
        (["run", SUPPORT, "go", "--forbid", "mail"], "Did you mean 'email'"),
        (["trace", "app.py"], "is not a trace"),
        (["trace", "missing.jsonl"], "Cannot read the trace"),
        (["runs", "--store", "app.py"], "not a peer-swarm store"),
        (["runs"], "Say where the runs are"),
        (["compare", SUPPORT, WORKLOAD], "needs a model"),
    ],
)
def test_mistake_exits_with_2_and_one_message(cli, arguments, message):
    ran = cli(*arguments)
    assert (ran.code, message in ran.err, "Traceback" in ran.err) == (2, True, False)


def test_terminal_escapes_and_markup_stay_text(cli):
    shown = (
        cli("run", "app.py:echo", "[red]a[/red]\x1b]0;x\x07", "--trace", "t.jsonl").out + cli("trace", "t.jsonl").out
    )
    assert "\x1b" not in shown
    assert shown.count(r"[red]a[/red]\x1b]0;x\x07") == 3


def test_terminal_that_lacks_a_character_gets_it_spelled_out(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    ran = swarm("run", SUPPORT, "Where is order 1043?")
    assert (ran.returncode, r"triage \u2192 orders" in ran.stdout) == (0, True)


def test_chat_keeps_the_conversation_and_its_constraints(cli):
    said = cli("chat", SUPPORT, typed="Don't email me.\n\nI want a refund.\n1042\n/quit\n").out
    assert "Which order" in said
    assert "refunded $39.90" in said
    assert "I did not email you" in said


def test_trace_explains_one_run_and_sums_up_many(cli):
    Path("traces").mkdir()
    for number in (1042, 1046):
        cli("run", STAND_IN, f"Refund order {number}.", "--trace", f"traces/{number}.jsonl")
    assert "cycle: refunds → billing → refunds" in cli("trace", "traces/1046.jsonl").out
    why = cli("trace", "traces/1046.jsonl", "--why", "billing").out
    assert ("because Marketplace payments belong to billing" in why, "on offer orders, billing" in why) == (True, True)
    assert [hop["agent"] for hop in json.loads(cli("trace", "traces/1042.jsonl", "--json").out)["timeline"]][
        1
    ] == "refunds"
    assert json.loads(cli("trace", "traces", "--json").out)["outcomes"] == {"completed": 0.5, "partial": 0.5}
    assert "refunds → billing" in cli("trace", "traces").out
    assert cli("trace", "traces/1042.jsonl", "--html", "run.html").code == 0
    assert "<svg" in Path("run.html").read_text()


@pytest.mark.parametrize(("mode", "code"), [("swarm", 0), ("swarm/summary", 1)])
def test_loss_gates_a_run_set(cli, mode, code):
    assert "success" in cli("bench", STAND_IN, WORKLOAD, "--mode", mode, "--out", "out").out
    assert cli("loss", "out", "--fail-over", "1%").code == code


def test_compare_prints_tables_or_json_and_says_that_the_model_is_scripted(cli):
    printed = cli("compare", STAND_IN, WORKLOAD).out
    assert ("no clear difference" in printed, "A scripted model took part" in printed) == (True, True)
    assert list(json.loads(cli("compare", STAND_IN, WORKLOAD, "--json").out)["figures"]) == [
        "swarm",
        "supervised",
        "single",
    ]


def test_graph_prints_routes_cycles_dead_ends_and_mermaid(cli):
    printed = cli("graph", SUPPORT).out
    assert all(
        part in printed
        for part in ("triage (entry) → orders", "cycle: orders → refunds → orders", "dead end: notifications")
    )
    assert cli("graph", "app.py:odd", "--mermaid").out.splitlines()[1:4] == [
        '  n0["a#34;#93;#59; x"]',
        '  n1["b"]',
        "  n0 --> n1",
    ]


def test_stored_run_is_listed_approved_resumed_read_and_pruned(cli):
    assert cli("run", REFUNDS, "With approval.", *STORE, "--run-id", "r", "--context", '"."').code == 8
    assert [run["run_id"] for run in json.loads(cli("runs", *STORE, "--state", "waiting", "--json").out)] == ["r"]
    assert cli("runs", "prune", "--days", "0", *STORE).out == "Pruned 0 runs.\n"
    assert "swarm runs resume r TEAM" in cli("runs", "approve", "r", "a1", "--by", "finance", *STORE).out
    assert not Path("ledger").exists()
    assert (cli("runs", "resume", "r", REFUNDS, *STORE).code, Path("ledger").read_text()) == (0, "r\n")
    assert "write confirmed: refund(amount=40)" in cli("runs", "show", "r", *STORE).out
    assert "finance approved" in cli("trace", "runs.db", "--run", "r").out
    assert "2 transfers" in cli("loss", "runs.db").out
    assert "it has no undo" in cli("runs", "undo", "r", REFUNDS, *STORE).out
    assert cli("runs", "prune", "--days", "0", *STORE).out == "Pruned 1 run.\n"


@pytest.mark.parametrize(
    ("command", "state"), [(["cancel", "r"], "cancelled"), (["deny", "r", "a1", "--team", REFUNDS], "partial")]
)
def test_waiting_run_is_cancelled_or_denied_without_its_write(cli, command, state):
    cli("run", REFUNDS, "With approval.", *STORE, "--run-id", "r", "--context", '"."')
    assert cli("runs", *command, *STORE).code == (3 if state == "partial" else 0)
    assert (json.loads(cli("runs", *STORE, "--json").out)[0]["state"], Path("ledger").exists()) == (state, False)


def test_person_settles_an_unknown_write(cli):
    ran = cli("run", "app.py:wire", "go", *STORE, "--run-id", "r", "--json")
    settled = cli("runs", "settle", "r", json.loads(ran.out)["writes"][0]["key"], "happened", *STORE)
    assert (ran.code, settled.code, settled.out.splitlines()[0]) == (7, 0, "completed  Sent.")


def test_piped_listing_keeps_a_long_id_on_one_line(tmp_path):
    store, run_id = ["--store", tmp_path / "runs.db"], "ticket-" * 20
    swarm("run", SUPPORT, "Where is order 1043?", *store, "--run-id", run_id)
    assert run_id in swarm("runs", *store).stdout.split()
