"""Running a team against a saved trace, which stands in for its models, its tools and its clock."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from swarm.building.compiled import CompiledTeam, Team
from swarm.calling.blocking import run_blocking
from swarm.core import events as ev
from swarm.core.formats import began
from swarm.core.loop import Journal, drive
from swarm.core.roster import Roster
from swarm.core.state.invocation import ModelCall
from swarm.core.state.user_state import Snapshot
from swarm.core.steps import steps
from swarm.engine.perform.deps import build_deps
from swarm.engine.perform.performer import Performer
from swarm.records.run import Result, Trace, encode
from swarm_budgets import SwarmError
from swarm_contracts import Status

# These follow from the clock or from wording.
_INCIDENTAL = frozenset((
    "at", "idle", "input_bound", "max_output", "reserved", "grant", "model", "roster", "expires_at", "prompt",
    "doubts", "caveat", "cause",
))  # fmt: skip
# Older traces lack these, or have the runtime's sentences as they were worded then.
_SINCE_FORMAT_2 = frozenset(("text", "problems", "by"))
_SINCE_FORMAT_1 = frozenset(("restated", "keyed", "bare", "key", "payload", "text", "problems", "values", "derived"))


class Diverged(SwarmError, AssertionError):
    """The team no longer does what the trace recorded. `position` counts events from 1, like the file's lines."""

    def __init__(self, position: int, recorded: ev.Event | None, now: ev.Event | str | None) -> None:
        self.position, self.recorded, self.now = position, recorded, now
        before, after = (each if isinstance(each, str) else _shown(each) for each in (recorded, now))
        super().__init__(f"The run diverges at event {position}.\n  recorded: {before}\n  now:      {after}")


def _essence(event: ev.Event, version: int = ev.FORMAT) -> Any:
    """What must be the same of an event, as JSON data."""
    fields = _without(msgspec.json.decode(encode(event)), _INCIDENTAL)
    old = began(version)
    if old.has_other_wording and isinstance(event, ev.Noted | ev.Answered | ev.Warned):
        fields = _without(fields, _SINCE_FORMAT_2)
    if old.has_other_wording and isinstance(event, ev.Ended) and event.status not in (Status.completed, Status.waiting):
        fields = _without(fields, frozenset(("answer", "gaps")))
    if not old.lacks_details_of_checks:
        return fields
    if isinstance(event, ev.Noted | ev.Answered | ev.Warned | ev.ApprovalAsked):
        return _without(fields, _SINCE_FORMAT_1)
    if isinstance(event, ev.CodeFinished) and isinstance(event.value, dict) and "identity" in event.value:
        return fields | {"value": _without(fields["value"], _SINCE_FORMAT_1)}
    return fields


