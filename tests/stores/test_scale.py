"""A store with many runs in it, or at work."""

import gc
import math
import time
import tracemalloc
from collections import Counter

import psycopg
import pytest

from swarm import Agent, Swarm, call, tool
from swarm.stores import Lease, open_store
from swarm.stores.sql import events, renewing, runs
from swarm.stores.sql.database import BATCH
from swarm.stores.sql.store import Access
from swarm.stores.sqlite import SqliteStore
from tests.kit import playing, scripted

NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"


def sql(store, statement, *parameters):
    return store._do(lambda db: list(db.rows(statement, *parameters)), Access.WRITE)


def fill(store, count, conversation="NULL", must_keep="0"):
    """Ended runs, of which the one numbered n was last changed n seconds after the epoch."""
    sql(
        store,
        f"""{NUMBERS.format(count)} INSERT INTO swarm.runs
        (run_id, team, text, state, updated, must_keep, token, expires, family, conversation)
        SELECT 'r' || n, 'team', 'Hi', 'completed', n, {must_keep}, 1, 0, 'f' || n, {conversation} FROM numbers""",
    )


@pytest.fixture
def renewed_by_hand(monkeypatch):
    monkeypatch.setattr(renewing.Renewer, "_work", lambda self: None)


def test_leases_are_renewed_by_the_batch_and_each_hears_only_its_own_news(store, renewed_by_hand, monkeypatch):
    store = open_store(store)
    fill(store, 2_000)
    sql(store, "UPDATE swarm.runs SET expires = 1")
    stopped = []
    leases = [Lease(f"r{n}", lambda n=n: stopped.append(n), token=1) for n in range(1, 2_001)]
    store._renewer.add(leases)
    store.ask_to_cancel("r7")
    store.acquire(Lease("r1500"))
    batches = []
    renew = runs.renew
    monkeypatch.setattr(runs, "renew", lambda db, some: batches.append(len(some)) or renew(db, some))
    store._renew(leases)
    assert (stopped, batches) == ([7, 1500], [BATCH] * 10)
    assert sql(store, "SELECT count(*) FROM swarm.runs WHERE expires > 1") == [(2_000,)]


def test_run_whose_row_is_locked_holds_up_no_other_lease(postgres, renewed_by_hand):
    store = open_store(postgres)
    fill(store, 2)
    sql(store, "UPDATE swarm.runs SET expires = 1")
    stopped = []
    leases = [Lease(name, lambda: stopped.append(1), token=1) for name in ("r1", "r2")]
    store._renewer.add(leases)
    with psycopg.connect(postgres) as other:
        other.execute("SELECT 1 FROM swarm.runs WHERE run_id = 'r1' FOR UPDATE")
        store._renew(leases)
    assert (stopped, sql(store, "SELECT run_id FROM swarm.runs WHERE expires > 1")) == ([], [("r2",)])


def test_pruning_takes_more_runs_than_the_server_has_locks(store):
    store = open_store(store)
    fill(store, 30_000)
    assert store.prune(29_999) == 29_998
    assert [run.run_id for run in store.runs()] == ["r30000", "r29999"]


def test_pruning_by_the_batch_still_takes_a_conversation_whole_or_not_at_all(store):
    store = open_store(store)
    fill(store, 3_000, conversation="'c' || (n % 600)", must_keep="CASE WHEN n > 2700 THEN 1 ELSE 0 END")
    assert store.prune(math.inf) == 1_500
    assert Counter(count for (count,) in sql(store, "SELECT count(*) FROM swarm.runs GROUP BY conversation")) == {
        5: 300
    }


