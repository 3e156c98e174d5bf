"""What each adapter does alike, on each API that its framework speaks."""

import asyncio
import base64
import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from swarm import Agent, Attachment, Budget, Constraint, Swarm, SwarmError, ToolError, call, delegate, finish, tool
from swarm.adapters import adopt
from swarm.compare import Case, compare
from swarm.events import ModelStarted, TextDelta
from tests.adapters.frameworks import FRAMEWORKS, PRICE, WIRES, adopted, agent_of, model_of, play, shop, turn, turns
from tests.kit import refusals, swarm, until
from tests.servers.provider import Turn

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
every_wire = pytest.mark.parametrize(("framework", "wire"), WIRES)
FIND = call("find_order", order_id="1042")
REFUND = call("refund", order_id="1042", amount=250.0)
REASONS = {"chat": "test-model", "responses": "gpt-5.4", "messages": "test-model"}


class Parcel(BaseModel):
    status: str


def desk(framework, server, wire="chat", **options):
    tools, declared, made = shop()
    return Swarm([adopted(framework, server.url, tools, wire=wire, **declared | options)]), made


async def streamed(team, text="go"):
    async with team.stream(text) as stream:
        pieces = [event.text async for event in stream if isinstance(event, TextDelta)]
    return pieces, stream.result


@every_wire
@pytest.mark.parametrize("is_streamed", [False, True])
async def test_reasoning_and_usage_survive_a_restart(framework, wire, server, is_streamed):
    team, made = desk(framework, server, wire, tool_options={"refund": {"approval": True}}, on=REASONS[wire])
    signature = "" if wire == "chat" else "Zq7x"
    play(server, [replace(turn(FIND), signature=signature, usage=(60, 40, 0, 10)), REFUND, "Refunded."])
    waiting = (await streamed(team))[1] if is_streamed else await team.run("go")
    result = await team.resume(waiting, {waiting.pending[0].id: True})
    assert (result.answer, len(made), result.usage.tokens) == ("Refunded.", 2, 440)
    assert signature in json.dumps(turns(server)[-1]) and "Be kind." in json.dumps(turns(server)[-1])
    caps = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    assert all(4096 in map(body.get, caps) for body in server.bodies)


@every_wire
async def test_its_model_is_described_once(framework, wire, server, monkeypatch):
    team, _ = desk(framework, server, wire)
    monkeypatch.setattr("swarm.adapters.adopting.borrowed", lambda *_: pytest.fail("it was described again"))
    play(server, [FIND, "It has shipped today."])
    assert (await team.run("go")).answer == "It has shipped today."


@every_wire
async def test_its_text_streams(framework, wire, server):
    play(server, ["It has shipped today."])
    pieces, result = await streamed(desk(framework, server, wire)[0])
    assert (len(pieces) > 3, "".join(pieces), result.usage.tokens) == (True, "It has shipped today.", 110)


@every_wire
@pytest.mark.parametrize("is_streamed", [False, True])
async def test_nothing_runs_of_a_reply_that_was_cut_off(framework, wire, server, is_streamed):
    team, made = desk(framework, server, wire)
    play(server, [replace(turn(REFUND), text="I will", cut=True, usage=(100, 0, 0, 4096)), "Sorry."])
    result = (await streamed(team))[1] if is_streamed else await team.run("go")
    assert (made, result.usage.tokens) == ([], 4196 + 110 * (len(server.bodies) - 1))
    if (framework, wire) == ("openai-agents", "responses"):  # it drops the reply, which may have been all reasoning
        assert "cut off" in result.gaps[0]
    else:
        assert (result.answer, "cut off" in json.dumps(server.bodies[-1])) == ("Sorry.", True)


@every_wire
async def test_stream_that_ends_early_is_no_answer(framework, wire, server, no_backoff):
    play(server, [Turn("We have refunded", ends_early=True), "We have refunded nothing."])
    assert (await streamed(desk(framework, server, wire)[0]))[1].answer == "We have refunded nothing."


