from benchmarks.contestants import workload as w
from swarm import Agent, Budget, Call, Constraint, OpenAIModel, Reply, Swarm, Usage, tool
from swarm.testing import FunctionModel

EFFECTS = {w.send_email: "email", w.issue_refund: "refund", w.refund_order: "refund"}
NO_EMAIL = Constraint("Don't email me", forbids=["email"])


def team_of(members, model, **settings):
    agents = [
        Agent(
            name, instructions, [tool(each, effect=EFFECTS.get(each), read_only=each not in EFFECTS) for each in tools]
        )
        for name, instructions, tools, _ in members
    ]
    return Swarm(agents, {name: peers for name, _, _, peers in members}, model=model, **settings)


def ring_team(model, **settings):
    return team_of(w.ring_members(working=False), model, **settings)


def ring(hops, working=False, store=None, results=False, sync=False):
    """Contracts, the budget, route checks and the trace are on. A working ring's writes are checked against a rule.

    `results` adds a new tool result to each empty hop. `sync` makes the model a plain function, which is called on a
    thread so that a deadline can stop waiting for it.
    """

    async def reply(request):
        return play_move(request, await w.model_call())

    def sync_reply(request):
        return play_move(request, w.next_move())

    def play_move(request, move):
        if move is None:
            return Reply("done", usage=Usage(90, 10))
        name, arguments = move.spelt("transfer", to=w.NEXT[request.agent])
        calls = [Call(name, arguments, move.id)]
        if results:
            calls.insert(0, Call("lookup", {"key": move.id}))
        return Reply(calls=calls, usage=Usage(90, 10))

    team = team_of(w.ring_members(working), FunctionModel(sync_reply if sync else reply), store=store)
    budget = Budget(hops=2 * hops, calls=4 * hops + 2, tokens=10_000_000, repeats=2 * hops)
    constraints = [NO_EMAIL] if working else []

    async def run():
        result = await team.run(w.TASK, budget=budget, constraints=constraints)
        if working:
            assert [write.state for write in result.writes] == ["confirmed"] * hops, result.writes
            assert "email" in result.contract.forbidden
        return result.usage.hops, result.answer

    return run


async def play(scene):
    team = team_of(scene.agents(), OpenAIModel("scripted", base_url=scene.url, api=scene.api))
    limits = {"hops": 2 * scene.hops, "calls": None, "tokens": None} if scene.hops else {}
    result = await team.run(scene.task, budget=Budget(**limits | ({"tokens": scene.tokens} if scene.tokens else {})))
    return f"`{result.status}`" + (f" by {result.stopped_by}, with gaps" if result.stopped_by else "")
