"""The first release leaves runs in a store, and the current code goes on with each."""

import json
import shutil
import signal

import pytest

from swarm.stores.sqlite import SqliteStore
from tests.kit import swarm, wait_for
from tests.upgrade import shop


@pytest.fixture(scope="module")
def left_behind(old_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with old_python("shop.py", folder, folder / "runs.db", "ended", "waiting", "unknown", "crashed") as program:
        assert program.wait() == -signal.SIGKILL
    return folder


@pytest.fixture
def team(left_behind):
    return shop.team.replace(store=left_behind / "runs.db")


def keys(folder, run_id):
    return [line.split()[1] for line in shop.ledger(folder) if line.split()[0] == run_id]


def test_migrating_a_store_can_be_repeated_and_loses_no_run(left_behind, tmp_path):
    for file in left_behind.glob("runs.db*"):
        shutil.copy(file, tmp_path)
    for _ in range(2):
        done = swarm("runs", "migrate", "--store", tmp_path / "runs.db", "--json")
        assert (done.returncode, json.loads(done.stdout)) == (0, {"moved": [], "left": {}})
    listed = {run.run_id for run in SqliteStore(tmp_path / "runs.db").runs()}
    assert listed >= {"ended", "waiting", "unknown", "crashed"}


async def test_waiting_run_pays_once_it_is_approved(team, left_behind):
    assert keys(left_behind, "waiting") == []
    result = await team.resume("waiting", {"a1": True})
    assert (result.status, keys(left_behind, "waiting")) == ("completed", [result.writes[0].key])


async def test_run_killed_in_a_write_reads_it_back_by_its_old_key(team, left_behind):
    [key] = keys(left_behind, "crashed")
    store = SqliteStore(left_behind / "runs.db")
    wait_for(lambda: "running" not in [run.state for run in store.runs()])  # the dead process's lease runs out
    result = await team.resume("crashed")
    assert (result.status, keys(left_behind, "crashed")) == ("completed", [key])
    assert [(write.key, write.state) for write in result.writes] == [(key, "confirmed")]


async def test_unknown_write_is_settled_by_its_old_key(team, left_behind):
    [key] = keys(left_behind, "unknown")
    result = await team.resume("unknown", settled={key: True})
    assert (result.status, keys(left_behind, "unknown")) == ("completed", [key])


async def test_ended_run_is_found_followed_and_undone(team, left_behind):
    [key] = keys(left_behind, "ended")
    assert (await team.run("ended", run_id="ended", context=str(left_behind))).answer == "Paid."
    later = await team.run("Thanks.", after="ended", context=str(left_behind))
    assert (later.status, later.contract.messages[0].text) == ("completed", "ended")
    await team.undo("ended")
    assert keys(left_behind, "ended") == [key, f"{key}-undo"]
