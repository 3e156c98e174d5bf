"""A conversation takes room in proportion to what was said in it."""

import os
import sqlite3
from contextlib import closing
from random import Random

import pytest

from swarm import Agent, Attachment, Constraint, Context, Swarm, Trace, call, tool, transfer
from swarm.stores.sqlite import SqliteStore
from tests.kit import playing, swarm


@tool(effect="money")
async def pay(amount: int, ctx: Context):
    ctx.state.setdefault("paid", []).append(amount)
    return Random(amount).randbytes(100).hex()


def talker(store, **settings):
    moves = iter(move for turn in range(10_000) for move in (transfer("b"), call("pay", amount=turn), "Paid."))
    agents = [Agent("a"), Agent("b", tools=[pay])]
    return Swarm(agents, "mesh", model=playing(lambda request: next(moves)), restart=True, store=store, **settings)


def size(file):
    with closing(sqlite3.connect(file)) as db:
        parts = (("event", "events"), ("handover", "handovers"), ("data", "files"))
        return sum(db.execute(f"SELECT total(length({column})) FROM {table}").fetchone()[0] for column, table in parts)


@pytest.mark.parametrize(
    ("joined_by", "carry"), [("conversation", "contract"), ("after", "contract"), ("after", "transcript")]
)
def test_late_turns_take_no_more_room_than_early_ones_and_each_trace_opens_alone(tmp_path, joined_by, carry):
    file = tmp_path / "runs.db"
    team = talker(file, carry=carry)
    rules = [Constraint("A million in all", on="money", argument="amount", total=10**6)]
    results = []
    sizes = []
    for turn in range(150):
        link = {"conversation": "c"} if joined_by == "conversation" else {"after": results[-1] if results else None}
        results.append(team.run_sync(f"Pay {turn}.", constraints=() if turn else rules, **link))
        sizes.append(size(file) if turn % 10 == 9 else 0)
    assert sizes[149] - sizes[139] < 1.2 * (sizes[19] - sizes[9])
    store = SqliteStore(file)
    for result in (results[149], results[0], results[70]):
        assert store.load(result.run_id) == result.trace
    store.load(results[149].run_id).save(tmp_path / "last.jsonl")
    assert Trace.load(tmp_path / "last.jsonl").result().shared_state == {"paid": list(range(150))}


def test_file_is_stored_once(tmp_path):
    photo = Attachment(os.urandom(2_000_000), "image/png", tokens=100)
    team = talker(tmp_path / "runs.db")
    for turn in range(20):
        result = team.run_sync("Look.", conversation="c", attachments=[photo] if turn % 10 == 0 else [])
    assert size(tmp_path / "runs.db") < 2_400_000
    assert SqliteStore(tmp_path / "runs.db").load(result.run_id).result().contract.messages[0].attachments == (photo,)


def test_migrating_packs_the_runs_that_were_stored_whole(tmp_path):
    file = tmp_path / "runs.db"
    team = talker(file)
    results = [team.run_sync("Look.", attachments=[Attachment(os.urandom(200_000), "image/png", tokens=100)])]
    for _ in range(9):
        results.append(team.run_sync("More.", after=results[-1]))
    with closing(sqlite3.connect(file)) as db, db:
        for result in results:
            result.trace.save(tmp_path / "trace")
            first = (tmp_path / "trace").read_text().partition("\n")[0]
            db.execute(
                "UPDATE events SET event = ?, packed = NULL WHERE run_id = ? AND position = 0", (first, result.run_id)
            )
        db.executescript("DELETE FROM handovers; DELETE FROM files; UPDATE runs SET family = NULL")
    assert size(file) > 2_000_000
    for _ in range(2):
        assert swarm("runs", "migrate", "--store", file).returncode == 0
    assert file.stat().st_size < 600_000
    assert [SqliteStore(file).load(each.run_id) for each in results] == [each.trace for each in results]
