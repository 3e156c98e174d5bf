"""Every adapter and cloud, streamed and not, through its real SDK. The other files here go on with the same suite."""

import asyncio
import base64
import json
from decimal import Decimal

import pytest

from swarm import Agent, Attachment, Budget, Price, Result, RunBusy, Swarm, delegate, tool
from swarm.events import ModelStarted, TextDelta, WaitStarted
from tests.kit import free_port, recorder, until
from tests.models.kit import alone, sent
from tests.servers.provider import CLOUDS, KEY, WIRES, Failure, Turn, model_at


@pytest.fixture(params=[*WIRES, *CLOUDS])
def wire(request):
    return request.param


async def test_empty_arguments_are_an_empty_object(server, wire, run):
    server.script = [Turn(calls=[("c1", "ping", "")]), Turn("Done.")]
    result = await run(alone(server.model(wire), tool(lambda: "pong", name="ping")))
    assert (result.answer, result.contract.value("ping")) == ("Done.", "pong")


async def test_reused_call_id_still_pairs_with_its_own_result(server, wire, run):
    server.script = [
        *(Turn(calls=[("same", "look", f'{{"item": "{item}"}}')]) for item in ("one", "two")),
        Turn("Done."),
    ]
    result = await run(alone(server.model(wire), recorder("look", returns=str.upper)[0]))
    assert result.answer == "Done."
    assert sent(server).index("ONE") < sent(server).index("two") < sent(server).index("TWO")


@pytest.mark.parametrize("arguments", ['{"item": "x', '{"item": "x"}'])
async def test_call_cut_off_by_the_output_limit_is_charged_and_not_run(server, wire, run, arguments):
    pay, paid = recorder("pay", "money")
    server.script = [Turn(calls=[("c1", "pay", arguments)], cut=True), Turn("Done.")]
    result = await run(alone(server.model(wire), pay))
    assert (result.answer, paid, result.usage.tokens) == ("Done.", [], 220)
    assert "cut off" in sent(server)


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_broken_arguments_are_not_sent_back_to_the_server(server, wire, run):
    server.script = [Turn(calls=[("c1", "look", '{"item": ')]), Turn("Done.")]
    assert (await run(alone(server.model(wire), recorder("look")[0]))).answer == "Done."


async def test_interleaved_parallel_calls_give_the_same_calls_and_usage(server, wire, run):
    look, looked = recorder("look")
    calls = [("c1", "look", '{"item": "the first"}'), ("c2", "look", '{"item": "第二个"}')]
    server.script = [Turn("Let me look.", calls), Turn("Done.")]
    result = await run(alone(server.model(wire), look))
    assert (result.answer, looked, result.usage.tokens) == ("Done.", ["the first", "第二个"], 220)


async def test_reasoning_goes_back_unchanged_also_after_a_save_and_load(server, wire, run):
    team = alone(server.model(wire), recorder("look")[0])
    server.script = [Turn(calls=[("c1", "look", "{}")], signature="SIGNED+/=1"), Turn("One."), Turn("Two.")]
    saved = (await run(team)).to_json()
    assert (await run(team, "More.", after=Result.from_json(saved))).answer == "Two."
    key = "input" if wire == "responses" else "messages"
    before, after = (json.dumps(body[key][: len(server.bodies[1][key]) - 1]) for body in server.bodies[1:])
    assert "SIGNED+/=1" in before
    assert before == after


@pytest.mark.parametrize("how", ["transfer", "fallback", "next turn"])
async def test_other_provider_gets_no_id_or_block_of_the_first(server, wire, run, how):
    first, other = server.model(wire), server.model("chat" if wire == "messages" else "messages")
    look = recorder("look", returns="K-77")[0]
    middle = {
        "transfer": Turn(calls=[("ID2", "transfer", '{"to": "b"}')]),
        "fallback": Failure(404),
        "next turn": Turn("One."),
    }
    server.script = [Turn(calls=[("ID1", "look", "{}")], signature="SIGNED"), middle[how], Turn("Done.")]
    team = Swarm([Agent("a", tools=[look], model=[first, other]), Agent("b", model=other)], "mesh")
    result = await run(team)
    if how == "next turn":
        result = await run(alone(other, look), "More.", after=result)
    assert result.answer == "Done."
    assert [text in sent(server) for text in ("K-77", "SIGNED", "ID1", "ID2")] == [True, False, False, False]


