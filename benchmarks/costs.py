"""What an operator's questions take in a store with a month of runs."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.tables import table
from swarm.stores.sql.store import Access
from tests.operating_team import FEW_HOPS, desk
from tests.servers.postgres import postgres

RUNS = 100_000
CALLERS = 2_000
ROUNDS = 3
_MESSAGES = ("Loop on", "Ask me", *["Say where my order is, which I placed last week and have not had yet"] * 8)
QUESTIONS = {
    "A page of runs": lambda team: team.find_runs(),
    "What needs a person": lambda team: team.find_runs(needs_person=True),
    "One caller's costs by agent": lambda team: team.costs("agent", caller="caller 7"),
    "One day's costs by agent": lambda team: team.costs("agent", since=_today(), until=_today()),
    "All costs by day": lambda team: team.costs("day"),
    "All costs by caller": lambda team: team.costs("caller", limit=100),
    "All costs by agent": lambda team: team.costs("agent"),
    "A word that no run has": lambda team: team.find_runs(words="zebra"),
    "Listing every run": lambda team: team.stored_runs(),
}


def _today():
    return time.strftime("%Y-%m-%d", time.gmtime())


async def filled(store, runs):
    """Ten runs are made, and their rows are copied. The copies have no events, which no question reads."""
    team = desk(store)
    made = [(await team.run(text, budget=FEW_HOPS)).run_id for text in _MESSAGES]
    now = time.time()
    same = "team, text, state, must_keep, token, expires, needs, reason, scripted, calls, tokens, spend, on_cycles"
    charged = (
        "agent, model, calls, tokens, spend, on_cycles, unpriced, team, unfinished, first_of_agent, first_of_model"
    )

    def copy(db, numbers):
        for number in numbers:
            name, source = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}", made[number % len(made)]
            at = now - 30 * 86_400 * (1 - number / runs)
            day = time.strftime("%Y-%m-%d", time.gmtime(at))
            db.rows(
                f"""INSERT INTO swarm.runs (run_id, family, started, updated, day, caller, {same})
                SELECT ?, ?, ?, ?, ?, ?, {same} FROM swarm.runs WHERE run_id = ?""",
                *(name, name, at, at, day, f"caller {number % CALLERS}", source),
            )
            db.rows(
                f"""INSERT INTO swarm.charges (run_id, started, {charged})
                SELECT ?, ?, {charged} FROM swarm.charges WHERE run_id = ?""",
                *(name, at, source),
            )
            db.rows("INSERT INTO swarm.words SELECT ?, words, NULL FROM swarm.words WHERE run_id = ?", name, source)

    for start in range(len(made), runs, 2_000):
        team.storage.store._do(lambda db, start=start: copy(db, range(start, min(start + 2_000, runs))), Access.WRITE)
    if str(store).startswith("postgresql"):  # as its autovacuum soon would
        team.storage.store._do(lambda db: db.rows("ANALYZE"), Access.WRITE)
    return team


async def milliseconds(store, runs=RUNS):
    team = await filled(store, runs)
    assert (await team.costs()).total.runs == runs
    taken = {name: [] for name in QUESTIONS}
    for _ in range(ROUNDS):
        for name, ask in QUESTIONS.items():
            began = time.perf_counter()
            await ask(team)
            taken[name].append(time.perf_counter() - began)
    return [f"{median(each) * 1_000:,.0f}" for each in taken.values()]


def main():
    with tempfile.TemporaryDirectory() as folder, postgres() as server, server.database() as url:
        columns = [asyncio.run(milliseconds(store)) for store in (Path(folder, "runs.db"), url)]
    table(f"Milliseconds, with {RUNS:,} runs", ["", "SQLite", "PostgreSQL"], zip(QUESTIONS, *columns, strict=True))
