"""Keeping a run from writing for a page that has gone.

A front end's Stop only closes its connection, and so does a reload. So the run goes on reading and thinking, and stops
just short of its next write. That is stored like any other ending, so it holds up neither the conversation nor a clock,
and a page that joins, at any replica, retries it from there.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.types import Message, Receive

from swarm.core import events as ev
from swarm.core.state.state import State

MayWrite = Callable[[State], bool]  # asked just before each write


class Page:
    """One request of a front end."""

    def __init__(self, pages: dict[str, set["Page"]]) -> None:
        self._pages = pages
        self._runs: set[str] = set()
        self._gone = asyncio.Event()

    @property
    def is_there(self) -> bool:
        return not self._gone.is_set()

    def attend(self, run_id: str) -> None:
        """Call it before the run is begun or resumed."""
        self._runs.add(run_id)
        self._pages.setdefault(run_id, set()).add(self)

    async def receive(self) -> Message:
        """For its response, which cannot listen to the connection too."""
        await self._gone.wait()
        return {"type": "http.disconnect"}

    async def listen(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._gone.set()

    def close(self) -> None:
        for run_id in self._runs:
            self._pages[run_id].remove(self)
            if not self._pages[run_id]:
                del self._pages[run_id]


class Attendance:
    """The pages that this process is telling of each run."""

    def __init__(self) -> None:
        self._pages: dict[str, set[Page]] = {}

    @asynccontextmanager
    async def page(self, receive: Receive) -> AsyncIterator[Page]:
        """For a request whose body has been read."""
        page = Page(self._pages)
        listening = asyncio.create_task(page.listen(receive))
        try:
            yield page
        finally:
            listening.cancel()
            page.close()

    def for_new_work(self, run_id: str) -> MayWrite | None:
        """Only work that a page asks for needs one to stay."""
        if run_id not in self._pages:
            return None
        return lambda state: self._is_attended(run_id)

    def after_a_restart(self, run_id: str) -> MayWrite:
        """A run that a page began still needs one, unless it has since been up to somebody's decision."""
        return lambda state: state.start.request_id is None or bool(state.decisions) or self._is_attended(run_id)

    def _is_attended(self, run_id: str) -> bool:
        return any(page.is_there for page in self._pages.get(run_id, ()))


def is_unattended(state: State) -> bool:
    return bool(state.root.halt and state.root.halt.unattended)


def begins_a_write(state: State, event: ev.Event) -> bool:
    """A call that a person has approved is made whether or not they stay to watch."""
    if not isinstance(event, (ev.ToolStarted, ev.RemoteStarted)) or event.step not in state.open:
        return False
    branch = state.live[event.branch]
    seat = branch.hold.seat
    if isinstance(event, ev.RemoteStarted):
        return bool(seat.remote and seat.remote.can_write) and event.number == 1 and not event.again
    if event.mode != "run" or event.call is None or event.child:
        return False
    return seat.tools[event.tool].may_write and not branch.tool_slot(event.call).approved
