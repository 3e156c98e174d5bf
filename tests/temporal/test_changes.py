"""Open runs outlive a change to the core."""

import ast
import inspect

from swarm import Agent, Reply, call, tool
from swarm.core import limits
from swarm.temporal import activities, wire, workflow
from tests.kit import recorder, scripted, until
from tests.temporal.working import working


def test_workflow_code_imports_nothing_of_the_core():
    nodes = [node for module in (workflow, wire) for node in ast.walk(ast.parse(inspect.getsource(module)))]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [each for each in imports if "swarm" in each] == ["from swarm.temporal import wire"]


async def test_waiting_run_goes_on_under_a_core_that_would_have_ended_it(connect, monkeypatch):
    pay, paid = recorder("pay", "money", approval=True)
    script = [Reply(""), call("pay"), Reply(""), "Paid."]
    cluster, team = await connect(), scripted(script, [Agent("a", tools=[pay])])
    async with working(cluster, team):
        waiting = await cluster.run(team, "go")
    monkeypatch.setattr(limits, "STRIKES", 1)
    async with working(cluster, team):
        result = await cluster.resume(team, waiting.run_id, {"a1": True})
    assert list(result.trace[: len(waiting.trace)]) == list(waiting.trace)
    # The first empty reply was forgiven under the old rule, and the second falls under the new one.
    assert (paid, result.status, "1 unusable replies" in result.gaps[0]) == (["x"], "failed", True)


async def test_step_can_bring_its_copy_of_the_run_up_to_date(connect, monkeypatch):
    perform, open_steps, quick_ran = activities.Performer.perform, [], []

    async def refreshing(performer, step):
        if getattr(step, "tool", None) == "slow":
            open_steps.append(len(performer.state.open))
            quick_ran.append(True)
            while len(performer.state.open) > 1:
                await performer.catch_up()
            open_steps.append(len(performer.state.open))
        return await perform(performer, step)

    async def quick():
        await until(lambda: quick_ran)

    monkeypatch.setattr(activities.Performer, "perform", refreshing)
    agent = Agent("a", tools=[recorder("slow")[0], tool(quick, read_only=True)])
    cluster, team = await connect(), scripted([[call("slow"), call("quick")], "Done."], [agent])
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert (result.status, open_steps) == ("completed", [2, 1])


async def test_undo_that_the_team_has_gained_since_the_run_ended_is_used(connect):
    undone = []
    before = scripted([call("pay"), "Paid."], [Agent("a", tools=[recorder("pay", "money")[0]])])
    after = before.replace(agents=[Agent("a", tools=[recorder("pay", "money", undo=lambda: undone.append(1))[0]])])
    cluster = await connect()
    async with working(cluster, before):
        result = await cluster.run(before, "go")
    async with working(cluster, after):
        result = await cluster.undo(after, result.run_id)
    assert (result.writes[0].state, undone) == ("undone", [1])
