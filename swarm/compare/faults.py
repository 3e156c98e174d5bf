"""Making one agent fail once, past its retries."""

from dataclasses import replace
from typing import Any

from swarm.calling.user_call import call_user
from swarm.core.messages import Reply, Request
from swarm.definitions.context import Context
from swarm.errors import ModelError
from swarm.team import Swarm
from swarm_routing import Choice


class _FailsOnce:
    """Stands in for a model, a Python agent or a router. Its first use fails in a way that no retry is tried for."""

    def __init__(self, inner: Any) -> None:
        self._inner, self._failed = inner, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _strike(self) -> None:
        if not self._failed:
            self._failed = True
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


def with_fault(team: Swarm, name: str) -> Swarm:
    """A team for one run, in which this agent's first move fails. Fallback models stay sound."""
    agent = team.members[name]
    if agent.run:
        broken = replace(agent, run=_FailsOnce(agent.run).run)
    elif agent.router:
        broken = replace(agent, router=_FailsOnce(agent.router))
    else:
        first, *fallbacks = team.models[name]
        broken = replace(agent, model=[_FailsOnce(first), *fallbacks])
    return team.replace(agents=[broken if each is agent else each for each in team.agents])