async def test_empty_reply_is_never_sent_back(server, wire, run):
    server.script = [Turn(""), Turn(" ", [("c1", "look", "{}")]), Turn("Done.")]
    assert (await run(alone(server.model(wire), recorder("look", returns="")[0]))).answer == "Done."


async def test_cached_tokens_are_each_priced_once_and_all_counted(server, wire, run):
    server.script = [Turn("Done.", usage=(100, 200, 300, 10))]
    result = await run(alone(server.model(wire, price=Price(2, 10, cache_read="0.2", cache_write="2.5"))))
    assert (result.usage.tokens, result.usage.spend) == (610, Decimal(200 + 40 + 750 + 100) / 10**6)


async def test_any_agent_name_works(server, wire, run):
    server.script = [Turn(calls=[("c1", "transfer", '{"to": "账单"}')]), Turn("好。")]
    result = await run(Swarm([Agent("Order Desk"), Agent("账单")], "mesh", model=server.model(wire)))
    assert (result.path, result.answer) == (["Order Desk", "账单"], "好。")


async def test_cap_is_sent_and_lowered_to_what_the_run_can_afford(server, wire, run):
    server.script = [Turn("Done.")]
    step = (await run(alone(server.model(wire)), budget=Budget(tokens=3_000))).trace.of(ModelStarted)[0]
    assert {value for key, value in server.bodies[0].items() if key.startswith("max_")} == {3_000 - step.input_bound}


@pytest.mark.parametrize(
    ("first", "billed"),
    [(Failure(429), False), (Failure(529), False), (Failure(500), True), (Turn("Do", ends_early=True), True)],
)
async def test_runtime_retries_and_charges_only_what_may_have_been_billed(server, wire, run, first, billed):
    server.script = [first, Turn("Done.")]
    result = await run(alone(server.model(wire)))
    assert (result.answer, result.usage.calls, len(server.bodies)) == ("Done.", 2, 2)
    assert result.usage.tokens == 110 + billed * result.trace.of(ModelStarted)[0].reserved.tokens


async def test_reply_without_usage_is_charged_its_reservation(server, wire, run):
    server.script = [Turn("Done.", usage=None)]
    result = await run(alone(server.model(wire)))
    assert result.usage.tokens == result.trace.of(ModelStarted)[0].reserved.tokens


async def test_retry_after_is_obeyed_inside_the_deadline(server, wire, run):
    server.script = [Failure(429, headers={"retry-after-ms": "30"}), Failure(429, headers={"retry-after": "900"})]
    result = await run(alone(server.model(wire)))
    assert [wait.seconds for wait in result.trace.of(WaitStarted)] == [0.03]
    assert (result.status, "would pass the deadline" in result.gaps[0]) == ("failed", True)


@pytest.mark.parametrize(("status", "cause"), [(401, "refused the API key"), (404, "does not know the model")])
async def test_error_names_its_cause_and_never_the_key(server, wire, run, status, cause):
    server.script = [Failure(status, f"you sent {KEY}")]
    result = await run(alone(server.model(wire)))
    assert (result.status, result.usage.calls, result.usage.tokens) == ("failed", 1, 0)
    assert cause in result.gaps[0]
    assert KEY not in result.to_json()


async def test_server_that_is_down_is_named_and_costs_no_tokens(wire, run):
    port = free_port()
    result = await run(alone(model_at(f"http://127.0.0.1:{port}", wire)))
    assert (result.status, result.usage.calls, result.usage.tokens) == ("failed", 3, 0)
    assert f"cannot connect to 127.0.0.1:{port}" in result.gaps[0]


