"""Starting a run in this process, or taking up one that exists."""

import asyncio
import time
from typing import Any

from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import abandon
from swarm.core.commands import Command, check_same_request, events_for
from swarm.core.events import ROOT, Event, Halted, RunStarted
from swarm.core.loop import Journal
from swarm.core.plan import deadline
from swarm.core.state import State
from swarm.engine import conversation, keeping, remote_calls, remote_cards
from swarm.engine.arguments import RunOptions, check_prices, first_event
from swarm.engine.deps import build_deps
from swarm.engine.keeping import Keeper, leased
from swarm.engine.local import LocalEngine
from swarm.engine.performer import Performer
from swarm.engine.showing import Watcher
from swarm.errors import RunBusy
from swarm.records.run import Latest, Result
from swarm.stores import Store
from swarm_budgets import SwarmError
from swarm_contracts import Status


class NewRun:
    """A run whose arguments have passed their checks."""

    def __init__(self, team: CompiledTeam, store: Store | None, first: RunStarted, origins: dict[str, Latest]) -> None:
        self._team = team
        self._store = store
        self._first = first
        self._origins = origins

    @classmethod
    async def of(cls, team: CompiledTeam, store: Store | None, text: str, options: RunOptions) -> "NewRun":
        team = await remote_cards.informed(team)
        load = None if store is None else lambda run_id: keeping.load(store, run_id)
        previous = await conversation.previous_turn(options.get("after"), load)
        return cls(team, store, first_event(team, text, options, previous), previous.origins if previous else {})

    async def start(self, watcher: Watcher) -> Result:
        """Run from the first event; or, if the store knows this run, from where it stopped."""
        team = self._team
        first = self._first
        if self._store is None:
            result = await _drive(team, Journal([first]), None, watcher, None)
            if self._origins:
                result.latest.origins = self._origins
            return result
        if known := await keeping.load(self._store, first.run_id):
            check_same_request(known.start, first)
            if (journal := Journal(known.events)).state.closed and journal.state.ended:
                return team.result(journal)
        async with leased(self._store, first.run_id, watcher.cancel) as keeper:
            stored = await keeper.load()
            if stored is None:
                return await _drive(team, Journal([first]), None, watcher, keeper)
            check_same_request(stored.state.start, first)
            return await _drive(team, stored, Command(), watcher, keeper)


async def command(
    team: CompiledTeam, store: Store | None, run: str | Result, asked: Command, watcher: Watcher | None = None
) -> Result:
    """Carry out a command on a stored run, or on a result if the team has no store."""
    watcher = watcher or Watcher()
    if store is None:
        if isinstance(run, str):
            raise SwarmError(
                f"Run {run!r} cannot be found, because the team has no store. Pass the Result, or set store=."
            )
        return await _in_memory(team, run, asked, watcher)
    run_id = run if isinstance(run, str) else run.run_id
    async with leased(store, run_id, watcher.cancel) as keeper:
        journal = await keeper.load()
        if journal is None:
            raise SwarmError(f"The store has no run {run_id!r}. `swarm runs --store` lists those that it has.")
        return await _drive(team, journal, asked, watcher, keeper)


async def _in_memory(team: CompiledTeam, run: Result, asked: Command, watcher: Watcher) -> Result:
    latest = run.latest
    if not latest.driving.acquire(blocking=False):
        raise RunBusy(f"Run {run.run_id!r} is being resumed by another task. Wait for that one's result.")
    try:
        journal = Journal(latest.events)
        latest.events = journal.events
        result = await _drive(team, journal, asked, watcher, None)
    finally:
        latest.driving.release()
    result.latest = latest
    return result


async def _drive(
    team: CompiledTeam, journal: Journal, asked: Command | None, watcher: Watcher, keeper: Keeper | None
) -> Result:
    """`asked` is None for a run that has only just started."""
    state = journal.state
    seen = 0
    events: list[Event] = []
    if asked is not None:
        seen = len(journal.events)
        team = await remote_cards.informed(team, state.roster)
        events = events_for(state, asked, team.roster, time.time())
        if state.ended and not events:
            return team.result(journal)
        if asked.retry or (events and not state.closed):
            check_prices(team, (asked.budget or state.ledger.cap).spend is not None)
    deps = None
    if team.settings.deps is not None:
        deps, halt = await _deps_in_time(team, state, is_new=asked is None)
        if halt:
            events.append(halt)
    for event in events:
        journal.record(event, time.time())
    seconds = state.seconds_left() - max(0.0, time.time() - state.now)
    if state.root.halt and state.root.halt.cut == "all" and not state.closed:  # it only has to name its outcome
        seconds = float("inf")
    await LocalEngine(
        journal, Performer(team, state, deps, watcher.show if watcher.is_watching else None), watcher, keeper, seen
    ).run(seconds)
    await remote_calls.let_go(team, state)
    return team.result(journal)


async def _deps_in_time(team: CompiledTeam, state: State, *, is_new: bool) -> tuple[Any, Halted | None]:
    """The dependencies, or else what halts a new run. A run that exists is left as it is, to be resumed again."""
    building = asyncio.create_task(build_deps(team, state.start.context))
    try:
        await asyncio.wait([building], timeout=min(state.seconds_left(), 1e9))
    finally:
        if not building.done():
            abandon(building)
    if not building.done():
        if is_new:
            return None, deadline(state)
        raise SwarmError(f"deps were not built in the time that run {state.start.run_id!r} has left. Resume it again.")
    try:
        return building.result(), None
    except SwarmError as error:
        if is_new and isinstance(error.__cause__, OSError | RuntimeError):  # a service is down; it is nobody's mistake
            return None, Halted(Status.failed, str(error), cut="all", branch=ROOT)
        raise
