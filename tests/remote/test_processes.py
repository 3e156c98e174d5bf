"""Remote peers in processes of their own."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal

import pytest
from temporalio.client import Client

from swarm import Agent, Budget, Constraint, Remote, Swarm, note, transfer
from swarm.events import Answered, RemoteStarted
from swarm.temporal import Cluster
from tests.kit import ROOT, free_port, listening, scripted, until, wait_for
from tests.remote.kit import AT_MOST_100, NO_EMAIL, Billing, front
from tests.remote.teams import TOKEN, done


@contextmanager
def running(name, port, folder, *more):
    process = subprocess.Popen([sys.executable, "-m", "tests.remote.teams", name, str(port), folder, *more], cwd=ROOT)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def at(port, **options):
    return Remote(f"http://127.0.0.1:{port}", token=TOKEN, **options)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Billing calls payments, which alone has tools."""
    folder = tmp_path_factory.mktemp("chain")
    far = free_port()
    near = free_port()
    with running("payments", far, folder), running("billing", near, folder, at(far).url):
        wait_for(lambda: listening(far) and listening(near))
        yield at(near), folder


@pytest.fixture
def billing(chain):
    (chain[1] / "done").unlink(missing_ok=True)
    return chain[0]


def test_the_users_rules_are_enforced_two_hops_away_in_one_trace(billing, chain):
    script = {"triage": [[note(constraints=[NO_EMAIL, AT_MOST_100]), transfer("billing")]]}
    team = scripted(script, [Agent("triage"), Agent("billing", remote=billing)], {"triage": ["billing"]})
    result = team.run_sync("Don't contact me, and pay at most $100: refund 310, refund 70, refund 31, email")
    assert (result.status, result.answer, done(chain[1])) == (
        "partial",
        "blocked, ok, blocked, blocked",
        ["refund 70"],
    )
    assert [(write.tool, write.arguments, write.state) for write in result.writes] == [
        ("refund", {"amount": 70}, "confirmed")
    ]
    blocked = [(way, event.tool) for way, event in result.trace.from_peers() if isinstance(event, Answered)]
    assert sorted(blocked) == [(("billing", "payments"), tool) for tool in ("refund", "refund", "send_email")]
    assert result.usage.hops == 3


@pytest.mark.parametrize("budget", [Budget(calls=5), Budget(spend="0.03"), Budget(tokens=9_000)])
def test_a_runaway_two_hops_away_stops_inside_the_callers_budget(budget, billing, chain):
    result = front(billing).run_sync("Search.", budget=budget)
    used = getattr(result.usage, result.stopped_by)
    assert result.status == "partial" and 0 < used <= getattr(budget, result.stopped_by)
    assert getattr(budget, result.stopped_by) in (5, Decimal("0.03"), 9_000)
    assert result.usage.calls - 1 <= len(done(chain[1])) <= result.usage.calls


async def test_on_temporal_with_an_approval(billing, chain, temporal_address):
    ask = Constraint("Ask me above $50", on="refund", argument="amount", max=50, unless_approved=True)
    cluster = Cluster(await Client.connect(temporal_address))
    stop = asyncio.Event()
    working = asyncio.create_task(cluster.work(front(billing, name="remote"), stop))
    try:
        team = front(billing, name="remote")
        waiting = await cluster.run(team, "refund 80, email", constraints=[NO_EMAIL, ask])
        result = await cluster.resume(team, waiting.run_id, {"a1": True})
    finally:
        stop.set()
        await working
    assert (result.answer, done(chain[1]), result.usage.tokens) == ("ok, blocked", ["refund 80"], 0)


async def test_cancelling_a_run_on_temporal_cancels_the_peer(temporal_address):
    billing = Billing()
    cluster = Cluster(await Client.connect(temporal_address))
    stop = asyncio.Event()
    async with billing.served() as url:
        team = front(url, name="cancelled")
        working = asyncio.create_task(cluster.work(team, stop))
        try:
            running = asyncio.create_task(cluster.run(team, "wait, refund 5", run_id="remote-cancelled"))
            await billing.began.wait()
            await cluster.cancel("remote-cancelled")
            (there,) = await billing.team.stored_runs()
            last = [event async for event in billing.team.follow(there.run_id)][-1]
        finally:
            stop.set()
            await working
    assert ((await running).status, last.status, billing.refunds) == ("unknown", "cancelled", [])


@pytest.mark.parametrize("kind", ["payments", "forgetful"])
async def test_killing_the_peer_in_a_write_repeats_nothing(kind, tmp_path):
    port = free_port()
    team = Swarm([Agent("payments", remote=at(port, timeout=120))])
    with running(kind, port, tmp_path):
        await until(lambda: listening(port))
        task = asyncio.create_task(team.run("refund 13", budget=Budget(spend=1)))
        await until(lambda: done(tmp_path))
    with running(kind, port, tmp_path):
        result = await task
    assert (result.status, done(tmp_path)) == ("unknown", ["refund 13"])
    assert len({step.id for step in result.trace.of(RemoteStarted)}) == 1
    (write,) = result.writes
    if kind == "payments":  # its store has the run, which says what it knows
        assert (write.tool, write.state, result.usage.spend) == ("refund", "unknown", 0)
        assert result.answer.count("could not confirm") == 1
    else:
        assert (write.tool, result.usage.spend) == ("payments", 1) and "has no store" in result.gaps[0]
