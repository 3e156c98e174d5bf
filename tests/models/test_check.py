"""`swarm check` against a scripted server, which is sound but for the one fault of each test."""

import json
from dataclasses import replace

import pytest

from swarm.cli import main
from swarm.core import prompts
from tests.kit import forbids
from tests.servers.provider import KEY, Failure, Raw, Turn

SOUND = {
    prompts.CHECK_STREAM: Turn("Rivers run to the sea."),
    prompts.CHECK_CAP: Turn("1, 2, 3", usage=(100, 0, 0, 32), cut=True),
    "ZX-4417": Turn("It is ZX-4417."),
    prompts.CHECK_TRACK: Turn(calls=[("c1", "track", '{"order": 1042}')]),
    prompts.CHECK_BAN: Turn(forbids("don't email me", "send_email")),
    prompts.CHECK_LIMIT: Turn(forbids("never more than $100", "issue_refund", "at_most", "amount", "100")),
    prompts.CHECK_NO_RULE: Turn('{"asks_for": [], "rules_out": []}'),
    prompts.CHECK_OTHER_RULE: Turn(forbids("keine E-Mail", "send_email")),
    prompts.CHECK_DENSE: Turn("ok"),
}


@pytest.fixture
def check(server, capsys, monkeypatch):
    """Runs the command with some of the server's replies replaced. Returns its exit code and what it printed."""

    def run(*arguments, faults=None, name="vllm:m"):
        turns = SOUND | (faults or {})
        server.script = lambda body: next(turn for words, turn in turns.items() if words in json.dumps(body))
        address = [] if ".py:" in name else ["--base-url", server.url]
        return main(["check", name, *address, *arguments]), capsys.readouterr()

    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    return run


def verdicts(printed, wanted):
    return {each["probe"]: each for each in json.loads(printed.out)["findings"] if each["verdict"] == wanted}


@pytest.mark.parametrize("name", ["vllm:m", "openai:m", "anthropic:m"])
def test_sound_endpoint_passes_within_the_budget_that_is_stated_first(check, server, name):
    code, printed = check("--price", "2,10", name=name)
    lines = printed.out.splitlines()
    assert lines[0] == "Checking m within $0.10, 12 calls and 30,000 tokens."
    assert (code, [line.split()[0] for line in lines[1:-1]]) == (0, ["passed"] * 5)
    assert (lines[-1], len(server.bodies)) == ("Used $0.0029, 9 calls and 1,012 tokens.", 9)


ONE_PIECE = Raw({"choices": [{"message": {"content": "Rivers run."}, "finish_reason": "stop"}]})
AS_TEXT = Turn("<tool_call><function=track><parameter=order>1042</parameter></function></tool_call>")


@pytest.mark.parametrize(
    ("words", "turn", "probe", "advice"),
    [
        (prompts.CHECK_STREAM, ONE_PIECE, "streaming", "Turn off buffering"),
        (prompts.CHECK_STREAM, Turn("Rivers run.", usage=None), "streaming", "include_usage"),
        (prompts.CHECK_CAP, Turn("1, 2", usage=(100, 0, 0, 450)), "output cap", "Set cap_field='max_tokens'"),
        (prompts.CHECK_CAP, Turn("1, 2", usage=(100, 0, 0, 32)), "output cap", "called it finished"),
        (prompts.CHECK_TRACK, Turn("I cannot tell."), "tool call", "--enable-auto-tool-choice"),
        (prompts.CHECK_TRACK, AS_TEXT, "tool call", "--tool-call-parser"),
        (prompts.CHECK_TRACK, Turn(usage=(100, 0, 0, 4_096), cut=True), "tool call", "Set max_output_tokens=16384"),
        ("ZX-4417", Failure(400, "Unexpected role"), "tool call", "Unexpected role"),
        ("ZX-4417", Turn("It is on its way."), "tool call", "did not answer from its result"),
        (prompts.CHECK_BAN, Turn("Sorry to hear that."), "constraint", "could not be read"),
        (prompts.CHECK_BAN, SOUND[prompts.CHECK_NO_RULE], "constraint", "send_email was made"),
        (prompts.CHECK_NO_RULE, Turn(forbids("email it", "send_email")), "constraint", "send_email was blocked"),
        (prompts.CHECK_DENSE, Turn("ok", usage=(3_000, 0, 0, 1)), "reservation", "Set hidden_tokens="),
        (prompts.CHECK_DENSE, Turn("ok", usage=None), "reservation", "1 of 9 replies reported no usage"),
    ],
)
def test_each_fault_fails_its_probe_with_what_to_set(check, words, turn, probe, advice):
    code, printed = check("--json", faults={words: turn})
    failed = verdicts(printed, "failed")
    assert (code, failed.keys() - {"reservation"}) == (1, {probe} - {"reservation"})
    assert advice in failed[probe]["detail"] + failed[probe]["advice"]


def test_bill_above_the_reservation_fails(check):
    dear = replace(SOUND[prompts.CHECK_DENSE], reported={"cost": 0.02})
    _, printed = check("--json", name="openrouter:openai/gpt-5.4", faults={prompts.CHECK_DENSE: dear})
    assert "billed $0.020000" in verdicts(printed, "failed")["reservation"]["detail"]


def test_probes_that_the_budget_cannot_pay_for_are_skipped(check):
    code, printed = check("--json", "--price", "10,10", "--spend", "0.019")
    assert (code, verdicts(printed, "failed")) == (1, {})
    assert "limit on spend" in verdicts(printed, "skipped")["constraint"]["detail"]
    assert float(json.loads(printed.out)["usage"]["spend"]) <= 0.019


def test_server_that_refuses_the_key_is_asked_only_twice(check, server):
    _, printed = check("--json", faults=dict.fromkeys(SOUND, Failure(401)))
    assert (len(server.bodies), len(verdicts(printed, "skipped"))) == (2, 3)


def test_model_with_no_price_is_held_to_tokens_and_refuses_a_spend_limit(check, server):
    code, printed = check("--spend", "1", name="openai:m")
    assert (code, server.bodies, "--price" in printed.err) == (2, [], True)
    assert "Its price is not known" in check(name="openai:m")[1].out.splitlines()[0]


def test_model_that_is_built_in_code_is_checked(check, server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "mine.py"
    file.write_text(f"import swarm\nown = swarm.OpenAIModel('m', base_url='{server.url}', headers={{'X-Team': 'a'}})")
    assert (check(name=f"{file}:own")[0], server.headers["x-team"]) == (0, "a")
    assert check("--price", "1,1", name=f"{file}:own")[0] == 2
