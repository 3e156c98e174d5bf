"""Each test here runs in process, on both stores and on Temporal, and each result must fold back from its trace."""

import asyncio
import os

import pytest

from swarm import Trace
from swarm.temporal import Cluster, activities


class Local:
    is_distributed = False

    def __init__(self, folder, store=None):
        self.folder, self.store = folder, store

    def opened(self, team):
        """A fresh copy for each call, so that nothing passes between calls except through the store."""
        return team.replace(store=self.store) if self.store else team

    def checked(self, result):
        result.trace.save(self.folder / "trace.jsonl")
        assert Trace.load(self.folder / "trace.jsonl").result().to_dict() == result.to_dict()
        return result

    async def run(self, team, text="go", **options):
        return self.checked(await self.opened(team).run(text, **options))

    async def resume(self, team, result, decisions=None, **options):
        return self.checked(await self.opened(team).resume(result, decisions, **options))

    async def retry(self, team, result, budget=None, **options):
        return self.checked(await self.opened(team).retry(result, budget, **options))

    async def undo(self, team, result):
        return self.checked(await self.opened(team).undo(result))


class OnTemporal(Local):
    is_distributed = True

    def __init__(self, folder, address):
        super().__init__(folder)
        self.address, self.stop, self.clusters, self.workers = address, asyncio.Event(), {}, []

    async def cluster(self, team):
        if team not in self.clusters:
            self.clusters[team] = await Cluster.connect(self.address, task_queue=os.urandom(8).hex())
            self.workers.append(asyncio.create_task(self.clusters[team].work(team, self.stop, drain=0)))
        return self.clusters[team]

    async def run(self, team, text="go", **options):
        return self.checked(await (await self.cluster(team)).run(team, text, **options))

    async def resume(self, team, result, decisions=None, **options):
        return self.checked(await (await self.cluster(team)).resume(team, result.run_id, decisions, **options))

    async def retry(self, team, result, budget=None, **options):
        return self.checked(await (await self.cluster(team)).retry(team, result.run_id, budget, **options))

    async def undo(self, team, result):
        return self.checked(await (await self.cluster(team)).undo(team, result.run_id))


@pytest.fixture(params=["process", "sqlite", "postgres", "temporal"])
async def engine(request, tmp_path):
    if request.param == "postgres":
        yield Local(tmp_path, request.getfixturevalue("postgres"))
        return
    if request.param != "temporal":
        yield Local(tmp_path, tmp_path / "runs.db" if request.param == "sqlite" else None)
        return
    engine = OnTemporal(tmp_path, request.getfixturevalue("temporal_address"))
    yield engine
    engine.stop.set()
    await asyncio.gather(*engine.workers)


@pytest.fixture
def change_of_worker(monkeypatch):
    """On Temporal, each step finds no function waiting, as on another worker."""
    monkeypatch.setattr(activities, "SUSPENDED_SECONDS", 0)
