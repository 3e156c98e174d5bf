"""What a store costs: a late turn against an early one, and a hop with an allowance against one without."""

import asyncio
import os
import sqlite3
import tempfile
import time
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import median

import psycopg

from benchmarks.rounds import ratio
from benchmarks.tables import table
from swarm import Agent, Allowance, Attachment, Budget, Price, Reply, Swarm, Usage, call, tool, transfer
from swarm.testing import FunctionModel
from tests.servers.postgres import postgres

TURNS = 500
EARLY = 50
WINDOW = 20  # turns on each side, since a request is rendered afresh about that often
ROUNDS = 41
HOPS = 50


def playing(move):
    async def reply(request):
        step = move(request)
        return Reply(step, usage=Usage(400, 50)) if isinstance(step, str) else Reply(calls=[step], usage=Usage(400, 50))

    return FunctionModel(reply, Price(1, 4))


@tool
async def look_up(order: int):
    return {"order": order, "notes": Random(order).randbytes(250).hex()}


def support(store, *, transfers):
    """Each turn looks an order up and answers, after a transfer or with none."""
    orders = iter(range(10**6))
    steps = cycle(["transfer", "look", "answer"] if transfers else ["look", "answer"])

    def move(request):
        step = next(steps)
        if step == "transfer":
            return transfer("b" if request.agent == "a" else "a")
        return call("look_up", order=next(orders)) if step == "look" else "It has shipped, and arrives on Friday."

    agents = [Agent("a", tools=[look_up]), Agent("b", tools=[look_up])]
    return Swarm(agents, "mesh", model=playing(move), store=store)


def stored_bytes(team):
    """Of events, handovers and files, without the database's own overhead."""
    parts = (("event", "events"), ("handover", "handovers"), ("data", "files"))
    sums = " + ".join(f"(SELECT coalesce(sum(length({column})), 0) FROM swarm.{name})" for column, name in parts)
    if str(team.store).startswith("postgresql"):
        with psycopg.connect(team.store) as db:
            return db.execute(f"SELECT {sums}").fetchone()[0]
    return sqlite3.connect(team.store).execute(f"SELECT {sums.replace('swarm.', '')}").fetchone()[0]


async def growth(store, transfers):
    """Two conversations take turns, so that whatever slows the machine slows both."""
    team = support(store, transfers=transfers)
    names = {f"early {transfers}": EARLY, f"late {transfers}": TURNS}
    for name, turn in names.items():
        for _ in range(turn - WINDOW):
            await team.run("Where is my order?", conversation=name)
    seconds = dict.fromkeys(names, 0.0)
    sizes = dict.fromkeys(names, 0)
    for _ in range(2 * WINDOW):
        for name in names:
            before = stored_bytes(team)
            began = time.process_time()
            assert (await team.run("Where is my order?", conversation=name)).status == "completed"
            seconds[name] += time.process_time() - began
            sizes[name] += stored_bytes(team) - before
    early, late = (each / (2 * WINDOW) for each in seconds.values())
    small, large = (each / (2 * WINDOW) for each in sizes.values())
    return [f"{early * 1000:.1f} ms", f"{late / early:.2f}", f"{small / 1000:.1f} KB", f"{large / small:.2f}"]


async def photo(store):
    team = support(store, transfers=False)
    before = stored_bytes(team)
    await team.run(
        "Look.", conversation="photo", attachments=[Attachment(os.urandom(2_000_000), "image/png", tokens=900)]
    )
    for _ in range(49):
        await team.run("Where is my order?", conversation="photo")
    return f"{(stored_bytes(team) - before) / 1e6:.1f} MB"


async def hops(store):
    model = playing(lambda request: transfer("b" if request.agent == "a" else "a"))
    team = Swarm([Agent("a"), Agent("b")], "mesh", model=model, store=store)
    budget = Budget(hops=HOPS, calls=None, repeats=None, spend=100)
    kinds = {"without": [], "with": [Allowance("tenant", spend=1_000_000, per="day")]}
    times = {kind: [] for kind in kinds}
    for _ in range(ROUNDS):
        for kind, allowances in kinds.items():
            began = time.perf_counter()
            assert (await team.run("go", budget=budget, allowances=allowances)).stopped_by == "hops"
            times[kind].append((time.perf_counter() - began) / HOPS * 1e6)
    return [*(f"{median(each):,.0f} µs" for each in times.values()), ratio(times["with"], times["without"], "{:.2f}")]


def main():
    with tempfile.TemporaryDirectory() as folder, postgres() as server, server.database() as url:
        stores = {"SQLite": str(Path(folder) / "runs.db"), "PostgreSQL": url}
        rows = [[name, *asyncio.run(hops(store))] for name, store in stores.items()]
        header = ["Store", "Without", "With an allowance", "Ratio, with quartiles"]
        table("Time for a stored hop (scripted model)", header, rows)
        kinds = {"One agent": False, "A transfer in each turn": True}
        rows = [
            [name, kind, *asyncio.run(growth(store, on))]
            for name, store in stores.items()
            for kind, on in kinds.items()
        ]
        header = ["Store", "Conversation", f"CPU, turn {EARLY}", f"Turn {TURNS}, times that"]
        table("A late turn (scripted model)", [*header, f"Stored, turn {EARLY}", f"Turn {TURNS}, times that"], rows)
        table(
            "50 turns after a 2 MB photo",
            ["Store", "Stored"],
            [[name, asyncio.run(photo(each))] for name, each in stores.items()],
        )
