"""A plain A2A caller, together with the team's other features. tests/remote has the protocol itself."""

import asyncio
import json

import pytest

from swarm import Agent, Context, call, tool
from swarm.serve import Caller, app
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
    assert (state, paid) == ("TASK_STATE_FAILED", [])


async def test_a_request_that_cannot_be_read_gets_its_code_and_no_exceptions_text():
    def request(params, id=1):
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": "SendMessage", "params": params})

    cases = [
        ("[" * 100_000, -32700),
        (b'"\xff"', -32700),
        (request({}, id="\ud800"), -32602),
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


async def test_a_turn_from_a_front_end_is_a_task_whatever_its_messages_id():
    async with serving(app(Shop().team)) as url:
        await Page(url).send("Say hello", id="507f1f77bcf86cd799439011")
        [listed] = await Page(url).ask("ListTasks", {"contextId": "t"})
        [got] = await Page(url).ask("GetTask", {"id": listed["result"]["tasks"][0]["id"]})
    assert got["result"]["artifacts"][0]["parts"] == [{"text": "Done with hello."}]


async def test_prompts_schemas_state_and_context_reach_no_customer_by_either_protocol():
    @tool(effect="pay", approval=True)
    def pay(ctx: Context) -> str:
        """SECRET-schema"""
        raise RuntimeError(ctx.state["card"])

    @tool
    def choose(ctx: Context) -> str:
        ctx.state["card"] = "SECRET-state"
        return "SECRET-result"

    agent = Agent("a", instructions="SECRET-prompt", tools=[choose, pay])
    team = scripted([call("choose"), call("pay"), "Sent."], [agent])
    ada = Caller("ada", context={"tier": "SECRET-context"})
    async with serving(app(team, authenticate=lambda _: ada, may_approve=lambda *_: True)) as url:
        page = Page(url)
        told = await page.ask("SendStreamingMessage", a2a_message("Pay", contextId="t"))
        task = told[0]["result"]["task"]["id"]
        told += await page.send()
        told += await page.ask("SendStreamingMessage", a2a_message("approve a1", taskId=task))
        told += await page.ask("ListTasks", {"includeArtifacts": True})
        told += await page.send()
        told.append((await page.get("/.well-known/agent-card.json")).json())
    [run] = await team.stored_runs("unknown")
    stored = str((await team.trace(run.run_id)).events)
    assert all(f"SECRET-{kind}" in stored for kind in ("schema", "state", "prompt", "context"))
    assert "SECRET" not in str(told)


async def test_all_subscribers_are_sent_the_same_events():
    async def rest(stream):
        return [reply async for reply in stream]

    async with serving(app(Shop().team, may_approve=lambda *_: True)) as url:
        [sent] = await Page(url).ask("SendMessage", a2a_message("Refund 5"))
        task = sent["result"]["task"]["id"]
        streams = [Page(url).rpc("SubscribeToTask", {"id": task}) for _ in range(3)]
        for stream in streams:
            await anext(stream)
        await Page(url).ask("SendMessage", a2a_message("approve a1", taskId=task))
        first, *others = await asyncio.gather(*map(rest, streams))
    assert others == [first, first]
    assert first[-2]["result"]["artifactUpdate"]["artifact"]["parts"] == [{"text": "Done with 5."}]
