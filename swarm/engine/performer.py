"""`perform(step) -> outcome`. Whatever a model, a tool or user code does, the outcome is an event."""

from collections.abc import Awaitable

import anyio

from swarm.core.events import (
    CodeStarted,
    Finished,
    ModelStarted,
    Started,
    ToolStarted,
    WaitFinished,
    WaitStarted,
)
from swarm.engine import code_calls, model_calls, tool_calls
from swarm.engine.deps import build_deps
from swarm.engine.environment import Environment

__all__ = ["Performer", "build_deps"]


class Performer(Environment):
    """Performs the steps of one run. It reads the state and never changes it."""

    def perform(self, step: Started) -> Awaitable[Finished]:
        branch = self.state.live[step.branch]
        if isinstance(step, ModelStarted):
            return model_calls.perform(self, branch, step)
        if isinstance(step, ToolStarted):
            return tool_calls.perform(self, branch, step)
        if isinstance(step, CodeStarted):
            return code_calls.perform(self, branch, step)
        assert isinstance(step, WaitStarted)
        return _wait(step)


async def _wait(step: WaitStarted) -> Finished:
    await anyio.sleep(step.seconds)
    return WaitFinished(step.step, branch=step.branch)
