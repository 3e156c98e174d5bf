import asyncio

import pytest

from swarm import Agent, Budget, Constraint, Join, ModelError, Swarm, Veto, call, delegate, finish, transfer
from tests.kit import playing, recorder, refusals, scripted, shown

BOTH = [delegate("policy", "check the policy"), delegate("fraud", "check for fraud")]
REFUND, HOLD = finish("Refund.", facts={"decision": "refund"}), finish("Hold.", facts={"decision": "hold"})


def desk(script, join=Join(), workers=(), **settings):  # noqa: B008
    names = [name for name in {**script, **{worker.name: None for worker in workers}} if name != "lead"]
    return scripted(script, [Agent("lead", delegates=names, join=join), *workers], {}, **settings)


async def hang(ctx):
    await asyncio.Event().wait()


async def test_branches_run_side_by_side_and_each_way_is_a_hop(engine):
    barrier = asyncio.Barrier(2)

    async def meet(ctx):
        await barrier.wait()
        return f"{ctx.agent} did {ctx.contract.task}"

    team = desk({"lead": [BOTH, "Done."]}, workers=[Agent("policy", run=meet), Agent("fraud", run=meet)])
    result = await engine.run(team)
    assert (result.status, result.path, result.usage.hops) == ("completed", ["lead", "policy", "fraud", "lead"], 4)
    assert "fraud did check for fraud" in shown(team, "lead")


async def test_dependent_task_starts_after_and_sees_what_it_builds_on(engine):
    tasks = [delegate("fraud", "review", after=["policy"]), delegate("policy", "decide")]
    team = desk({"lead": [tasks, "Done."], "policy": [REFUND], "fraud": ["Fine."]})
    assert (await engine.run(team)).path == ["lead", "policy", "fraud", "lead"]
    assert '"decision" = refund' in shown(team, "fraud")


async def test_circular_dependencies_are_refused(engine):
    tasks = [delegate("fraud", "x", after=["policy"]), delegate("policy", "y", after=["fraud"])]
    result = await engine.run(desk({"lead": [tasks, "Stuck."], "policy": [], "fraud": []}))
    assert (result.usage.hops, refusals(result)[0]) == (0, "refused")


async def test_quorum_cancels_what_is_no_longer_needed(engine):
    result = await engine.run(
        desk({"lead": [BOTH, "Done."], "policy": [REFUND]}, Join(quorum=1), [Agent("fraud", run=hang)])
    )
    assert (result.status, result.gaps) == ("completed", [])


async def test_branch_that_misses_the_joins_deadline_is_a_gap(engine):
    team = desk({"lead": [BOTH, "Done."], "policy": [REFUND]}, Join(seconds=1), [Agent("fraud", run=hang)])
    result = await engine.run(team)
    assert (result.status, result.contract.value("decision")) == ("partial", "refund")
    assert result.gaps == ["fraud: check for fraud (cancelled: It did not return before the join's deadline.)"]


async def test_only_the_failed_branch_is_retried(engine):
    team = desk({"lead": [BOTH, "Done."], "policy": [REFUND], "fraud": [ModelError("down"), "Clean."]}, Join(retries=1))
    with team.model:
        result = await engine.run(team)
    assert (result.status, result.path) == ("completed", ["lead", "policy", "fraud", "fraud", "lead"])


@pytest.mark.parametrize("slow", ["policy", "fraud"])
@pytest.mark.parametrize("rule", [["fraud", "policy"], lambda name, values: "fraud"], ids=["priority", "resolver"])
async def test_conflict_follows_the_rule_and_not_who_came_first(engine, rule, slow):
    async def decide(ctx):
        await asyncio.sleep(0.05 * (ctx.agent == slow))
        return HOLD if ctx.agent == "fraud" else REFUND

    workers = [Agent("policy", run=decide), Agent("fraud", run=decide)]
    result = await engine.run(desk({"lead": [BOTH, "Done."]}, Join(conflict=rule), workers))
    assert result.contract.value("decision") == "hold"


