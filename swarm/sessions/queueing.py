"""Waiting in a conversation's line, and clearing its front of turns whose process has gone."""

import asyncio
from typing import Protocol

import anyio

from swarm.core.run.commands import CancelRun
from swarm.engine.faults import log
from swarm.engine.perform.deps import is_outage
from swarm.engine.polling import Polls
from swarm.engine.showing import Watcher
from swarm.engine.storage import call
from swarm.errors import RunBusy, StoreError
from swarm.records.run import Result
from swarm.stores import Line, SharedStore
from swarm_budgets import SwarmError

_OUTAGE_SECONDS = 10.0  # for which a turn is tried again while a service that its deps need is down


class Driver(Protocol):
    """Who can finish another's turn."""

    async def take_up(self, run_id: str) -> None: ...

    async def rule(self, run_id: str, asked: CancelRun) -> Result: ...


async def until_first(store: SharedStore, name: str, run_id: str, watcher: Watcher, driver: Driver) -> Line | None:
    """Returns the line once this run is at its front, or None if the watcher has stopped it before then."""
    clearing: asyncio.Task[None] | None = None
    polls = Polls(unless=lambda: watcher.cancelled or watcher.is_draining)
    try:
        async for _ in polls:
            if clearing and not clearing.done():
                continue
            if clearing:
                clearing.result()
                clearing = None
                polls.hurry()
            line = await call(lambda: store.line(name))
            if line.first == run_id:
                return line
            if line.first and not (line.is_held or watcher.cancelled or watcher.is_draining):
                clearing = asyncio.create_task(_clear(driver, line.first))
        return None
    finally:
        if clearing:  # that turn is left as it was found, for whoever comes next
            clearing.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([clearing])


async def _clear(driver: Driver, run_id: str) -> None:
    """It came first, so it is finished first. If this team cannot finish it, it is cancelled."""
    async for _ in Polls(_OUTAGE_SECONDS):
        try:
            await driver.take_up(run_id)
            return
        except RunBusy:
            return
        except StoreError:
            raise
        except SwarmError as error:
            failure = error
        if not is_outage(failure):
            break
    log(failure, f"Run {run_id!r} holds up its conversation and cannot be resumed, so it is cancelled")
    await driver.rule(run_id, CancelRun())
