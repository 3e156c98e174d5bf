"""`perform(step) -> outcome`. Whatever a model, a tool or user code does, the outcome is an event."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from swarm.calling.user_call import contained
from swarm.core.events import (
    CodeFinished,
    CodeStarted,
    Finished,
    ModelStarted,
    RemoteStarted,
    Started,
    ToolFinished,
    ToolStarted,
    WaitFinished,
    WaitStarted,
)
from swarm.core.state.state import Branch
from swarm.core.steps import steps
from swarm.engine.faults import reported
from swarm.engine.perform import code_calls, model_calls, tool_calls
from swarm.engine.perform.context_reads import Draft
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.remote import remote_calls


class Performer(Environment):
    """Performs the steps of one run."""

    async def perform(self, step: Started) -> Finished:
        if self.suspended:
            self.cancel_suspended(only_unwanted=True)
        try:
            if self.allowances or (self.state.roster.nests_teams and self.state.place_of(step)):
                finished: Finished = await contained(self._prepare_and_perform(step))
            else:
                finished = await contained(_BY_KIND[type(step)](self, self.state.live[step.branch], step))
        except Exception as error:  # each kind of step names its own failures; this is for what they did not foresee
            finished = steps.broke(step, reported(error, step), sent=step.step in self.sent)
        if self.allowances:
            self.allowances.finish(step, finished)
        if step.step in self.drafts:
            finished = _with_change(finished, self.drafts.pop(step.step))
        if self.show:
            await self.reported()
        return finished

    async def _prepare_and_perform(self, step: Started) -> Finished:
        branch = self.state.live[step.branch]
        await self.build_deps(self.state.place_of(step))
        if self.allowances and (shortage := await self.allowances.reserve(step)):
            return steps.declined(step, shortage)
        return await _BY_KIND[type(step)](self, branch, step)


async def _wait(run: Environment, branch: Branch, step: WaitStarted) -> WaitFinished:
    await asyncio.sleep(step.seconds)
    return WaitFinished(step.step, branch=step.branch)


_BY_KIND: dict[type[Started], Callable[[Environment, Branch, Any], Awaitable[Finished]]] = {
    ModelStarted: model_calls.perform,
    ToolStarted: tool_calls.perform,
    CodeStarted: code_calls.perform,
    RemoteStarted: remote_calls.perform,
    WaitStarted: _wait,
}


def _with_change(finished: Finished, draft: Draft) -> Finished:
    """A step that failed may have stopped halfway, or may still be at work on its thread, so its change is dropped."""
    if isinstance(finished, ToolFinished) and finished.outcome == "ok":
        return replace(finished, changed=draft.change())
    if isinstance(finished, CodeFinished) and finished.verdict != "error":
        return replace(finished, changed=draft.change())
    return finished
