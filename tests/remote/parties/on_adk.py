"""Google's ADK as a peer (`serve PORT`) and as a caller (`call URL MESSAGE...`). It has an environment of its own."""

import asyncio
import json
import sys

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


class Counting(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        turns = sum(content.role == "user" for content in llm_request.contents)
        parts = [types.Part(text="I could stall.", thought=True), types.Part(text=f"Turn {turns}.")]
        parts.append(types.Part(inline_data=types.Blob(data=b"\x89PNG", mime_type="image/png")))
        yield LlmResponse(content=types.Content(role="model", parts=parts))


async def call(url, *messages):
    runner = InMemoryRunner(RemoteA2aAgent("shop", agent_card=f"{url}/.well-known/agent-card.json"))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
    for text in messages:
        message = types.Content(role="user", parts=[types.Part(text=text)])
        async for _ in runner.run_async(user_id="u", session_id=session.id, new_message=message):
            pass
    kept = await runner.session_service.get_session(app_name=runner.app_name, user_id="u", session_id=session.id)
    said = [event.content.parts for event in kept.events if event.author == "shop" and event.content]
    print(json.dumps([part.text for parts in said for part in parts if not part.thought]))


if sys.argv[1] == "serve":
    port = int(sys.argv[2])
    uvicorn.run(to_a2a(LlmAgent(name="peer", model=Counting(model="counting")), port=port), port=port)
else:
    asyncio.run(call(*sys.argv[2:]))
