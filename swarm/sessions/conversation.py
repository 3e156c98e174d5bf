"""Finding the turn that a run follows, as it stands now rather than as the caller last saw it."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile

from msgspec.structs import replace as amended

from swarm.core import views
from swarm.core.events import (
    ROOT,
    Awaited,
    CaughtUp,
    Earlier,
    Event,
    Halted,
    RemoteFinished,
    RemoteStarted,
    Resumed,
    RunStarted,
    Standing,
)
from swarm.core.loop import Journal, fold
from swarm.core.run.commands import (
    FOLLOW,
    CancelRun,
    Command,
    ResumeRun,
    RetryRun,
    check_owner,
    may_act_again,
    not_the_latest,
)
from swarm.core.state.state import State, WriteEntry
from swarm.core.views import has_expired
from swarm.engine.storage import Storage, call
from swarm.errors import RunBusy
from swarm.records.run import Latest, Result, Trace
from swarm.sessions import replaced_turns
from swarm.stores import SharedStore, rulings
from swarm_budgets import SwarmError
from swarm_contracts import Status

Load = Callable[[str], Awaitable[Trace | None]]


@dataclass(frozen=True)
class Previous:
    """The turn before. Without a store, `origins` are the runs whose unknown writes it hands on.

    `to_close` is the id of its run, or its events if no store has them, if that run could still act.
    """

    earlier: Earlier
    standing: Standing
    origins: dict[str, Latest] = field(default_factory=dict)
    to_close: str | Latest | None = None


async def previous_turn(after: object, load: Load, team: str) -> Previous | None:
    """`load` reads a run from wherever runs are kept. To follow another team's, a caller needs its result."""
    if after is None:
        return None
    origins: dict[str, Latest] = {}
    if isinstance(after, str):
        trace = await load(after)
        if trace is None:
            raise SwarmError(f"after={after!r}: no stored run has this id. Pass the Result of the turn before.")
        state = fold(trace)
        check_owner(state.start, team)
        home: str | Latest = after
    elif isinstance(after, Result):
        state, home = await _brought_up_to_date(after, load)
        origins = after._latest.origins | {after.run_id: after._latest}
    else:
        raise SwarmError("Give either after=, the Result of the turn before, or history=, a list of chat messages.")
    run_id = state.start.run_id
    if state.start.conversation is not None:
        raise SwarmError(f"Run {run_id!r} is a turn of a conversation. Pass conversation={state.start.conversation!r}.")
    if not state.ended:
        raise RunBusy(f"Run {run_id!r} is still working, or was interrupted. Wait for it or resume it, then send this.")
    if ids := [pending.id for pending in state.pending() if not has_expired(pending, time.time())]:
        raise SwarmError(
            f"Run {run_id!r} waits for the decisions {ids}. Call resume() with them first; False denies. "
            "With conversation=, the user can go on talking meanwhile."
        )
    if not (state.closed or state.pending()):
        raise SwarmError(f"Run {run_id!r} has its decisions, and has yet to act on them. Call resume() first.")
    return replace(await following(state, load, origins), to_close=home if may_act_again(state) else None)


async def close(previous: Previous | None, carry_out: Callable[[str, CancelRun], Awaitable[object]]) -> None:
    """With no line to say which turn is the latest, the run before is itself told that it is not."""
    home = previous.to_close if previous else None
    if isinstance(home, str):
        await carry_out(home, FOLLOW)
    elif home:
        with driven(home):
            journal = Journal(home.events)
            rulings.record(journal, FOLLOW)
            home.events = journal.events


@contextmanager
def driven(latest: Latest) -> Iterator[None]:
    """What a lease is to a stored run."""
    if not latest.driving.acquire(blocking=False):
        run_id = Trace(latest.events).start.run_id
        raise RunBusy(f"Run {run_id!r} is being resumed by another task. Wait for that one's result.")
    try:
        yield
    finally:
        latest.driving.release()


async def following(
    state: State, load: Load, origins: dict[str, Latest] | None = None, store: SharedStore | None = None
) -> Previous:
    """What the turn after this one starts from."""
    origins = origins or {}
    elsewhere = await _settled_elsewhere(state, origins, load)
    earlier = views.for_next_turn(state, elsewhere, await _awaited(state, load, store))
    needed = {origin.run_id for origin in earlier.origins.values()}
    return Previous(earlier, state.standing(), {id_: latest for id_, latest in origins.items() if id_ in needed})


def replaced_by(request: RunStarted, store: SharedStore) -> list[Trace]:
    """The turns whose place it takes, but for those that never had theirs. It blocks."""
    assert request.conversation is not None
    ids = list(takewhile(request.run_id.__ne__, (run.run_id for run in store.turns(request.conversation))))
    if request.instead_of not in ids:
        raise SwarmError(f"instead_of={request.instead_of!r}: conversation {request.conversation!r} has no such turn.")
    traces = map(store.load, ids[ids.index(request.instead_of) :])
    return [trace for trace in traces if trace and trace.start.turn]


def without(previous: Previous, replaced: Sequence[Trace], request: RunStarted) -> Previous:
    """What a turn starts from that takes the place of these."""
    for trace in replaced:
        if not fold(trace).closed:
            raise SwarmError(f"instead_of: run {trace.start.run_id!r} waits for a decision. Cancel it first.")
        if wrote_at_a_peer(trace):
            raise SwarmError(f"instead_of: run {trace.start.run_id!r} may have had a peer write. Send a new turn.")
    if not replaced:
        return previous
    return replace(
        previous, earlier=replaced_turns.without(previous.earlier, [t.events for t in replaced], request.said)
    )


