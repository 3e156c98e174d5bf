"""Driving runs in tasks of their own, so that they outlive the requests that began them.

The driver knows stored ids, and nothing of callers' rights. Protocols go through `Runs`.
"""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from swarm.core import events as ev
from swarm.core.loop import fold
from swarm.core.run.commands import ResumeRun
from swarm.engine.faults import log
from swarm.engine.polling import Polls
from swarm.engine.storage import call
from swarm.errors import RunBusy, StoreError
from swarm.records.run import Result
from swarm.serve.attendance import Attendance, MayWrite
from swarm.serve.feed import Feed, is_recorded, is_rest
from swarm.serve.names import Names
from swarm.serve.refusal import Refusal, as_refusal, shutting_down
from swarm.serve.settings import Limits
from swarm.serve.waiting import Notifier
from swarm.sessions import interrupted, records
from swarm.sessions.session import Session
from swarm.team import Swarm

SWEEP_SECONDS = 10.0  # between looks for runs whose process has died
_SET_ASIDE_SECONDS = 300.0  # before a run that could not be resumed is tried again

Work = Callable[[Feed], Awaitable[Result]]


@dataclass(frozen=True)
class _Driven:
    task: asyncio.Task[None]
    feed: Feed
    owner: str | None


class Driver:
    """The runs that this process is at work on."""

    def __init__(self, team: Swarm, names: Names, limits: Limits, notifier: Notifier, attendance: Attendance) -> None:
        self.notifier = notifier
        self._team = team
        self._names = names
        self._limits = limits
        self._attendance = attendance
        self._driven: dict[str, _Driven] = {}
        self._not_before: dict[str, float] = {}
        self._pruned: set[str] = set()
        self._sweeper: asyncio.Task[None] | None = None
        self.is_closing = False

    def feed(self, run_id: str) -> Feed | None:
        driven = self._driven.get(run_id)
        return driven.feed if driven else None

    def drive(self, run_id: str, owner: str | None, work: Work, may_write: MayWrite | None) -> Feed:
        """Begin `work` on a run that is not driven here. It counts towards the limit of the caller named `owner`."""
        if self.is_closing:
            raise shutting_down()
        if len(self._driven) >= self._limits.runs:
            raise Refusal(429, "too_many_runs", "The server has as many runs as it can take. Try again shortly.")
        if owner and sum(each.owner == owner for each in self._driven.values()) >= self._limits.runs_per_caller:
            raise Refusal(429, "too_many_runs", "You have too many runs at work. Try again when one has ended.")
        feed = Feed(partial(self._team.trace, run_id), may_write)
        task = asyncio.create_task(self._work(work, feed))
        self._team.storage.at_work.in_background(task)
        task.add_done_callback(partial(self._forget, run_id))
        self._driven[run_id] = _Driven(task, feed, owner)
        return feed

    async def _work(self, work: Work, feed: Feed) -> None:
        try:
            result = await work(feed)
            if feed.at_rest:
                self.notifier.rested(result)
        except RunBusy as error:
            feed.error = error
        except Exception as error:
            feed.error = as_refusal(error)  # logged once, here, whether or not anyone still reads

    def _forget(self, run_id: str, _: object) -> None:
        self._driven.pop(run_id).feed.close()

    async def events(self, run_id: str, since: int, first: Feed | None) -> AsyncIterator[ev.Event]:
        """A run's events until it rests, wherever it is driven. If its process dies, this one takes it up."""
        position = since
        was_taken_up = False
        async for _ in Polls():
            feed = first or self.feed(run_id)
            first = None
            last = None
            async for last in feed.read(position) if feed else self._follow(run_id, position):
                if is_recorded(last):
                    position += 1
                yield last
            if feed and isinstance(feed.error, Refusal):
                raise feed.error
            if is_rest(last):
                return
            trace = await self._team.trace(run_id)
            # What a person has recorded since a run came to rest, as with `swarm runs`, may or may not move it.
            is_read = trace is not None and len(trace) <= position
            if trace and is_read and (is_rest(trace[-1]) or (was_taken_up and fold(trace).ended)):
                return
            if self.is_closing:
                raise shutting_down()
            if feed is None:
                first = self._try_to_resume(run_id)
                was_taken_up = True

    def _follow(self, run_id: str, since: int) -> AsyncIterator[ev.Event]:
        """From the store. A shutdown does not wait for a run that some other process drives."""
        return records.follow(self._team.storage.shared, run_id, since, self._team.name, lambda: self.is_closing)

    def take_up(self, run_id: str) -> None:
        """Resume a run on nobody's behalf, unless that has failed lately."""
        if self._not_before.get(run_id, 0) < time.monotonic():
            self._try_to_resume(run_id)

    def _try_to_resume(self, run_id: str) -> Feed | None:
        if run_id not in self._driven:
            with suppress(Refusal):  # there is no room now, and it will be tried again
                return self.drive(run_id, None, partial(self._resume, run_id), self._attendance.after_a_restart(run_id))
        return None

    async def _resume(self, run_id: str, feed: Feed) -> Result:
        try:
            session = Session(self._team.compiled, self._team.storage)
            return await session.command(run_id, ResumeRun(), feed)
        except (RunBusy, StoreError):
            raise
        except Exception:  # such as a team that has changed too much, which another look will not mend
            self._not_before[run_id] = time.monotonic() + _SET_ASIDE_SECONDS
            raise

    def open(self) -> None:
        """Begin to take up interrupted runs. It is safe to call again."""
        if not self.is_closing and (self._sweeper is None or self._sweeper.done()):
            self._sweeper = asyncio.create_task(self._sweep(), context=contextvars.Context())

    async def _sweep(self) -> None:
        while True:
            try:
                await self._take_up_interrupted()
                await self._prune_memory()
            except Exception as error:
                log(error, "The stored runs could not be looked over")
            await asyncio.sleep(SWEEP_SECONDS)

    async def _take_up_interrupted(self) -> None:
        self._not_before = {id_: at for id_, at in self._not_before.items() if at > time.monotonic()}
        for run_id in await interrupted.run_ids(self._team.storage, self._team.name):
            if run_id.startswith(self._names.prefix):
                self.take_up(run_id)

    async def _prune_memory(self) -> None:
        """What a store keeps is its owner's decision. Memory has no owner who could prune it from outside."""
        storage = self._team.storage
        if storage.store is None:
            before = time.time() - self._limits.memory_seconds
            self._pruned.update(each.id for each in await self._team.conversations() if each.updated < before)
            await call(lambda: storage.shared.prune(before))

    def may_have_pruned(self, conversation: str) -> bool:
        """Only its id is kept, so that a client which comes back to it is not taken for a new one."""
        return conversation in self._pruned

    async def close(self) -> None:
        """Take no more runs, give those at work time to end, and leave the others interrupted."""
        self.is_closing = True
        tasks = [each.task for each in self._driven.values()]
        if self._sweeper:
            self._sweeper.cancel()
            tasks.append(self._sweeper)
        if not tasks:
            return
        await asyncio.wait(tasks, timeout=self._limits.shutdown_seconds)
        self.interrupt()
        await asyncio.wait(tasks)

    def interrupt(self) -> None:
        """Leave every run to be resumed. A write in flight is finished first, so no task is cancelled twice."""
        for driven in self._driven.values():
            if not driven.task.cancelling():
                driven.task.cancel()