async def test_timeout_is_charged_its_reservation(server, wire, run):
    server.script = [Turn(hangs=True)]
    result = await run(alone(server.model(wire, timeout=0.2, retries=0)))
    assert "did not answer within 0.2 s" in result.gaps[0]
    assert result.usage.tokens == result.trace.of(ModelStarted)[0].reserved.tokens


async def test_files_are_sent_and_covered_by_the_reservation(server, wire, run):
    server.script = [Turn("Done.")]
    server.count = lambda body: 26_000
    files = [
        Attachment(b"\x89PNG", "image/png"),
        Attachment(b"%PDF", "application/pdf", tokens=900),
        Attachment(b"a,b", "text/csv"),
    ]
    result = await run(alone(server.model(wire)), attachments=files)
    assert all(part in sent(server) for part in ("a,b", *(base64.b64encode(file.data).decode() for file in files[:2])))
    assert result.trace.of(ModelStarted)[0].input_bound > 25_900


async def test_answer_goes_to_the_agent_that_asked(server, wire, run):
    turns = [("c1", "transfer", '{"to": "b"}'), ("c2", "ask", '{"question": "Which city?"}')]
    server.script = [*(Turn(calls=[each]) for each in turns), Turn("Sunny.")]
    team = Swarm([Agent("a"), Agent("b")], {"a": ["b"]}, model=server.model(wire))
    result = await run(team, "Oslo", after=await run(team))
    assert (result.path, result.answer, sent(server).count("Oslo")) == (["b"], "Sunny.", 1)


async def test_run_sync_works_twice_inside_a_running_loop_and_each_run_has_its_own_usage(server, wire):
    server.script = [Turn(calls=[("c1", "transfer", '{"to": "b"}')]), Turn("Done.")] * 2
    team = Swarm([Agent("a"), Agent("b")], "mesh", model=server.model(wire))
    assert [(team.run_sync("go").usage.tokens) for _ in range(2)] == [220, 220]


async def test_resumed_approval_sends_each_message_once(server, wire, run, tmp_path):
    pay, paid = recorder("pay", "money", approval=True)
    server.script = [Turn(calls=[("c1", "pay", "{}")], signature="SIGNED"), Turn("Paid.")]
    team = alone(server.model(wire), pay, store=tmp_path / "runs.db")
    result = await team.resume((await run(team, "Pay Ada.")).run_id, {"a1": True})
    assert (result.answer, paid, sent(server).count("Pay Ada."), "SIGNED" in sent(server)) == ("Paid.", ["x"], 1, True)


async def test_second_message_for_a_working_run_is_refused(server, wire, run, tmp_path):
    server.script = [Turn(hangs=True)]
    team = alone(server.model(wire), store=tmp_path / "runs.db")
    working = asyncio.create_task(run(team, run_id="r"))
    await until(lambda: server.bodies)
    before = team.storage.store.load("r")
    with pytest.raises(RunBusy):
        await run(team, "Hello?", after="r")
    assert team.storage.store.load("r") == before
    working.cancel()
    await asyncio.wait([working])


async def test_budget_for_one_call_makes_one_for_two_branches(server, wire, run):
    server.script = [Turn("Done.")] * 2
    lead = Agent("lead", delegates=["a"], run=lambda ctx: "Over." if ctx.results else [delegate("a", n) for n in "12"])
    await run(Swarm([lead, Agent("a")], model=server.model(wire)), budget=Budget(calls=1))
    assert len(server.bodies) == 1


async def test_stream_left_mid_reply_closes_the_connection_and_the_conversation_goes_on(server, wire):
    server.script = [Turn("Hello."), Turn("Once upon a time", hangs=True), Turn("Again.")]
    team = alone(server.model(wire, price=Price(1, 1)))
    await team.run("Hello.")  # a first answer is held back, since it may be reasoning
    async with team.stream("Tell a story.") as stream:
        async for event in stream:
            if isinstance(event, TextDelta):
                break
    assert (stream.result.status, stream.result.usage.spend > 0) == ("cancelled", True)
    await until(server.hung_up.is_set)
    assert (await team.run("Go on.", after=stream.result)).answer == "Again."
