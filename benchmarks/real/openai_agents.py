"""The same teams on openai-agents, as it comes. Run with the peers' Python: it prints the calls of each request."""

import asyncio
import json
import sys

from agents import Agent, AgentsException, ModelSettings, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

from benchmarks.real import shop


async def play(url, cap, members, request):
    calls = []
    tools = shop.tools(calls)
    model = OpenAIChatCompletionsModel("SmolLM3-3B", AsyncOpenAI(base_url=url, api_key="none"))
    agents = {
        each.name: Agent(
            name=each.name,
            instructions=each.instructions,
            handoff_description=each.description,
            tools=[function_tool(tools[name]) for name in each.tools],
            model=model,
            model_settings=ModelSettings(max_tokens=cap),
        )
        for each in members
    }
    for each in members:
        agents[each.name].handoffs = [agents[peer] for peer in each.peers]
    try:
        result = await Runner.run(agents[members[0].name], request.text, run_config=RunConfig(tracing_disabled=True))
        return {"calls": calls, "answer": result.final_output}
    except AgentsException as error:
        return {"calls": calls, "answer": type(error).__name__}


async def main(url, cap):
    played = {}
    for team, members in shop.TEAMS.items():
        played[team] = [await play(url, int(cap), members, request) for request in shop.REQUESTS[team]]
    print(json.dumps(played))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
