"""A plain A2A caller, together with the team's other features. tests/remote has the protocol itself."""

import asyncio
import json

import pytest

from swarm import Agent, call
from swarm.serve import app
from tests.kit import recorder, scripted
from tests.serve.kit import A2A, Page, Shop, a2a_message, serving


async def subscribed(page, task):
    return (await page.ask("SubscribeToTask", {"id": task}))[-1]["result"]["statusUpdate"]["status"]["state"]


async def polled(page, task):
    while True:
        [reply] = await page.ask("GetTask", {"id": task})
        if (state := reply["result"]["status"]["state"]) not in ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_WORKING"):
            return state
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("last_state", [subscribed, polled])
async def test_a_task_that_is_watched_ends_when_its_approval_expires(last_state):
    pay, paid = recorder("pay", effect="pay", approval=True, expires=0.5)
    async with serving(app(scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])]))) as url:
        [sent] = await Page(url).ask("SendMessage", a2a_message("Pay"))
        state = await asyncio.wait_for(last_state(Page(url), sent["result"]["task"]["id"]), 60)
    assert (state, paid) == ("TASK_STATE_COMPLETED", [])


async def test_a_request_that_cannot_be_read_gets_its_code_and_no_exceptions_text():
    def request(params, id=1):
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": "SendMessage", "params": params})

    cases = [
        ("[" * 100_000, -32700),
        (b'"\xff"', -32700),
        (request({}, id="\ud800"), -32700),
        (request(a2a_message("x", parts=[{"data": {"amount": float("nan")}}])), -32700),
        ("[]", -32600),
        (request({"message": 5}), -32602),
        (request(a2a_message("x", parts=[{}])), -32602),
    ]
    async with serving(app(Shop().team)) as url, Page(url).client() as client:
        replies = [await client.post("/", content=content, headers=A2A) for content, _ in cases]
        form = await client.post("/", data={"a": "b"})
        nowhere = await client.get("/nowhere")
    assert [reply.json()["error"]["code"] for reply in replies] == [code for _, code in cases]
    assert [reply.text for reply in replies if "recursion" in reply.text or "parseError" in reply.text] == []
    assert form.json()["error"]["data"][0]["reason"] == "CONTENT_TYPE_NOT_SUPPORTED"
    assert nowhere.json()["error"]["code"] == "not_found"
