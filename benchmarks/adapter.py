"""A hop through the OpenAI adapter, against the SDK alone sending the same requests to the same loopback server."""

import asyncio
import json
import time
from statistics import median

from openai import AsyncOpenAI

from benchmarks.contestants.peer_swarm import ring_team
from benchmarks.contestants.workload import NEXT
from benchmarks.tables import table
from swarm import Budget
from tests.servers.provider import Turn, provider

HOPS, RUNS, ROUNDS = 8, 20, 7


def hand_on(body):
    holder = next(name for name in NEXT if f"You are {name}" in str(body))
    return Turn(calls=[("call", "transfer", json.dumps({"to": NEXT[holder]}))])


async def cpu(job):
    """Microseconds for each call, on this thread: the server's work is on others."""
    start = time.thread_time()
    for _ in range(RUNS):
        await job()
    return (time.thread_time() - start) / (RUNS * (HOPS + 1)) * 1e6


async def measure(server, api):
    team, client = ring_team(server.model(api)), AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none")
    create = client.responses.create if api == "responses" else client.chat.completions.create
    path = "/responses" if api == "responses" else "/chat/completions"

    async def ours():
        assert (await team.run("go", budget=Budget(hops=HOPS))).usage.calls == HOPS + 1

    await ours()
    bodies = server.bodies[-HOPS - 1 :]

    async def typed():
        for body in bodies:
            await create(**body)

    async def untyped():
        for body in bodies:
            await client.post(path, body=body, cast_to=object)

    async with client:
        rounds = [[await cpu(job) for job in (ours, typed, untyped)] for _ in range(ROUNDS)]
    ratios = (median(each[0] / each[other] for each in rounds) for other in (1, 2))
    return [api, f"{median(each[0] for each in rounds):,.0f} µs", *(f"{ratio:.2f}" for ratio in ratios)]


def main():
    with provider() as server:
        server.script = hand_on
        rows = [asyncio.run(measure(server, api)) for api in ("responses", "chat")]
    header = ["API", "CPU per hop", "Against the SDK's `create`", "Against its untyped `post`"]
    table("The OpenAI adapter on loopback (scripted model)", header, rows)
