"""Building a run's dependencies from its context."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import call_user
from swarm.definitions.agent import Agent
from swarm.errors import describe
from swarm_budgets import SwarmError


async def build_deps(team: CompiledTeam, context: Any, agents: Iterable[Agent] | None = None) -> Any:
    """Make the run's dependencies, and check that these agents, or all, have what they need."""
    if team.settings.deps is None:
        return None
    try:
        deps = await call_deps(team.settings.deps, context)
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


async def call_deps(build: Callable[..., Any], context: Any) -> Any:
    """A `deps` function takes the context, or nothing."""
    if inspect.signature(build).parameters:
        return await call_user(build, deepcopy(context))
    return await call_user(build)


def is_outage(error: SwarmError) -> bool:
    """Whether the deps could not be built because a service is down, which is nobody's mistake."""
    return isinstance(error.__cause__, OSError | RuntimeError)


def _has(deps: Any, need: str | type) -> bool:
    if isinstance(need, type):
        parts = deps.values() if isinstance(deps, Mapping) else getattr(deps, "__dict__", {}).values()
        return any(isinstance(part, need) for part in (deps, *parts))
    return (deps.get(need) if isinstance(deps, Mapping) else getattr(deps, need, None)) is not None
