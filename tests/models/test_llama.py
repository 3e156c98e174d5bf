"""A real model server. The model is tiny, so these prove the wire and the budget, not task success.

Nothing rests on what the model would choose: the server's grammar forces a call, and `ignore_eos` a long reply.
conda-forge's build uses no AVX. It writes about three tokens a second, and reads as slowly unless it gets 32 at once.
"""

import json
import re
from typing import Literal

import httpx2
import pytest
from msgspec.structs import replace

from swarm import Agent, Budget, Swarm, model, tool
from swarm.cli import main
from swarm.events import ModelFinished, ModelStarted, TextDelta
from tests.servers import processes
from tests.servers.provider import WIRES, model_at


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with processes.llama(tmp_path_factory.mktemp("llama")) as address:
        yield address


OUTLOOK = ", with a light wind from the west, and no rain before the end of the week"  # long enough to be read fast


@tool(read_only=True)
def get_weather(city: Literal["Paris"]) -> str:
    """Get the weather in a city."""
    return f"Sunny in {city}{OUTLOOK}"


class WeatherOnly:
    """A model that is not shown the runtime's tools, which leaves it one call to make and less to read.

    Its reply to a result is cut short, since that need only show that the server took the request.
    """

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def narrowed(self, request):
        if request.messages[-1].role == "tool":
            request = replace(request, max_output_tokens=1)
        return replace(request, tools=tuple(each for each in request.tools if each.name == "get_weather"))

    async def complete(self, request):
        return await self.inner.complete(self.narrowed(request))

    async def stream(self, request, on_text):
        return await self.inner.stream(self.narrowed(request), on_text)


def forecaster(llama, wire, cap):
    settings = {"tool_choice": {"type": "any"} if wire == "messages" else "required"}
    chosen = model_at(llama, wire, max_output_tokens=cap, hidden_tokens=256, settings=settings)
    example = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'
    agent = Agent("forecaster", f"To look the weather up, reply like this:\n{example}", [get_weather])
    return Swarm([agent], model=WeatherOnly(chosen))


def evaluated(llama):
    """Tokens that the server says it has read or written. Those that it took from its cache are not among them."""
    metrics = httpx2.get(f"{llama}/metrics").text
    return sum(float(n) for n in re.findall(r"^llamacpp:(?:prompt_tokens|tokens_predicted)_total (\S+)", metrics, re.M))


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("streamed", [False, True])
async def test_tool_call_and_its_result_cross_the_wire(llama, wire, streamed):
    team = forecaster(llama, wire, 48)
    budget = Budget(calls=2)
    if streamed:
        async with team.stream("What is the weather in Paris?", budget=budget) as stream:
            async for _ in stream:
                pass
    result = stream.result if streamed else await team.run("What is the weather in Paris?", budget=budget)
    assert result.contract.value("get_weather") == f"Sunny in Paris{OUTLOOK}"
    replies = [event for event in result.trace.of(ModelFinished) if event.reply]
    assert replies and all(event.reply.usage and not event.overrun for event in replies)
    assert not any("HTTP" in (event.error or "") for event in result.trace.of(ModelFinished))


@pytest.mark.parametrize("wire", WIRES)
def test_call_cut_off_by_the_cap_does_not_run(llama, wire):
    result = forecaster(llama, wire, 20).run_sync("What is the weather in Paris?", budget=Budget(calls=1))
    assert (result.trace.of(ModelFinished)[0].reply.stop, list(result.contract.facts)) == ("length", [])


def test_run_stays_inside_its_token_limit_by_the_servers_own_count(llama):
    settings = {"cache_prompt": False, "ignore_eos": True, "tool_choice": "none"}
    chosen = model("llamacpp:smollm2", base_url=f"{llama}/v1", max_output_tokens=2, settings=settings)
    team = Swarm([Agent("a")], model=[WeatherOnly(chosen)] * 4)  # each is cut off, and falls back to the next
    first = team.run_sync("Hello", budget=Budget(calls=1))
    limit = first.trace.of(ModelStarted)[0].reserved.tokens + 50  # little more than lets the run begin
    before = evaluated(llama)
    result = team.run_sync("Hello", budget=Budget(tokens=limit))
    assert (result.stopped_by, result.usage.calls > 1) == ("tokens", True)
    assert evaluated(llama) - before == result.usage.tokens <= limit


async def test_bound_holds_for_text_that_tokenizes_badly(llama):
    team = Swarm([Agent("a")], model=model("llamacpp:smollm2", base_url=f"{llama}/v1", max_output_tokens=4))
    async with team.stream("7 3 9 1 " * 40 + "𠜎𠜱𠝹🧿" * 10, budget=Budget(calls=1)) as stream:
        deltas = [event async for event in stream if isinstance(event, TextDelta)]
    (step,), (end,) = stream.result.trace.of(ModelStarted), stream.result.trace.of(ModelFinished)
    assert 480 < end.reply.usage.input_tokens <= step.input_bound
    shown = "".join(delta.text for delta in deltas if delta.step == step.step)
    assert shown == ("" if end.reply.stop == "length" else end.reply.text)  # a first reply that is cut is never shown


@pytest.mark.timeout(900)  # eight calls, on a CPU that may be busy
def test_check_proves_the_server_and_says_what_to_do_about_a_model_that_never_stops(llama, tmp_path, capsys):
    settings = {"ignore_eos": True, "tool_choice": "none"}
    built = f"model('llamacpp:smollm2', base_url='{llama}/v1', max_output_tokens=4, settings={settings})"
    (tmp_path / "endless.py").write_text(f"from swarm import model\nendless = {built}\n")
    code = main(["check", f"{tmp_path / 'endless.py'}:endless", "--json"])
    findings = {each["probe"]: each for each in json.loads(capsys.readouterr().out)["findings"]}
    assert [findings[probe]["verdict"] for probe in ("streaming", "output cap", "reservation")] == ["passed"] * 3
    for probe in ("tool call", "constraint"):
        assert findings[probe]["verdict"] == "failed"
        assert "max_output_tokens=16" in findings[probe]["advice"]
    assert code == 1