async def test_conflict_without_a_rule_stays_a_conflict(engine):
    team = desk({"lead": [BOTH, "Unsure."], "policy": [REFUND], "fraud": [HOLD]})
    result = await engine.run(team)
    assert (result.contract.value("decision"), result.contract.claim("decision").state) == (None, "conflict")
    assert "no rule decides it" in shown(team, "lead")


async def test_person_decides_a_conflict(engine):
    team = desk({"lead": [BOTH, "Done."], "policy": [REFUND], "fraud": [HOLD]}, Join(conflict="person"))
    waiting = await engine.run(team)
    assert waiting.pending[0].options == {"policy": {"decision": "refund"}, "fraud": {"decision": "hold"}}
    result = await engine.resume(team, waiting, {waiting.pending[0].id: "policy"})
    assert (result.status, result.contract.value("decision")) == ("completed", "refund")


async def test_veto_sends_work_back_with_its_reason(engine):
    script = {
        "lead": [BOTH, "Done."],
        "policy": [REFUND, HOLD],
        "fraud": [finish("Stolen card.", status="rejected"), "Ok."],
    }
    team = desk(script, Join(conflict=Veto("fraud")))
    result = await engine.run(team)
    assert (result.status, result.contract.value("decision"), result.usage.hops) == ("completed", "hold", 8)
    assert "Stolen card." in shown(team, "policy")


async def test_veto_stands_when_the_budget_allows_no_rework(engine):
    script = {"lead": [BOTH, "Done."], "policy": [REFUND], "fraud": [finish("Stolen card.", status="rejected")]}
    result = await engine.run(desk(script, Join(conflict=Veto("fraud"))), budget=Budget(hops=6))
    assert (result.status, result.contract.claim("decision").state) == ("partial", "rejected")


async def test_width_bounds_the_branches_at_work(engine):
    working, most = set(), []

    async def work(ctx):
        working.add(ctx.contract.task)
        most.append(len(working))
        await asyncio.sleep(0.05)
        working.remove(ctx.contract.task)
        return "Done."

    tasks = [delegate("worker", str(number)) for number in range(5)]
    result = await engine.run(desk({"lead": [tasks, "Done."]}, workers=[Agent("worker", run=work)], width=2))
    assert (result.status, len(most), max(most) <= 2) == ("completed", 5, True)


async def test_depth_is_bounded(engine):
    def move(request):
        return (
            "Back." if len(request.messages) > 1 else delegate("b" if request.agent == "a" else "a", request.text[-40:])
        )

    team = Swarm([Agent("a", delegates=["b"]), Agent("b", delegates=["a"])], model=playing(move), depth=2)
    result = await engine.run(team)
    assert (result.path, refusals(result)) == (["a", "b", "a", "b", "a"], ["refused"])


async def test_supervisor_relays_verbatim_and_its_constraints_bind_workers(engine):
    email, sent = recorder("send_email", "email")
    order = delegate("b", "tell them", final=True, constraints=[Constraint("No email", ["email"])])
    team = scripted({"a": [], "b": [call("send_email"), "Word for word."]}, [Agent("b", tools=[email])])
    result = await engine.run(team.supervised(model=playing(lambda _: order)))
    assert (result.answer, sent, result.usage.hops, result.usage.calls) == ("Word for word.", [], 2, 3)
    assert result.path == ["supervisor", "b", "supervisor"]
    assert "transfer" not in [spec.name for spec in team.model.requests[0].tools]


async def test_python_agents_wish_to_transfer_returns_to_the_supervisor(engine):
    agents = [Agent("a", run=lambda ctx: transfer("b", "the refund")), Agent("b", run=lambda ctx: "Refunded.")]
    boss = playing(lambda r: delegate("b", "refund", final=True) if "suggests b" in r.text else delegate("a", "sort"))
    result = await engine.run(Swarm(agents, {"a": ["b"]}).supervised(model=boss))
    assert (result.status, result.answer) == ("completed", "Refunded.")
