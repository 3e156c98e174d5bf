"""Making one agent fail once, past its retries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from swarm.calling.user_call import call_user
from swarm.core.messages import Reply, Request
from swarm.definitions.context import Context
from swarm.errors import ModelError
from swarm.team import Swarm
from swarm_routing import Choice


@dataclass
class Fault:
    """The failure of one agent's first move. A run that takes another path never meets it."""

    agent: str
    struck: bool = False


class _FailsOnce:
    """Stands in for a model, a Python agent or a router. Its first use fails in a way that no retry is tried for."""

    def __init__(self, inner: Any, fault: Fault) -> None:
        self._inner = inner
        self._fault = fault

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _strike(self) -> None:
        if not self._fault.struck:
            self._fault.struck = True
            raise ModelError("an injected fault", billed=False)

    async def complete(self, request: Request) -> Reply:
        self._strike()
        reply: Reply = await self._inner.complete(request)
        return reply

    async def run(self, ctx: Context[Any]) -> Any:
        self._strike()
        return await call_user(self._inner, ctx)

    def choose(self, text: str, peers: Any) -> Choice:
        self._strike()
        choice: Choice = self._inner.choose(text, peers)
        return choice


def can_fail(team: Swarm, path: Sequence[str]) -> list[str]:
    """The agents on a path that a fault can be put into. A remote peer's model and code are on its own server."""
    return [name for name in dict.fromkeys(path) if team.compiled.members[name].remote is None]


def with_fault(team: Swarm, fault: Fault) -> Swarm:
    """A team for one run, in which the fault's agent fails once. Fallback models stay sound."""
    agent = team.compiled.members[fault.agent]
    if agent.run:
        broken = replace(agent, run=_FailsOnce(agent.run, fault).run)
    elif agent.router:
        broken = replace(agent, router=_FailsOnce(agent.router, fault))
    else:
        first, *fallbacks = team.compiled.models[fault.agent]
        broken = replace(agent, model=[_FailsOnce(first, fault), *fallbacks])
    return team.replace(agents=[broken if each is agent else each for each in team.agents])
