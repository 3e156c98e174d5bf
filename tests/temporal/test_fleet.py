"""Worker processes, started as users start them."""

import asyncio
import json
import os
import signal
import subprocess
from collections import Counter

import pytest

from swarm import Budget
from swarm.events import ModelFinished, ToolFinished
from swarm.temporal import Cluster
from tests.kit import ROOT, SWARM, swarm, until, wait_for
from tests.refund_team import lines, team
from tests.servers.processes import started

TEAM = "tests.refund_team:team"


@pytest.fixture
def queue():
    return os.urandom(8).hex()


@pytest.fixture
def worker(temporal_address, queue):
    command = [*SWARM, "worker", TEAM, "--temporal", temporal_address, "--task-queue", queue]
    return lambda: started(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


async def test_200_runs_on_two_workers_all_end_although_one_is_killed(temporal_address, queue, worker, tmp_path):
    cluster, budget = (
        await Cluster.connect(temporal_address, task_queue=queue, patience=60),
        Budget(calls=9, tokens=20_000),
    )
    with worker() as doomed, worker():
        runs = asyncio.gather(*(cluster.run(team, "Refund.", budget=budget, context=str(tmp_path)) for _ in range(200)))
        await until(lambda: len(lines(tmp_path, "ledger")) >= 60, 200)
        (hold := tmp_path / "hold after the write").touch()
        await until((tmp_path / f"at after the write {doomed.pid}").exists)
        doomed.kill()
        hold.unlink()
        results = await runs
    assert Counter(result.status for result in results) == {"completed": 200}
    assert sorted(lines(tmp_path, "ledger")) == sorted(result.run_id for result in results)
    assert all(result.usage.calls <= 9 and result.usage.tokens <= 20_000 for result in results)
    assert lines(tmp_path, "outbox") == []
    assert any(event.outcome == "unknown" for result in results for event in result.trace.of(ToolFinished))


async def test_time_lost_with_a_dead_worker_counts_towards_the_deadline(temporal_address, queue, worker, tmp_path):
    cluster = await Cluster.connect(temporal_address, task_queue=queue, patience=60)
    (tmp_path / "hold read").touch()
    with worker() as doomed:
        running = asyncio.create_task(cluster.run(team, "Refund.", budget=Budget(seconds=9), context=str(tmp_path)))
        await until((tmp_path / f"at read {doomed.pid}").exists)
    (tmp_path / "hold read").unlink()
    with worker():
        result = await running
    assert (result.stopped_by, lines(tmp_path, "ledger")) == ("seconds", [])


async def test_worker_drains_on_sigterm(temporal_address, queue, worker, tmp_path):
    cluster = await Cluster.connect(temporal_address, task_queue=queue, patience=60)
    (hold := tmp_path / "hold before the write").touch()
    with worker() as leaving:
        running = asyncio.create_task(cluster.run(team, "Refund.", context=str(tmp_path)))
        await until(lambda: list(tmp_path.glob("at before*")))
        leaving.send_signal(signal.SIGTERM)
        await asyncio.sleep(1)
        hold.unlink()
        await until(lambda: leaving.poll() is not None)
        assert (leaving.returncode, leaving.stdout.read().split()[-1]) == (0, "Drained.")
    with worker():
        result = await running
    assert result.status == "completed"
    assert not any(event.error for kind in (ToolFinished, ModelFinished) for event in result.trace.of(kind))


def test_command_line_runs_lists_and_approves(temporal_address, queue, worker, tmp_path):
    there = ["--temporal", temporal_address]
    with worker():
        asked = swarm(
            "run",
            TEAM,
            "With approval.",
            *there,
            "--task-queue",
            queue,
            "--run-id",
            queue,
            "--context",
            json.dumps(str(tmp_path)),
        )
        assert (asked.returncode, "Waiting for approval a1" in asked.stdout) == (8, True)
        wait_for(lambda: queue in swarm("runs", *there, "--state", "waiting").stdout)
        approved = swarm("runs", "approve", queue, "a1", *there, "--by", "finance", "--json")
    assert (json.loads(approved.stdout)["status"], lines(tmp_path, "ledger")) == ("completed", [queue])
    assert "finance approved" in swarm("runs", "show", queue, *there).stdout


def test_command_line_retries_with_more_budget(temporal_address, queue, worker, tmp_path):
    there = ["--temporal", temporal_address]
    start = ["--task-queue", queue, "--run-id", queue, "--context", json.dumps(str(tmp_path))]
    with worker():
        stopped = swarm("run", TEAM, "Refund it.", *there, *start, "--hops", "1")
        retried = swarm("runs", "retry", queue, TEAM, *there, "--hops", "2")
    assert (stopped.returncode, retried.returncode, lines(tmp_path, "ledger")) == (3, 0, [queue])
