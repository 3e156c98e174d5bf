"""What follows from a team's settings: its agents by name, their routes, models and effects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, Self

from swarm.core.roster import Fresh, Place, RemoteCard
from swarm.definitions.agent import Agent
from swarm.definitions.model import Model, Models
from swarm.definitions.remote import Remote
from swarm.definitions.schemas import Shape
from swarm.definitions.settings import Condition, ReplacedRoutes, TeamSettings
from swarm.definitions.tools import Tool
from swarm_routing import Gate, Graph

ResolveModels = Callable[[Models | None], tuple[Model, ...]]
Cards = Mapping[Remote, RemoteCard]

_UNREAD = RemoteCard(problem="its card has not been read", open=True)
_KEPT_VARIANTS = 16


class Lineup:
    """The parts of a team, worked out when first asked for, so that the checks can name a mistake before it is hit."""

    def __init__(self, settings: TeamSettings, resolve: ResolveModels) -> None:
        self.settings = settings
        self.agents = settings.agents
        self.peer_routes = settings.routes.graph if isinstance(settings.routes, ReplacedRoutes) else None
        self.is_supervised = self.peer_routes is not None
        self._resolve = resolve
        self._named: dict[str, tuple[Model, ...]] = {}
        self.cards: Cards = {}
        self._informed: dict[tuple[RemoteCard | None, ...], Self] = {}

    @cached_property
    def members(self) -> dict[str, Agent]:
        """The agents by name."""
        return {agent.name: agent for agent in self.agents}

    @cached_property
    def graph(self) -> Graph:
        """The routes."""
        return Graph.of(list(self.members), {} if self.settings.routes is None else self.settings.routes)

    def routed_to(self, agent: str) -> tuple[str, ...]:
        """The peers that an agent's own code may name."""
        return tuple((self.peer_routes or self.graph).edges.get(agent, ()))

    def gate(self, sender: str, to: str) -> list[Gate]:
        """The gates of which one must be open; none if the way is free. A supervisor may take any route's place."""
        replaced = self.peer_routes
        if replaced is None:
            return list(filter(None, [self.graph.edges[sender].get(to)]))
        gates = [peers[to] for peers in replaced.edges.values() if to in peers]
        if to == replaced.names[0] or not all(gates):
            return []
        return list(filter(None, gates))

    def nested(self, tool: Tool) -> Self | None:
        """The team behind a tool, if it is one."""
        if tool.nested and isinstance(tool.nested.team, type(self)):
            return tool.nested.team.knowing(self.cards)
        return None

    @cached_property
    def remotes(self) -> dict[Place, Remote]:
        """Its remote peers and those of its nested teams, by the team's place and the agent's name."""
        found: dict[Place, Remote] = {}
        for agent in self.agents:
            if isinstance(agent.remote, Remote):
                found[agent.name,] = agent.remote
            for tool in agent.toolbox.values():
                if tool.nested and isinstance(tool.nested.team, Lineup):
                    found |= {(agent.name, tool.name, *way): each for way, each in tool.nested.team.remotes.items()}
        return found

    def card_of(self, agent: Agent) -> RemoteCard | None:
        if isinstance(agent.remote, Remote):
            return self.cards.get(agent.remote, _UNREAD)
        return None

    def knowing(self, cards: Cards) -> Self:
        """The same team, given what its remote peers' cards say. Its effects, and so its prompts, follow from them."""
        if not self.remotes:
            return self
        key = tuple(cards.get(remote) for remote in self.remotes.values())
        team = self._informed.get(key)
        if team is None:
            if len(self._informed) >= _KEPT_VARIANTS:
                self._informed.clear()
            team = copy(self)  # with the same models, which keep their connections
            team.cards = cards
            team._forget_effects()
            self._informed[key] = team
        return team

    def _forget_effects(self) -> None:
        """Drop all that was worked out from the cards of the team that this one is a copy of."""
        vars(self).pop("effects", None)

    def tools(self) -> Iterator[Tool]:
        """Every agent's tools."""
        for agent in self.agents:
            yield from agent.toolbox.values()

    def tools_within(self, place: Place = ()) -> Iterator[tuple[Place, Tool]]:
        """Those of its nested teams too, each with the way to the agent that has it."""
        for agent in self.agents:
            for tool in agent.toolbox.values():
                yield (*place, agent.name), tool
                if inner := self.nested(tool):
                    yield from inner.tools_within((*place, agent.name, tool.name))

    @cached_property
    def effects(self) -> tuple[str, ...]:
        """Everything that the team's tools can change."""
        own = [tool.effect for tool in self.tools() if tool.effect]
        nested = [effect for tool in self.tools() if (inner := self.nested(tool)) for effect in inner.effects]
        remote = [effect for agent in self.agents if (card := self.card_of(agent)) for effect in card.effects]
        return tuple(dict.fromkeys(own + nested + remote))

    @property
    def may_write(self) -> bool:
        """Whether it has effects, or a remote peer that may have some."""
        return bool(self.effects) or any(self.cards.get(remote, _UNREAD).open for remote in self.remotes.values())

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
    def _shared_models(self) -> tuple[Model, ...]:
        return self._resolve(self.settings.model)

    @cached_property
    def models(self) -> dict[str, tuple[Model, ...]]:
        """Each agent's model, followed by its fallbacks."""
        shared = self._shared_models
        return {each.name: (self._resolve(each.model) or shared) if each.uses_model else () for each in self.agents}

    @property
    def intake_function(self) -> Callable[..., Any] | None:
        intake = self.settings.intake
        if callable(intake) and not hasattr(intake, "complete"):
            return intake
        return None

    @cached_property
    def intake_models(self) -> tuple[Model, ...]:
        """The one that is named, or else the team's, or else that of any agent; each with its fallbacks."""
        intake: Any = self.settings.intake
        if intake is False or self.intake_function:
            return ()
        if intake is not None:
            return self._resolve(intake)
        nested = (inner.intake_models for tool in self.tools() if (inner := self.nested(tool)))
        return next(filter(_may_be_asked, chain([self._shared_models], self.models.values(), nested)), ())

    @cached_property
    def _required_fresh(self) -> set[str]:
        return {need.name for tool in self.tools() for need in tool.options.get("requires", ())}

    def arguments_of(self, name: str) -> list[str]:
        """Those of every tool of this name."""
        named = (tool for tool in self.tools() if tool.name == name)
        return list(dict.fromkeys(argument for tool in named for argument in tool.schema.get("properties", ())))

    def subject_of(self, tool: Tool, need: Fresh) -> dict[str, str]:
        """The arguments of a required read that name its subject, each with that of the tool which must agree."""
        if need.about is not None:
            return dict(need.about)
        return {name: name for name in self.arguments_of(need.name) if name in tool.schema.get("properties", ())}

    def is_read_only(self, tool: Tool) -> bool:
        """Naming a tool in `Fresh` has it read again, and so declares it a read too."""
        return not tool.effect and (bool(tool.options.get("read_only")) or tool.name in self._required_fresh)

    def reads_for_itself(self, agent: str) -> bool:
        """Whether an agent's own models are the intake for its writes."""
        is_unnamed = self.settings.intake is None and not _may_be_asked(self._shared_models)
        return is_unnamed and _may_be_asked(self.models[agent])

    def intake_for(self, agent: str) -> tuple[Model, ...]:
        return self.models[agent] if self.reads_for_itself(agent) else self.intake_models

    @cached_property
    def output_shape(self) -> Shape | None:
        return None if self.settings.output is None else Shape(self.settings.output, "output")

    def output_of(self, agent: str, *, to_user: bool) -> Shape | None:
        """The type of an agent's output: the team's where its answer is the team's, and else its own."""
        if to_user and self.output_shape:
            return self.output_shape
        if agent not in self.members:
            return None
        return self.members[agent].output_shape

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


def _may_be_asked(models: tuple[Model, ...]) -> bool:
    """A script has no reply for a call that its author did not foresee."""
    return bool(models) and not any(model.scripted for model in models)


def _words_for(condition: Condition, number: int) -> str:
    name = getattr(condition, "__name__", "<lambda>")
    if name.startswith("<"):
        return f"condition {number}"
    return (condition.__doc__ or name.replace("_", " ")).strip().splitlines()[0].rstrip(".")
