"""What only a store across a network can meet."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from swarm import Agent, Allowance, StoreError, SwarmError, call
from swarm.core.events import Started
from swarm.stores.postgres import PostgresStore
from swarm.stores.sql.store import Access
from tests.kit import free_port, recorder, scripted, swarm
from tests.servers.postgres import pgbouncer
from tests.servers.postgres import postgres as own_server


def paying(store, during=lambda: None):
    pay, paid = recorder("pay", "money", returns=lambda _: during() and None)
    return scripted(["Hello.", call("pay"), "Paid."], [Agent("a", tools=[pay])], store=store), paid


async def check_nothing_was_lost(team, paid):
    options = {"conversation": "c", "allowances": [Allowance("tenant", calls=9)]}
    results = [await team.run(text, **options) for text in ("hi", "pay")]
    assert (results[1].status, paid) == ("completed", ["x"])
    assert [await team.trace(each.run_id) for each in results] == [each.trace for each in results]
    assert [(each.used.calls, each.held.calls) for each in await team.allowances()] == [(3, 0)]
    assert [each.turns for each in await team.conversations()] == [2]


@pytest.mark.postgres
async def test_server_that_crashes_during_a_write_and_comes_back_loses_nothing():
    with own_server() as server, server.database() as url:

        def crash():
            server.stop()
            threading.Timer(0.5, server.start).start()

        await check_nothing_was_lost(*paying(url, crash))


async def test_every_transaction_can_lose_its_connection_after_its_commit(postgres):
    class Forgetful(PostgresStore):
        told = threading.local()

        def _attempt(self, work, access):
            result = super()._attempt(work, access)
            if getattr(self.told, "work", None) is not work:
                self.told.work = work
                raise psycopg.OperationalError("the reply was lost")
            return result

    await check_nothing_was_lost(*paying(Forgetful(postgres)))


@pytest.mark.postgres
async def test_server_that_stays_down_stops_the_run_before_its_next_step():
    with own_server() as server, server.database() as url:
        team, paid = paying(PostgresStore(url, patience=0.2), server.stop)
        await team.run("hi")
        with pytest.raises(StoreError, match="unharmed"):
            await team.run("pay", run_id="r")
        server.start()
        assert (len(team.model.requests), paid, (await team.trace("r"))[-1].type) == (2, ["x"], "tool_started")


async def test_slow_store_leaves_the_applications_thread_pool_and_loop_free(postgres):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    team = scripted(["Hello."] * 41, store=postgres)
    await team.run("go")
    with psycopg.connect(postgres) as other:
        other.execute("LOCK TABLE swarm.runs")
        runs = [asyncio.create_task(team.run("go")) for _ in range(40)]
        await asyncio.sleep(0.3)
        assert await asyncio.to_thread(lambda: not any(run.done() for run in runs))
    assert {each.status for each in await asyncio.gather(*runs)} == {"completed"}


def test_replicas_that_start_together_make_the_schema_once_and_a_newer_one_is_refused(postgres):
    with psycopg.connect(postgres, autocommit=True) as own:
        own.execute("CREATE TABLE runs (the_applications_own text)")
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda _: PostgresStore(postgres).runs(), range(6))) == [[]] * 6
        own.execute("UPDATE swarm.version SET version = 99")
    with pytest.raises(StoreError, match="Upgrade peer-swarm"):
        PostgresStore(postgres).runs()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg"])
def test_other_spellings_of_the_url_work(postgres, scheme):
    assert scripted(["Hello."], store=postgres.replace("postgresql", scheme)).run_sync("go").answer == "Hello."


@pytest.mark.parametrize(
    "url", ["postgresql://u:{}@127.0.0.1:{}/db", "postgresql://u:{}%zz@127.0.0.1:{}", "mysql://u:{}@{}"]
)
def test_no_error_shows_the_password(url):
    url = url.format("hunter2", free_port())
    with pytest.raises(SwarmError, match="URL") as raised:
        scripted([], store=url).run_sync("go")
    done = swarm("runs", "--store", url)
    assert done.returncode == 2 and "hunter2" not in f"{raised.value} {done.stderr}"


def test_store_of_an_earlier_version_is_brought_up_to_date(postgres, second_python):
    program = f"""from swarm import Agent, Swarm
