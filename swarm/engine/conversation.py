"""Finding the turn that a run follows, as it stands now rather than as the caller last saw it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from swarm.core import turns
from swarm.core.events import Earlier
from swarm.core.loop import Journal
from swarm.core.state import State, WriteEntry
from swarm.errors import RunBusy
from swarm.records.run import Latest, Result, Trace
from swarm_budgets import SwarmError

Load = Callable[[str], Awaitable[Trace | None]]


@dataclass(frozen=True)
class Previous:
    """The turn before. Without a store, `origins` are the runs whose unknown writes it hands on."""

    state: State
    earlier: Earlier
    origins: dict[str, Latest] = field(default_factory=dict)


async def previous_turn(after: object, load: Load | None) -> Previous | None:
    """`load` reads a run from wherever runs are kept."""
    if after is None:
        return None
    origins: dict[str, Latest] = {}
    if isinstance(after, str):
        state = await _stored(after, load)
    elif isinstance(after, Result):
        state = await _brought_up_to_date(after, load)
        origins = after.latest.origins | {after.run_id: after.latest}
    else:
        raise SwarmError("Give either after=, the Result of the turn before, or history=, a list of chat messages.")
    run_id = state.start.run_id
    if not state.ended:
        raise RunBusy(f"Run {run_id!r} is still working, or was interrupted. Wait for it or resume it, then send this.")
    if ids := [pending.id for pending in state.pending()]:
        raise SwarmError(f"Run {run_id!r} waits for the decisions {ids}. Call resume() with them first; False denies.")
    earlier = turns.for_next_turn(state, await _settled_elsewhere(state, origins, load))
    needed = {origin.run_id for origin in earlier.origins.values()}
    return Previous(state, earlier, {id_: latest for id_, latest in origins.items() if id_ in needed})


async def _stored(run_id: str, load: Load | None) -> State:
    trace = await load(run_id) if load else None
    if trace is None:
        raise SwarmError(f"after={run_id!r}: no stored run has this id. Pass the Result of the turn before.")
    return Journal(trace.events).state


async def _brought_up_to_date(result: Result, load: Load | None) -> State:
    """The run may have been resumed, given a rule or settled since this result was made."""
    events = result.latest.events
    stored = await load(result.run_id) if load else None
    if stored and stored.start.at == result.state.start.at and len(stored) > len(events):
        events = list(stored.events)
    if len(events) == result.event_count:
        return result.state
    return Journal(events).state


async def _settled_elsewhere(state: State, origins: dict[str, Latest], load: Load | None) -> dict[str, WriteEntry]:
    """What has become of each inherited unknown write on the run that made it, where a person would settle it."""
    inherited = [write for write in state.writes.values() if write.state == "unknown" and not state.made(write)]
    found: dict[str, WriteEntry] = {}
    for run_id in dict.fromkeys(write.origin.run_id for write in inherited):
        trace = await load(run_id) if load else None
        if trace is None and run_id in origins:
            trace = Trace(origins[run_id].events)
        if trace:
            there = Journal(trace.events).state.writes
            found |= {write.key: there[write.key] for write in inherited if write.key in there}
    return found
