from decimal import Decimal

import pytest

from swarm import Agent, AnthropicModel, Budget, OpenAIModel, Price, Swarm, SwarmError, Usage, model
from swarm.models.presets import PRESETS
from tests.servers.provider import Failure, Turn

pytestmark = pytest.mark.usefixtures("no_backoff")
CAPS = ("max_tokens", "max_completion_tokens")


def run(chosen, **options):
    return Swarm([Agent("a")], model=chosen).run_sync("go", **options)


@pytest.mark.parametrize(("taken", "refused"), [CAPS, CAPS[::-1]])
@pytest.mark.parametrize("chosen", [False, True])
def test_cap_is_never_dropped_for_a_server_that_takes_one_field(server, taken, refused, chosen):
    complaint = Failure(400, f"Unsupported parameter: '{refused}'. Use '{taken}' instead.")
    server.script = lambda body: complaint if refused in body else Turn("Done.")
    result = run(server.model("chat", cap_field=taken if chosen else None))
    assert (result.answer, result.usage.calls) == ("Done.", 1 if chosen else 2)
    assert all(taken in body for body in server.bodies)


@pytest.mark.parametrize("provider", PRESETS)
def test_preset_speaks_chat_with_its_own_key_and_one_cap(server, monkeypatch, provider):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "its-own")
    server.script = [Turn("Done.")]
    assert run(model(f"{provider}:some/model:7b", base_url=f"{server.url}/v1")).answer == "Done."
    assert (server.bodies[0]["model"], len(server.bodies[0].keys() & CAPS)) == ("some/model:7b", 1)
    assert server.headers["authorization"] == (
        "Bearer its-own" if "key_variable" in PRESETS[provider] else "Bearer none"
    )


def test_openai_itself_is_spoken_to_in_responses_at_a_pinned_tier_with_nothing_stored(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    server.script = [Turn("Done.", usage=(1_000, 0, 0, 100))]
    result = run("openai:gpt-5.4", budget=Budget(spend=1))
    assert (server.bodies[0]["service_tier"], server.bodies[0]["store"]) == ("default", False)
    assert result.usage.spend == Decimal("0.004")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_missing_key_is_named(provider):
    result = run(f"{provider}:some-model")
    assert (result.status, f"Set {provider.upper()}_API_KEY" in result.gaps[0]) == ("failed", True)


def test_published_price_follows_the_tier():
    price = OpenAIModel("gpt-5.4").price
    assert [round(price.cost(Usage(size, 1_000)), 3) for size in (272_000, 272_001)] == [
        Decimal("0.695"),
        Decimal("1.383"),
    ]


@pytest.mark.parametrize(
    "unpriced",
    [
        OpenAIModel("no-such-model"),
        OpenAIModel("gpt-5.4", base_url="http://127.0.0.1:1/v1"),
        OpenAIModel("gpt-5.4", settings={"service_tier": "priority"}),
    ],
)
def test_spend_limit_without_a_known_price_raises_before_any_call(unpriced):
    with pytest.raises(SwarmError, match=r"price=Price\(input, output\)"):
        run(unpriced, budget=Budget(spend=1))


def test_settings_are_sent_and_the_prompt_is_marked_for_caching(server):
    server.script = [Turn("Done.")] * 2
    for cache in (True, False):
        run(server.model("messages", settings={"temperature": 0.2}, cache=cache))
    assert [(body["temperature"], str(body).count("cache_control")) for body in server.bodies] == [(0.2, 2), (0.2, 0)]


@pytest.mark.parametrize("wire", ["messages", "responses"])
@pytest.mark.parametrize(("count", "status"), [(lambda body: 300, "completed"), (None, "partial")])
def test_providers_counter_is_asked_before_giving_up_on_a_call(server, wire, count, status):
    server.script, server.count = [Turn("Done.")], count
    assert (run(server.model(wire), budget=Budget(tokens=1_000)).status, len(server.counted)) == (status, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: model("gpt-5.4"), "write 'provider:name'"),
        (lambda: model("antropic:claude"), "Did you mean 'anthropic'"),
        (lambda: OpenAIModel("m", settings={"n": 2}), "cannot hold 'n'"),
        (lambda: AnthropicModel("m", base_url="127.0.0.1:80"), "must begin with http"),
        (lambda: OpenAIModel("m", price=(1, 2)), "Give Price"),
        (lambda: Price(-1, 2), "not an amount of dollars"),
    ],
)
def test_mistake_in_a_model_raises_with_the_way_out(make, message):
    with pytest.raises(SwarmError, match=message):
        make()
