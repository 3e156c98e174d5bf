"""Showing the text of a model's reply as it is written."""

from collections.abc import Awaitable, Callable

from swarm.core.events import ROOT, ModelStarted, TextDelta
from swarm.core.messages import Reply, Request
from swarm.core.state.state import State
from swarm.definitions.model import OnText
from swarm.engine.perform.stray_calls import Prose, taken_in
from swarm.engine.showing import Show
from swarm.records import data
from swarm.records.replies import checked_reply


async def reply_to(
    asked: Request,
    complete: Callable[[Request], Awaitable[Reply]],
    stream: Callable[[Request, OnText], Awaitable[Reply]] | None,
    state: State,
    step: ModelStarted,
    show: Show | None,
) -> Reply:
    """Make a call, and return the reply to record. It is streamed only if someone is shown its text."""
    if show is None or not _is_for_the_user(state, step):
        written = checked_reply(await complete(asked))
        return taken_in(written, asked) if written.text else written
    said = _Speech(state, show, step, asked)
    return await said.ended(await (stream(asked, said.on_text) if stream else complete(asked)))


def _is_for_the_user(state: State, step: ModelStarted) -> bool:
    """An output guard has to read all the text first, and a delegate or a nested team does not speak to the user."""
    return step.purpose == "turn" and step.branch == ROOT and not state.roster.guards_output


class _Speech:
    """The text of one call, up to what may be a tool call that the model left in it."""

    def __init__(self, state: State, show: Show, step: ModelStarted, asked: Request) -> None:
        self._state = state
        self._show = show
        self._step = step
        self._asked = asked
        self._prose = Prose(asked)
        self._has_begun = False

    async def on_text(self, text: str) -> None:
        self._has_begun = self._has_begun or bool(text)
        await self._pass_on(self._prose.feed(text or ""))

    async def ended(self, given: Reply) -> Reply:
        """The reply to record, once all of its text that is no call has been shown."""
        written = checked_reply(given)
        if not self._has_begun and written.stop != "length":  # what was cut off may be all reasoning
            await self.on_text(written.text)
        reply = taken_in(written, self._asked)
        if reply is written:
            await self._pass_on(self._prose.rest())
        return reply

    async def _pass_on(self, text: str) -> None:
        step = self._step
        if text and step.step in self._state.open:
            await self._show(TextDelta(step.step, step.agent, data.clean(text), at=self._state.now, branch=step.branch))
