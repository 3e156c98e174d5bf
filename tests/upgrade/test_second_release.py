"""The second release is killed with runs that wait or are at work, and the current code goes on with each."""

import asyncio
from contextlib import ExitStack
from decimal import Decimal

import pytest

from swarm import Budget
from swarm.temporal import Cluster
from tests.kit import wait_for
from tests.servers import processes
from tests.temporal.working import working
from tests.upgrade import desk

in_stores = pytest.mark.parametrize("place", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="module")
def places(second_python, tmp_path_factory, request):
    """Gives the folder and the address of each kind of place, in which the release has left its runs."""
    made = {}

    def address_of(kind, folder):
        if kind == "postgres":
            return stack.enter_context(request.getfixturevalue("postgres_server").database())
        return stack.enter_context(processes.temporal(folder)) if kind == "temporal" else str(folder / "runs.db")

    def place(kind, monkeypatch):
        folder = made[kind][0] if kind in made else tmp_path_factory.mktemp("desk")
        monkeypatch.setenv("DESK", str(folder))
        if kind not in made:
            address = address_of(kind, folder)
            with second_python("desk.py", address):
                wait_for(lambda: all(desk.file(f"stalled {each}").exists() for each in desk.STALLED))
            made[kind] = folder, address
        return made[kind][1]

    with ExitStack() as stack:
        yield place


@pytest.fixture(params=["sqlite", "postgres", "temporal"])
def place(request, places, monkeypatch):
    return request.param, places(request.param, monkeypatch)


class OnTemporal:
    def __init__(self, cluster):
        self.resume = lambda *arguments: cluster.resume(desk.team, *arguments)
        self.retry = lambda *arguments: cluster.retry(desk.team, *arguments)


@pytest.fixture
async def team(place):
    kind, address = place
    if kind == "temporal":
        cluster = await Cluster.connect(address, patience=60)
        async with working(cluster, desk.team):
            await asyncio.gather(*(cluster.resume(desk.team, each) for each in desk.STALLED))  # none is cut off again
            yield OnTemporal(cluster)
        return
    stored = desk.team.replace(store=address)
    async with asyncio.timeout(60):  # the dead process's leases run out
        while await stored.stored_runs("running") or await stored.stored_runs("queued"):
            await asyncio.sleep(0.1)
    yield stored


async def test_waiting_run_pays_once_it_is_approved(team):
    assert desk.payments("waiting") == []
    result = await team.resume("waiting", {"a1": True})
    assert (result.trace.start.format, result.status) == (2, "completed")
    assert desk.payments("waiting") == [result.writes[0].key]


@pytest.mark.parametrize("run_id", ["in-intake", "in-model", "in-read", "in-write"])
async def test_killed_run_goes_on_and_pays_once(team, run_id):
    result = await team.resume(run_id)
    [key] = desk.payments(run_id)
    assert (result.status, [(write.key, write.state) for write in result.writes]) == ("completed", [(key, "confirmed")])


async def test_write_that_cannot_be_read_back_is_unknown_and_not_made_again(team):
    result = await team.resume("in-blind-write")
    assert (result.status, desk.payments("in-blind-write")) == ("unknown", [result.writes[0].key])


@in_stores
async def test_plain_function_that_was_cut_off_is_unknown_and_not_run_again(team):
    """On Temporal nobody resumes it, so it goes on with the team as the release described it."""
    result = await team.resume("in-plain-function")
    assert (result.status, len(desk.payments("in-plain-function"))) == ("unknown", 1)


async def test_stopped_run_is_retried_within_the_dollars_that_it_had(team):
    result = await team.retry("stopped", Budget(calls=20))
    assert (result.status, len(desk.payments("stopped"))) == ("completed", 1)
    assert result.contract.budget.spend + result.usage.spend == Decimal("0.25")


@in_stores
async def test_rule_of_a_later_turn_binds_the_write_that_waited(team):
    result = await team.resume("forbidden", {"a1": True})
    assert (result.writes, desk.payments("forbidden"), result.pending) == ([], [], [])
    assert (await team.run("Stop.", conversation="f")).answer == "All right."


@in_stores
async def test_queued_message_is_answered_and_stops_the_turn_before_it(team):
    result = await team.resume("queued")
    assert (result.answer, (await team.resume("overtaken")).status) == ("All right.", "partial")
    assert desk.payments("overtaken") == []
