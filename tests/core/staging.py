"""Bringing a run to an exact moment."""

from swarm import Agent, Swarm, Trace, delegate
from tests.kit import playing, until


def stopped_after(trace, kind, nth=0):
    """The result of a run that died just after its nth event of this kind."""
    return Trace(trace[: trace.index(trace.of(kind)[nth]) + 1]).result()


class Stage:
    """A lead gives each agent of the script a task, all at once. A function among the replies is waited for."""

    def __init__(self, script, tools, join=None, **settings):
        self.events = []
        self._left = {name: list(replies) for name, replies in script.items()}
        self._left["lead"] = [[delegate(name, "Work.") for name in script]]
        options = {"join": join} if join else {}
        agents = [Agent("lead", delegates=list(script), **options), *(Agent(name, tools=tools) for name in script)]
        self._team = Swarm(agents, model=playing(self._reply), **settings)

    async def _reply(self, request):
        left = self._left[request.agent]
        while left and callable(left[0]):
            await until(left.pop(0))
        return left.pop(0) if left else "Over."

    def has(self, kind, count=1):
        return sum(isinstance(event, kind) for event in self.events) >= count

    async def run(self, **options):
        return await self._team.run("go", on_event=self._see, **options)

    async def _see(self, event):
        self.events.append(event)