def wrote_at_a_peer(trace: Trace) -> bool:
    """Nothing here could keep that peer from making the write again."""
    seats = [seat for team in trace.start.roster.teams() for seat in team.seats.items()]
    writers = {name: seat.remote.contract for name, seat in seats if seat.remote and seat.remote.can_write}
    agents = {event.step: event.agent for event in trace.of(RemoteStarted)}
    sent = (event for event in trace.of(RemoteFinished) if event.sent and agents[event.step] in writers)
    return not all(writers[agents[event.step]] and event.report and not event.report.writes for event in sent)


async def _awaited(state: State, load: Load, store: SharedStore | None) -> list[Awaited]:
    """A person may have denied a call, or cancelled its run, since the last turn. Only such a run is read again."""
    by_run: dict[str, list[Awaited]] = {}
    for each in state.awaited:
        by_run.setdefault(each.run_id, []).append(each)
    seen = {run_id: own[0].seen for run_id, own in by_run.items() if own[0].seen}
    unchanged = await call(lambda: _unchanged(store, seen)) if store and seen else ()
    calls: list[Awaited] = []
    for run_id, own in by_run.items():
        if run_id in unchanged:
            calls += own
        elif trace := await load(run_id):
            calls += [amended(each, seen=len(trace)) for each in views.all_held_up(fold(trace))]
    calls += views.all_held_up(state)
    return [each for each in calls if not views.has_expired(each, time.time())]


def _unchanged(store: SharedStore, seen: dict[str, int]) -> set[str]:
    """Those of these runs that are stored still, and have no more than so many events. It blocks."""
    found = {run_id: store.events_since(run_id, count) for run_id, count in seen.items()}
    return {run_id for run_id, (later, state) in found.items() if state is not None and not later}


def needs_its_turn(state: State, asked: Command) -> bool:
    """What a person finds out about an ended run's write changes nothing else, and later turns look it up."""
    return not (state.closed and isinstance(asked, ResumeRun) and asked.settled and not asked.constraints)


def bound_by_queue(store: SharedStore, events: Sequence[Event]) -> list[Event]:
    """For an interrupted turn at the front of its line: what the messages behind it ask of it. It blocks."""
    start = Trace(events).start
    if start.assignment or start.conversation is None:  # a peer goes on only under its caller's latest terms
        return []
    own = (run for run in store.turns(start.conversation) if run.team == start.roster.name)
    waiting = (run for run in own if run.state in ("queued", "interrupted"))
    behind = [request for run in waiting if run.run_id != start.run_id and (request := store.request(run.run_id))]
    if not behind:
        return []
    lasting = tuple(rule for request in behind if not request.afresh for rule in request.constraints)
    bound: list[Event] = [Resumed(constraints=lasting, overtaken=True, branch=ROOT)]
    # Rules that are given afresh stay of that kind, so that the next turn can replace them. The turn's own stay too.
    if passing := [rule for request in behind if request.afresh for rule in request.constraints]:
        bound.append(
            Resumed(constraints=(*fold(events).given_afresh, *passing), afresh=True, overtaken=True, branch=ROOT)
        )
    return bound


async def catching_up(
    state: State, asked: Command, events: list[Event], latest: State | None, storage: Storage
) -> list[Event]:
    """The `events` of a command, for a run that is no longer its conversation's latest."""
    run = f"Run {state.start.run_id!r}"
    if isinstance(asked, RetryRun) and not (latest and latest.standing().last_at_work == state.start.run_id):
        raise not_the_latest(state.start.run_id)
    if latest is None:
        return events
    previous = await following(latest, storage.load, store=storage.shared)
    events = [CaughtUp(previous.earlier, previous.standing, branch=ROOT), *events]
    if isinstance(asked, CancelRun):
        return events
    expiry = views.last_expiry(state.pending())
    if expiry is not None and expiry < time.time():  # a later turn may have done its work
        reason = "The approval expired, and the conversation has gone on."
        return [*events, Resumed(followed=True, branch=ROOT), Halted(Status.partial, reason, cut="all", branch=ROOT)]
    if (previous.earlier.unread or previous.earlier.unguarded) and not state.closed:
        raise SwarmError(
            f"{run} cannot go on yet. A later message may state a rule, and run {latest.start.run_id!r} ended before "
            "it was read. Retry that run or send another message, then decide again."
        )
    return events


async def _brought_up_to_date(result: Result, load: Load) -> tuple[State, str | Latest]:
    """The run may have been resumed, given a rule or settled since this result was made. Also says where it is kept."""
    events = result._latest.events
    home: str | Latest = result._latest
    stored = await load(result.run_id)
    if stored and stored.start.at == result._state.start.at:
        home = result.run_id
        if len(stored) > len(events):
            events = list(stored.events)
    if len(events) == result.event_count:
        return result._state, home
    return fold(events), home


async def _settled_elsewhere(state: State, origins: dict[str, Latest], load: Load) -> dict[str, WriteEntry]:
    """What has become of each inherited unknown write on the run that made it, where a person would settle it."""
    inherited = [write for write in state.writes.values() if write.state == "unknown" and not state.made(write)]
    found: dict[str, WriteEntry] = {}
    for run_id in dict.fromkeys(write.origin.run_id for write in inherited):
        trace = await load(run_id)
        if trace is None and run_id in origins:
            trace = Trace(origins[run_id].events)
        if trace:
            there = fold(trace).writes
            found |= {write.key: there[write.key] for write in inherited if write.key in there}
    return found
