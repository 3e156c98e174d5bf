"""Driving runs in tasks of their own, so that they outlive the requests that began them.

The driver knows stored ids, and nothing of callers' rights. Protocols go through `Runs`.
"""

# mypy: disable-error-code="attr-defined, no-any-return"
import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from swarm.core import events as ev
from swarm.engine.faults import log
from swarm.engine.showing import OnEvent
from swarm.errors import RunBusy
from swarm.serve.feed import STREAM_ONLY, Feed
from swarm.serve.names import Names
from swarm.serve.refusal import Refusal, as_refusal, not_found, shutting_down
from swarm.serve.settings import Limits
from swarm.team import Swarm

SWEEP_SECONDS = 10.0  # between looks for runs whose process has died
_RETRY_SECONDS = 0.2

Work = Callable[[OnEvent], Awaitable[object]]


@dataclass(frozen=True)
class _Driven:
    task: asyncio.Task[None]
    feed: Feed
    owner: str | None


class Driver:
    """The runs that this process is at work on."""

    def __init__(self, team: Swarm, names: Names, limits: Limits) -> None:
        self._team = team
        self._names = names
        self._limits = limits
        self._driven: dict[str, _Driven] = {}
        self._sweeper: asyncio.Task[None] | None = None
        self._is_closing = False

    def feed(self, run_id: str) -> Feed | None:
        driven = self._driven.get(run_id)
        return driven.feed if driven else None

    def drive(self, run_id: str, owner: str | None, work: Work) -> Feed:
        """Begin `work` on a run that is not driven here. It counts towards the limit of the caller named `owner`."""
        if self._is_closing:
            raise shutting_down()
        if len(self._driven) >= self._limits.runs:
            raise Refusal(429, "too_many_runs", "The server has as many runs as it can take. Try again shortly.")
        if owner and sum(each.owner == owner for each in self._driven.values()) >= self._limits.runs_per_caller:
            raise Refusal(429, "too_many_runs", "You have too many runs at work. Try again when one has ended.")
        feed = Feed(partial(self._team.trace, run_id))
        task = asyncio.create_task(self._work(work, feed))
        task.add_done_callback(partial(self._forget, run_id))
        self._driven[run_id] = _Driven(task, feed, owner)
        return feed

    async def _work(self, work: Work, feed: Feed) -> None:
        try:
            await work(feed.add)
        except RunBusy as error:
            feed.error = error
        except Exception as error:
            feed.error = as_refusal(error)  # logged once, here, whether or not anyone still reads

    def _forget(self, run_id: str, _: object) -> None:
        feed = self._driven.pop(run_id).feed
        feed.close(feed.error)

    async def events(self, run_id: str, since: int) -> AsyncIterator[ev.Event]:
        """A run's events until it rests, wherever it is driven. If its process dies, this one takes it up."""
        position = since
        while True:
            feed = self.feed(run_id)
            source = feed.read(position) if feed else self._team.follow(run_id, since=position)
            last = None
            async for last in source:
                if not isinstance(last, STREAM_ONLY):
                    position += 1
                yield last
            if feed and isinstance(feed.error, Refusal):
                raise feed.error
            if _is_rest(last):
                return
            trace = await self._team.trace(run_id)
            if trace is None and feed is None:
                raise not_found()
            if trace and len(trace) <= position and _is_rest(trace[-1]):
                return
            if self._is_closing:
                raise shutting_down()
            if feed is None:
                await asyncio.sleep(_RETRY_SECONDS)
                self._take_up(run_id)

    def _take_up(self, run_id: str) -> None:
        if run_id not in self._driven:
            with suppress(Refusal):  # there is no room now, and it will be tried again
                self.drive(run_id, None, lambda on_event: self._team.resume(run_id, on_event=on_event))

    def open(self) -> None:
        """Begin to take up interrupted runs. It is safe to call again."""
        if not self._is_closing and (self._sweeper is None or self._sweeper.done()):
            self._sweeper = asyncio.create_task(self._sweep(), context=contextvars.Context())

    async def _sweep(self) -> None:
        while True:
            try:
                for run in await self._team.stored_runs(state="interrupted"):
                    if run.run_id.startswith(self._names.prefix):
                        self._take_up(run.run_id)
            except Exception as error:
                log(error, "Interrupted runs could not be listed")
            await asyncio.sleep(SWEEP_SECONDS)

    async def close(self) -> None:
        """Take no more runs, give those at work time to end, and leave the others interrupted."""
        self._is_closing = True
        tasks = [each.task for each in self._driven.values()]
        if self._sweeper:
            self._sweeper.cancel()
            tasks.append(self._sweeper)
        if not tasks:
            return
        _, unfinished = await asyncio.wait(tasks, timeout=self._limits.shutdown_seconds)
        for task in unfinished:
            task.cancel()
        await asyncio.wait(tasks)


def _is_rest(event: ev.Event | None) -> bool:
    return isinstance(event, ev.Ended) and event.branch == ev.ROOT
