"""The settings of a team, as the user gave them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from swarm.definitions.agent import Agent
from swarm.definitions.guards import Guards
from swarm.definitions.model import Models
from swarm_contracts import Constraint, Contract
from swarm_routing import Graph, Routes

Condition = Callable[[Contract], Any]


class ReplacedRoutes(dict[Any, Any]):
    """A team under a supervisor has no routes. It remembers those that it had, for their gates."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


@dataclass(frozen=True, eq=False, repr=False)
class TeamSettings:
    """The arguments of `Swarm`, but for its store. docs/api.md describes each."""

    agents: Sequence[Agent]
    routes: "Routes | None" = None
    _: KW_ONLY
    model: Models | None = None
    name: str = "team"
    instructions: str = ""
    returns: Literal["any", "sender", "never"] | int = "any"
    show: Sequence[str] = ("description", "accepts")
    done_when: Condition | Sequence[Condition] | Mapping[str, Condition] = ()
    output: Any = None
    deps: Callable[..., Any] | None = None
    intake: Callable[..., Any] | Models | Literal[False] | None = None
    constraints: Sequence[Constraint] = ()
    guards: Guards = Guards()  # noqa: RUF009 (it is frozen)
    carry: Literal["contract", "transcript", "summary"] | Callable[[Contract], Any] = "contract"
    room: int = 96_000
    wrap_up: bool = False
    restart: bool = False
    recover: bool = False
    width: int = 8
    depth: int = 3
    sentences: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.agents, Agent):
            object.__setattr__(self, "agents", [self.agents])
        if isinstance(self.show, str):
            object.__setattr__(self, "show", [self.show])
        object.__setattr__(self, "agents", tuple(self.agents))
        object.__setattr__(self, "show", tuple(self.show))
