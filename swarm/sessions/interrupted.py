"""Resuming the runs that a shutdown or a crash has left."""

import asyncio

from swarm.building.compiled import CompiledTeam
from swarm.engine.faults import log
from swarm.engine.storage import Storage, call
from swarm.errors import RunBusy, StoreError
from swarm.records.run import Result
from swarm.sessions.session import Session
from swarm_budgets import SwarmError


async def run_ids(storage: Storage, team: str) -> list[str]:
    """Those of a team's interrupted runs, oldest first."""
    store = storage.in_use
    if store is None:
        return []
    return [run.run_id for run in reversed(await call(lambda: store.runs("interrupted"))) if run.team == team]


async def resume_all(team: CompiledTeam, storage: Storage, concurrency: int) -> tuple[list[Result], dict[str, str]]:
    """The results of this team's runs that were finished here, and why each of the others could not be.

    Leases decide which process gets a run, so any number may do this at once.
    """
    if type(concurrency) is not int or concurrency < 1:
        raise SwarmError(f"concurrency={concurrency!r}: give 1 or more.")
    results: list[Result] = []
    left: dict[str, str] = {}
    session = Session(team, storage, results)
    found = await run_ids(storage, team.settings.name)
    oldest_first = iter(found)

    async def work() -> None:
        for run_id in oldest_first:
            try:
                await session.take_up(run_id)
            except RunBusy:
                continue
            except StoreError:
                raise
            except SwarmError as error:
                log(error, f"Run {run_id!r} cannot be resumed")
                left[run_id] = str(error)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(concurrency, len(found))):
                workers.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return results, left
