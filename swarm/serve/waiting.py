"""Telling the application when a run begins to need a person."""

import asyncio
from collections.abc import Callable, Sequence

from swarm.calling.user_call import call_user
from swarm.core import events as ev
from swarm.engine.faults import log
from swarm.records.run import Result
from swarm.serve.feed import is_rest
from swarm.stores.details import needs

OnWaiting = Callable[[Result], object]
_SHUTDOWN_SECONDS = 3.0


class Notifier:
    """It calls in tasks of its own, so that a slow pager holds up neither the customer nor the decision."""

    def __init__(self, on_waiting: OnWaiting | None) -> None:
        self._on_waiting = on_waiting
        self._calls: set[asyncio.Task[None]] = set()

    def rested(self, result: Result) -> None:
        """For a run that this process has just brought to rest."""
        if self._on_waiting and _has_news(result):
            task = asyncio.create_task(_tell(self._on_waiting, result))
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)

    async def close(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=_SHUTDOWN_SECONDS)


async def _tell(on_waiting: OnWaiting, result: Result) -> None:
    try:
        await call_user(on_waiting, result)
    except Exception as error:
        log(error, f"on_waiting raised for run {result.run_id!r}, which still waits")


def _has_news(result: Result) -> bool:
    """A run that rests again with one of two approvals left has not begun to wait."""
    if needs(result._state) not in ("decision", "finding"):
        return False
    recent = _since_last_rest(result.trace.events)
    asked = {event.pending.id for event in recent if isinstance(event, ev.ApprovalAsked)}
    if any(each.id in asked and not each.elsewhere for each in result.pending):
        return True
    in_doubt = {write.key for write in result.writes if write.state == "unknown"}
    if any(isinstance(event, ev.ToolStarted) and event.key in in_doubt for event in recent):
        return True
    return bool(in_doubt) and any(isinstance(event, ev.RemoteFinished) for event in recent)


def _since_last_rest(events: Sequence[ev.Event]) -> Sequence[ev.Event]:
    rests = (at for at, event in enumerate(events[:-1], 1) if is_rest(event))
    return events[max(rests, default=0) :]
