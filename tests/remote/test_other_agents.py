"""Agents and callers as others build them: older, with files and reasoning, or a little beside the specification."""

import base64
import json

import pytest
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from swarm import Agent, Remote, Swarm, SwarmError, finish
from swarm.serve import app
from tests.remote.stubs import CARD, reserved, served
from tests.serve.kit import A2A, Page, Shop

LONG_ID = 1234567890123456789


async def ask(result, *, card=None, below="", card_at=CARD):
    """Runs a peer that always gives this result. Returns the run's own, and each request's path and body."""
    place = reserved()
    url = place[1] + below
    posts = []
    card = card or {"supportedInterfaces": [interface("{url}/")]}

    async def describe(request):
        text = json.dumps(card).replace("{url}", url).replace("{port}", place[1].rpartition(":")[2])
        return JSONResponse(json.loads(text))

    async def rpc(request):
        posts.append((request.url.path, await request.json()))
        return JSONResponse({"jsonrpc": "2.0", "id": posts[-1][1]["id"], "result": result})

    routes = [Route(below + card_at, describe), Route("/{path:path}", rpc, methods=["POST"])]

    async def no_card(request, error):
        return JSONResponse({}, 404)

    async with served(Starlette(routes=routes, exception_handlers={405: no_card}), place):
        return await Swarm([Agent("peer", remote=Remote(url, effects=[]))]).run("Hello"), posts


def interface(url, **more):
    return {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", **more}


def task(*artifacts, said=None, state="TASK_STATE_COMPLETED"):
    status = {"state": state, "timestamp": "2026-12-31T00:14:57.965058"}  # with no zone, as fasta2a writes it
    if said:
        status["message"] = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": said}]}
    made = [{"artifactId": str(number), "parts": parts} for number, parts in enumerate(artifacts)]
    return {"task": {"id": "t", "contextId": "c", "status": status, "artifacts": made}}


def file(name, media_type, content=b"a,b"):
    return {"raw": base64.b64encode(content).decode(), "filename": name, "mediaType": media_type}


async def test_every_artifact_file_and_number_of_a_reply_reaches_the_run():
    link = {"url": "https://files.invalid/q3.pdf", "filename": "q3.pdf"}
    parts = [{"data": {"first": 1}}, file("sales.csv", "text/csv"), link, {"data": {"id": LONG_ID, "n": 3.0, "x": 0.5}}]
    result, _ = await ask(task([{"text": "One."}], [{"text": "Two."}], parts, said="Sales came to 42."))
    assert (
        result.answer
        == "One.\n\nTwo.\n\nSales came to 42. [attached: sales.csv, q3.pdf <https://files.invalid/q3.pdf>]"
    )
    assert (result.status, repr(result.output)) == ("completed", repr({"id": LONG_ID, "n": 3, "x": 0.5}))
    facts = {fact.name: fact for fact in result.contract.facts}
    assert (facts["sales.csv"].attachments[0].data, facts["data"].value) == (b"a,b", {"first": 1})
    assert not any(fact.observed for fact in facts.values())


async def test_a_file_that_cannot_be_kept_is_a_gap():
    result, _ = await ask(task([{"text": "Here."}, file("all.zip", "application/zip")]))
    assert (result.status, "all.zip" in str(result.gaps)) == ("partial", True)


async def test_a_question_comes_after_the_draft_that_it_is_about():
    result, _ = await ask(task([{"text": "A draft."}], said="Send it?", state="TASK_STATE_INPUT_REQUIRED"))
    assert (result.status, result.answer) == ("waiting", "A draft.\n\nSend it?")


@pytest.mark.parametrize("mark", [{"adk_thought": True}, {"type": "thinking"}])
async def test_reasoning_is_not_the_answer(mark):
    own_call = {"data": {"name": "look"}, "metadata": {"adk_type": "function_call"}}
    result, _ = await ask(
        task([{"text": "I could stall.", "metadata": mark}, own_call, {"text": "Here."}], said="Here.")
    )
    assert (result.answer, result.output) == ("Here.", None)


@pytest.mark.parametrize(
    ("named", "path"),
    [
        ("{url}", "/a2a/billing"),
        ("{url}/", "/a2a/billing/"),
        ("http://0.0.0.0:{port}/a2a/billing/rpc", "/a2a/billing/rpc"),
        ("{url}-other", "/a2a/billing/"),
    ],
)
async def test_the_cards_path_and_tenant_are_used_as_given(named, path):
    card = {"supportedInterfaces": [interface(named, tenant="acme")]}
    _, [(posted, body)] = await ask(task([{"text": "Here."}]), card=card, below="/a2a/billing")
    assert (posted, body["params"]["tenant"]) == (path, "acme")


@pytest.mark.parametrize(("version", "card_at"), [("0.3.0", CARD), ("0.2.5", "/.well-known/agent.json")])
async def test_an_older_peer_is_called_in_its_own_version_whatever_else_its_card_says(version, card_at):
    card = {"url": "{url}", "protocolVersion": version, "skills": ["help"], "provider": "us"}
    parts = [{"kind": "text", "text": "Hello"}, {"kind": "data", "data": {"id": LONG_ID}}]
    message = {"kind": "message", "messageId": "m", "role": "agent", "parts": parts}
    result, [(_, body)] = await ask(message, card=card, card_at=card_at)
    assert (body["method"], result.answer, result.output) == ("message/send", "Hello", {"id": LONG_ID})


class Order(BaseModel):
    id: int
    count: int


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage", "message/send", "message/stream"])
async def test_a_caller_of_either_version_has_its_numbers_read_and_answered_exactly(method):
    def desk(ctx):
        return finish(ctx.contract.messages[-1].text, output=json.loads(ctx.contract.messages[-1].text))

    is_old = "/" in method
    part = {"data": {"id": LONG_ID, "count": 1042}} | ({"kind": "data"} if is_old else {})
    message = {"messageId": "m", "role": "user" if is_old else "ROLE_USER", "parts": [part]}
    sent = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}
    async with served(app(Swarm([Agent("desk", run=desk, output=Order)]))) as url, Page(url).client() as client:
        reply = await client.post("/", json=sent, headers={} if is_old else A2A)
    assert f'{{"id":{LONG_ID},"count":1042}}' in reply.text


async def test_an_older_callers_mistake_is_not_answered_in_the_parsers_words():
    sent = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": 5}}
    async with served(app(Shop().team)) as url:
        error = (await Page(url).post("/", sent)).json()["error"]
    assert (error["code"], "data" in error) == (-32602, False)


async def test_the_card_names_the_public_address_to_both_versions():
    async with served(app(Shop().team, token="t", url="https://agents.example/billing")) as url:
        card = (await Page(url).get(CARD)).json()
    assert {card["url"], *(each["url"] for each in card["supportedInterfaces"])} == {"https://agents.example/billing/"}
    with pytest.raises(SwarmError, match="url="):
        app(Shop().team, url="agents.example")
