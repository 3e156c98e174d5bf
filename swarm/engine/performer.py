"""`perform(step) -> outcome`. Whatever a model, a tool or user code does, the outcome is an event."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import anyio

from swarm.building.compiled import CompiledTeam
from swarm.calling.threads import call_user
from swarm.core.events import (
    CodeStarted,
    Event,
    Finished,
    ModelStarted,
    Started,
    ToolStarted,
    WaitFinished,
    WaitStarted,
)
from swarm.core.state import Branch, State
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.engine import code_calls, model_calls, tool_calls
from swarm.errors import describe
from swarm_budgets import SwarmError


class Performer:
    """Performs the steps of one run. It reads the state and never changes it."""

    __slots__ = ("deps", "show", "start_nested", "state", "team")

    def __init__(
        self,
        team: CompiledTeam,
        state: State,
        deps: Any,
        show: Callable[[Event], Awaitable[None]] | None = None,
        start_nested: Any = None,
    ) -> None:
        self.team, self.state, self.deps, self.show = team, state, deps, show
        self.start_nested = start_nested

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

    def context(self, branch: Branch, key: str | None = None, written: Any = None) -> Context[Any]:
        hold, payload = branch.hold, deepcopy(branch.payload)
        agent = self.team.members.get(hold.agent)
        if agent and agent.payload and payload is not None:
            payload = agent.payload.read(payload)
        peers = self.team.routed_to(hold.agent) if self.team.is_supervised else hold.peers
        contract = self.state.contract(branch)
        return Context(
            self.deps, contract, self.state.start.run_id, hold.agent, key, peers, payload, hold.results, written
        )


async def _wait(step: WaitStarted) -> Finished:
    await anyio.sleep(step.seconds)
    return WaitFinished(step.step, branch=step.branch)


async def build_deps(team: CompiledTeam, context: Any, agents: Iterable[Agent] | None = None) -> Any:
    """Make the run's dependencies, and check that these agents, or all, have what they need."""
    if team.settings.deps is None:
        return None
    try:
        deps = await call_user(
            team.settings.deps, *([deepcopy(context)] if inspect.signature(team.settings.deps).parameters else [])
        )
    except Exception as error:
        raise SwarmError(f"deps could not be built: {describe(error)}. Check what run(context=) was given.") from error
    for agent in team.agents if agents is None else agents:
        for need in agent.needs:
            if not _has(deps, need):
                name = need if isinstance(need, str) else need.__name__
                raise SwarmError(
                    f"Agent {agent.name!r} needs {name!r}, which the deps ({type(deps).__name__}) lack. Add it there."
                )
    return deps


def _has(deps: Any, need: str | type) -> bool:
    if isinstance(need, type):
        parts = deps.values() if isinstance(deps, Mapping) else getattr(deps, "__dict__", {}).values()
        return any(isinstance(part, need) for part in (deps, *parts))
    return (deps.get(need) if isinstance(deps, Mapping) else getattr(deps, need, None)) is not None
