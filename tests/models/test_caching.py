"""Where a request is marked for the provider's cache, and what that costs."""

from decimal import Decimal

import pytest

from swarm import Agent, AnthropicModel, Constraint, Message, OpenAIModel, Price, Request, Swarm, SwarmError, model
from swarm.events import ModelStarted
from tests.models.kit import alone
from tests.servers.provider import Turn

LINES = [f"f{number}: {'word ' * 120}\n" for number in range(9)]


def briefing(lines):
    stable = "".join(LINES[:lines])
    return Request("a", "Be brief.", (Message("user", f"{stable}Left: {lines} hops", stable=len(stable)),), (), 100)


def test_anthropics_mark_in_a_briefing_is_at_the_end_of_a_block_of_the_next():
    first, later = (AnthropicModel("m").body(briefing(n), streamed=False)["messages"][0]["content"] for n in (5, 9))
    assert "".join(block["text"] for block in first) == briefing(5).messages[0].text
    assert ["cache_control" in block for block in first] == [False, True, True]
    assert [block["text"] for block in later[:2]] == [block["text"] for block in first[:2]]


def test_openais_instructions_and_briefing_are_marked_only_for_models_that_take_marks():
    body = OpenAIModel("gpt-5.6").body(briefing(7), streamed=False)
    developer, user = body["input"]
    assert ("instructions" in body, developer["role"]) == (False, "developer")
    marks = ["prompt_cache_breakpoint" in part for part in developer["content"] + user["content"]]
    assert marks == [True, False, True, True, False]
    assert "".join(part["text"] for part in user["content"]) == briefing(7).messages[0].text
    for other in (OpenAIModel("gpt-5.4"), OpenAIModel("gpt-5.6", cache=False)):
        assert "prompt_cache_breakpoint" not in str(other.body(briefing(7), streamed=False))


async def test_a_runs_briefing_is_marked_after_its_messages(server):
    server.script = [Turn("Done.")]
    await Swarm([Agent("a")], model=server.model("messages")).run("word " * 400, constraints=[Constraint("Be brief")])
    message, terms = server.bodies[0]["messages"][0]["content"]
    assert ("cache_control" in message, "Be brief" in terms["text"]) == (True, True)


async def test_a_write_for_an_hour_is_reserved_and_charged_at_twice_the_input(server):
    server.script = [Turn("Done.", usage=(0, 0, 1_000, 0))]
    result = await alone(server.model("messages", cache="1h", price=Price(3, 15, cache_write="3.75"))).run("go")
    [step] = result.trace.of(ModelStarted)
    assert (str(server.bodies[0]).count("'ttl': '1h'"), result.usage.spend) == (2, Decimal("0.006"))
    assert step.reserved.spend == Decimal(step.input_bound * 6 + step.max_output * 15) / 1_000_000
    assert model("anthropic:claude-haiku-4-5", cache="1h").price.cache_write == 2
    with pytest.raises(SwarmError, match="'1h'"):
        AnthropicModel("m", cache="2h")
