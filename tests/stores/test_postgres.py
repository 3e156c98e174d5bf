"""What only a store across a network can meet."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from swarm import Agent, Allowance, StoreError, SwarmError, call
from swarm.stores.postgres import PostgresStore
from swarm.stores.sql import schema
from tests.kit import free_port, recorder, scripted, swarm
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


def test_store_of_an_earlier_version_is_brought_up_to_date(postgres, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "VERSION", 2)
        earlier.setattr(schema, "_THIRD", ())
        scripted(["One."], store=postgres).run_sync("go", conversation="c")
    result = scripted(["Two."], store=postgres).run_sync("go", conversation="c", allowances=[Allowance("a", calls=1)])
    assert [said.text for said in result.contract.messages] == ["go", "One.", "go", "Two."]
