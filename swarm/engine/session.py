"""Starting a run in this process, or taking up one that exists."""

import time

import anyio

from swarm.building.compiled import CompiledTeam
from swarm.core.commands import Command, check_same_request, events_for
from swarm.core.events import RunStarted
from swarm.core.loop import Journal
from swarm.engine.arguments import check_prices
from swarm.engine.keeping import Keeper, leased
from swarm.engine.local import LocalEngine, Watcher
from swarm.engine.performer import Performer, build_deps
from swarm.errors import RunBusy
from swarm.records.run import Result
from swarm.stores import Store
from swarm_budgets import SwarmError


async def start(team: CompiledTeam, store: Store | None, first: RunStarted, watcher: Watcher | None = None) -> Result:
    """Run from the first event; or, if the store knows this run, from where it stopped."""
    watcher = watcher or Watcher()
    if store is None:
        return await _drive(team, Journal([first]), Command(), watcher, None, fresh=True)
    if known := await anyio.to_thread.run_sync(store.load, first.run_id):
        check_same_request(known.start, first)
        if (journal := Journal(known.events)).state.closed and journal.state.ended:
            return Result(journal, team.output_shape)
    async with leased(store, first.run_id, watcher.cancel) as keeper:
        stored = await keeper.load()
        if stored:
            check_same_request(stored.state.start, first)
        return await _drive(team, stored or Journal([first]), Command(), watcher, keeper, fresh=stored is None)


async def command(team: CompiledTeam, store: Store | None, run: str | Result, asked: Command) -> Result:
    """Carry out a command on a stored run, or on a result if the team has no store."""
    if store is None:
        if isinstance(run, str):
            raise SwarmError(
                f"Run {run!r} cannot be found, because the team has no store. Pass the Result, or set store=."
            )
        return await _in_memory(team, run, asked)
    run_id, watcher = run if isinstance(run, str) else run.run_id, Watcher()
    async with leased(store, run_id, watcher.cancel) as keeper:
        journal = await keeper.load()
        if journal is None:
            raise SwarmError(f"The store has no run {run_id!r}. `swarm runs --store` lists those that it has.")
        return await _drive(team, journal, asked, watcher, keeper, fresh=False)


async def _in_memory(team: CompiledTeam, run: Result, asked: Command) -> Result:
    latest = run.latest
    if not latest.driving.acquire(blocking=False):
        raise RunBusy(f"Run {run.run_id!r} is being resumed by another task. Wait for that one's result.")
    try:
        journal = Journal(latest.events)
        latest.events = journal.events
        result = await _drive(team, journal, asked, Watcher(), None, fresh=False)
    finally:
        latest.driving.release()
    result.latest = latest
    return result


async def stored_result(store: Store | None, run_id: str) -> Result:
    trace = await anyio.to_thread.run_sync(store.load, run_id) if store else None
    if trace is None:
        raise SwarmError(f"after={run_id!r}: no stored run has this id. Pass the Result of the turn before.")
    journal = Journal(trace.events)
    if not journal.state.ended:
        raise RunBusy(f"Run {run_id!r} is still working, or was interrupted. Wait for it or resume it, then send this.")
    return Result(journal)


async def _drive(
    team: CompiledTeam, journal: Journal, asked: Command, watcher: Watcher, keeper: Keeper | None, *, fresh: bool
) -> Result:
    state, seen = journal.state, 0 if fresh else len(journal.events)
    events = [] if fresh else events_for(state, asked, team.roster, time.time())
    if events or not state.ended:
        if events and not state.closed:
            check_prices(team, state.ledger.cap.spend is not None)
        deps = await build_deps(team, state.start.context)
        for event in events:
            journal.record(event, time.time())
        await LocalEngine(
            journal, Performer(team, state, deps, watcher.show, start_nested), watcher, keeper, seen
        ).run()
    return Result(journal, team.output_shape)


async def start_nested(team: CompiledTeam, first: RunStarted) -> Result:
    return await start(team, None, first)
