"""A team served from FastAPI, with its text streamed as server-sent events. It needs fastapi and uvicorn.

python examples/web.py 8000
curl -N localhost:8000/chat -H 'content-type: application/json' -d '{"text": "Where is order 1043?"}'
"""

import asyncio
import re
import sys
from collections.abc import AsyncIterable, Awaitable, Callable

import uvicorn
from fastapi import FastAPI
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from swarm import Agent, Budget, Reply, Request, Swarm, transfer
from swarm.events import TextDelta, Transferred
from swarm.testing import estimated


class Typist:
    """A scripted model that streams. For a real one, give the team model="openai:gpt-5.4"."""

    scripted = True

    async def complete(self, request: Request) -> Reply:
        return estimated(request, transfer("orders") if request.agent == "triage" else "It has shipped.")

    async def stream(self, request: Request, on_text: Callable[[str], Awaitable[None]]) -> Reply:
        reply = await self.complete(request)
        for word in re.findall(r"\S+\s*", reply.text):
            await asyncio.sleep(0.1)
            await on_text(word)
        return reply


team = Swarm(
    [Agent("triage", "Find out what the customer needs."), Agent("orders", "Answer questions about orders.")],
    routes={"triage": ["orders"]},
    model=Typist(),
)
app = FastAPI()


class Chat(BaseModel):
    text: str = Field(max_length=10_000, pattern=r"\S")


@app.post("/chat", response_class=EventSourceResponse)
async def chat(message: Chat) -> AsyncIterable[ServerSentEvent]:
    """Send only what a customer may see: other events hold tool results. If they hang up, the run is cancelled."""
    async with team.stream(message.text, budget=Budget(hops=6, tokens=50_000)) as run:
        async for event in run:
            if isinstance(event, TextDelta):
                yield ServerSentEvent(event="text", data={"agent": event.agent, "text": event.text})
            elif isinstance(event, Transferred):
                yield ServerSentEvent(event="transfer", data={"from": event.sender, "to": event.to})
    yield ServerSentEvent(event="result", data={"status": run.result.status, "answer": run.result.answer})


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
