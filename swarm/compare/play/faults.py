"""Making one agent fail once, past its retries."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from swarm.calling.user_call import call_user
from swarm.core.messages import Reply, Request
from swarm.definitions.context import Context
from swarm.definitions.model import Adapted, Model
from swarm.errors import ModelError
from swarm.team import Swarm
from swarm_routing import Choice, Router


@dataclass
class Fault:
    """The failure of one agent's first move. A run that takes another path never meets it."""

    agent: str
    struck: bool = False

    def strike(self) -> None:
        """The first time, fail in a way that no retry is tried for."""
        if not self.struck:
            self.struck = True
            raise ModelError("an injected fault", billed=False)


class _FaultyModel(Adapted):
    def __init__(self, model: Model, fault: Fault) -> None:
        super().__init__(model)
        self._fault = fault

    async def complete(self, request: Request) -> Reply:
        self._fault.strike()
        return await super().complete(request)


@dataclass
class _FaultyRouter:
    router: Router
    fault: Fault

    def choose(self, text: str, peers: Sequence[str]) -> Choice:
        self.fault.strike()
        return self.router.choose(text, peers)

    def problems(self, peers: Collection[str]) -> Iterator[str]:
        return self.router.problems(peers)


def can_fail(team: Swarm, path: Sequence[str]) -> list[str]:
    """The agents on a path that a fault can be put into. A remote peer's model and code are on its own server."""
    return [name for name in dict.fromkeys(path) if team.compiled.members[name].remote is None]


def with_fault(team: Swarm, fault: Fault) -> Swarm:
    """A team for one run, in which the fault's agent fails once. Fallback models stay sound."""
    agent = team.compiled.members[fault.agent]
    if run := agent.run:

        async def faulty(ctx: Context[Any]) -> Any:
            fault.strike()
            return await call_user(run, ctx)

        broken = replace(agent, run=faulty)
    elif agent.router:
        broken = replace(agent, router=_FaultyRouter(agent.router, fault))
    else:
        first, *fallbacks = team.compiled.models[fault.agent]
        broken = replace(agent, model=[_FaultyModel(first, fault), *fallbacks])
    return team.replace(agents=[broken if each is agent else each for each in team.agents])
