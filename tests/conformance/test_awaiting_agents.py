"""A Python agent that awaits its steps."""

import asyncio
import contextlib
import itertools

import pytest

from swarm import (
    Agent,
    Budget,
    Constraint,
    Context,
    Guards,
    ModelError,
    Price,
    Reply,
    Retry,
    Swarm,
    Usage,
    ask,
    call,
    delegate,
    note,
    tool,
    transfer,
)
from swarm.events import CodeFinished, ModelFinished, ModelStarted, TextDelta, ToolFinished
from swarm.testing import ScriptedModel, context, replay
from tests.kit import crashes, in_turn, playing, recorder, refusals, until

pytestmark = pytest.mark.usefixtures("change_of_worker")


def counting(price=None, **attributes):
    """A model that says how often it has been called, and the list of its requests."""
    requests = []
    return playing(lambda request: requests.append(request) or f"reply {len(requests)}", price, **attributes), requests


def desk(**options):
    """It looks an order up, asks its model twice, refunds, and keeps count in `ctx.state`."""
    model, requests = counting()
    find, found = recorder("find", returns={"total": 40})
    refund, refunded = recorder("refund", "refund", "receipt", **options)

    async def run(ctx):
        if ctx.contract.value("find") is not None:
            return "The contract has changed under me."
        notes = ctx.state.setdefault("notes", [])
        order = await ctx.call("find", item="1042")
        notes.append(await ctx.complete("Is it due?"))
        notes.append(await ctx.complete("Are you sure?"))
        paid = await ctx.call("refund", item=str(order.value["total"]))
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        return f"{paid.outcome}: {notes}"

    return Swarm([Agent("desk", tools=[find, refund], run=run)], model=model), requests, found, refunded


async def test_straight_line_code_calls_tools_and_models(engine):
    team, requests, found, refunded = desk()
    result = await engine.run(team)
    assert (result.status, result.answer) == ("completed", "ok: ['reply 1', 'reply 2']")
    assert (found, refunded, len(requests), result.usage.calls) == (["1042"], ["40"], 2, 2)
    assert result.shared_state == {"notes": ["reply 1", "reply 2"], "calls": 1}
    assert (await replay(team, result.trace)).answer == result.answer


async def test_awaited_write_passes_the_rules(engine):
    team, _, _, refunded = desk()
    result = await engine.run(team, constraints=[Constraint("No refunds", ["refund"])])
    assert (refunded, result.answer[:7], refusals(result)) == ([], "blocked", ["blocked"])


@pytest.mark.parametrize("approved", [True, False])
async def test_it_goes_on_after_an_approval_with_nothing_made_twice(engine, approved):
    team, requests, found, refunded = desk(approval=True)
    waiting = await engine.run(team)
    assert (waiting.status, refunded) == ("waiting", [])
    result = await engine.resume(team, waiting, {waiting.pending[0].id: approved})
    assert result.answer == f"{'ok' if approved else 'denied'}: ['reply 1', 'reply 2']"
    assert (len(requests), found, refunded) == (2, ["1042"], ["40"] * approved)
    assert result.shared_state == {"notes": ["reply 1", "reply 2"], "calls": 1}
    await replay(team, result.trace)


async def test_after_a_crash_at_any_point_no_finished_step_is_made_again():
    for crash in crashes(await desk()[0].run("go")):
        team, requests, found, refunded = desk()
        result = await crash.resumed_by(team)
        finished = len(crash.left.of(ToolFinished))
        assert len(requests) == 2 - len(crash.left.of(ModelFinished))
        assert len(found) == (finished == 0)
        assert len(refunded) == (not crash.left.result().writes)
        assert result.status == ("completed" if refunded or finished == 2 else "unknown")
        assert (len(result.shared_state["notes"]), result.shared_state["calls"]) == (2, 1)
        await replay(team, result.trace)


