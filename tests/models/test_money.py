"""What a call is charged, and what bounds it beforehand."""

import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from swarm import Attachment, Budget, Message, OpenAIModel, Price, Request, SwarmError, Usage, model
from swarm.events import ModelFinished, ModelStarted
from swarm.models import dialects
from swarm_budgets import catalog
from tests.kit import recorder
from tests.models.kit import alone, reserved
from tests.servers.provider import KEY, Failure, Raw, Turn

GPT = "openrouter:openai/gpt-5.4"  # $2.50 and $15 for a million tokens
PDF = Attachment(b"%PDF", "application/pdf", tokens=900)
LIMIT = Budget(spend=1)


@pytest.mark.parametrize(
    ("reported", "spend"),
    [
        ({"cost": 0.0021, "cost_details": {"upstream_inference_cost": 0.002}}, "0.0021"),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, "0.0021"),
        ({"cost": 0, "is_byok": True}, "0.0004"),
        ({"cost": "unknown"}, "0.0004"),
    ],
)
async def test_openrouters_own_bill_is_charged_where_it_is_whole(server, run, reported, spend):
    server.script = [Turn("Done.", reported=reported)]
    assert (await run(alone(server.preset(GPT)), budget=LIMIT)).usage.spend == Decimal(spend)


async def test_cost_in_an_unknown_servers_own_unit_is_not_taken_for_dollars(server, run):
    server.script = [Turn("Done.", reported={"cost": 0})]
    assert (await run(alone(server.model("chat", price=Price(1, 10))))).usage.spend == Decimal("0.0002")


async def test_openrouter_is_held_to_the_reserved_price_and_reads_a_pdf_for_no_fee(server, run):
    server.script = [Turn("Done.")]
    chosen = server.preset(GPT, settings={"provider": {"sort": "latency"}})
    await run(alone(chosen), budget=LIMIT, attachments=[PDF])
    most = pytest.approx({"prompt": 2.5, "completion": 15, "request": 0})
    assert server.bodies[0]["provider"] == {"sort": "latency", "max_price": most}
    assert server.bodies[0]["plugins"] == [{"id": "file-parser", "pdf": {"engine": "native"}}]


async def test_request_that_no_spend_limit_covers_may_take_any_route(server):
    server.script = [Turn("Done.")]
    await server.preset(GPT).complete(Request("a", "Help.", (Message("user", "go"),), (), 100, spend_limited=False))
    assert "provider" not in server.bodies[0]


async def test_ceiling_that_leaves_no_route_says_what_to_set(server, run):
    server.script = [Failure(404, "No endpoints found that satisfy the max price for this request")]
    result = await run(alone(server.preset(GPT)), budget=LIMIT)
    assert (result.usage.spend, "within $2.5 in and $15 out" in result.gaps[0]) == (0, True)


@pytest.fixture
def set_day(monkeypatch):
    def set_day(*day):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime(*day, 12, tzinfo=UTC)

        monkeypatch.setattr(catalog, "datetime", Clock)
        monkeypatch.setattr(time, "time", Clock.now().timestamp)

    return set_day


def test_price_follows_the_date(set_day):
    flash = model("gemini:gemini-3.8-flash")
    set_day(2026, 12, 31)
    before = flash.price.output
    set_day(2027, 1, 1)
    assert flash.price.output == 2 * before


