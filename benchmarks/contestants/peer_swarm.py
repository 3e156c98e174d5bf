from benchmarks.contestants import workload as w
from swarm import Agent, Budget, Call, OpenAIModel, Reply, Swarm, Usage, tool
from swarm.testing import FunctionModel

EFFECTS = {w.send_email: "email", w.issue_refund: "refund"}


def ring_team(model, **settings):
    agents = [Agent(name, w.INSTRUCTION, [w.lookup]) for name in w.NAMES]
    return Swarm(agents, {name: [to] for name, to in w.NEXT.items()}, model=model, **settings)


def ring(hops, store=None, results=False, sync=False):
    """Contracts, every limit, route checks and the trace are on. `results` adds a new tool result to each hop.

    `sync` makes the model a plain function, which is called on a thread so that a deadline can stop waiting for it.
    """

    async def reply(request):
        return move(request, await w.model_call())

    def move(request, call_id):
        if call_id:
            calls = [Call("transfer", {"to": w.NEXT[request.agent]}, call_id)]
            return Reply(calls=[Call("lookup", {"key": call_id}), *calls] if results else calls, usage=Usage(90, 10))
        return Reply("done", usage=Usage(90, 10))

    team = ring_team(FunctionModel((lambda request: move(request, w.next_call())) if sync else reply), store=store)
    budget = Budget(hops=2 * hops, calls=2 * hops + 2, tokens=10_000_000, repeats=2 * hops)

    async def run():
        result = await team.run(w.TASK, budget=budget)
        return result.usage.hops, result.answer

    return run


async def play(scene):
    agents = [
        Agent(name, instructions, [tool(each, effect=EFFECTS.get(each)) for each in tools])
        for name, instructions, tools, _ in scene.agents()
    ]
    routes = {name: peers for name, _, _, peers in scene.agents()}
    team = Swarm(agents, routes, model=OpenAIModel("scripted", base_url=scene.url, api=scene.api))
    limits = {"hops": 2 * scene.hops, "calls": None, "tokens": None} if scene.hops else {}
    result = await team.run(scene.task, budget=Budget(**limits | ({"tokens": scene.tokens} if scene.tokens else {})))
    return f"`{result.status}`" + (f" by {result.stopped_by}, with gaps" if result.stopped_by else "")
