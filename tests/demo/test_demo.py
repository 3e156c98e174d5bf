import json
from dataclasses import replace

import pytest

from swarm.demo import language, python_team, stand_in_team
from tests.kit import swarm
from tests.servers.provider import Turn


@pytest.fixture(scope="module")
def team():
    return python_team(language.embedding_router())


def test_with_no_text_it_plays_the_two_stories_and_says_what_ran():
    ran = swarm("demo")
    assert ran.returncode == 0
    assert ran.stdout.startswith("Agents: plain Python, with no language model. Routing: local embeddings.")
    constrained, runaway = ran.stdout.split("A runaway")
    assert all(
        part in constrained for part in ("refunds → notifications", "no email", "2/6 hops", "blocked", "completed")
    )
    assert all(part in runaway for part in ("partial (stopped by hops)", "should arrive in 2 days", "cycle"))


def test_model_option_puts_a_language_model_in_the_same_team(server):
    server.script = [Turn(calls=[("c", "transfer", '{"to": "orders"}')]), Turn("It has shipped.")]
    ran = swarm("demo", "Where is it?", "--model", "ollama:tiny", "--base-url", f"{server.url}/v1", "--json")
    assert (json.loads(ran.stdout)["path"], "the language model ollama:tiny" in ran.stderr) == (
        ["triage", "orders"],
        True,
    )


def test_failed_run_still_exits_0():
    ran = swarm("demo", "Hello", "--model", "openai:gpt-5.4")
    assert (ran.returncode, "Set OPENAI_API_KEY" in ran.stdout) == (0, True)


@pytest.mark.parametrize(
    ("text", "writes", "part"),
    [
        ("the kettle leaks, I'd like my money back. pls no emails", ["issue_refund"], "refunded $39.90"),
        ("Cancel the backpack and text me when it's done", ["cancel_order", "send_text"], "cancelled"),
        ("Why did you bill me two times for the headphones?", ["reverse_extra_charge"], "charged twice"),
        ("Do not refund 1042, just tell me where it is", [], "delivered"),
        ("Send the kettle back, and text me instead of emailing", ["issue_refund", "send_text"], "a text"),
        ("refund order 9999", [], "no order 9999"),
        ("What is the capital of Peru?", [], "I can help with"),
    ],
)
def test_sentence_gets_the_writes_that_it_asks_for_and_no_others(team, text, writes, part):
    result = team.run_sync(text)
    assert [write.tool for write in result.writes if write.state == "confirmed"] == writes
    assert part in result.answer


def down(ctx):
    raise OSError("the desk is down")


@pytest.mark.parametrize("make", [python_team, stand_in_team])
@pytest.mark.parametrize(("desk", "writes"), [("refunds", []), ("notifications", ["issue_refund"])])
def test_desk_that_stays_down_is_tried_twice_and_then_named_to_the_customer(make, desk, writes):
    team = make()
    broken = team.replace(agents=[replace(each, run=down) if each.name == desk else each for each in team.agents])
    result = broken.run_sync("Refund order 1042.")
    assert (result.status, result.stopped_by, result.path.count(desk)) == ("partial", None, 2)
    assert [write.tool for write in result.writes] == writes
    assert f"the {desk} desk is not available" in result.answer
