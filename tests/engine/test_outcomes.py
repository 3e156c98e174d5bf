"""Nothing that user code or a model does makes `run` raise, pass its deadline or keep its lease."""

import asyncio
import sys
import threading

import anyio
import pytest

from swarm import Agent, Budget, Downstream, Guards, Swarm, SwarmError, call, tool, transfer
from swarm.calling import threads
from swarm.calling.places import Places
from swarm.core.briefing import render
from swarm.core.contract import facts
from swarm.stores.sqlite import SqliteStore
from swarm.testing import FunctionModel
from tests.kit import playing, recorder, scripted, until


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


def exits(*_):
    sys.exit(2)


async def exits_async(*_):
    sys.exit(2)


async def is_cancelled(*_):
    asyncio.get_running_loop().call_soon((future := asyncio.Future()).cancel)
    await future


def is_unprintable(*_):
    raise Unprintable


def team_with(fn, role):
    if role in ("read", "write", "timed write"):
        options = {
            "read": {"retries": 0, "read_only": True},
            "write": {"effect": "x"},
            "timed write": {"effect": "x", "timeout": 60},
        }[role]

        async def used_async():
            await fn()

        used = tool(used_async if asyncio.iscoroutinefunction(fn) else lambda: fn(), name="used", **options)
        return scripted([call("used"), "Over."], [Agent("a", tools=[used])])
    if role == "model":
        return Swarm([Agent("a")], model=FunctionModel(fn))
    if role == "agent":
        return Swarm([Agent("a", run=fn)])
    return scripted(["Over."], **{"guard": {"guards": Guards(output=fn)}, "deps": {"deps": fn}}[role])


@pytest.mark.parametrize("fn", [exits, exits_async, is_cancelled, is_unprintable])
@pytest.mark.parametrize(
    ("role", "status"),
    [("read", "completed"), ("write", "unknown"), ("timed write", "unknown"), ("model", "failed"), ("agent", "failed"),
     ("guard", "failed")],
)  # fmt: skip
def test_whatever_user_code_raises_ends_in_an_outcome(fn, role, status):
    assert team_with(fn, role).run_sync("go").status == status


@pytest.mark.parametrize("how", ["anyio's thread", "asyncio's thread", "ignores cancellation"])
@pytest.mark.parametrize("role", ["read", "write", "timed write", "model", "agent", "guard", "deps"])
async def test_deadline_ends_a_run_whose_step_will_not_stop(role, how):
    release = threading.Event()

    async def stuck(*_):
        while not release.is_set():
            if how == "ignores cancellation":
                await _deaf_sleep()
            else:
                await (anyio.to_thread.run_sync if how == "anyio's thread" else asyncio.to_thread)(release.wait)

    try:
        result = await asyncio.wait_for(team_with(stuck, role).run("go", budget=Budget(seconds=0.1)), 30)
        events = len(result._latest.events)
    finally:
        release.set()
    await until(lambda: len(asyncio.all_tasks()) == 1)
    assert (result.stopped_by, len(result._latest.events)) == ("seconds", events)


async def _deaf_sleep():
    try:
        await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        return


def test_deps_whose_service_is_down_fail_the_run_and_a_mistake_raises():
    def down():
        raise ConnectionError("no database")

    result = scripted([], deps=down).run_sync("go")
    assert (result.status, "no database" in result.gaps[0]) == ("failed", True)
    with pytest.raises(SwarmError, match="deps could not be built"):
        scripted([], deps=lambda context: context["customer"]).run_sync("go", context={})


@pytest.mark.parametrize(
    ("module", "name", "status"), [(render, "fact_line", "failed"), (facts, "reading_of", "unknown")]
)
def test_fault_of_the_core_ends_the_run_with_a_trace_that_folds(monkeypatch, module, name, status):
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    pay, paid = recorder("pay", "money")
    result = scripted({"a": [call("pay"), transfer("b")], "b": []}, [Agent("a", tools=[pay])]).run_sync("go")
    assert (result.status, paid, "a fault of its own" in result.gaps[0]) == (status, ["x"], True)
    monkeypatch.undo()
    assert result.trace.result().status == status


@pytest.mark.parametrize("method", ["open_run", "append"])
async def test_run_that_is_cancelled_inside_a_call_of_its_store_gives_its_lease_back(tmp_path, method):
    entered, release = threading.Event(), threading.Event()
    store = SqliteStore(tmp_path / "runs.db")
    original = getattr(store, method)

    def slow(*arguments):
        entered.set()
        release.wait()
        return original(*arguments)

    setattr(store, method, slow)
    team = Swarm([Agent("a", run=lambda _: "Done.")], store=store)
    running = asyncio.create_task(team.run("go", run_id="r"))
    await until(entered.is_set)
    running.cancel()
    await asyncio.sleep(0.01)
    release.set()
    await asyncio.wait([running])
    assert (await team.run("go", run_id="r")).status == ("cancelled" if method == "append" else "completed")


def test_known_run_id_after_another_conversation_raises(tmp_path):
    team = Swarm([Agent("a", run=lambda ctx: ctx.contract.goal)], store=tmp_path / "runs.db")
    one, other = team.run_sync("One."), team.run_sync("Other.")
    assert [team.run_sync("yes", after=one, run_id="r").answer for _ in "12"] == ["One."] * 2
    with pytest.raises(SwarmError, match="another message, conversation"):
        team.run_sync("yes", after=other, run_id="r")


@pytest.mark.parametrize("limit", ["downstream", "threads"])
async def test_sync_tool_keeps_its_place_after_its_timeout_until_it_really_ends(monkeypatch, limit):
    release, inside = threading.Event(), []
    options = {"downstream": Downstream("db", concurrency=2, wait=0.3)}
    if limit == "threads":
        monkeypatch.setattr(threads, "FOR_TOOLS", Places(2))
        options = {}

    @tool(effect="row", timeout=0.02, **options)
    def insert() -> None:
        inside.append(1)
        release.wait()

    model = playing(lambda request: "Over." if len(request.messages) > 1 else call("insert"))
    team = Swarm([Agent("a", tools=[insert])], model=model)
    try:
        results = await asyncio.gather(*(team.run("go", budget=Budget(seconds=1)) for _ in range(6)))
    finally:
        release.set()
    assert (len(inside), sorted(result.writes[0].state for result in results)) == (2, ["failed"] * 4 + ["unknown"] * 2)
    assert (await team.run("go")).writes[0].state in ("confirmed", "unknown")
    assert len(inside) == 3
