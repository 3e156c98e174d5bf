"""A team of agents, and the ways to run it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, Self, Unpack

from swarm import cards, checks, modes, offers
from swarm.agent import Agent
from swarm.core.commands import Command
from swarm.core.events import RunStarted
from swarm.core.messages import ToolSpec
from swarm.core.roster import Roster
from swarm.engine import session
from swarm.engine.threads import run_blocking
from swarm.guards import Guards
from swarm.models import resolve
from swarm.models.protocol import Model, Models
from swarm.opening import RunOptions, first_event, resumption
from swarm.result import Result
from swarm.schemas import Shape
from swarm.stores import Store, open_store
from swarm.stream import Stream
from swarm.tools import Tool
from swarm_budgets import Cap, SwarmError
from swarm_contracts import Constraint, Contract
from swarm_routing import Gate, Graph, Routes

Condition = Callable[[Contract], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Swarm:
    """Agents and the routes between them. It is immutable, and serves any number of runs at once.

    The first agent takes new runs. docs/api.md describes each field.
    """

    agents: Sequence[Agent]
    routes: "Routes | None" = None
    _: KW_ONLY
    model: Models | None = None
    name: str = "team"
    returns: Literal["any", "sender", "never"] | int = "any"
    show: Sequence[str] = ("description", "accepts")
    done_when: Condition | Sequence[Condition] | Mapping[str, Condition] = ()
    output: Any = None
    deps: Callable[..., Any] | None = None
    intake: Callable[..., Any] | Model | str | None = None
    guards: Guards = Guards()  # noqa: RUF009 (it is frozen)
    carry: Literal["contract", "transcript", "summary"] | Callable[[Contract], Any] = "contract"
    room: int = 96_000
    wrap_up: bool = False
    restart: bool = False
    width: int = 8
    depth: int = 3
    store: Store | str | os.PathLike[str] | None = None
    peer_routes: Graph | None = field(default=None, repr=False)  # under a supervisor, the routes that it replaced

    def __post_init__(self) -> None:
        object.__setattr__(self, "agents", (self.agents,) if isinstance(self.agents, Agent) else tuple(self.agents))
        object.__setattr__(self, "show", (self.show,) if isinstance(self.show, str) else tuple(self.show))
        for check in (checks.settings, checks.members):
            for problem in check(self):
                raise SwarmError(problem)
        _ = self.output_shape, self.intake_model

    # Running.

    async def run(self, text: str, **options: Unpack[RunOptions]) -> Result:
        """Run the team on a user's message. Whatever models, tools and networks do, it returns a `Result`."""
        return await session.start(self, await self._first_event(text, options))

    def run_sync(self, text: str, **options: Unpack[RunOptions]) -> Result:
        """`run` for code that is not async. It works inside a notebook too."""
        return run_blocking(lambda: self.run(text, **options))

    def stream(self, text: str, **options: Unpack[RunOptions]) -> Stream:
        """`async with team.stream(text) as run`: iterate `run` for events, then read `run.result`."""
        return Stream(self, lambda: self._first_event(text, options))

    async def _first_event(self, text: str, options: RunOptions) -> RunStarted:
        if isinstance(after := options.get("after"), str):
            options = options | {"after": await session.stored_result(self, after)}
        return first_event(self, text, options)

    async def resume(
        self,
        run: str | Result,
        decisions: Mapping[str, bool | str] | None = None,
        *,
        by: str | None = None,
        constraints: Sequence[Constraint] = (),
        settled: Mapping[str, bool] | None = None,
    ) -> Result:
        """Go on with a stored run, or with a result, after these `decisions` and findings about unknown writes."""
        return await session.command(self, run, resumption(self, decisions, by, constraints, settled))

    def resume_sync(
        self, run: str | Result, decisions: Mapping[str, bool | str] | None = None, **options: Any
    ) -> Result:
        """`resume` for code that is not async."""
        return run_blocking(lambda: self.resume(run, decisions, **options))

    async def undo(self, run: str | Result) -> Result:
        """Compensate an ended run's confirmed writes, last first. The gaps name what could not be undone."""
        return await session.command(self, run, Command(undo=True))

    def undo_sync(self, run: str | Result) -> Result:
        """`undo` for code that is not async."""
        return run_blocking(lambda: self.undo(run))

    # Other teams from this one.

    def replace(self, **changes: Any) -> Self:
        """A team like this one, with other settings."""
        return replace(self, **changes)

    def supervised(self, *, model: Models | None = None, instructions: str = "") -> Self:
        """The same agents under a supervisor, which uses `model` or the team's."""
        return self.replace(**modes.supervised(self, model, instructions))

    def single(self, *, model: Models | None = None) -> Self:
        """One agent with all the tools and instructions."""
        return self.replace(**modes.single(self, model))

    def as_tool(self, name: str | None = None, description: str = "", *, cap: Cap | None = None) -> Tool:
        """This team as another's tool. It spends from the outer run's budget, and obeys its constraints."""
        return modes.nested(self, name or self.name, description, cap or Cap())

    # What follows from the fields.

    @cached_property
    def members(self) -> dict[str, Agent]:
        """The agents by name."""
        return {agent.name: agent for agent in self.agents}

    @cached_property
    def graph(self) -> Graph:
        """The routes."""
        return Graph.of(list(self.members), {} if self.routes is None else self.routes)

    @property
    def is_supervised(self) -> bool:
        return self.peer_routes is not None

    def routed_to(self, agent: str) -> tuple[str, ...]:
        """The peers that an agent's own code may name."""
        return tuple((self.peer_routes or self.graph).edges.get(agent, ()))

    def gate(self, sender: str, to: str) -> list[Gate]:
        """The gates of which one must be open; none if the way is free. A supervisor may take any route's place."""
        if self.peer_routes is None:
            return list(filter(None, [self.graph.edges[sender].get(to)]))
        gates = [peers[to] for peers in self.peer_routes.edges.values() if to in peers]
        return [] if to == self.peer_routes.names[0] or not all(gates) else list(filter(None, gates))

    @cached_property
    def effects(self) -> tuple[str, ...]:
        """Everything that the team's tools can change."""
        tools = [tool for agent in self.agents for tool in agent.toolbox.values()]
        inner = [effect for tool in tools if tool.nested for effect in tool.nested[0].effects]
        return tuple(dict.fromkeys([tool.effect for tool in tools if tool.effect] + inner))

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """`done_when`, each under the words that agents are shown."""
        if isinstance(self.done_when, Mapping):
            return dict(self.done_when)
        named: dict[str, Condition] = {}
        listed: Sequence[Any] = self.done_when if isinstance(self.done_when, list | tuple) else [self.done_when]
        for number, fn in enumerate(listed, 1):
            name = getattr(fn, "__name__", "<")
            words = f"condition {number}" if name.startswith("<") else fn.__doc__ or name.replace("_", " ")
            text = words.strip().splitlines()[0].rstrip(".")
            named[f"{text} ({number})" if text in named else text] = fn
        return named

    @cached_property
    def models(self) -> dict[str, tuple[Model, ...]]:
        """Each agent's model, followed by its fallbacks."""
        shared = resolve(self.model)
        return {a.name: (resolve(a.model) or shared) if a.uses_model else () for a in self.agents}

    @cached_property
    def intake_model(self) -> Model | None:
        intake: Any = self.intake
        return None if intake is None or (callable(intake) and not hasattr(intake, "complete")) else resolve(intake)[0]

    @cached_property
    def output_shape(self) -> Shape | None:
        return None if self.output is None else Shape(self.output, "output")

    @cached_property
    def roster(self) -> Roster:
        """The team as the data that a trace records."""
        return cards.roster(self)

    @cached_property
    def runs(self) -> Store | None:
        """The store, opened."""
        return open_store(self.store)

    @cached_property
    def prefix(self) -> Callable[[str, tuple[str, ...], bool], tuple[str, tuple[ToolSpec, ...]]]:
        """An agent's fixed instructions and its tools, given the peers on offer and whether it can recall."""

        @lru_cache(maxsize=1024)
        def build(agent: str, peers: tuple[str, ...], recall: bool) -> tuple[str, tuple[ToolSpec, ...]]:
            member = self.members[agent]
            return cards.instructions(member, None), offers.offered(self, member, peers, recall)

        return build

    def __repr__(self) -> str:
        return f"Swarm({self.name!r}, agents={list(self.members)})"
