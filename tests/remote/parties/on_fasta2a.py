"""pydantic-ai's server as a peer (`serve PORT`). It runs in an environment of its own."""

import sys

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaThinkingPart, FunctionModel


async def counting(messages, info):
    yield {0: DeltaThinkingPart(content="I could stall.")}
    yield f"Turn {sum(each.kind == 'request' for each in messages)}."


uvicorn.run(agent_to_a2a(Agent(FunctionModel(stream_function=counting))), port=int(sys.argv[2]))
