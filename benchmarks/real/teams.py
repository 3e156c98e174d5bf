"""The teams of shop.py on peer-swarm, with default settings but for the deadline, as the machine may be slow."""

from benchmarks.real import shop
from swarm import Agent, Budget, Swarm, tool


async def play(model, members, request):
    """The result, and the calls that were made."""
    calls = []
    tools = {name: tool(fn, effect=shop.EFFECTS.get(name)) for name, fn in shop.tools(calls).items()}
    agents = [
        Agent(each.name, each.instructions, [tools[name] for name in each.tools], description=each.description)
        for each in members
    ]
    team = Swarm(agents, {each.name: list(each.peers) for each in members if each.peers}, model=model)
    return await team.run(request.text, budget=Budget(seconds=None)), calls
