"""A process is killed while an agent of each framework holds control, and another goes on."""

import asyncio
import os
import subprocess
import sys

import pytest

from swarm.temporal import Cluster
from tests.adapters import chain
from tests.adapters.frameworks import FRAMEWORKS
from tests.kit import ROOT, SWARM, until
from tests.servers.processes import started


@pytest.fixture
def world(server, tmp_path, monkeypatch):
    server.strict, server.script = False, chain.reply
    monkeypatch.setenv("WORLD", str(tmp_path))
    monkeypatch.setenv("PROVIDER", server.url)
    yield
    assert (tmp_path / "ledger").read_text().split() == list(FRAMEWORKS)
    assert len(server.bodies) == 3 * len(FRAMEWORKS) + 1  # and the intake's


def test_on_a_store(world, store):
    command = [sys.executable, "-m", "tests.adapters.chain", store]
    runs = [subprocess.run(command, cwd=ROOT, capture_output=True, text=True) for _ in range(len(FRAMEWORKS) + 1)]
    assert [run.returncode for run in runs] == [-9, -9, -9, 0], runs[-1].stderr
    assert runs[-1].stdout.strip() == "completed"


async def test_on_temporal(world, temporal_address):
    queue = os.urandom(8).hex()
    command = [*SWARM, "worker", "tests.adapters.chain:team", "--temporal", temporal_address, "--task-queue", queue]
    cluster = await Cluster.connect(temporal_address, task_queue=queue, patience=120)
    running = asyncio.create_task(cluster.run(chain.team(), "Pay."))
    for _ in FRAMEWORKS:
        with started(command, cwd=ROOT) as worker:
            await until(lambda worker=worker: worker.poll() == -9, 120)
    with started(command, cwd=ROOT):
        assert (await running).status == "completed"
