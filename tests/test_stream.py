import asyncio

import pytest

from swarm import Agent, Budget, Guards, SwarmError, call, delegate, tool, transfer
from swarm.events import BudgetChanged, TextDelta, ToolStarted
from tests.kit import recorder, scripted


async def events_of(team, **options):
    async with team.stream("go", **options) as run:
        return [event async for event in run], run.result


async def test_stream_is_the_trace_with_the_budget_and_the_text_that_is_for_the_user():
    script = {"a": [call("look"), transfer("b")], "b": [delegate("c", "help"), "Done."], "c": ["Helped."]}
    team = scripted(script, [Agent("a", tools=[recorder("look")[0]]), Agent("b", delegates=["c"])], {"a": ["b"]})
    events, result = await events_of(team)
    assert [event for event in events if not isinstance(event, TextDelta | BudgetChanged)] == list(result.trace)
    assert [(e.agent, e.text) for e in events if isinstance(e, TextDelta)] == [("b", "Done.")]
    assert [event.used.tokens for event in events if isinstance(event, BudgetChanged)][-1] == result.usage.tokens


async def test_slow_reader_slows_the_run():
    team = scripted({"a": [transfer("b")], "b": ["Done."]})
    async with team.stream("go") as run:
        await anext(run)
        await asyncio.sleep(0.05)
        assert team.model.requests == []
        with pytest.raises(SwarmError, match="has not ended"):
            _ = run.result
    assert (run.result.status, run.result.usage.calls) == ("cancelled", 0)


@pytest.mark.parametrize(("effect", "status"), [(None, "cancelled"), ("money", "unknown")])
async def test_leaving_mid_tool_cancels_it_keeps_usage_and_the_conversation_goes_on(effect, status):
    began, stopped = asyncio.Event(), []

    @tool(effect=effect, read_only=effect is None)
    async def slow():
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    team = scripted([call("slow"), "Back."], [Agent("a", tools=[slow])])
    async with team.stream("go") as run:
        while not isinstance(await anext(run), ToolStarted):
            pass
        await began.wait()
    assert (run.result.status, run.result.usage.calls, stopped) == (status, 1, [True])
    assert (await team.run("Again.", after=run.result)).answer == "Back."


async def test_text_is_not_streamed_past_an_output_guard():
    events, result = await events_of(scripted(["A secret."], guards=Guards(output=lambda text: "secret" not in text)))
    assert result.status == "rejected"
    assert [event.text for event in events if isinstance(event, TextDelta)] == [result.answer]
    assert "secret" not in result.answer


async def test_deadline_holds_while_the_reader_is_away():
    async with scripted(["Done."]).stream("go", budget=Budget(seconds=0.05)) as run:
        await asyncio.sleep(0.1)
        async for _ in run:
            pass
    assert run.result.stopped_by == "seconds"