@pytest.mark.parametrize(
    ("name", "options", "culprit"),
    [
        ("openai:gpt-5.4", {"settings": {"prompt_cache_options": {"ttl": "12h"}}}, "prompt_cache_options.ttl"),
        ("openai:gpt-5.4", {"settings": {"reasoning": {"effort": "low", "mode": "pro"}}}, "reasoning.mode"),
        ("openai:gpt-5.4", {"settings": {"invented_next_year": True}}, "invented_next_year"),
        (GPT, {"settings": {"plugins": [{"id": "web"}]}}, "plugins"),
        (GPT, {"settings": {"models": ["openai/o1-pro"]}}, "models"),
        (GPT, {"settings": {"provider": {"max_price": {"prompt": 99}}}}, "provider.max_price"),
        ("anthropic:claude-sonnet-5", {"settings": {"mcp_servers": []}}, "mcp_servers"),
        ("anthropic:claude-sonnet-5", {"settings": {"fallbacks": "default"}}, "fallbacks"),
        ("anthropic:claude-sonnet-5", {"headers": {"Anthropic-Beta": "fast-mode"}}, "Anthropic-Beta"),
    ],
)
async def test_setting_of_unknown_cost_needs_a_price_under_a_spend_limit_only(server, run, name, options, culprit):
    options = options | {"base_url": server.url, "api_key": KEY, "provider": name.partition(":")[0]}
    server.script = [Turn("Done.")] * 2
    chosen = model(name, **options)
    assert chosen.costly_setting == culprit
    with pytest.raises(SwarmError, match=r"price=Price\(input, output\)"):
        await run(alone(chosen), budget=LIMIT)
    assert (await run(alone(chosen))).answer == "Done."
    assert (await run(alone(model(name, price=Price(5, 50), **options)), budget=LIMIT)).answer == "Done."


def test_settings_that_cost_nothing_keep_the_published_price_and_a_format_counts_as_input():
    schema = {"format": {"type": "json_schema", "schema": {"description": "x" * 3_000}}}
    chosen = OpenAIModel("gpt-5.4", settings={"reasoning": {"effort": "high", "mode": "standard"}, "text": schema})
    assert (chosen.price, chosen.hidden_tokens > 4_000) == (OpenAIModel("gpt-5.4").price, True)


@pytest.mark.parametrize(("geo", "spend"), [("us", "0.0033"), ("global", "0.003")])
async def test_workspace_that_infers_in_the_us_is_charged_its_surcharge(server, run, monkeypatch, geo, spend):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    server.script = [Turn("Done.", usage=(1_000, 0, 0, 100), reported={"inference_geo": geo})]
    chosen = model("anthropic:claude-sonnet-5", api_key=KEY)
    result = await run(alone(chosen), budget=LIMIT)
    assert result.usage.spend == Decimal(spend)
    step = result.trace.of(ModelStarted)[0]
    dearest = Usage(step.input_bound, step.max_output, cache_write_tokens=step.input_bound)
    assert step.reserved.spend == chosen.price.cost(dearest) * Decimal("1.1")


async def test_fee_for_each_request_is_charged(server, run):
    server.script = [Turn("Done.")]
    sonar = OpenAIModel("sonar", base_url=server.url, provider="perplexity")
    assert (await run(alone(sonar), budget=LIMIT)).usage.spend == Decimal("0.01211")


@pytest.mark.parametrize(
    ("wire", "error"),
    [
        ("chat", {"error": {"code": 429, "message": "Slow down."}}),
        ("responses", {"type": "error", "error": {"code": "rate_limit_exceeded", "message": "Slow down."}}),
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded."}}),
    ],
)
async def test_refusal_inside_a_200_is_retried_for_nothing(server, wire, run, error):
    server.script = [Raw(error, [error]), Turn("Done.")]
    result = await run(alone(server.model(wire)))
    assert (result.answer, result.usage.calls, result.usage.tokens) == ("Done.", 2, 110)


@pytest.mark.parametrize("run", ["streamed"], indirect=True)
async def test_refusal_after_part_of_a_reply_is_charged(server, run):
    chunks = [{"choices": [{"delta": {"content": "Once"}}]}, {"error": {"code": 400, "message": "No more."}}]
    server.script = [Raw(None, chunks)]
    result = await run(alone(server.model("chat")))
    assert (result.status, result.usage.tokens) == ("failed", reserved(result).tokens)


