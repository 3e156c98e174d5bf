"""A real model server. The model is tiny, so these prove the wire and the budget, not task success."""

import json
import re

import httpx2
import pytest

from swarm import Agent, Budget, Swarm, model, tool
from swarm.cli import main
from swarm.events import ModelFinished, ModelStarted, TextDelta
from tests.servers import processes
from tests.servers.provider import WIRES, model_at


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with processes.llama(tmp_path_factory.mktemp("llama")) as address:
        yield address


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Sunny in {city}"


def forecaster(chosen, **settings):
    example = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Rome"}}\n</tool_call>'
    agent = Agent("forecaster", f"To look the weather up, reply like this:\n{example}", [get_weather])
    return Swarm([agent], model=chosen, **settings)


def evaluated(url):
    """Tokens that the server says it has read or written. Those that it took from its cache are not among them."""
    metrics = httpx2.get(f"{url}/metrics").text
    return sum(float(n) for n in re.findall(r"^llamacpp:(?:prompt_tokens|tokens_predicted)_total (\S+)", metrics, re.M))


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("streamed", [False, True])
async def test_tool_call_and_its_result_cross_the_wire(url, wire, streamed):
    team, budget = forecaster(model_at(url, wire, max_output_tokens=48, hidden_tokens=256)), Budget(calls=2)
    if streamed:
        async with team.stream("What is the weather in Paris?", budget=budget) as stream:
            async for _ in stream:
                pass
    result = stream.result if streamed else await team.run("What is the weather in Paris?", budget=budget)
    assert result.contract.value("get_weather") == "Sunny in Paris"
    replies = [event for event in result.trace.of(ModelFinished) if event.reply]
    assert replies and all(event.reply.usage and not event.overrun for event in replies)
    assert not any("HTTP" in (event.error or "") for event in result.trace.of(ModelFinished))


@pytest.mark.parametrize("wire", WIRES)
def test_call_cut_off_by_the_cap_does_not_run(url, wire):
    result = forecaster(model_at(url, wire, max_output_tokens=20)).run_sync(
        "What is the weather in Paris?", budget=Budget(calls=1)
    )
    assert (result.trace.of(ModelFinished)[0].reply.stop, list(result.contract.facts)) == ("length", [])


def test_run_stays_inside_its_token_limit_by_the_servers_own_count(url):
    chosen = model("llamacpp:smollm2", base_url=f"{url}/v1", max_output_tokens=64, settings={"cache_prompt": False})
    before = evaluated(url)
    result = forecaster(chosen, done_when=lambda _: False).run_sync("Weather in Paris?", budget=Budget(tokens=1_900))
    assert (result.stopped_by, result.usage.calls > 1) == ("tokens", True)
    assert evaluated(url) - before == result.usage.tokens <= 1_900


async def test_bound_holds_for_text_that_tokenizes_badly(url):
    team = Swarm([Agent("a")], model=model("llamacpp:smollm2", base_url=f"{url}/v1", max_output_tokens=4))
    async with team.stream("7 3 9 1 " * 40 + "𠜎𠜱𠝹🧿" * 10, budget=Budget(calls=1)) as stream:
        text = "".join([event.text async for event in stream if isinstance(event, TextDelta)])
    (step,), (end,) = stream.result.trace.of(ModelStarted), stream.result.trace.of(ModelFinished)
    assert 480 < end.reply.usage.input_tokens <= step.input_bound
    assert text == end.reply.text


@pytest.mark.timeout(900)  # seven calls, on a CPU that may be busy
def test_check_proves_the_server_and_says_what_to_do_about_a_tiny_model(url, capsys):
    code = main(["check", "llamacpp:smollm2", "--base-url", f"{url}/v1", "--max-output-tokens", "64", "--json"])
    findings = {each["probe"]: each for each in json.loads(capsys.readouterr().out)["findings"]}
    assert [findings[probe]["verdict"] for probe in ("streaming", "output cap", "reservation")] == ["passed"] * 3
    assert (code, findings["constraint"]["verdict"], bool(findings["constraint"]["advice"])) == (1, "failed", True)
