"""How a reply ends and what its text holds: only a whole answer reaches the user."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm import model
from swarm.core.messages import Call, Reply
from swarm.events import WaitStarted
from swarm.models.markup import AnswerFilter, Template, without_reasoning
from tests.kit import recorder
from tests.models.kit import alone, chat, replies, sent
from tests.servers.provider import Failure, Raw, Turn


@pytest.mark.parametrize(
    ("wire", "reason"),
    [
        ("chat", "insufficient_system_resource"),
        ("chat", "abort"),
        ("chat", "error"),
        ("chat", "function_call_filter: MALFORMED_FUNCTION_CALL"),
        ("messages", "a_reason_of_next_year"),
        ("responses", "cancelled"),
    ],
)
async def test_unknown_ending_is_no_answer_and_runs_no_call(server, wire, run, reason):
    pay, paid = recorder("pay", "money")
    server.script = [Turn("Half a", [("c1", "pay", "{}")], reason=reason), *[Turn("Half a", reason=reason)] * 2]
    result = await run(alone(server.model(wire), pay))
    assert (result.status, paid, "Half a" in result.answer) == ("failed", [], False)
    assert reason in result.gaps[0]


@pytest.mark.parametrize("message", [None, {"content": "Half a"}])
async def test_filtered_reply_is_rejected_with_or_without_a_message(server, run, message):
    server.script = [Raw(*chat(message, [message] if message else [], "content_filter: RECITATION"))]
    result = await run(alone(server.preset("gemini:flash")))
    assert (result.status, result.usage.tokens) == ("rejected", 110)


@pytest.mark.parametrize(("written", "stop"), [(10, "end"), (300, "length")])
async def test_server_that_gives_no_reason_is_judged_by_its_usage(server, run, written, stop):
    whole, _ = chat({"content": "4"}, [], "", (22, written))
    chunks = [{"choices": [{"delta": {"content": "4", "refusal": ""}}]}, {"choices": [], "usage": whole["usage"]}]
    server.script = [Raw(whole, chunks), Turn("4")]
    assert replies(await run(alone(server.model("chat", max_output_tokens=300))))[0].stop == stop


@pytest.mark.parametrize("run", ["streamed"], indirect=True)
async def test_stream_that_breaks_off_is_not_made_whole_by_a_running_count(server, run):
    usage = {"prompt_tokens": 22, "completion_tokens": 1}
    server.script = [Raw(None, [{"choices": [{"delta": {"content": "Half"}, "finish_reason": ""}], "usage": usage}])]
    assert "before its stop reason" in (await run(alone(server.model("chat", retries=0)))).gaps[0]


@pytest.mark.parametrize("lead", ["", "<think>Pay it.</think>"])
async def test_call_that_the_server_left_in_the_text_is_made(server, wire, run, lead):
    pay, paid = recorder("pay", "money")
    server.script = [Turn(lead + '<tools>\n{"name": "pay", "arguments": {"item": "7"}}\n</tools>'), Turn("Paid.")]
    result = await run(alone(server.model(wire), pay))
    assert (result.answer, paid, run.shown) == ("Paid.", ["7"], "Paid." if run.streamed else "")


@pytest.mark.parametrize(
    "text",
    [
        'Hermes writes:\n```\n<tool_call>{"name": "pay", "arguments": {}}</tool_call>\n```\nand nothing else.',
        "Put `<tool_call>` before pay.",
        '{"name": "Ada", "arguments": ["for", "against"]}',
        "Models write <think>like this</think> first.",
        "It ends with `</think>`.",
        "<thin",
        "  [1] is a footnote",
    ],
)
async def test_answer_that_only_looks_like_markup_is_kept(server, wire, run, text):
    server.script = [Turn(text)]
    result = await run(alone(server.model(wire), recorder("pay")[0]))
    assert (result.status, result.answer.strip()) == ("completed", text.strip())
    assert run.shown == (text if run.streamed else "")


@pytest.mark.parametrize("lead", ["<think>They may be lying.</think>\n\n", "\n<thought>a</thought> [THINK]b[/THINK]"])
async def test_leading_reasoning_stays_out_of_the_answer_and_the_stream(server, wire, run, lead):
    server.script = [Turn(f"{lead}Hello")]
    assert (await run(alone(server.model(wire)))).answer == "Hello"
    assert run.shown == ("Hello" if run.streamed else "")


@pytest.mark.parametrize("closing", ["\n</think>\n\n", "</think>", "[/THINK]"])
async def test_reasoning_that_the_template_opened_stays_out_of_every_answer_and_stream(server, run, closing):
    server.script = [Turn(f"Our floor is 60.{closing}It costs 100.")] * 2
    team = alone(server.preset("vllm:qwen"))
    for _ in range(2):
        assert ((await run(team)).answer, "60" in run.shown) == ("It costs 100.", False)
    assert run.shown.endswith("It costs 100.") == run.streamed


async def test_reasoning_that_the_template_opened_and_a_limit_cut_off_is_not_streamed(server, run):
    server.script = [Turn("Our floor is 60, so", cut=True), Turn("Hm.</think>It costs 100.")]
    assert ((await run(alone(server.preset("vllm:qwen")))).answer, "60" in run.shown) == ("It costs 100.", False)


def test_text_is_held_back_only_until_a_reply_has_shown_what_the_template_does():
    request = SimpleNamespace(schema=None)
    plain, opening = Template(is_split=False), Template(is_split=False)
    assert (plain.filter().feed("Hello"), Template(is_split=True).filter().feed("Hello")) == ("", "Hello")
    assert (plain.answer(Reply("Hello"), request), plain.filter().feed("Hel")) == ("Hello", "Hel")
    assert [opening.answer(Reply(text), request) for text in ("Hm.</think>Hi", "Hi")] == ["Hi", "Hi"]
    assert list(map(opening.filter().feed, ["Hm.</th", "ink>\n", "Hel", "lo"])) == ["", "", "Hel", "lo"]
    assert opening.answer(Reply("Our floor is 60.", [Call("pay")]), request) == ""


def test_reply_that_is_held_to_a_schema_is_kept_whole_and_proves_nothing():
    template = Template(is_split=False)
    text = '{"quote": "no email </think> please"}'
    assert template.answer(Reply(text), SimpleNamespace(schema={"type": "object"})) == text
    assert template.filter().feed("Hm") == ""


async def test_reasoning_that_never_ends_is_no_answer(server, wire, run):
    server.script = [Turn("<think>They may be lying"), Turn("Hello")]
    assert (await run(alone(server.model(wire)))).answer == "Hello"
    assert "lying" not in run.shown + sent(server)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<thinking>", "<", "think", "</", ">", " ", "\n", "a"])))
def test_text_is_filtered_alike_however_it_is_split(pieces):
    answer = AnswerFilter()
    assert "".join(map(answer.feed, pieces)) + answer.rest() == without_reasoning("".join(pieces))
    template = Template(is_split=False)
    shown = "".join(map(template.filter().feed, pieces))
    assert template.answer(Reply("".join(pieces)), SimpleNamespace(schema=None)).startswith(shown)


async def test_content_in_parts_gives_its_text_and_not_its_reasoning(server, run):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
        {"type": "reasoning", "text": "Hm."},
        {"type": "text", "text": "Hel"},
    ]
    deltas = [*({"content": [part]} for part in parts), {"content": "lo"}]
    server.script = [Raw(*chat({"content": [*parts, {"type": "text", "text": "lo"}]}, deltas))]
    assert (await run(alone(server.model("chat")))).answer == "Hello"
    assert "Hm" not in run.shown


async def test_arguments_that_arrive_parsed_are_taken(server, run):
    look, looked = recorder("look")
    message = {"tool_calls": [{"id": "c1", "function": {"name": "look", "arguments": {"item": "7"}}}]}
    server.script = [Raw(*chat(message, [message], "tool_calls")), Turn("Done.")]
    assert ((await run(alone(server.model("chat"), look))).answer, looked) == ("Done.", ["7"])


async def test_server_that_cannot_stream_is_still_understood(server, run):
    server.script = [Raw(chat({"content": "Hello"}, [])[0])]
    assert (await run(alone(server.model("chat")))).answer == "Hello"
    assert run.shown == ("Hello" if run.streamed else "")


async def test_server_that_refuses_stream_options_is_streamed_without(server, run):
    server.script = lambda body: Failure(422, "stream_options: extra") if "stream_options" in body else Turn("Hello")
    assert (await run(alone(server.model("chat")))).answer == "Hello"


def google_429(*details):
    return Raw([{"error": {"code": 429, "message": "Quota exceeded.", "details": list(details)}}], status=429)


async def test_wait_is_read_from_the_body_of_googles_error(server, run):
    server.script = [google_429({"retryDelay": "0.03s"}), Turn("Done.")]
    result = await run(alone(server.preset("gemini:flash")))
    assert (result.answer, [wait.seconds for wait in result.trace.of(WaitStarted)]) == ("Done.", [0.03])


async def test_daily_quota_is_not_waited_for(server, run):
    server.script = [google_429({"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "23s"})]
    result = await run(alone(server.preset("gemini:flash")))
    assert (result.usage.calls, "daily quota (HTTP 429: Quota exceeded.)" in result.gaps[0]) == (1, True)


@pytest.mark.parametrize(("headers", "status"), [({}, "failed"), ({"retry-after": "0"}, "completed")])
async def test_want_of_credit_is_waited_for_only_if_the_server_says_how_long(server, run, headers, status):
    server.script = [Failure(402, headers=headers), Turn("Done.")]
    assert (await run(alone(server.preset("openrouter:some/model")))).status == status


async def test_response_with_no_choices_is_tried_again(server, run):
    server.script = [Raw({"choices": None}, [{"choices": None}]), Turn("Done.")]
    assert (await run(alone(server.preset("openrouter:some/model")))).answer == "Done."


@pytest.mark.parametrize("status", [200, 400])
async def test_gateways_error_shows_the_providers_own_words(server, run, status):
    metadata = {"raw": "tools.0 is invalid", "provider_name": "Bedrock"}
    error = {"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}
    server.script = [Raw(error, [error] if status == 200 else None, status)]
    result = await run(alone(server.preset("openrouter:some/model")))
    assert (result.status, result.usage.calls, result.usage.tokens) == ("failed", 1, 0)
    assert "Bedrock said: tools.0 is invalid" in result.gaps[0]


@pytest.mark.parametrize(("code", "requests"), [("bio_policy", 1), ("invalid_image", 1), ("server_error", 3)])
async def test_only_a_failed_response_that_may_pass_is_sent_again(server, code, requests):
    server.script = lambda body: Raw({"status": "failed", "output": [], "error": {"code": code, "message": "No."}})
    result = await alone(server.model("responses")).run("go")
    assert (result.status, len(server.bodies)) == ("failed", requests)


@pytest.mark.parametrize(("status", "header", "requests"), [(500, "false", 1), (400, "true", 3)])
async def test_the_server_says_whether_to_try_again(server, wire, status, header, requests):
    server.script = lambda body: Failure(status, headers={"x-should-retry": header})
    await alone(server.model(wire)).run("go")
    assert len(server.bodies) == requests


def test_a_version_in_the_environment_does_not_take_responses_from_a_model_that_needs_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    assert [model(f"azure:{name}").api for name in ("gpt-5.4", "gpt-6-astra", "gpt-35-turbo")] == ["responses"] * 2 + [
        "chat"
    ]


async def test_a_reply_keeps_the_providers_names_for_its_model_and_response(server, run):
    whole, chunks = chat({"content": "Hi."}, [{"content": "Hi."}])
    names = {"model": "m-2026-08-01", "id": "chatcmpl-7"}
    server.script = [Raw(whole | names, [chunk | names for chunk in chunks])]
    [reply] = replies(await run(alone(server.model("chat"))))
    assert (reply.model, reply.id) == ("m-2026-08-01", "chatcmpl-7")