async def test_calls_awaited_together_are_one_reply(engine):
    arrived = asyncio.Barrier(2)

    @tool(read_only=True)
    async def find(item: str):
        await arrived.wait()
        return item * 2

    async def run(ctx):
        return " ".join(each.value for each in await asyncio.gather(*(ctx.call("find", item=item) for item in "ab")))

    assert (await engine.run(Swarm([Agent("a", tools=[find], run=run)]))).answer == "aa bb"


async def test_model_calls_side_by_side_get_their_own_replies_again(engine):
    async def echo(request):
        await asyncio.sleep(0.2 if request.messages[0].text == "slow" else 0)
        return request.messages[0].text.upper()

    send, sent = recorder("send", "email", approval=True)

    async def chain(ctx, first):
        return await ctx.complete(await ctx.complete(first) + "er")

    async def run(ctx):
        replies = await asyncio.gather(chain(ctx, "slow"), chain(ctx, "quick"))
        return (await ctx.call("send", item=" ".join(replies))).text

    team = Swarm([Agent("a", tools=[send], run=run)], model=playing(echo))
    waiting = await engine.run(team)
    result = await engine.resume(team, waiting, {waiting.pending[0].id: True})
    assert (sent, result.usage.calls, result.status) == (["SLOWER QUICKER"], 4, "completed")


async def test_function_that_takes_other_steps_on_resuming_fails_and_writes_nothing(engine):
    numbers = itertools.count()
    send, sent = recorder("send", "email", approval=True)

    async def run(ctx):
        return (await ctx.call("send", item=f"id {next(numbers)}")).text

    team = Swarm([Agent("a", tools=[send], run=run)])
    waiting = await engine.run(team)
    result = await engine.resume(team, waiting, {waiting.pending[0].id: True})
    assert (result.status, sent, result.pending) == ("failed", [], [])
    assert "no longer calls 'send'" in result.gaps[0]


async def test_function_that_gives_up_waiting_for_a_write_fails_rather_than_says_it_was_not_made():
    @tool(effect="payment")
    async def pay():
        await asyncio.sleep(0.5)

    async def run(ctx):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ctx.call("pay"), 0.1)
        return "Not paid."

    result = await Swarm([Agent("a", tools=[pay], run=run)]).run("go")
    assert (result.status, result.writes[0].state, "timeout=" in result.gaps[0]) == ("failed", "confirmed", True)


async def test_awaited_moves(engine):
    async def front(ctx):
        refused = await ctx.call(transfer("nobody"))
        helped = await ctx.call(delegate("helper", "Count."))
        await ctx.call(transfer("back", f"{refused.ok} {helped.value.answer}"))
        return "never"

    async def back(ctx):
        await ctx.call(ask(ctx.contract.reason))

    agents = [
        Agent("front", run=front, delegates=["helper"]),
        Agent("helper", run=lambda _: "3"),
        Agent("back", run=back),
    ]
    result = await engine.run(Swarm(agents, {"front": ["back"]}))
    assert (result.status, result.answer) == ("waiting", "False 3")


async def test_at_a_limit_it_is_cancelled_and_a_retry_goes_on_from_there(engine):
    team, requests, found, refunded = desk()
    stopped = await engine.run(team, budget=Budget(calls=1))
    assert (stopped.status, stopped.stopped_by, len(requests), refunded) == ("partial", "calls", 1, [])
    result = await engine.retry(team, stopped, Budget(calls=2))
    assert (result.answer, len(requests), found) == ("ok: ['reply 1', 'reply 2']", 2, ["1042"])
    await replay(team, result.trace)


async def test_retry_after_its_model_failed_makes_no_earlier_call_again(engine):
    jot, noted = recorder("jot", read_only=False)
    replies = in_turn(ModelError("down"), "Up.")

    def reply(_):
        if isinstance(step := replies(_), Exception):
            raise step
        return step

    async def run(ctx):
        await ctx.call("jot")
        return await ctx.complete("Well?")

    team = Swarm([Agent("a", tools=[jot], run=run)], model=playing(reply))
    failed = await engine.run(team)
    result = await engine.retry(team, failed)
    assert (failed.status, result.answer, noted) == ("failed", "Up.", ["x"])


