"""Driving one run in this process, from where its journal stands until it rests."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import abandon
from swarm.core.events import ROOT, Event, Halted
from swarm.core.loop import Journal, breakdown, deadline
from swarm.core.state.state import State
from swarm.engine.allowances import Allowances
from swarm.engine.local import LocalEngine
from swarm.engine.perform.deps import build_deps, is_outage
from swarm.engine.perform.performer import Performer
from swarm.engine.perform.remote import remote_calls
from swarm.engine.run_writer import RunWriter
from swarm.engine.showing import Watcher
from swarm.engine.storage import InOrder, Storage
from swarm.records.run import Result
from swarm_budgets import SwarmError
from swarm_contracts import Status


async def drive(
    team: CompiledTeam,
    storage: Storage,
    journal: Journal,
    events: Sequence[Event],
    watcher: Watcher,
    writer: RunWriter | None,
    *,
    is_new: bool,
) -> Result:
    """Record `events`, and go on. Of a run that is not new, the watcher has seen all that came before them."""
    state = journal.state
    seen = 0 if is_new else len(journal.events)
    deps = None
    if team.settings.deps is not None:
        deps, halt = await _deps_in_time(team, state, is_new=is_new)
        if halt:
            events = [*events, halt]
    for event in events:
        journal.record(event, time.time())
    seconds = state.seconds_left() - max(0.0, time.time() - state.now)
    if state.root.halt and state.root.halt.cut == "all" and not state.closed:  # it only has to name its outcome
        seconds = float("inf")
    allowances = None
    if state.allowances:
        allowances = Allowances(storage.shared, state, writer.calls if writer else InOrder())
    performer = Performer(team, state, deps, watcher.show if watcher.is_watching else None, allowances=allowances)
    await LocalEngine(journal, performer, watcher, writer, seen).run(seconds)
    await remote_calls.let_go(team, state)
    return result_so_far(team, journal)


def result_so_far(team: CompiledTeam, journal: Journal) -> Result:
    """For a run that was left to be resumed, this is an outcome that the store does not have."""
    if journal.state.ended:
        return team.result(journal)
    copy = Journal(journal.events)
    copy.stop(Halted(Status.cancelled, "The run was interrupted, and can be resumed.", cut="all", branch=ROOT))
    return team.result(copy)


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
        if is_new and is_outage(error):
            return None, breakdown(str(error))
        raise