@every_wire
async def test_it_is_shown_the_users_files(framework, wire, server):
    photo = Attachment(b"\x89PNG" + bytes(range(256)) * 4_000, "image/png", "kettle.png", tokens=900)
    play(server, ["It is broken."])
    files = [photo, Attachment(b"serial 778", "text/plain", "label.txt")]
    result = await desk(framework, server, wire)[0].run("Look.", attachments=files)
    sent = json.dumps(server.bodies[0])
    assert (result.status, base64.b64encode(photo.data).decode() in sent, "serial 778" in sent) == (
        "completed",
        True,
        True,
    )
    assert 900 < result.trace.of(ModelStarted)[0].input_bound < 8_000


@every_framework
async def test_picture_that_a_tool_returns_is_shown(framework, server):
    camera = tool(lambda: Attachment(b"\x89PNG door", "image/png", tokens=9), name="camera", read_only=True)
    play(server, [call("camera"), "It is at the door."])
    result = await Swarm([adopt(agent_of(framework, model_of(framework, server.url)), tools=camera)]).run("Where?")
    assert result.status == "completed" and base64.b64encode(b"\x89PNG door").decode() in json.dumps(server.bodies[-1])


@every_framework
def test_it_runs_again_on_a_new_event_loop(framework, server):
    team, made = desk(framework, server)
    for _ in range(2):
        play(server, [FIND, REFUND, "Refunded."])
        assert team.run_sync("go").usage.calls == 4
    assert len(made) == 4


@every_framework
@pytest.mark.parametrize("stop", ["question", "approval", "limit", "deadline", "cancelled"])
async def test_stop_leaves_no_task(framework, server, stop):
    team, _ = desk(framework, server, tool_options={"refund": {"approval": True}})
    last = {"question": call("ask", question="Sure?"), "approval": REFUND}.get(stop, Turn(hangs=True))
    play(server, [FIND, last])
    before = asyncio.all_tasks()
    budget = Budget(calls=1 if stop == "limit" else 9, seconds=4 if stop == "deadline" else 60)
    running = asyncio.create_task(team.run("go", budget=budget))
    if stop == "cancelled":
        await until(lambda: len(server.bodies) == 2)
        running.cancel()
    await asyncio.wait([running])
    await until(lambda: asyncio.all_tasks() <= before, 2)
    assert stop not in ("deadline", "cancelled") or server.hung_up.wait(5)


@every_framework
async def test_call_left_in_its_text_is_made(framework, server):
    team, made = desk(framework, server)
    play(server, ['<tools>{"name": "find_order", "arguments": {"order_id": "1042"}}</tools>', "It came to 250."])
    pieces, result = await streamed(team)
    assert (made, "".join(pieces), result.status) == ([("find_order", "1042")], "It came to 250.", "completed")


@every_framework
@pytest.mark.parametrize("slip", [("refund", '{"order_id": '), ("refund", '{"amount": "all"}'), ("refnud", "{}")])
async def test_it_gets_over_a_slip(framework, server, slip):
    team, made = desk(framework, server)
    play(server, [Turn(calls=[("c1", *slip)]), FIND, REFUND, "Refunded."])
    result = await team.run("go")
    assert (result.status, made[1:]) == ("completed", [("refund", 250.0)])


@every_framework
async def test_rule_sees_an_arguments_default(framework, server):
    paid = []

    def refund(amount: float = 500) -> str:
        """Pay back."""
        paid.append(amount)

    play(server, [call("refund"), "No."])
    team = Swarm([adopted(framework, server.url, [refund], effects={"refund": "refund"})])
    await team.run("go", constraints=[Constraint("At most 100", on="refund", argument="amount", max=100)])
    assert paid == []


@every_framework
async def test_tool_error_is_a_plain_no(framework, server):
    def refund() -> str:
        """Pay back."""
        raise ToolError("It is too late.")

    play(server, [call("refund"), "No."])
    result = await Swarm([adopted(framework, server.url, [refund], effects={"refund": "refund"})]).run("go")
    assert (result.writes[0].state, "too late" in json.dumps(server.bodies[-1])) == ("failed", True)


