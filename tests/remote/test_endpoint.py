"""The served team as a plain A2A agent, through the official client."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, new_data_part
from a2a.types import Part, TaskState
from a2a.utils import errors
from starlette.applications import Starlette
from starlette.routing import Mount

from swarm import Agent, Swarm, ask, finish, serve
from swarm.core.remote_wire import EXTENSION
from swarm.serve import Caller, Limits, bearer
from swarm.testing import estimated
from tests.remote.kit import Billing, front, obeys
from tests.remote.stubs import CARD, served

CALLERS = bearer({"ada": Caller("ada"), "bob": Caller("bob"), "boss": Caller("boss", operator=True)})


def clerk(ctx):
    text = ctx.contract.text
    if text == "Help.":
        return ask("With what?")
    if text == "Fail.":
        raise RuntimeError("no table orders_v2")
    if text == "Count.":
        return finish("Counted.", output={"boxes": [len(each.data) for each in ctx.contract.messages[-1].attachments]})
    return obeys(ctx)


class Talk:
    def __init__(self, client):
        self.client = client

    def stream(self, *parts, now=False, **fields):
        parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
        message = types.Message(role=types.Role.ROLE_USER, parts=parts, **{"message_id": uuid.uuid4().hex, **fields})
        configuration = types.SendMessageConfiguration(return_immediately=now)
        request = types.SendMessageRequest(message=message, configuration=configuration)
        return self.client.send_message(request)

    async def send(self, *parts, **fields):
        events = [event async for event in self.stream(*parts, **fields)]
        return await self.get(events[0].task.id)

    async def get(self, id, **fields):
        return await self.client.get_task(types.GetTaskRequest(id=id, **fields))

    async def cancel(self, id):
        return await self.client.cancel_task(types.CancelTaskRequest(id=id))

    async def listed(self, **fields):
        return await self.client.list_tasks(types.ListTasksRequest(**fields))

    def subscribe(self, id):
        return self.client.subscribe(types.SubscribeToTaskRequest(id=id))


def http(token=None, **headers):
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    return httpx.AsyncClient(headers={"A2A-Version": "1.0", **headers}, timeout=60, verify=False, trust_env=False)


@asynccontextmanager
async def talking(url, token=None, streaming=True):
    async with http(token) as connection:
        yield Talk(await create_client(url, ClientConfig(httpx_client=connection, streaming=streaming)))


def answer(task):
    return "".join(part.text for part in task.artifacts[0].parts)


@pytest.mark.parametrize("streaming", [True, False])
async def test_the_official_client_holds_a_conversation_with_an_approval(streaming):
    billing = Billing(clerk, approval=True)
    async with billing.served(authenticate=CALLERS) as url, talking(url, "boss", streaming) as talk:
        asked = await talk.send("Help.")
        assert (asked.status.state, asked.status.message.parts[0].text) == (
            TaskState.TASK_STATE_INPUT_REQUIRED,
            "With what?",
        )
        waiting = await talk.send("refund 310", task_id=asked.id)
        (pending,) = get_data_parts(waiting.status.message.parts)[0]["pending"]
        assert (waiting.id, pending["mayDecide"], json.loads(pending["arguments"])) == (asked.id, True, {"amount": 310})
        with pytest.raises(errors.InvalidParamsError, match="waits for a decision"):
            await talk.send("yes", task_id=asked.id)
        for _ in range(2):
            done = await talk.send(new_data_part({"decisions": {pending["id"]: True}}), task_id=asked.id)
        assert (done.status.state, answer(done), billing.refunds) == (TaskState.TASK_STATE_COMPLETED, "ok", [310])
        assert [each.parts[0].text for each in done.history] == ["Help.", "With what?", "refund 310", "ok"]
        later = await talk.send("refund 5", context_id=asked.context_id)
        denied = (await talk.send("deny a1", task_id=later.id)).status
        assert (denied.state, denied.message.parts[0].text) == (TaskState.TASK_STATE_FAILED, "denied")
    assert len(await billing.team.conversations()) == 1 and later.id != asked.id


async def test_a_customer_cannot_approve_and_a_subscriber_hears_of_the_operators_decision():
    billing = Billing(approval=True)
    async with billing.served(authenticate=CALLERS) as url, talking(url, "ada") as talk:
        waiting = await talk.send("refund 310")
        assert get_data_parts(waiting.status.message.parts)[0]["pending"][0]["mayDecide"] is False
        with pytest.raises(errors.UnsupportedOperationError, match="not yours"):
            await talk.send("approve a1", task_id=waiting.id)
        updates = talk.subscribe(waiting.id)
        assert (await anext(updates)).task.id == waiting.id and billing.refunds == []
        await billing.team.resume((await billing.team.stored_runs())[0].run_id, {"a1": True})
        rest = [each async for each in updates]
    assert rest[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED
    assert rest[-2].artifact_update.artifact.parts[0].text == "ok"


async def test_the_answer_streams_in_pieces():
    is_read = asyncio.Event()

    class Model:
        async def complete(self, request): ...

        async def stream(self, request, on_text):
            for word in ("It has ", "shipped."):
                await on_text(word)
                await is_read.wait()
            return estimated(request, "It has shipped.")

    async with served(serve.app(Swarm([Agent("a")], model=Model()))) as url, talking(url) as talk:
        events = []
        async for event in talk.stream("Where is it?"):
            events.append(event)
            if event.HasField("artifact_update"):
                is_read.set()
    kinds = ["task", "status_update", *["artifact_update"] * 3, "status_update"]
    assert [event.WhichOneof("payload") for event in events] == kinds
    pieces = [(each.artifact_update.artifact.parts[0].text, each.artifact_update.append) for each in events[2:5]]
    assert pieces == [("It has ", False), ("shipped.", True), ("It has shipped.", False)]
    assert events[4].artifact_update.last_chunk


async def test_the_same_message_again_is_the_same_task():
    billing = Billing()
    async with billing.served() as url, talking(url) as talk:
        tasks = await asyncio.gather(*(talk.send("refund 5", message_id="m") for _ in range(3)))
        other = await talk.send("refund 6", message_id="m")
    assert (len({task.id for task in (*tasks, other)}), billing.refunds) == (2, [5, 6])


async def test_tasks_that_work_wait_or_ask_can_be_cancelled_once():
    billing = Billing(clerk, approval=True)
    async with billing.served() as url, talking(url, streaming=False) as talk:
        working = await talk.send("wait", now=True)
        await billing.began.wait()
        with pytest.raises(errors.UnsupportedOperationError):
            await talk.send("Hurry.", task_id=working.id)
        for task in (working, await talk.send("refund 5"), await talk.send("Help.")):
            assert (await talk.cancel(task.id)).status.state == TaskState.TASK_STATE_CANCELED
            assert (await talk.get(task.id)).status.state == TaskState.TASK_STATE_CANCELED
            with pytest.raises(errors.TaskNotCancelableError):
                await talk.cancel(task.id)
            with pytest.raises(errors.UnsupportedOperationError):
                await talk.send("More.", task_id=task.id)


async def test_a_caller_reaches_and_lists_only_their_own_tasks():
    async with (
        Billing(clerk).served(authenticate=CALLERS) as url,
        talking(url, "ada") as ada,
        talking(url, "bob") as bob,
    ):
        ids = [
            (await ada.send(text, context_id=context)).id for text, context in [("a", "x"), ("Help.", "x"), ("c", "y")]
        ]
        for attempt in (
            bob.get(ids[1]),
            bob.cancel(ids[1]),
            bob.send("Hi.", task_id=ids[1]),
            anext(bob.subscribe(ids[1])),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert (await bob.listed()).total_size == 0
        first = await ada.listed(page_size=2)
        second = await ada.listed(page_size=2, page_token=first.next_page_token, include_artifacts=True)
        assert [task.id for task in (*first.tasks, *second.tasks)] == ids[::-1]
        assert (first.total_size, second.next_page_token, len(first.tasks[0].artifacts)) == (3, "", 0)
        assert answer(second.tasks[0]) == "Nothing to do."
        assert [task.id for task in (await ada.listed(context_id="y")).tasks] == ids[2:]
        assert [task.id for task in (await ada.listed(status=TaskState.TASK_STATE_INPUT_REQUIRED)).tasks] == ids[1:2]
        assert (await ada.listed(status_timestamp_after=first.tasks[0].status.timestamp)).total_size == 1
        assert [len((await ada.get(ids[0], history_length=n)).history) for n in (0, 1, 9)] == [0, 1, 2]


async def test_files_go_in_output_comes_out_and_a_failure_shows_no_exception():
    async with Billing(clerk).served() as url, talking(url) as talk:
        counted = await talk.send("Count.", Part(raw=b"abc", media_type="text/csv"))
        failed = await talk.send("Fail.")
    assert get_data_parts(counted.artifacts[0].parts) == [{"boxes": [3]}]
    assert (failed.status.state, failed.metadata["status"]) == (TaskState.TASK_STATE_FAILED, "failed")
    assert "orders_v2" not in str(failed)


def message(**fields):
    return {"message": {"role": "ROLE_USER", "messageId": "m", "parts": [{"text": "Hi."}], **fields}}


def letter(**assignment):
    given = {"name": "b", "messages": [{"text": "refund 5"}], "terms": {"grant": {}}, **assignment}
    return message(metadata={EXTENSION: json.dumps({"assignment": given})})


async def test_each_bad_request_gets_the_protocols_error():
    billing = Billing()
    async with billing.served() as url, http() as client:

        async def rpc(method, params, **headers):
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return (await client.post(url, json=body, headers=headers)).json()

        ended = (await rpc("SendMessage", message()))["result"]["task"]["id"]
        bad_rule = {"grant": {}, "rules": [{"constraint": {"text": "x", "max": 1}}]}
        cases = [
            ("SendMessage", {}, -32602),
            ("SendMessage", message(parts=[]), -32602),
            ("SendMessage", message(parts=[{"text": " "}]), -32602),
            ("SendMessage", message(role="ROLE_AGENT"), -32602),
            ("SendMessage", message(contextId="x" * 500), -32602),
            ("SendMessage", message(taskId=ended, contextId="another"), -32602),
            ("SendMessage", message(taskId="nowhere\0"), -32001),
            ("SendMessage", message(parts=[{"raw": "AA==", "mediaType": "audio/wav"}]), -32005),
            ("SendMessage", message(parts=[{"url": f"{url}/file"}]), -32005),
            ("SendMessage", message(metadata={EXTENSION: "{"}), -32602),
            ("SendMessage", letter(messages=[]), -32602),
            ("SendMessage", letter(terms={"grant": {"calls": -1}}), -32602),
            ("SendMessage", letter(terms=bad_rule), -32602),
            ("SendStreamingMessage", message(taskId=ended), -32004),
            ("GetTask", {"id": "x" * 500}, -32001),
            ("GetTask", {"id": ended, "historyLength": -1}, -32602),
            ("ListTasks", {"pageSize": 101}, -32602),
            ("ListTasks", {"pageToken": "forged"}, -32602),
            ("SubscribeToTask", {"id": ended}, -32004),
            ("CreateTaskPushNotificationConfig", {"taskId": ended, "url": url}, -32003),
            ("ListTaskPushNotificationConfigs", {"taskId": ended}, -32003),
            ("GetExtendedAgentCard", {}, -32004),
            ("Levitate", {}, -32601),
        ]
        assert [(await rpc(method, params))["error"]["code"] for method, params, _ in cases] == [c[2] for c in cases]
        assert (await rpc("GetTask", {"id": ended}, **{"A2A-Version": "9.0"}))["error"]["code"] == -32009
        assert "browser" in (await rpc("SendMessage", letter(), origin=url))["error"]["message"]
        assert billing.refunds == []
        report = (await rpc("SendMessage", letter()))["result"]["task"]["status"]["message"]["metadata"][EXTENSION]
    assert json.loads(report)["report"]["answer"] == "ok"


async def test_a_full_server_says_to_try_again_and_is_charged_for_nothing():
    async with Billing().served(limits=Limits(runs=0)) as url:
        result = await front(url).run("refund 5")
    assert (result.status, result.usage.tokens) == ("failed", 0) and "HTTP 429" in result.gaps[0]


async def test_the_card_is_public_its_tools_are_not_and_a_mounted_app_names_its_own_address():
    billing = Billing()
    outer = Starlette(routes=[Mount("/teams/billing", serve.app(billing.team, token="t", peer=True))])
    async with served(outer) as root, http() as stranger, http("t") as peer:
        url = f"{root}/teams/billing"
        public = await stranger.get(url + CARD)
        again = await stranger.get(url + CARD, headers={"if-none-match": public.headers["etag"]})
        assert "send_email" in (await peer.get(url + CARD)).text and "send_email" not in public.text
        assert (await stranger.post(f"{url}/", json={})).status_code == 401
        async with talking(url, "t") as talk:
            assert answer(await talk.send("refund 5")) == "ok"
    assert public.json()["supportedInterfaces"][0]["url"] == f"{url}/" and public.json()["securitySchemes"]
    assert again.status_code == 304 and "max-age" in public.headers["cache-control"]
