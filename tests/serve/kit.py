"""A shop's team, a server for it on loopback, and a front end."""

import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager

import httpx
import uvicorn

from swarm import Agent, Context, ModelError, Swarm, call, tool, transfer
from swarm.testing import estimated

A2A = {"A2A-Version": "1.0", "Content-Type": "application/json"}


class Shop:
    """A scripted model that streams, with the team that it plays. Each message's first word says what it does."""

    scripted = True

    def __init__(self, **settings):
        self.refunds = []
        self.is_halfway = asyncio.Event()
        self.go_on = asyncio.Event()
        self._has_failed = False

        @tool(effect="refund", approval=True)
        async def refund(amount: int, ctx: Context) -> str:
            self.refunds.append(amount)
            ctx.progress("Calling the bank")
            return "paid from account 7731"

        @tool
        async def find(order: str) -> dict:
            if order == "broken":
                raise RuntimeError("no table orders_v2")
            return {"status": "shipped", "margin": 0.41}

        self.team = Swarm(
            [Agent("triage", run=lambda ctx: transfer("desk", "a secret reason")), Agent("desk", tools=[refund, find])],
            {"triage": ["desk"]},
            name="shop",
            model=self,
            **settings,
        )

    async def complete(self, request):
        return await self.stream(request, lambda text: asyncio.sleep(0))

    async def stream(self, request, on_text):
        verb, argument = re.findall(r"(Refund|Find|Slow|Stumble|Fail|Say) ([\w-]+)", request.text)[-1]
        last = request.messages[-1]
        if verb == "Fail":
            raise RuntimeError("the provider's secret complaint")
        if verb == "Refund" and last.role != "tool":
            return estimated(request, call("refund", amount=int(argument)))
        if verb == "Find" and last.role != "tool":
            return estimated(request, call("find", order=argument))
        if verb == "Stumble" and not self._has_failed:
            self._has_failed = True
            await on_text("A false start")
            raise ModelError("cut off", retry_after=0)
        words = ["Done ", "with ", f"{argument}."]
        for word in words:
            await on_text(word)
            if verb == "Slow":
                self.is_halfway.set()
                await self.go_on.wait()
        return estimated(request, "".join(words))


@asynccontextmanager
async def serving(app, lifespan="on"):
    """Runs an app on uvicorn in this event loop, and yields its address."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listening:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan=lifespan, timeout_graceful_shutdown=1))
        task = asyncio.create_task(server._serve([listening]))  # `serve` would take over pytest's signals
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


def body(text=None, thread="t", id="m1", **more):
    messages = [] if text is None else [{"id": id, "role": "user", "content": text}]
    return {"threadId": thread, "runId": "r", "messages": messages, **more}


def answer(events, payload=None):
    """The `resume` for the interrupts that a response ended with. Without a payload, they are left unanswered."""
    status = "cancelled" if payload is None else "resolved"
    return [{"interruptId": each["id"], "status": status, "payload": payload} for each in interrupts(events)]


def interrupts(events):
    return events[-1].get("outcome", {}).get("interrupts", [])


def of(events, kind):
    return [event for event in events if event["type"] == kind]


def said(events):
    return "".join(event["delta"] for event in of(events, "TEXT_MESSAGE_CONTENT"))


class Page:
    """A front end."""

    def __init__(self, url, token=None):
        self.url = url
        self.headers = {"authorization": f"Bearer {token}"} if token else {}

    def client(self):
        return httpx.AsyncClient(base_url=self.url, headers=self.headers, timeout=120, verify=False, trust_env=False)

    async def post(self, path, json):
        async with self.client() as client:
            return await client.post(path, json=json)

    async def get(self, path, **params):
        async with self.client() as client:
            return await client.get(path, params=params)

    async def events(self, *arguments, **more):
        async with self.client() as client, client.stream("POST", "/ag-ui", json=body(*arguments, **more)) as response:
            assert response.status_code == 200, await response.aread()
            async for line in response.aiter_lines():
                if line.startswith("data: "):
                    yield json.loads(line[6:])

    async def rpc(self, method, params):
        """The replies to an A2A request, as they come."""
        sent = {"json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}}
        async with self.client() as client, client.stream("POST", "/", headers=A2A, **sent) as response:
            async for line in response.aiter_lines():
                if line.startswith(("data: ", "{")):
                    yield json.loads(line.removeprefix("data: "))

    async def ask(self, method, params):
        return [reply async for reply in self.rpc(method, params)]

    async def send(self, *arguments, **more):
        return [event async for event in self.events(*arguments, **more)]

    async def refused(self, *arguments, **more):
        response = await self.post("/ag-ui", body(*arguments, **more))
        return response.status_code, response.json()["error"]["code"]


def a2a_message(text, **fields):
    return {"message": {"role": "ROLE_USER", "messageId": text, "parts": [{"text": text}], **fields}}


async def up_to(stream, kind):
    """The events of an open stream, as far as the next of this kind."""
    events = []
    async for event in stream:
        events.append(event)
        if event["type"] == kind:
            return events
    raise AssertionError(f"no {kind} in {events}")
