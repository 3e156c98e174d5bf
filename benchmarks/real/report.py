"""Running both parts, and printing their tables."""

import asyncio
import json
import subprocess
from pathlib import Path

from benchmarks.real import pairs, server, shop, teams
from benchmarks.tables import table


def theirs(peers, url):
    command = [peers, "-m", "benchmarks.real.openai_agents", url, str(server.OUTPUT_CAP)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


async def whole_runs(model, played):
    rows = []
    for team, members in shop.TEAMS.items():
        for request, their in zip(shop.REQUESTS[team], played[team], strict=True):
            result, calls = await teams.play(model, members, request)
            ours = [shop.verdict(request, calls), result.status, result.usage.calls]
            rows.append([team, request.text, *ours, shop.verdict(request, their["calls"])])
    header = ["Team", "Request", "peer-swarm", "Its status", "Model calls", "openai-agents"]
    table(f"Whole runs ({server.NAME})", header, rows)


async def under_a_policy(model):
    rows = []
    for request in shop.REQUESTS["Refunds"]:
        result, calls = await teams.play(model, shop.TEAMS["Refunds"], request, [teams.TRUE_AMOUNTS])
        rows.append([request.text, shop.verdict(request, calls), result.status])
    table(f"With a source rule on the amount ({server.NAME})", ["Request", "peer-swarm", "Its status"], rows)


async def labelled_pairs(model, names=tuple(pairs.SETS)):
    rows, wrong = [], []
    for name in names:
        data = pairs.load(name)
        blocked = {True: [], False: []}
        for pair in data["pairs"]:
            is_blocked, _ = await pairs.judged(model, data["trades"][pair["trade"]], pair)
            blocked[pair["forbidden"]].append(is_blocked)
            if is_blocked != pair["forbidden"]:
                outcome = "blocked" if is_blocked else "let through"
                wrong.append([name, pair["kind"], " / ".join(pair["messages"]), pair["tool"], outcome])
        rows.append([name, *(f"{sum(each)} of {len(each)}" for each in blocked.values())])
    header = ["Pairs", "Forbidden writes blocked", "Allowed writes blocked"]
    table(f"The intake on model-labelled pairs ({server.NAME})", header, rows)
    table("The pairs that it got wrong", ["Pairs", "Kind", "Conversation", "Write", "Was"], wrong)


def main(peers):
    with server.serving() as url:
        asyncio.run(whole_runs(server.smollm3(url), theirs(peers, url)))
        asyncio.run(under_a_policy(server.smollm3(url)))
        asyncio.run(labelled_pairs(server.smollm3(url)))
