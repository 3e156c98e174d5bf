"""Running a team against a saved trace, which stands in for its models, its tools and its clock."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from swarm.building.compiled import CompiledTeam, Team
from swarm.calling.blocking import run_blocking
from swarm.core import events as ev
from swarm.core.loop import Journal, drive
from swarm.engine.performer import Performer, build_deps
from swarm.records.run import Result, Trace, encode
from swarm_budgets import SwarmError

# These follow from the clock or from wording.
_INCIDENTAL = ("at", "idle", "input_bound", "max_output", "reserved", "model", "roster", "expires_at")


class Diverged(SwarmError, AssertionError):
    """The team no longer does what the trace recorded. `position` counts events from 1, like the file's lines."""

    def __init__(self, position: int, recorded: ev.Event | None, now: ev.Event | str | None) -> None:
        self.position, self.recorded, self.now = position, recorded, now
        before, after = (each if isinstance(each, str) else _shown(each) for each in (recorded, now))
        super().__init__(f"The run diverges at event {position}.\n  recorded: {before}\n  now:      {after}")


def _essence(value: Any, top: bool = True) -> Any:
    if top:
        value = msgspec.json.decode(encode(value))
    if isinstance(value, list):
        return [_essence(item, False) for item in value]
    if isinstance(value, dict):
        return {
            k: v if k in ("arguments", "value") else _essence(v, False)
            for k, v in value.items()
            if k not in _INCIDENTAL
        }
    return value


def _shown(event: ev.Event | None) -> str:
    return "nothing more" if event is None else encode(_essence(event)).decode()[:600]


class _Replay:
    """An engine that takes outcomes from the trace, runs the team's own code, and compares each event."""

    def __init__(self, team: CompiledTeam, trace: Trace, deps: Any, strict: bool) -> None:
        self._team, self._recorded, self._strict, self._compared = team, trace.events, strict, 1
        self.journal = Journal([replace(trace.start, roster=team.roster)])
        self._performer = Performer(team, self.journal.state, deps)
        self._seats = trace.start.roster.seats

    def upcoming(self) -> ev.Event | None:
        position = len(self.journal.events)
        return self._recorded[position] if position < len(self._recorded) else None

    def now(self) -> float:
        return (self.upcoming() or self._recorded[-1]).at

    async def keep(self) -> None:
        for position, event in enumerate(self.journal.events[self._compared :], self._compared):
            recorded = self._recorded[position] if position < len(self._recorded) else None
            if recorded is None or _essence(recorded) != _essence(event):
                raise Diverged(position + 1, recorded, event)
            if (
                self._strict
                and isinstance(event, ev.ModelStarted)
                and self._seats[event.agent].digest != self._team.roster.seats[event.agent].digest
            ):
                raise Diverged(position + 1, recorded, f"{event.agent} has other instructions, tools or another model")
        self._compared = len(self.journal.events)

    async def next(self, started: Sequence[ev.Started]) -> ev.Event:
        event = self.upcoming()
        if not isinstance(event, ev.Finished | ev.Halted | ev.FromCaller):
            raise Diverged(len(self.journal.events) + 1, event, "it waits for a step in flight")
        step = self.journal.state.open.get(getattr(event, "step", 0))
        if (
            isinstance(event, ev.CodeFinished)
            and isinstance(step, ev.CodeStarted)
            and step.job != "count"
            and event.verdict != "lost"
        ):
            return await self._performer.perform(step)
        return replace(event, roster=None) if isinstance(event, ev.Resumed) else replace(event)


async def replay(team: Team, trace: Trace | str | os.PathLike[str], *, strict: bool = False) -> Result:
    """Run the team offline on a recorded run. Raises `Diverged` at the first event that differs.

    No model or tool is called; Python agents, routers, guards, gates and conditions are. With `strict`, changed
    instructions, tool schemas or models count as a difference too.
    """
    recorded = trace if isinstance(trace, Trace) else Trace.load(trace)
    engine = _Replay(team.compiled, recorded, await build_deps(team.compiled, recorded.start.context), strict)
    while True:
        await drive(engine.journal, engine)
        if engine.upcoming() is None:
            return Result(engine.journal, team.compiled.output_shape)
        if not isinstance(engine.upcoming(), ev.FromCaller):
            raise Diverged(len(engine.journal.events) + 1, engine.upcoming(), None)
        engine.journal.record(await engine.next(()), engine.now())


def replay_sync(team: Team, trace: Trace | str | os.PathLike[str], *, strict: bool = False) -> Result:
    """`replay` for tests that are not async."""
    return run_blocking(lambda: replay(team, trace, strict=strict))