@pytest.mark.parametrize("stop", ["transfer", "approval", "deadline", "cancelled"])
async def test_function_has_unwound_when_the_run_returns(stop):
    seen = []

    @tool(effect="refund", approval=stop == "approval")
    async def refund():
        seen.append("at work")
        await asyncio.sleep(60)

    async def run(ctx):
        try:
            await ctx.call(transfer("b") if stop == "transfer" else call("refund"))
        finally:
            await asyncio.sleep(0.01)
            seen.append("unwound")

    team = Swarm([Agent("a", tools=[refund], run=run), Agent("b", run=lambda _: "Done.")], {"a": ["b"]})
    before = asyncio.all_tasks()
    running = asyncio.create_task(team.run("go", budget=Budget(seconds=1 if stop == "deadline" else 60)))
    if stop == "cancelled":
        await until(lambda: seen)
        running.cancel()
    await asyncio.wait([running])
    assert (seen[-1], asyncio.all_tasks()) == ("unwound", before)


async def test_own_model_call_is_reserved_capped_retried_and_streamed(no_backoff):
    caps = []

    async def send(cap, on_text):
        caps.append(cap)
        if len(caps) == 1:
            raise ModelError("busy", billed=False, retry_after=0)
        for piece in ("It has ", "shipped."):
            await on_text(piece)
        return Reply("It has shipped.", usage=Usage(100, 5))

    async def run(ctx):
        return (await ctx.model_call(send, [{"role": "user", "content": "x" * 500}], speaks=True)).text

    team = Swarm([Agent("a", run=run)], model=ScriptedModel([], Price(1, 1)))
    async with team.stream("go", budget=Budget(tokens=1_000)) as stream:
        pieces = [event.text async for event in stream if isinstance(event, TextDelta)]
    result = stream.result
    reserved = result.trace.of(ModelStarted)[-1]
    assert (pieces, result.usage.calls, result.usage.tokens) == (["It has ", "shipped."], 2, 105)
    assert reserved.input_bound > 500 and caps[-1] == 1_000 - reserved.input_bound


async def test_function_for_a_model_is_briefed_and_believed_as_one(engine):
    briefings = []
    find, _ = recorder("find", returns="no")

    async def run(ctx):
        briefings.append(ctx.request.messages[0].text)
        assert {"find", "ask", "finish"} <= {spec.name for spec in ctx.request.tools}
        await ctx.call("find")
        await ctx.call(note(constraints=[Constraint("No calls", ["find"])]))
        return "Please." if "politely" in briefings[-1] else "No."

    polite = Guards(output=lambda text: None if "Please" in text else Retry("Say it politely."))
    agent = Agent("a", tools=[find], run=run, for_model=True)
    result = await engine.run(Swarm([agent], model=ScriptedModel([]), guards=polite), "Where is order 1043?")
    assert (result.answer, "Where is order 1043?" in briefings[0]) == ("Please.", True)
    assert [rule.by for rule in result.contract.constraints] == [None]  # which a user can lift, unlike a rule of code


async def test_only_a_python_agent_can_await_a_call():
    @tool(read_only=True)
    async def find(ctx: Context):
        return await ctx.call("find")

    result = await Swarm([Agent("a", tools=[find])], model=ScriptedModel([call("find"), "No."])).run("go")
    assert "is for a Python agent" in result.trace.of(ToolFinished)[0].error
    assert not any(event.awaits for event in result.trace.of(CodeFinished))


async def test_function_is_tested_alone_on_given_results():
    async def run(ctx):
        return (await ctx.call("find", item="1043")).value

    assert await run(context(results={"find": "shipped"})) == "shipped"