async def test_bill_far_above_the_list_price_is_charged_traced_and_reserved_for_afterwards(server, run):
    dear = {"cost": 0.3}
    server.script = lambda body: Turn(calls=[("c", "look", f'{{"item": "{len(server.bodies)}"}}')], reported=dear)
    result = await run(alone(server.preset(GPT), recorder("look")[0]), budget=LIMIT)
    assert (result.stopped_by, result.usage.spend) == ("spend", Decimal("0.3") * len(server.bodies))
    assert result.usage.spend <= 1
    assert result.trace.of(ModelFinished)[0].overspent > 0


async def test_bill_is_charged_for_a_model_with_no_published_price(server, run):
    server.script = [Turn("Done.", reported={"cost": 0.02})]
    assert (await run(alone(server.preset("openrouter:too/new")))).usage.spend == Decimal("0.02")


async def test_team_that_outlives_a_price_charges_the_new_one(server, run, set_day):
    server.script = [Turn("Done.")] * 2
    set_day(2026, 12, 31)
    team = alone(server.preset("gemini:gemini-3.8-flash"))
    before = await run(team, budget=LIMIT)
    set_day(2027, 1, 1)
    assert (await run(team, budget=LIMIT)).usage.spend == 2 * before.usage.spend > 0


@pytest.mark.parametrize("wire", ["messages", "responses", "bedrock", "vertex"])
async def test_pdf_is_not_sent_on_a_guess_when_the_token_counter_fails(server, wire, run):
    server.script = [Turn("Done.", usage=(800_000, 0, 0, 10))]
    server.count = lambda body: Failure(429)
    team = alone(server.model(wire, price=Price(3, 15)))
    result = await run(team, budget=Budget(spend="1.20"), attachments=[Attachment(b"%PDF", "application/pdf")])
    assert (server.bodies, result.usage.spend, result.status != "completed") == ([], 0, True)
    assert server.counted


PICTURE = Attachment(b"\x89PNG", "image/png")


@pytest.mark.parametrize("status", [404, 405, 501])
@pytest.mark.parametrize("wire", ["messages", "responses"])
async def test_gateway_without_a_counter_is_a_model_without_one(server, wire, status):
    server.script = [Turn("Done.")]
    server.count = lambda body: Failure(status)
    team = alone(server.model(wire))
    result = await team.run("go", attachments=[PICTURE])
    assert (result.answer, len(server.counted), reserved(result).tokens > 25_000) == ("Done.", 1, True)
    short = await team.run("go", attachments=[PICTURE], budget=Budget(tokens=20_000))
    assert (short.stopped_by, len(server.bodies)) == ("tokens", 1)


async def test_gateway_that_the_environment_names_may_lack_a_counter_too(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    server.script = [Turn("Done.")]
    result = await alone(model("anthropic:test-model", api_key=KEY)).run("go", attachments=[PICTURE])
    assert (result.answer, len(server.counted)) == ("Done.", 1)


@pytest.mark.parametrize(("wire", "owner"), [("messages", "anthropic"), ("responses", "openai"), ("bedrock", None)])
async def test_404_from_a_providers_own_counter_is_a_failure(server, wire, owner, monkeypatch):
    monkeypatch.setitem(dialects._HOSTS, "127.0.0.1", owner)
    result = await alone(server.model(wire)).run("go", attachments=[PICTURE])
    assert (result.status, server.bodies, "HTTP 404" in result.gaps[0]) == ("failed", [], True)


async def test_cap_that_went_wholly_on_thinking_is_not_paid_for_again(server, wire, run):
    server.script = lambda body: Turn(cut=True, signature="SIGNED", usage=(100, 0, 0, 500))
    result = await run(alone(server.model(wire, max_output_tokens=500)))
    assert (result.status, len(server.bodies), "max_output_tokens" in result.gaps[0]) == ("failed", 1, True)


@pytest.mark.parametrize(
    "turn", [Turn("Half a", reason="cancelled"), Turn('<tool_call>{"name": "finish", "arguments": {}}</tool_call>')]
)
async def test_failed_call_that_reported_its_usage_is_charged_just_that(server, wire, run, turn):
    server.script = [turn, Turn("Done.")]
    result = await run(alone(server.model(wire)))
    assert (result.answer, result.usage.tokens) == ("Done.", 220)
