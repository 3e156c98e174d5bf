"""Showing a run's events to whoever watches it."""

import inspect
from collections.abc import Awaitable, Callable

from swarm.calling.user_call import contained
from swarm.core import events as ev
from swarm.core.state.state import State
from swarm.engine.faults import log
from swarm.records.run import copy_event
from swarm_budgets import SwarmError

Show = Callable[[ev.Event], Awaitable[None]]
OnEvent = Callable[[ev.Event], object]

CHARGING = (ev.ModelFinished, ev.ToolFinished, ev.RemoteFinished, ev.Transferred, ev.Forked)


class Watcher:
    """Someone who is shown a run's events, and can cancel it."""

    def __init__(self, show: Show | None = None, on_event: OnEvent | None = None) -> None:
        if on_event is not None and not callable(on_event):
            raise SwarmError(f"on_event={on_event!r}: give a function of the event.")
        self.is_watching = bool(show or on_event)
        self.cancelled = False
        self.is_draining = False  # it begins nothing more, and its writes in flight may finish
        self.is_leaving = False  # and then it is left to be resumed, rather than cancelled
        self.is_unattended = False  # or it is cancelled, in such a way that a retry makes the calls that were due
        self.is_background = False  # no caller waits for it, so only a shutdown cancels its task
        self.can_be_resumed = False  # the run is in a store that outlasts this process
        self.on_cancel: Callable[[], None] | None = None
        self._show = show
        self.on_event = on_event
        self._said = (0, "")  # the latest step whose text the user was shown, and that text

    def cancel(self) -> None:
        self.cancelled = True
        if self.on_cancel:
            self.on_cancel()

    def leave(self) -> None:
        """The program is shutting down. That is no reason to end a run that another can resume."""
        self._drain(leave=True)

    def stop_short(self) -> None:
        """Whoever asked for the run has gone. The steps that have just been shown do not begin."""
        if not (self.cancelled or self.is_draining):
            self.is_draining = self.is_unattended = True
            if self.on_cancel:
                self.on_cancel()

    def task_cancelled(self) -> None:
        """Whoever gives up on a run does not expect it to act later."""
        self._drain(leave=self.is_background)

    def _drain(self, *, leave: bool) -> None:
        if self.cancelled or not self.can_be_resumed:
            self.cancel()
            return
        if not self.is_draining:  # the first reason to stop stands
            self.is_draining = True
            self.is_leaving = leave
        if self.on_cancel:
            self.on_cancel()

    async def show(self, event: ev.Event) -> None:
        if isinstance(event, ev.TextDelta) and event.branch == ev.ROOT:
            step, text = self._said
            self._said = (event.step, text + event.text if step == event.step else event.text)
        if self.on_event:
            try:
                await contained(_call(self.on_event, event))
            except Exception as error:  # a fault in showing a run is no reason to end it
                log(error, "on_event failed")
        if self._show:
            await self._show(event)

    async def show_recorded(self, state: State, event: ev.Event, budget_changed: bool) -> None:
        """An event of the journal, after the events that exist only for those who watch."""
        if budget_changed:
            await self.show(ev.BudgetChanged(*state.used_and_left(), at=event.at, branch=event.branch))
        if isinstance(event, ev.ModelStarted) and event.branch == ev.ROOT and event.purpose == "turn":
            self._said = (event.step, "")
        if isinstance(event, ev.Ended) and event.branch == ev.ROOT:
            await self._show_rest_of_answer(state, event)
        await self.show(self.as_shown(event))

    def as_shown(self, event: ev.Event) -> ev.Event:
        """A copy, since it is for user code."""
        return copy_event(event)

    async def _show_rest_of_answer(self, state: State, ended: ev.Ended) -> None:
        """An answer that came through a call, from code or past a guard has not been shown as it was written."""
        step, said = self._said
        if said and ended.answer.startswith(said.rstrip()):
            rest = ended.answer[len(said) :] if ended.answer.startswith(said) else ended.answer[len(said.rstrip()) :]
        else:
            step = state.steps + 1  # no step wrote it, so no step's failure can void it
            rest = ended.answer
        if rest:
            await self.show(ev.TextDelta(step, ended.agent, rest, at=ended.at, branch=ev.ROOT))


async def _call(on_event: OnEvent, event: ev.Event) -> None:
    """A sync function runs on the event loop, so that it sees the events in order and at once."""
    if inspect.isawaitable(pending := on_event(event)):
        await pending