def test_listing_sweeping_and_pruning_read_only_what_they_touch(postgres):
    store = open_store(postgres)
    fill(store, 20_000)
    sql(
        store,
        """INSERT INTO swarm.conversations (id, team, text, tickets, turns, updated)
        SELECT 'team:' || run_id || ':1', team, text, 1, 1, updated FROM swarm.runs""",
    )
    sql(store, "ANALYZE")

    def rows_read():
        sql(store, "SELECT 1 FROM pg_stat_force_next_flush()")
        return sql(store, "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables")[0][0]

    before = rows_read()
    for round_ in range(1, 9):  # the server plans a statement otherwise once it has seen it five times
        assert (store.runs("interrupted"), store.runs("waiting"), len(store.runs("completed", 5))) == ([], [], 5)
        assert (len(store.runs(limit=5)), len(store.conversations(limit=5))) == (5, 5)
        assert [each.id for each in store.conversations("team:r77:", 100)] == ["team:r77:1"]
        assert store.prune(round_ + 0.5) == 1
    assert rows_read() - before < 1_000


@pytest.mark.parametrize("prefix", ["a", "a_", "é", "a\ud7ff", "a\U0010ffff", "\U0010ffff", ""])
def test_prefix_finds_the_ids_that_begin_with_it(prefix):
    store = SqliteStore(":memory:")
    ids = ["A", "a", "a_1", "ab", "b", "é1", "a\ud7ffx", "a\ue000", "a\U0010ffffx", "\U0010ffff\U0010ffff"]
    for id_ in ids:
        sql(store, "INSERT INTO swarm.conversations VALUES (?, '', '', 1, 1, ?, NULL)", id_, time.time())
    assert {each.id for each in store.conversations(prefix)} == {id_ for id_ in ids if id_.startswith(prefix)}


async def test_turn_reads_a_waiting_run_again_only_if_it_has_changed():
    loaded = []

    class Watched(SqliteStore):
        def load(self, run_id):
            loaded.append(run_id)
            return super().load(run_id)

    @tool(effect="refund", approval=True)
    def refund(order: int):
        return "Refunded."

    script = [*(call("refund", order=order) for order in range(12)), *["Noted."] * 3]
    team = scripted(script, [Agent("a", tools=[refund])], store=Watched(":memory:"))
    for order in range(12):
        await team.run("Refund it.", conversation="c", run_id=f"r{order}")
    await team.run("Any news?", conversation="c")
    second = await team.run("Any news?", conversation="c")
    earlier, later = (request.messages for request in team.model.requests[-2:])
    assert (len(second.trace.start.earlier.awaited), later[: len(earlier)]) == (12, earlier)
    assert sorted(loaded) == sorted(f"r{order}" for order in range(12))
    await team.cancel("r3")
    loaded.clear()
    third = await team.run("Any news?", conversation="c")
    assert loaded == ["r3"]
    assert [each.arguments["order"] for each in third.trace.start.earlier.awaited] == [0, 1, 2, *range(4, 12)]


@pytest.mark.parametrize(
    ("turns", "result"),
    [(3, "ok"), (12, [{"item": n, "tags": ["a", "bc"]} for n in range(30)]), (6, "wide 🙂 " + "text " * 600)],
    ids=["short", "many small objects", "wide text"],
)
async def test_cache_of_conversations_keeps_to_its_cap_in_real_memory(tmp_path, monkeypatch, turns, result):
    @tool(read_only=True)
    def look():
        return result

    model = playing(lambda request: "Done." if request.messages[-1].role == "tool" else call("look"))
    team = Swarm([Agent("a", tools=[look])], model=model, store=tmp_path / "runs.db")
    results = [await team.run("Look.", conversation=f"c{n}") for n in range(180 // turns) for _ in range(turns)]
    monkeypatch.setattr(events, "_CACHE_BYTES", cap := 400_000)
    store = SqliteStore(tmp_path / "runs.db")
    tracemalloc.start()
    try:
        for each in results:
            store.load(each.run_id)
        gc.collect()
        full = tracemalloc.get_traced_memory()[0]
        store._events._built.clear()
        gc.collect()
        held = full - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert cap / 3 < held < cap
