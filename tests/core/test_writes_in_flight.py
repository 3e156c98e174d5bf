"""What happens to a write while other branches state rules, stop it, or ask for it too."""

import asyncio

import pytest

from swarm import Constraint, Downstream, Guards, Join, call, note, tool
from swarm.events import CodeFinished, Halted, Noted, ToolStarted
from tests.core.staging import Stage
from tests.kit import in_turn, recorder, refusals, until

pytestmark = pytest.mark.usefixtures("no_backoff")


@pytest.mark.parametrize("approvable", [False, True])
async def test_rule_that_comes_while_a_write_is_queued_stops_it(approvable):
    bank = Downstream("bank", concurrency=1)
    pay, paid = recorder("pay", "money", downstream=bank)
    rule = Constraint("No money", forbids=["money"], unless_approved=approvable)
    stage = Stage({"a": [call("pay")], "b": [lambda: stage.has(ToolStarted), note(constraints=[rule])]}, [pay])
    async with bank.admit():
        running = asyncio.create_task(stage.run())
        await until(lambda: stage.has(Noted))
    assert ([write.state for write in (await running).writes], paid) == (["failed"], [])


async def test_queued_write_of_a_branch_that_is_called_off_is_not_sent():
    bank = Downstream("bank", concurrency=1)
    pay, paid = recorder("pay", "money", downstream=bank)
    stage = Stage({"a": [call("pay")], "b": [lambda: stage.has(ToolStarted), "Done."]}, [pay], Join(quorum=1))
    async with bank.admit():
        running = asyncio.create_task(stage.run())
        await until(lambda: stage.has(Halted))
    assert ([write.state for write in (await running).writes], paid) == (["failed"], [])


async def test_write_that_was_sent_before_a_rule_is_still_read_back():
    @tool(effect="money", confirm=lambda: "found")
    async def pay():
        await until(lambda: stage.has(Noted))
        raise OSError("lost")

    ban = note(constraints=[Constraint("No money", forbids=["money"])])
    stage = Stage({"a": [call("pay")], "b": [lambda: stage.has(ToolStarted), ban]}, [pay])
    result = await stage.run()
    assert (result.writes[0].state, refusals(result)) == ("confirmed", [])


async def test_new_limit_counts_the_write_that_is_under_way():
    @tool(effect="money")
    async def pay(item: str):
        await until(lambda: stage.has(Noted))

    limit = note(constraints=[Constraint("Pay once", on="money", times=1)])
    script = {"a": [call("pay", item="1"), call("pay", item="2")], "b": [lambda: stage.has(ToolStarted), limit]}
    stage = Stage(script, [pay])
    assert refusals(await stage.run()) == ["blocked"]


async def test_branch_waits_for_the_read_back_that_another_has_begun():
    async def look_up():
        await until(lambda: _has_checked(stage, 2))
        return "found"

    pay, paid = recorder("pay", "money", OSError("lost"), confirm=look_up)
    stage = Stage({"a": [call("pay")], "b": [lambda: stage.has(ToolStarted, 2), call("pay")]}, [pay])
    assert (refusals(await stage.run()), paid) == (["duplicate"], ["x"])


async def test_call_is_not_sent_again_when_another_branch_finds_that_it_did_not_happen():
    findings = in_turn(OSError("the records are down"), None)

    async def look_up():
        await until(lambda: _has_checked(stage, 2))
        if error := findings(None):
            raise error

    pay, paid = recorder("pay", "money", OSError("lost"), confirm=look_up)
    stage = Stage({"a": [call("pay")], "b": [lambda: stage.has(ToolStarted, 2), call("pay")]}, [pay])
    result = await stage.run()
    assert (refusals(result), paid, result.writes[0].state) == (["skipped"], ["x"], "failed")


async def test_halted_branch_does_not_read_back_what_another_is_reading_back():
    @tool(effect="money", confirm=lambda: "found")
    async def pay(item: int):
        await until(lambda: stage.has(Halted))
        raise OSError("lost")

    script = {
        "a": [lambda: stage.has(ToolStarted), call("pay", item=1)],
        "b": [[call("pay", item=1), call("look", item="2")]],
    }

    async def guard(asked):
        if asked.name == "look":
            await until(lambda: _has_checked(stage, 2))
            raise OSError("the guard is down")

    stage = Stage(script, [pay, recorder("look")[0]], guards=Guards(tool=guard))
    result = await stage.run()
    assert [step.mode for step in result.trace.of(ToolStarted)] == ["run", "confirm"]


def _has_checked(stage, calls):
    """So many calls have passed their checks."""
    return stage.has(CodeFinished, calls)
