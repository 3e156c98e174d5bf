"""Each server is sent what it accepts: schemas, files, reasoning and the order of messages."""

import copy
import json
from enum import Enum
from itertools import pairwise

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from swarm import Attachment, Budget, OpenAIModel, Result, Tool, tool
from swarm.models.dialects import DIALECTS
from swarm.models.schemas import Schemas
from tests.kit import forbids, recorder
from tests.models.kit import alone, chat, sent
from tests.servers.provider import Failure, Raw, Turn, check_schema

TEXT = {"type": "string"}
PAGE = {"properties": {"page": TEXT, "kind": {"const": "page"}}, "required": ["page", "kind"]}
BLOCK = {"properties": {"block": TEXT, "kind": {"const": "block"}}, "required": ["block", "kind"]}
PDF = Attachment(b"%PDF", "application/pdf", tokens=900)

# Each with arguments that it allows.
SCHEMAS = [
    ({"type": "object"}, {}),
    ({"anyOf": [PAGE, BLOCK]}, {"block": "b", "kind": "block"}),
    ({"oneOf": [{"$ref": "#/$defs/Page"}, BLOCK], "$defs": {"Page": PAGE}}, {"page": "p", "kind": "page"}),
    ({"type": "object", "allOf": [PAGE, {"required": ["page"]}]}, {"page": "p", "kind": "page"}),
    ({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"next": {"$ref": "#/$defs/A"}}}}}, {"next": {"next": {}}}),
    ({"properties": {"at": {"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}}}, {"at": ["a", 1]}),
    ({"properties": {"not": {"type": "array"}, "items": True}}, {"not": [1], "items": 2}),
]


@pytest.mark.parametrize("follows_refs", [True, False])
@pytest.mark.parametrize(("schema", "arguments"), SCHEMAS)
def test_adapted_schema_is_plain_and_allows_what_the_original_does(schema, arguments, follows_refs):
    original = copy.deepcopy(schema)
    adapted = Schemas(follows_refs=follows_refs).adapted(schema)
    check_schema(adapted)
    Draft202012Validator(adapted).validate(arguments)
    assert arguments.keys() <= adapted["properties"].keys()
    assert schema == original


async def test_tool_with_a_union_at_the_top_is_offered_and_still_checked_against_it(server, wire, run):
    ran = []
    move = Tool.from_schema("move", "", {"type": "object", "anyOf": [PAGE, BLOCK]}, lambda **given: ran.append(given))
    bare = Tool.from_schema("ping", "", {"type": "object"}, lambda: "pong")
    calls = ['{"kind": "page"}', '{"kind": "page", "page": "p"}']
    server.script = [*(Turn(calls=[("c", "move", each)]) for each in calls), Turn("Done.")]
    assert (await run(alone(server.model(wire), move, bare))).answer == "Done."
    assert ran == [{"kind": "page", "page": "p"}]


async def test_tool_that_takes_a_tuple_is_offered(server, wire, run):
    def locate(point: tuple[float, float]) -> str:
        """Name a place."""
        return "Oslo"

    server.script = [Turn("Done.")]
    assert (await run(alone(server.model(wire), locate))).answer == "Done."


class Size(Enum):
    small = "S"
    large = "L"


class Box(BaseModel):
    size: Size
    inside: "Box | None" = None


async def test_ollama_is_sent_definitions_written_out(server, run):
    def pack(size: Size, box: Box) -> str:
        """Pack a box."""
        return "packed"

    server.script = [Turn("Done.")]
    await run(alone(server.preset("ollama:qwen3"), pack))
    properties = server.bodies[0]["tools"][0]["function"]["parameters"]["properties"]
    assert properties["size"]["enum"] == properties["box"]["properties"]["size"]["enum"] == ["S", "L"]
    assert "$ref" not in sent(server)


def test_definitions_that_double_at_each_level_stay_small_when_written_out():
    levels = {f"L{n}": {"properties": {side: {"$ref": f"#/$defs/L{n + 1}"} for side in "ab"}} for n in range(40)}
    assert len(json.dumps(Schemas(follows_refs=False).adapted({"$ref": "#/$defs/L0", "$defs": levels}))) < 20_000


@pytest.mark.parametrize(("name", "part"), [("gemini:flash", "image_url"), ("openrouter:some/model", "file")])
async def test_pdf_goes_in_the_part_that_the_server_takes(server, run, name, part):
    server.script = [Turn("Done.")]
    await run(alone(server.preset(name)), attachments=[PDF])
    assert server.bodies[0]["messages"][1]["content"][1]["type"] == part
    assert "data:application/pdf;base64," in sent(server)


async def test_server_that_takes_no_pdf_is_not_called_and_a_fallback_is(server, run):
    server.script = [Turn("Done.")]
    result = await run(alone(server.preset("ollama:qwen3")), attachments=[PDF])
    assert (server.bodies, result.usage.tokens, "takes no PDF" in result.gaps[0]) == ([], 0, True)
    team = alone([server.preset("ollama:qwen3"), server.preset("gemini:flash")])
    assert (await run(team, attachments=[PDF])).answer == "Done."


FETCH = Turn(calls=[("c1", "report", "{}")])
LEFT_OUT = "PDF files left out, since you cannot read them: 1"


@pytest.mark.parametrize("restart", [False, True], ids=["request kept", "rendered afresh"])
@pytest.mark.parametrize("name", ["ollama:qwen3", "llamacpp:smol"])
async def test_tools_pdf_becomes_a_note_for_a_server_that_takes_none(server, name, restart):
    server.script = [FETCH, Turn("I cannot read it."), Turn("Bye.")]
    report, _ = recorder("report", returns=[b"%PDF-1.7", Attachment(b"\x89PNG", "image/png", tokens=100)])
    team = alone(server.preset(name), report, restart=restart)
    first = await team.run("go", budget=Budget(tokens=20_000))  # too little for a PDF's reservation
    second = await team.run("Thanks.", after=first)
    assert (first.status, second.answer) == ("completed", "Bye.")
    for body in (sent(server, 1), sent(server, 2)):
        assert (LEFT_OUT in body, "data:application/pdf" in body, "data:image/png" in body) == (True, False, True)


async def test_users_pdf_fails_only_its_own_turn(server):
    server.script = [Turn("Thanks.")]
    team = alone(server.preset("ollama:qwen3"))
    failed = await team.run("Read it.", attachments=[PDF])
    result = await team.run("Here is its text.", after=failed)
    assert (failed.status, result.answer, LEFT_OUT in sent(server)) == ("failed", "Thanks.", True)


async def test_tools_pdf_goes_to_a_fallback_that_takes_it(server):
    server.script = [FETCH, Turn("Read.")]
    team = alone([server.preset("ollama:qwen3"), server.preset("gemini:flash")], recorder("report", returns=PDF)[0])
    assert ((await team.run("go")).answer, "data:application/pdf" in sent(server)) == ("Read.", True)


async def test_reasoning_details_go_back_as_whole_blocks(server, run):
    kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "data": data, "index": 0} for data in ("AAA", "BBB")]
    blocks = [kind | {"text": "Let me look.", "signature": "SIGNED"}, kind | {"text": "Again.", "index": 1}, *sealed]
    fragments = [kind | {"text": "Let", "signature": ""}, kind | {"text": " me look."}, kind | {"signature": "SIGNED"}]
    calls = {"tool_calls": [{"id": "c1", "function": {"name": "look", "arguments": "{}"}}]}
    deltas = [*({"reasoning_details": [each]} for each in (*fragments, *blocks[1:])), calls]
    server.script = [Raw(*chat(calls | {"reasoning_details": blocks}, deltas, "tool_calls")), Turn("Done.")]
    await run(alone(server.preset("openrouter:some/model"), recorder("look")[0]))
    assert server.bodies[1]["messages"][2]["reasoning_details"] == blocks


@pytest.mark.parametrize(
    ("name", "given", "back"),
    [("deepseek:v4", {}, ""), ("vllm:v4", {"reasoning_content": ""}, ""), ("vllm:v4", {}, None)],
)
async def test_empty_reasoning_goes_back_to_a_server_that_wants_it(server, run, name, given, back):
    message = given | {"tool_calls": [{"id": "c1", "function": {"name": "look", "arguments": "{}"}}]}
    server.script = [Raw(*chat(message, [message], "tool_calls")), Turn("Done.")]
    await run(alone(server.preset(name), recorder("look")[0]))
    assert server.bodies[1]["messages"][2].get("reasoning_content") == back


async def test_wrap_up_is_made_without_a_thinking_budget_that_its_cap_cannot_hold(server, run):
    thinker = server.model("messages", settings={"thinking": {"type": "enabled", "budget_tokens": 2_000}})
    server.script = [Turn(calls=[("c1", "look", "{}")]), Turn("I looked, and no more.")]
    result = await run(alone(thinker, recorder("look")[0], wrap_up=True), budget=Budget(calls=2))
    assert (result.answer, ["thinking" in body for body in server.bodies]) == ("I looked, and no more.", [True, False])


@pytest.mark.parametrize(("name", "strict"), [("vllm:mistral", True), ("deepseek:v4", False)])
async def test_user_follows_only_the_model_on_a_server_that_may_demand_it(server, run, name, strict):
    server.script = [Turn(""), Turn(calls=[("c1", "look", "{}")]), Turn(""), Turn("Done.")]
    assert (await run(alone(server.preset(name), recorder("look")[0]))).answer == "Done."
    order = set(pairwise(message["role"] for message in server.bodies[-1]["messages"]))
    assert order.isdisjoint({("tool", "user"), ("user", "user")}) == strict
    assert sent(server).count("Your reply was empty") == 2


def with_context(tokens, pages, shows_tools=lambda body: True):
    """A model that reads `pages` pages, on a server that keeps the system prompt and the last messages that fit."""
    turns = iter([*([(f"c{n}", "read", f'{{"page": {n}}}')] for n in range(pages)), []])

    def script(body):
        system, *kept = (len(json.dumps(message)) // 4 for message in body["messages"])
        fixed = system + (len(json.dumps(body["tools"])) // 4 if shows_tools(body) else 0)
        while fixed + sum(kept) > tokens and len(kept) > 1:
            kept.pop(0)
        calls = next(turns, [])
        return Turn("" if calls else "Done.", calls, usage=(min(tokens, fixed + sum(kept)), 0, 0, 10))

    return script


def reader(words):
    return tool(lambda page: f"page {page} " + "some text " * (words // 2), name="read")


@pytest.mark.parametrize(("pages", "words"), [(12, 400), (2, 1_800)])
async def test_run_stops_when_ollamas_count_shows_that_it_dropped_the_start(server, run, pages, words):
    server.script = with_context(4_096, pages)
    result = await run(alone(server.preset("ollama:qwen3"), reader(words), room=200_000))
    assert (result.status, "OLLAMA_CONTEXT_LENGTH" in result.gaps[0]) == ("failed", True)


async def test_first_request_that_ollama_cut_is_noticed(server, run):
    server.script = with_context(4_096, 0)
    result = await run(alone(server.preset("ollama:qwen3"), room=200_000), "some text " * 3_000)
    assert (result.usage.calls, "read only 4,096 tokens" in result.gaps[0]) == (1, True)


@pytest.mark.parametrize(
    ("size", "status", "requests"), [(3_010, "failed", 3), (3_900, "completed", 3), (32_768, "completed", 2)]
)
async def test_ollama_is_asked_again_only_without_room_and_a_drop_of_a_few_tokens_is_noticed(
    server, run, size, status, requests
):
    def script(body):
        _, first, *rest = body["messages"]
        if not rest:
            return Turn(calls=[("c1", "look", "{}")])
        whole = 3_000 + len(first["content"])
        return Turn("Done.", usage=(whole if whole <= size else 3_000, 0, 0, 1))

    server.script = script
    server.loaded = [{"name": "qwen3:latest", "context_length": size}]
    look = recorder("look", returns="satay " * 200)[0]
    result = await run(alone(server.preset("ollama:qwen3"), look), "I am allergic to peanuts.")
    assert (result.status, len(server.bodies)) == (status, requests)


@pytest.mark.parametrize("always", [True, False])
async def test_long_conversation_that_ollama_read_whole_goes_on(server, run, always):
    server.script = with_context(32_768, 3, lambda body: always or body["messages"][-1]["role"] == "user")
    team = alone(server.preset("ollama:llama3.1"), reader(4), room=200_000)
    first = await run(team, "some text " * 2_000)
    second = await run(team, "More.", after=Result.from_json(first.to_json()))
    assert (first.status, second.status) == ("completed", "completed")


@pytest.mark.parametrize(
    ("address", "provider"), [("http://localhost:11434/v1", "ollama"), ("https://openrouter.ai/api/v1", "openrouter")]
)
def test_known_address_gets_its_dialect_without_a_preset(address, provider):
    assert OpenAIModel("m", base_url=address).dialect is DIALECTS[provider]


async def test_vllms_own_advice_on_tools_reaches_the_gap(server, run):
    advice = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    server.script = [Failure(400, advice)]
    assert advice in (await run(alone(server.preset("vllm:qwen")))).gaps[0]


async def test_intake_asks_for_structured_output_and_does_without_where_that_is_refused(server, wire, run):
    email, emailed = recorder("send_email", "email")
    refusal = Failure(400, "This response format is not supported.")
    reading = Turn(f"```json\n{forbids('no email', 'send_email')}\n```")
    server.script = [Turn(calls=[("c1", "send_email", "{}")]), refusal, reading, Turn("Not sent.")]
    await run(alone(server.model(wire), email, intake=None), "Please, no email.")
    assert ['"json_schema"' in sent(server, nth) for nth in range(4)] == [False, True, False, False]
    assert (emailed, server.bodies[1].get("tools") or [], "rules_out" in run.shown) == ([], [], False)


async def test_users_reply_follows_the_question_on_a_server_that_demands_turns(server, run):
    server.script = [Turn(calls=[("c1", "ask", '{"question": "Shall I?"}')]), Turn("Done.")]
    team = alone(server.preset("vllm:mistral"))
    await run(team, "Yes", after=await run(team))
    assert server.bodies[1]["messages"][-2] == {"role": "assistant", "content": "Shall I?"}
