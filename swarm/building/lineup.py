"""What follows from a team's settings: its agents by name, their routes, models and effects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from swarm.definitions.agent import Agent
from swarm.definitions.model import Model, Models
from swarm.definitions.schemas import Shape
from swarm.definitions.settings import Condition, TeamSettings
from swarm.definitions.tools import Tool
from swarm_routing import Gate, Graph

ResolveModels = Callable[[Models | None], tuple[Model, ...]]


class Lineup:
    """The parts of a team, worked out when first asked for, so that the checks can name a mistake before it is hit."""

    def __init__(self, settings: TeamSettings, resolve: ResolveModels) -> None:
        self.settings = settings
        self.agents = settings.agents
        self.is_supervised = settings.peer_routes is not None
        self._resolve = resolve
        self._named: dict[str, tuple[Model, ...]] = {}

    @cached_property
    def members(self) -> dict[str, Agent]:
        """The agents by name."""
        return {agent.name: agent for agent in self.agents}

    @cached_property
    def graph(self) -> Graph:
        """The routes."""
        if self.settings.routes is None:
            return Graph.of(list(self.members), {})
        return Graph.of(list(self.members), self.settings.routes)

    def routed_to(self, agent: str) -> tuple[str, ...]:
        """The peers that an agent's own code may name."""
        return tuple((self.settings.peer_routes or self.graph).edges.get(agent, ()))

    def gate(self, sender: str, to: str) -> list[Gate]:
        """The gates of which one must be open; none if the way is free. A supervisor may take any route's place."""
        replaced = self.settings.peer_routes
        if replaced is None:
            return list(filter(None, [self.graph.edges[sender].get(to)]))
        gates = [peers[to] for peers in replaced.edges.values() if to in peers]
        if to == replaced.names[0] or not all(gates):
            return []
        return list(filter(None, gates))

    def nested(self, tool: Tool) -> Self | None:
        """The team behind a tool, if it is one."""
        if tool.nested and isinstance(tool.nested.team, type(self)):
            return tool.nested.team
        return None

    def tools(self) -> Iterator[Tool]:
        """Every agent's tools."""
        for agent in self.agents:
            yield from agent.toolbox.values()

    @cached_property
    def effects(self) -> tuple[str, ...]:
        """Everything that the team's tools can change."""
        own = [tool.effect for tool in self.tools() if tool.effect]
        nested = [effect for tool in self.tools() if tool.nested for effect in tool.nested.roster.effects]
        return tuple(dict.fromkeys(own + nested))

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """`done_when`, each under the words that agents are shown."""
        given: Any = self.settings.done_when
        if isinstance(given, Mapping):
            return dict(given)
        listed: Sequence[Condition] = given if isinstance(given, list | tuple) else [given]
        named: dict[str, Condition] = {}
        for number, condition in enumerate(listed, 1):
            words = _words_for(condition, number)
            if words in named:
                words = f"{words} ({number})"
            named[words] = condition
        return named

    @cached_property
    def models(self) -> dict[str, tuple[Model, ...]]:
        """Each agent's model, followed by its fallbacks."""
        shared = self._resolve(self.settings.model)
        models: dict[str, tuple[Model, ...]] = dict.fromkeys(self.members, ())
        for agent in self.agents:
            if agent.uses_model:
                models[agent.name] = self._resolve(agent.model) or shared
        return models

    @cached_property
    def intake_model(self) -> Model | None:
        """The intake, unless there is none or it is a function."""
        intake: Any = self.settings.intake
        if intake is None or (callable(intake) and not hasattr(intake, "complete")):
            return None
        return self._resolve(intake)[0]

    @cached_property
    def output_shape(self) -> Shape | None:
        if self.settings.output is None:
            return None
        return Shape(self.settings.output, "output")

    def output_of(self, agent: str, *, to_user: bool) -> Shape | None:
        """The type of an agent's output: the team's where its answer is the team's, and else its own."""
        if to_user and self.output_shape:
            return self.output_shape
        return self.members[agent].output_shape if agent in self.members else None

    def models_for(self, agent: str, given: Models | None) -> tuple[Model, ...]:
        """Those for `ctx.complete`: the ones given, or else the agent's or the team's."""
        chosen = given or self.members[agent].model or self.settings.model
        if not isinstance(chosen, str):
            return self._resolve(chosen)
        if chosen not in self._named:  # a model keeps its connections
            self._named[chosen] = self._resolve(chosen)
        return self._named[chosen]

    @property
    def description(self) -> str:
        """What is said of the team where it is offered as a tool."""
        return " ".join(filter(None, (agent.description for agent in self.agents)))


def _words_for(condition: Condition, number: int) -> str:
    name = getattr(condition, "__name__", "<lambda>")
    if name.startswith("<"):
        return f"condition {number}"
    return (condition.__doc__ or name.replace("_", " ")).strip().splitlines()[0].rstrip(".")