def _without(value: Any, names: frozenset[str]) -> Any:
    """The users' own data is left whole."""
    if isinstance(value, list):
        return [_without(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {name: item for name, item in value.items() if name not in names}
    return {name: item if name in ("arguments", "value") else _without(item, names) for name, item in kept.items()}


def _as_recorded(roster: Roster, recorded: Roster, *, as_tools: bool = False) -> Roster:
    """The team under the rules of the release that made the trace. The trace stands in for its intake too."""
    seats = {}
    for name, seat in roster.seats.items():
        then = recorded.seats.get(name, seat)
        tools = {}
        for tool, card in seat.tools.items():
            inner = card.roster and _as_recorded(card.roster, recorded.card(name, tool).roster or card.roster)
            has_check_step = recorded.card(name, tool).plain is None
            tools[tool] = replace(
                card, roster=None if as_tools else inner, plain=None if has_check_step else card.plain
            )
            if recorded.old.keeps_reads_fresh:
                tools[tool] = replace(tools[tool], requires=tuple(replace(need, about=None) for need in card.requires))
            had_no_effect = card.effect in (None, tool) and not recorded.card(name, tool).effect
            if had_no_effect and recorded.old.takes_undeclared_tools_for_reads:
                tools[tool] = replace(tools[tool], effect=None, read_only=True)
        seats[name] = replace(seat, tools=tools, reads=then.reads and bool(seat.models))
    roster = replace(roster, format=recorded.format, revision=recorded.revision)
    return replace(roster, seats=seats, readers=recorded.readers, reads_requests=recorded.reads_requests)


def _shown(event: ev.Event | None) -> str:
    return "nothing more" if event is None else encode(_essence(event)).decode()[:600]


def _completions(trace: Trace) -> dict[int, list[ModelCall]]:
    """The model calls that user code made, by the step that asked. Those of a Python agent are in the state."""
    started = {step.step: step for step in trace.of(ev.ModelStarted)}
    found: dict[int, list[ModelCall]] = {}
    for event in trace.of(ev.ModelFinished):
        if (asker := started[event.step].within) is not None and not event.interrupted:
            found.setdefault(asker, []).append((started[event.step], event))
    return found


def _restarted_timers(trace: Trace) -> set[int]:
    """The steps that take up a join's or a nested team's timer again, after a pause or a crash."""
    begun: set[tuple[str, int | None]] = set()  # by branch, and by call for a team
    restarted = set()
    for event in trace:
        if isinstance(event, ev.Joined):
            begun.discard((event.branch, None))
        elif isinstance(event, ev.ToolStarted) and event.child:
            begun.discard((event.branch, event.call))
        elif isinstance(event, ev.WaitStarted) and event.why != "backoff":
            if (event.branch, event.call) in begun:
                restarted.add(event.step)
            begun.add((event.branch, event.call))
    return restarted


class _Replay:
    """An engine that takes outcomes from the trace, runs the team's own code, and compares each event."""

    def __init__(self, team: CompiledTeam, trace: Trace, deps: Any, strict: bool) -> None:
        self._team = team
        self._recorded = trace.events
        self._strict = strict
        self._compared = 1
        # A run that began in format 1 may have gone on in a later one, with its nested teams on branches.
        self._version = trace.start.format
        as_tools = began(self._version).has_teams_as_tools and not any(step.child for step in trace.of(ev.ToolStarted))
        roster = _as_recorded(team.as_in(trace.start.roster).roster, trace.start.roster, as_tools=as_tools)
        self.journal = Journal([replace(trace.start, roster=roster)])
        self._performer = Performer(team, self.journal.state, deps)
        self._performer.recorded = _completions(trace)
        self._states: dict[int, Snapshot] = {}  # `ctx.state` after each number of edits
        self._seen: dict[int, int] = {}  # that number, by step
        self._recorded_roster = trace.start.roster
        self._restarted = _restarted_timers(trace)

    async def run(self) -> None:
        try:
            await self.stop_if_stopped()
            await drive(self.journal, self)
            while event := self.upcoming():
                if not isinstance(event, ev.FromCaller):
                    raise Diverged(len(self.journal.events) + 1, event, None)
                await self.next(())
                await drive(self.journal, self)
        finally:
            self._performer.cancel_suspended()

    def upcoming(self) -> ev.Event | None:
        position = len(self.journal.events)
        return self._recorded[position] if position < len(self._recorded) else None

    def now(self) -> float:
        return (self.upcoming() or self._recorded[-1]).at

    async def keep(self) -> None:
        for position, event in enumerate(self.journal.events[self._compared :], self._compared):
            recorded = self._recorded[position] if position < len(self._recorded) else None
            if recorded is None or not self._is_same(recorded, event):
                raise Diverged(position + 1, recorded, event)
            if self._strict and isinstance(event, ev.ModelStarted) and self._is_prompted_otherwise(event):
                raise Diverged(position + 1, recorded, f"{event.agent} has other instructions, tools or another model")
        self._compared = len(self.journal.events)

    def _is_same(self, recorded: ev.Event, now: ev.Event) -> bool:
        if isinstance(recorded, ev.WaitStarted) and isinstance(now, ev.WaitStarted) and now.step in self._restarted:
            now = replace(now, seconds=recorded.seconds)  # what is left of a deadline follows from the clock
        return bool(_essence(recorded, self._version) == _essence(now, self._version))

    def _is_prompted_otherwise(self, step: ev.ModelStarted) -> bool:
        team = self.journal.state.team_on(step.branch)
        then = self._recorded_roster.within(team.place).seats.get(step.agent)
        return then is None or then.digest != team.roster.seats[step.agent].digest

    def give_up(self, step: ev.Started) -> ev.Finished:
        event = self.upcoming()
        if isinstance(event, ev.Finished) and event.step == step.step:
            return replace(event)
        return steps.lost(step)

    async def next(self, started: Sequence[ev.Started]) -> None:
        event = await self._from_outside()
        self.journal.record(event, self.now())
        while isinstance(event, ev.FromCaller) and isinstance(self.upcoming(), ev.FromCaller):  # one command
            self.journal.record(await self._from_outside(), self.now())
        await self.stop_if_stopped()

    async def stop_if_stopped(self) -> None:
        """A cancellation, a deadline or a shutdown came before anything was planned for the events just before it."""
        position = len(self.journal.events)
        taken_up = 0
        while position < len(self._recorded) and self._arrives(self._recorded[position]):
            position += 1
            if isinstance(self._recorded[position - 1], ev.FromCaller):
                taken_up = position
        while len(self.journal.events) < taken_up:
            self.journal.record(await self._from_outside(), self.now())
        stop = self._recorded[min(position, len(self._recorded) - 1)]
        if isinstance(stop, ev.Halted) and stop.cut == "all" and stop.branch == ev.ROOT:
            while len(self.journal.events) <= position and self.upcoming():
                self.journal.record(await self._from_outside(), self.now())

    def _arrives(self, event: ev.Event) -> bool:
        if isinstance(event, ev.Finished):
            return event.step in self.journal.state.open
        return isinstance(event, ev.FromCaller)

    async def _from_outside(self) -> ev.Event:
        snapshot = self.journal.state.user_state.snapshot()
        self._states[snapshot.seen] = snapshot
        for number in self.journal.state.open:
            self._seen.setdefault(number, snapshot.seen)
        event = self.upcoming()
        if isinstance(event, ev.ModelStarted) and event.within is not None:
            return replace(event)
        if not isinstance(event, ev.Finished | ev.Halted | ev.FromCaller):
            raise Diverged(len(self.journal.events) + 1, event, "it waits for a step in flight")
        step = self.journal.state.open.get(getattr(event, "step", 0))
        if (
            isinstance(event, ev.CodeFinished)
            and isinstance(step, ev.CodeStarted)
            and step.job != "count"
            and event.verdict != "lost"
        ):
            seen = event.changed.seen if event.changed else self._seen[step.step]
            self._performer.recorded_state = self._states.get(seen)
            return await self._performer.perform(step)
        if isinstance(event, ev.Resumed):
            return replace(event, roster=self._roster_after(event))
        return replace(event)

    def _roster_after(self, event: ev.Resumed) -> Roster | None:
        """The team stays the one that is replayed. Its remote peers' cards, and the release, are those of the run."""
        then = event.roster
        now = self.journal.state.roster
        if then and (self._team.remotes or (then.format, then.revision) != (now.format, now.revision)):
            return _as_recorded(self._team.as_in(then).roster, then)
        return None


async def replay(team: Team, trace: Trace | str | os.PathLike[str], *, strict: bool = False) -> Result:
    """Run the team offline on a recorded run. Raises `Diverged` at the first event that differs.

    No model or tool is called; Python agents, routers, guards, gates and conditions are. With `strict`, changed
    instructions, tool schemas or models count as a difference too.
    """
    recorded = trace if isinstance(trace, Trace) else Trace.load(trace)
    engine = _Replay(team.compiled, recorded, await build_deps(team.compiled, recorded.start.context), strict)
    await engine.run()
    return team.compiled.result(engine.journal)


def replay_sync(team: Team, trace: Trace | str | os.PathLike[str], *, strict: bool = False) -> Result:
    """`replay` for tests that are not async."""
    return run_blocking(lambda: replay(team, trace, strict=strict))