Swarm([Agent("a", run=lambda ctx: "One.")], store={postgres!r}).run_sync("go", conversation="c")"""
    with second_python("-c", program) as earlier:
        assert earlier.wait() == 0
    result = scripted(["Two."], store=postgres).run_sync("go", conversation="c", allowances=[Allowance("a", calls=1)])
    assert [said.text for said in result.contract.messages] == ["go", "One.", "go", "Two."]


async def test_transaction_pooler_serves_many_turns_and_is_left_with_nothing_set(postgres):
    left = """SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
        UNION SELECT name FROM pg_prepared_statements UNION SELECT mode FROM pg_locks WHERE locktype = 'advisory'"""
    with pgbouncer(postgres) as url:
        team = scripted(["Hello."] * 30, store=PostgresStore(url, patience=0))
        results = await asyncio.gather(*(team.run("go", conversation=f"c{turn % 10}") for turn in range(30)))
        assert {each.status for each in results} == {"completed"}
        assert [each.turns for each in await team.conversations()] == [3] * 10
        with psycopg.connect(url) as one, psycopg.connect(url) as other:  # each keeps a session until it commits
            assert [each.execute(left).fetchall() for each in (one, other)] == [[], []]


def test_session_that_loses_its_prepared_statements_goes_on_without_any(postgres):
    store = PostgresStore(postgres)
    team = scripted(["One.", "Two."], store=store)

    def prepared(db):
        return len(db.rows("SELECT 1 FROM pg_prepared_statements"))

    team.run_sync("go", conversation="c")
    assert store._do(prepared, Access.READ)
    for db in store._idle:
        db.rows("DEALLOCATE ALL")
        db.flush()
    assert team.run_sync("go", conversation="c").answer == "Two."
    assert not store._do(prepared, Access.READ)


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")])
def test_commit_reaches_the_disk_whatever_the_servers_default(postgres, default, used):
    with psycopg.connect(postgres, autocommit=True) as admin:
        PostgresStore(postgres).runs()
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET synchronous_commit = {default}")
        admin.execute("ALTER TABLE swarm.events ADD mode text DEFAULT current_setting('synchronous_commit')")
        team, paid = paying(postgres)
        for text in ("hi", "pay"):
            team.run_sync(text)
        assert (paid, admin.execute("SELECT DISTINCT mode FROM swarm.events").fetchall()) == (["x"], [(used,)])


def test_primary_is_found_behind_a_standby(postgres):
    with own_server() as standby:
        place, _, name = postgres.rpartition("/")
        standby.sql(f"CREATE DATABASE {name}")
        standby.stop()
        (standby.home / "data" / "standby.signal").touch()
        standby.start()
        assert standby.sql("SELECT pg_is_in_recovery()") == [(True,)]
        url = f"postgresql://test@127.0.0.1:{standby.port},{place.rpartition('@')[2]}/{name}"
        result = scripted(["Hello."], store=url).run_sync("go")
    assert PostgresStore(postgres).load(result.run_id) == result.trace


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgresql+asyncpg", "ssl=prefer&prepared_statement_cache_size=0"),
        ("postgresql", "pgbouncer=true&connection_limit=1&schema=public&application_name=shop"),
        ("jdbc:postgresql", "ssl=false&prepareThreshold=0"),
    ],
)
def test_other_drivers_addresses_work(postgres, scheme, query):
    url = f"{postgres.replace('postgresql', scheme)}?{query}"
    assert scripted(["Hello."], store=url).run_sync("go").answer == "Hello."


def test_another_drivers_demand_for_tls_is_kept(postgres):
    with pytest.raises(StoreError, match="SSL was required"):
        PostgresStore(f"{postgres}?ssl=require").runs()


def test_unknown_parameter_is_named_unless_it_may_be_part_of_a_password():
    with pytest.raises(SwarmError, match="the parameter 'command_timeout'"):
        PostgresStore("postgresql://u:secret@127.0.0.1/db?sslmode=disable&command_timeout=5")
    for url in ("postgresql://u:a/b?hunter2=c@127.0.0.1/db", "postgresql://127.0.0.1/db?password=a&hunter2=b"):
        with pytest.raises(SwarmError, match="cannot be read") as raised:
            PostgresStore(url)
        assert "hunter2" not in str(raised.value)


def test_statement_that_fails_unseen_stops_the_commit(postgres):
    def work(db):
        db.rows("INSERT INTO swarm.files VALUES ('f', ?, ?)", b"a", b"large" * 2_000_000)
        db.rows("INSERT INTO swarm.files VALUES ('f', ?, ?)", b"a", b"twice")

    store = PostgresStore(postgres)
    with pytest.raises(StoreError, match="duplicate key"):
        store._do(work, Access.WRITE)
    assert not store._do(lambda db: db.rows("SELECT 1 FROM swarm.files"), Access.READ)


async def test_turn_takes_a_transaction_for_each_step_and_two_more(postgres, monkeypatch):
    look, _ = recorder("look")
    team = scripted(["Hello.", call("look"), "Seen."], [Agent("a", tools=[look])], store=postgres)
    await team.run("hi", conversation="c")
    accesses = []
    attempt = PostgresStore._attempt
    monkeypatch.setattr(PostgresStore, "_attempt", lambda *given: accesses.append(given[2]) or attempt(*given))
    result = await team.run("look", conversation="c")
    assert [event.type for event in result.trace.of(Started)] == ["model_started", "tool_started", "model_started"]
    assert [each.name for each in accesses if each is not Access.RENEW] == ["WRITE"] * 5
