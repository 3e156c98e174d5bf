import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from swarm import Agent, Attachment, RunBusy, StoreError, SwarmError, call
from swarm.stores import Lease
from swarm.stores.sql.hosts import this_host
from swarm.stores.sqlite import SqliteStore
from tests.kit import recorder, scripted


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


def sql(db, statement):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_known_run_id_returns_its_result_and_refuses_another_message(db):
    team = scripted(["Once."], store=db)
    assert team.run_sync("go", run_id="r").to_dict() == team.run_sync("go", run_id="r").to_dict()
    with pytest.raises(SwarmError, match="started with another message"):
        team.run_sync("something else", run_id="r")
    assert sql(db, "PRAGMA journal_mode") == [("wal",)]


def test_conversation_goes_on_from_a_stored_runs_id(db):
    team = scripted(["One.", "Two."], store=db)
    team.run_sync("go", run_id="r")
    assert len(team.run_sync("more", after="r").contract.messages) == 4


@pytest.mark.parametrize("kind", ["text", "database", "newer"])
def test_file_that_is_not_our_store_is_named_and_left_alone(db, kind):
    if kind == "text":
        db.write_text("my notes\n" * 200)
    elif kind == "database":
        sql(db, "CREATE TABLE customers (name)")
    else:
        SqliteStore(db)
        sql(db, "PRAGMA user_version = 99")
        sql(db, "PRAGMA wal_checkpoint(TRUNCATE)")  # or else the collector does that, when it closes the store above
    before = db.read_bytes()
    with pytest.raises(StoreError, match="Upgrade" if kind == "newer" else "not a peer-swarm store"):
        scripted([], store=db).run_sync("go")
    assert db.read_bytes() == before


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(StoreError, match="its folder exists"):
        scripted([], store=tmp_path / "no" / "runs.db").run_sync("go")


def delete_all(db):
    for file in db.parent.iterdir():
        file.unlink()


def replace_by_a_copy(db):
    sql(db, f"VACUUM INTO '{db}.copy'")
    os.replace(f"{db}.copy", db)


LOSSES = {
    "deleted": delete_all,
    "replaced": replace_by_a_copy,
    "moved": lambda db: db.rename(f"{db}.old"),
    "log deleted": lambda db: os.remove(f"{db}-wal"),
    "index deleted": lambda db: os.remove(f"{db}-shm"),
}


@pytest.mark.parametrize("during", [False, True], ids=["before", "during"])
@pytest.mark.parametrize("loss", LOSSES)
def test_no_write_runs_once_the_stores_file_is_lost(db, loss, during):
    pay, paid = recorder("pay", "money")
    lose, _ = recorder("lose", returns=lambda _: LOSSES[loss](db) and None)
    team = scripted(["Hello.", call("lose"), call("pay"), "Paid."], [Agent("a", tools=[lose, pay])], store=db)
    team.run_sync("hi")
    if not during:
        LOSSES[loss](db)
    with pytest.raises(StoreError, match="deleted, moved or replaced"):
        team.run_sync("pay")
    assert paid == []


def test_file_that_is_lost_during_a_commit_fails_that_commit(db):
    store = SqliteStore(db)
    with pytest.raises(StoreError, match="deleted, moved or replaced"), store._transaction():
        delete_all(db)


def test_file_that_is_moved_back_is_used_again(db):
    team = scripted(["One.", "Two."], store=db)
    team.run_sync("go")
    away = db.rename(f"{db}.old")
    with pytest.raises(StoreError, match="Move it back"):
        team.storage.store.runs()
    away.rename(db)
    assert (team.run_sync("go").answer, len(team.storage.store.runs())) == ("Two.", 2)


@pytest.mark.parametrize("path", ["runs.db", "link.db", ":memory:"])
def test_change_of_folder_is_no_loss(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    os.symlink("runs.db", "link.db")
    team = scripted(["One.", "Two."], store=path)
    team.run_sync("go")
    monkeypatch.chdir(tmp_path.parent)
    assert (team.run_sync("go").answer, len(team.storage.store.runs())) == ("Two.", 2)


def test_old_sqlite_is_refused_before_a_file_is_made(db, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        SqliteStore(db)
    assert not db.exists()


def test_prune_spares_waiting_runs_and_unknown_writes(db):
    tools = [recorder("pay", "money", approval=True)[0], recorder("wire", "money", OSError())[0]]
    team = scripted(["Done.", call("pay"), call("wire"), "Hm."], [Agent("a", tools=tools)], store=db)
    for run_id in ("completed", "waiting", "unknown"):
        team.run_sync("go", run_id=run_id)
    assert (team.storage.store.prune(time.time() - 60), team.storage.store.prune(time.time() + 60)) == (0, 1)
    assert [(each.run_id, each.state) for each in team.storage.store.runs()] == [("unknown",) * 2, ("waiting",) * 2]
    assert sql(db, "SELECT count(DISTINCT run_id) FROM events") == [(2,)]


def test_changed_team_goes_on_where_it_can_and_otherwise_names_the_mismatch(db):
    pay, paid = recorder("pay", "money", approval=True)
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])], store=db)
    team.run_sync("go", run_id="r")
    for agent, message in ((Agent("a"), "'pay', which it no longer has"), (Agent("b"), "'a' holds control")):
        with pytest.raises(SwarmError, match=message):
            team.replace(agents=[agent]).resume_sync("r", {"a1": True})
    result = team.replace(agents=[Agent("a", "New orders.", [pay]), Agent("b")]).resume_sync("r", {"a1": True})
    assert (result.status, paid) == ("completed", ["x"])
    assert "New orders." in team.model.requests[-1].instructions


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has PID namespaces")
def test_lease_of_a_neighbouring_container_holds_though_its_process_is_not_seen(db):
    store = SqliteStore(db)
    store.acquire(lease := Lease("r"))
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    namespace = str(os.stat("/proc/self/ns/pid").st_ino)
    with closing(sqlite3.connect(db)) as other, other:
        other.execute("UPDATE runs SET pid = ?, host = replace(host, ?, '1')", (gone.pid, namespace))
    with pytest.raises(RunBusy):
        SqliteStore(db).acquire(Lease("r"))
    with closing(sqlite3.connect(db)) as other, other:
        other.execute("UPDATE runs SET host = ?", (this_host(),))
    store.acquire(taken := Lease("r"))
    assert taken.token > lease.token
    for each in (lease, taken):
        store.release(each)


def test_log_stays_small_and_nobody_can_write_while_it_is_checkpointed(db, monkeypatch):
    connect = sqlite3.connect
    writers = []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(db, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    writers.append("let in")
                except sqlite3.OperationalError:
                    writers.append("kept out")

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    team = scripted(["Seen."] * 20, store=db)
    sizes = []
    for _ in range(20):
        last = team.run_sync("Look.", attachments=[Attachment(os.urandom(1_000_000), "image/png", tokens=9)])
        sizes.append(os.path.getsize(f"{db}-wal"))
    assert len(writers) >= 3 and set(writers) == {"kept out"}
    assert max(sizes) < 6_000_000
    assert SqliteStore(db).load(last.run_id) == last.trace
