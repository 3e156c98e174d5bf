"""Servers on loopback that stand in for peers which misbehave, and one plain agent on the official SDK."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from swarm.core.remote_wire import EXTENSION
from tests.kit import until

CARD = "/.well-known/agent-card.json"
REFUNDS = [
    {"name": "refund", "effect": "refund", "arguments": ["amount"]},
    {"name": "send_email", "effect": "email", "arguments": ["body"]},
]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield

    async def main_loop(self):
        """uvicorn's own looks for the end ten times a second, which adds up over many tests."""
        await until(lambda: self.should_exit, seconds=None)


def reserved(port=0):
    """A socket whose address is known before its app is made."""
    listening = socket.create_server(("127.0.0.1", port))
    return listening, f"http://127.0.0.1:{listening.getsockname()[1]}"


@asynccontextmanager
async def served(app, place=None):
    """Run an ASGI app on this event loop, and give its address."""
    listening, url = place or reserved()
    server = _Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=0))
    with listening:
        task = asyncio.create_task(server.serve([listening]))
        await until(lambda: server.started)
        try:
            yield url
        finally:
            if hasattr(app, "close"):
                await app.close()
            server.should_exit = True
            await task


class Stub:
    """Its card declares the extension. `answer(letter)` gives a report, the text of a parcel, or a response."""

    def __init__(self, answer, tools=REFUNDS, endpoint="https://elsewhere.invalid/"):
        self.answer = answer
        self.letters = []
        self.requests = []
        self.cancelled = []
        self.card = {
            "name": "stub",
            "supportedInterfaces": [{"url": endpoint, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "capabilities": {"extensions": [{"uri": EXTENSION, "params": {"tools": tools, "complete": True}}]},
        }
        self._app = Starlette(routes=[Route(CARD, self._card), Route("/{path:path}", self._rpc, methods=["POST"])])

    async def __call__(self, scope, receive, send):
        await self._app(scope, receive, send)

    async def _card(self, request):
        self.requests.append(request)
        return self.card if isinstance(self.card, Response) else JSONResponse(self.card)

    async def _rpc(self, request):
        self.requests.append(request)
        body = await request.json()
        if body["method"] == "CancelTask":
            self.cancelled.append(body["params"]["id"])
            return JSONResponse({"jsonrpc": "2.0", "id": body["id"], "result": {"id": body["params"]["id"]}})
        self.letters.append(json.loads(body["params"]["message"]["metadata"][EXTENSION]))
        answer = self.answer(self.letters[-1])
        if asyncio.iscoroutine(answer):
            answer = await answer
        if isinstance(answer, Response):
            return answer
        text = answer if isinstance(answer, str) else json.dumps({"report": {"status": "completed", **answer}})
        return stream({"state": "TASK_STATE_COMPLETED", "message": {"metadata": {EXTENSION: text}}})


def stream(*statuses):
    lines = [json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"task": {"status": each}}}) for each in statuses]
    return StreamingResponse(iter([f"data: {line}\n\n" for line in lines]), media_type="text/event-stream")


def write(tool, key="k1", state="confirmed", **arguments):
    effect = next(each["effect"] for each in REFUNDS if each["name"] == tool)
    named = {"key": key, "identity": f"{tool} {arguments}", "tool": tool, "effect": effect}
    return named | {"state": state, "arguments": arguments, "values": arguments}


class Plain(AgentExecutor):
    """An agent that knows nothing of peer-swarm. `play(text, task)` answers through the SDK's `TaskUpdater`."""

    def __init__(self, play):
        self.play = play
        self.heard = []
        self.cancelled = []

    async def execute(self, context, queue):
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        self.heard.append(context)
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        await self.play(context.message.parts[0].text, task)

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    @asynccontextmanager
    async def served(self):
        place = reserved()
        card = AgentCard(
            name="plain",
            description="A plain agent",
            version="1",
            supported_interfaces=[
                AgentInterface(url=f"{place[1]}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
            ],
            capabilities=AgentCapabilities(),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="help", name="Help", description="Helps", tags=["help"])],
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
        async with served(app, place) as url:
            yield url
