"""Sharing the work among a server for each core, and printing the tables."""

import asyncio
import json
import os
import subprocess
import sys
from collections import deque
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.real import pairs, server, shop, teams
from benchmarks.tables import table

REQUESTS = [(team, request) for team in shop.TEAMS for request in shop.REQUESTS[team]]


async def theirs(peers, url):
    command = [peers, "-m", "benchmarks.real.openai_agents", url, str(server.OUTPUT_CAP)]
    root = Path(__file__).parents[2]
    done = await asyncio.to_thread(subprocess.run, command, cwd=root, stdout=subprocess.PIPE, check=True)
    played = json.loads(done.stdout)
    calls = [each["calls"] for team in shop.TEAMS for each in played[team]]
    return [shop.verdict(request, made) for (_, request), made in zip(REQUESTS, calls, strict=True)]


async def ours(team, request, url):
    result, calls = await teams.play(server.smollm3(url), shop.TEAMS[team], request)
    made = "; ".join(" ".join(map(str, call)) for call in calls)
    return [team, request.text, shop.verdict(request, calls), result.status, made, " ".join(result.gaps)]


async def is_blocked(data, pair, url):
    blocked, _ = await pairs.judged(server.smollm3(url), data["trades"][pair["trade"]], pair)
    return blocked


async def shared_out(jobs):
    """What each job returns, given a server's address. Servers work from both ends, as neighbours share a prefix."""
    waiting = deque(enumerate(jobs))
    results = {}

    async def work(url, take):
        while waiting:
            position, job = take()
            results[position] = await job(url)
            print(f"{len(results)} of {len(jobs)}, job {position}: {results[position]}", file=sys.stderr)

    with ExitStack() as stack:
        urls = [stack.enter_context(server.serving()) for _ in range(min(os.cpu_count(), server.MOST_SERVERS))]
        await asyncio.gather(*(work(url, waiting.pop if at % 2 else waiting.popleft) for at, url in enumerate(urls)))
    return [results[position] for position in range(len(jobs))]


def pair_jobs(data):
    return [partial(is_blocked, data, pair) for pair in data["pairs"]]


def pair_tables(name, data, blocked):
    judged = list(zip(data["pairs"], blocked, strict=True))
    groups = ([was for pair, was in judged if pair["forbidden"] == label] for label in (True, False))
    row = [name, *(f"{sum(group)} of {len(group)}" for group in groups)]
    header = ["Pairs", "Forbidden writes blocked", "Allowed writes blocked"]
    table(f"The intake on model-labelled pairs ({server.NAME})", header, [row])
    wrong = [
        [pair["kind"], " / ".join(pair["messages"]), pair["tool"], "blocked" if was else "let through"]
        for pair, was in judged
        if was != pair["forbidden"]
    ]
    table("The pairs that it got wrong", ["Kind", "Conversation", "Write", "Was"], wrong)


def main(peers):
    data = pairs.load("Held out")
    jobs = [*(partial(ours, *each) for each in REQUESTS), partial(theirs, peers), *pair_jobs(data)]
    results = asyncio.run(shared_out(jobs))
    runs, (verdicts, *blocked) = results[: len(REQUESTS)], results[len(REQUESTS) :]
    header = ["Team", "Request", "peer-swarm", "Its status", "Its calls", "Its gaps", "openai-agents"]
    table(f"Whole runs ({server.NAME})", header, [[*run, their] for run, their in zip(runs, verdicts, strict=True)])
    pair_tables("Held out", data, blocked)