@every_framework
async def test_its_typed_output_is_the_results(framework, server):
    def reply(body):
        names = [each["function"]["name"] for each in body["tools"]]
        assert "finish" not in names and not body.get("stream")
        by_tool = [name for name in names if name in ("final_result", "Parcel")]
        return turn(call(by_tool[0], status="shipped") if by_tool else '{"status": "shipped"}')

    server.strict, server.script = False, reply
    _, result = await streamed(Swarm([adopted(framework, server.url, output=Parcel)]))
    assert result.output == Parcel(status="shipped")


@every_framework
async def test_answer_that_is_sent_back_is_written_again(framework, server):
    play(server, ["It has shipped.", finish("It has shipped.", output={"status": "shipped"})])
    result = await desk(framework, server)[0].replace(output=Parcel).run("go")
    assert (result.output, refusals(result)) == (Parcel(status="shipped"), ["sent_back"])


@every_framework
async def test_supervisor_uses_its_model_and_the_two_are_compared(framework, server):
    team, made = desk(framework, server)

    def script(body):
        if "You are supervisor" in json.dumps(body):
            return turn(delegate("desk", "Find it.", final=True))
        return turn("It came to 250." if "total" in json.dumps(body["messages"]) else FIND)

    server.strict, server.script = False, script
    assert ((await team.supervised().run("go")).answer, made) == ("It came to 250.", [("find_order", "1042")])
    with pytest.raises(SwarmError, match="'desk' is adopted"):
        team.single()
    report = await compare(team, [Case("go", tools=["find_order"])], repeats=1)
    assert {trial.key.mode for trial in report.trials if not trial.failures} == {"swarm", "supervised"}


@every_framework
async def test_trace_shows_what_it_was_given_and_replied(framework, server, tmp_path):
    play(server, [FIND, "It came to 250."])
    result = await desk(framework, server)[0].run("Where is 1042?")
    result.trace.save(tmp_path / "run.jsonl")
    assert swarm("trace", tmp_path / "run.jsonl", "--html", tmp_path / "run.html").returncode == 0
    assert all(text in (tmp_path / "run.html").read_text() for text in ("test-model", "own code made this request"))


@every_framework
async def test_published_price_applies_and_an_unknown_one_is_asked_for(framework, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    known, unknown = (adopt(agent_of(framework, model_of(framework, server.url, name=n))) for n in ("gpt-4o", "mine"))
    play(server, ["Hello."])
    assert (await Swarm([known]).run("go", budget=Budget(spend=1))).usage.spend > 0
    with pytest.raises(SwarmError, match="needs the price of 'mine'"):
        await Swarm([unknown]).run("go", budget=Budget(spend=1))


@every_framework
def test_mistakes_are_named(framework, server):
    tools, _, _ = shop()

    def transfer(amount: int) -> str:
        """Move money."""

    with pytest.raises(SwarmError, match=r"adopt\('desk'\): its agent has no tool 'refnud'.*refund"):
        adopted(framework, server.url, tools, effects={"refnud": "refund"})
    with pytest.raises(SwarmError, match="a tool named 'transfer' too"):
        adopted(framework, server.url, [transfer])
    with pytest.raises(SwarmError, match="Leave run= out"):
        adopted(framework, server.url, run=print)


@every_framework
async def test_answer_beside_a_write_with_invalid_arguments_is_not_completed(framework, server):
    team, made = desk(framework, server)
    play(server, [[call("refund", amount="all"), finish("Refunded.")], "Refunded."])
    result = await team.run("go")
    assert (result.status, made, "Not done: refund" in result.gaps[0]) == ("partial", [], True)


def test_what_is_no_agent_is_refused():
    with pytest.raises(SwarmError, match="give an agent of openai-agents"):
        adopt(Agent("ours"), price=PRICE)
