"""What ordinary applications need: typed stages, tools that steer, guards that turn back, and model calls from code."""

import asyncio
import logging
from dataclasses import dataclass

import pytest

from swarm import (
    Agent,
    Attachment,
    Budget,
    Context,
    Deny,
    Guards,
    Join,
    ModelError,
    Price,
    Reply,
    Retry,
    Swarm,
    Veto,
    ask,
    call,
    delegate,
    finish,
    tool,
    transfer,
)
from swarm.events import ModelStarted, Progress, TextDelta, ToolFinished
from swarm.testing import ScriptedModel, replay
from tests.kit import playing, recorder, refusals, scripted, shown


@dataclass
class Finding:
    summary: str


@dataclass
class Report:
    findings: int


def output_schema(request):
    return next(spec for spec in request.tools if spec.name == "finish").schema["properties"].get("output")


async def test_each_agent_has_its_own_output_and_the_writer_sees_no_raw_results(engine):
    search, _ = recorder("search", returns=lambda item: f"RAW {item}")
    seen = {}

    def move(request):
        seen[request.agent] = request
        if request.agent == "writer":
            return "Written."
        if len(request.messages) == 1:
            return call("search", item=request.text.split("topic ")[-1][:2])
        return finish("Found.", output={"summary": "the same"} if len(request.messages) > 3 else {"wrong": 1})

    def lead(ctx):
        if not ctx.results:
            searches = [delegate("searcher", f"topic {n:02}") for n in range(15)]
            return [*searches, delegate("writer", "Write.", after=["searcher"])]
        return finish("Here.", output={"findings": len(ctx.contract.values("output of searcher"))})

    agents = [Agent("lead", run=lead, delegates=["searcher", "writer"], join=Join(reads=False))]
    agents += [Agent("searcher", tools=[search], output=Finding), Agent("writer")]
    result = await engine.run(Swarm(agents, model=playing(move), output=Report), budget=Budget(hops=32, calls=100))
    assert (result.gaps, result.output) == ([], Report(15))
    assert (list(output_schema(seen["searcher"])["properties"]), output_schema(seen["writer"])) == (["summary"], None)
    assert (seen["writer"].text.count("the same"), "RAW" in seen["writer"].text) == (15, False)


async def test_holders_own_output_is_the_runs_where_the_team_has_none(engine):
    script = {"a": [transfer("b")], "b": ["Words.", finish("Ok.", output={"summary": "x"})]}
    assert (await engine.run(scripted(script, [Agent("b", output=Finding)]))).output == Finding("x")


def test_delegate_whose_answer_is_final_is_asked_for_the_teams_output():
    script = {"a": [delegate("b", "go", final=True)], "b": [finish("Ok.", output={"findings": 1})]}
    team = scripted(script, [Agent("a", delegates=["b"])], {}, output=Report)
    assert (team.run_sync("go").output, list(output_schema(team.model.requests[-1])["properties"])) == (
        Report(1), ["findings"],
    )  # fmt: skip


async def test_tool_is_offered_and_runs_only_while_its_condition_holds(engine):
    pay, paid = recorder("pay", "money", when=lambda ctx: ctx.contract.fact("log_in"))
    script = [call("pay", item="early"), [call("log_in", item="Ada"), call("pay", item="x")], "Done."]
    team = scripted(script, [Agent("a", tools=[pay, recorder("log_in")[0]])])
    result = await engine.run(team)
    assert ["pay" in [spec.name for spec in request.tools] for request in team.model.requests] == [False, False, True]
    assert (paid, refusals(result)) == (["x"], ["refused"])


@pytest.mark.parametrize(("returns", "answer", "output"), [("Sunny.", "Sunny.", None), ({"c": 9}, '{"c":9}', {"c": 9})])
async def test_final_tools_result_is_the_answer_and_the_conversation_goes_on(engine, returns, answer, output):
    team = scripted([call("weather"), "Bye."], [Agent("a", tools=[recorder("weather", None, returns, final=True)[0]])])
    result = await engine.run(team)
    assert (result.answer, result.output, result.usage.calls) == (answer, output, 1)
    assert (await engine.run(team, "Thanks.", after=result)).answer == "Bye."


def test_final_tool_that_fails_or_whose_answer_is_turned_back_leaves_the_turn_open():
    weather, _ = recorder("weather", None, lambda item: "secret" if item == "x" else KeyError(), final=True)
    guards = Guards(output=lambda text: Retry("Say less.") if text == "secret" else None)
    team = scripted([call("weather", item="y"), call("weather"), "No."], [Agent("a", tools=[weather])], guards=guards)
    assert (team.run_sync("go").answer, "Say less." in shown(team, "a")) == ("No.", True)


@pytest.mark.parametrize(("to", "path"), [("b", ["a", "b"]), ("nobody", ["a"])])
async def test_move_that_a_tool_returns_passes_the_same_checks_and_goes_before_the_models(engine, to, path):
    escalate, _ = recorder("escalate", returns=lambda _: transfer(to, facts={"tier": 2}))
    script = {"a": [[call("escalate"), finish("Early.")], "Stuck."], "b": ["Done."]}
    result = await engine.run(scripted(script, [Agent("a", tools=[escalate])]))
    assert (result.path, result.contract.value("tier"), result.answer != "Early.") == (path, 2, True)


async def test_picture_that_a_tool_returns_is_shown_as_one_also_after_a_transfer(engine):
    png = b"\x89PNG\r\n\x1a\n" + bytes(200)
    chart, _ = recorder(
        "chart", returns=lambda item: png if item == "x" else {"plot": Attachment(png, "image/png", "p")}
    )
    team = scripted(
        {"a": [[call("chart"), call("chart", item="y")], transfer("b")], "b": ["Ok."]}, [Agent("a", "", chart)]
    )
    await engine.run(team)
    for request in team.model.requests[1:]:
        assert [file.data for message in request.messages for file in message.attachments] == [png] * 2
        assert "iVBOR" not in request.text


@pytest.mark.parametrize("ending", [ask("Which one?"), finish("Which one?")])
def test_text_beside_a_question_or_an_answer_reaches_the_user(ending):
    assert scripted([Reply("A is $5.", [ending])]).run_sync("go").answer == "A is $5.\n\nWhich one?"


@pytest.mark.parametrize(("stage", "first"), [("tool", call("look")), ("transfer", transfer("b")), ("output", "Rude.")])
async def test_guard_turns_the_agent_back_and_the_run_goes_on(engine, stage, first):
    look, looked = recorder("look")
    guards = Guards(**{stage: lambda subject: None if subject == "Fine." else Retry("Think again.")})
    team = scripted({"a": [first, "Fine."], "b": []}, [Agent("a", tools=[look])], guards=guards)
    result = await engine.run(team)
    assert (result.answer, result.path, looked, "Think again." in shown(team, "a")) == ("Fine.", ["a"], [], True)


@pytest.mark.parametrize(
    ("verdict", "status"), [(Retry("It is spam."), "completed"), ("No.", "rejected"), (0, "failed")]
)
@pytest.mark.parametrize("kind", ["read", "write", "team"])
async def test_result_that_a_guard_does_not_pass_reaches_no_agent(engine, kind, verdict, status):
    used, _ = recorder("used", "money" if kind == "write" else None, "POISON")
    if kind == "team":
        used = scripted(["POISON"] * 2).as_tool("used")
    asked = call("used", **({"request": "go"} if kind == "team" else {}))
    guards = Guards(result=lambda result: (verdict or 1 / 0) if "POISON" in result.text else None)
    script = {"a": [asked, transfer("b"), "Later."], "b": [asked, "Done.", "Later."]}
    team = scripted(script, [Agent("a", tools=[used]), Agent("b", tools=[used])], guards=guards)
    result = await engine.run(team)
    assert (result.status, [write.state for write in result.writes]) == (status, ["confirmed"] * (kind == "write"))
    await engine.run(team, "More.", after=result)
    assert not any("POISON" in request.text for request in team.model.requests)


@pytest.mark.parametrize(
    "returns",
    [transfer("b", "POISON"), finish("POISON"), call("used", item="POISON"), [Attachment(b"POISON", "text/plain")]],
)
async def test_result_guard_reads_the_moves_and_text_files_that_a_tool_returns(engine, returns):
    used, calls = recorder("used", returns=lambda _: returns)
    guards = Guards(result=lambda result: Retry("It is spam.") if "POISON" in result.text else None)
    team = scripted({"a": [call("used"), "Done."], "b": []}, [Agent("a", tools=[used])], guards=guards)
    result = await engine.run(team)
    assert (result.answer, result.path, calls, "It is spam." in shown(team, "a")) == ("Done.", ["a"], ["x"], True)
    assert not any(message.attachments for message in team.model.requests[-1].messages)


def test_final_tool_that_returns_nothing_leaves_the_answer_to_the_model():
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[recorder("pay", "money", None, final=True)[0]])])
    assert team.run_sync("go").answer == "Paid."


@pytest.mark.parametrize("at_once", [1, 2])
async def test_paid_tool_whose_model_call_does_not_fit_stops_at_the_limit_without_waiting(engine, at_once):
    dear = ScriptedModel([], Price(1_000, 1_000))

    @tool(cost="0.01")
    async def think(item: int, ctx: Context) -> str:
        return await ctx.complete("Think.", dear)

    script = [[call("think", item=number) for number in range(at_once)]]
    team = scripted(script, [Agent("a", tools=[think])], price=Price(0, 0))
    result = await engine.run(team, budget=Budget(spend="0.05", seconds=30))
    assert (result.status, result.stopped_by, dear.requests) == ("partial", "spend", [])


async def test_denial_says_why(engine):
    team = scripted([call("pay"), "Ok."], [Agent("a", tools=[recorder("pay", "money", approval=True)[0]])])
    await engine.resume(team, await engine.run(team), {"a1": Deny("Offer a voucher.")})
    assert 'denied it. Their reason: "Offer a voucher."' in shown(team, "a")


def test_reviewed_agent_sees_its_own_draft():
    script = {
        "lead": [[delegate("writer", "Write."), delegate("editor", "Review.")], "Done."],
        "writer": ["A first try.", "A second try."],
        "editor": [finish("Too short.", status="rejected"), "Good."],
    }
    team = scripted(script, [Agent("lead", delegates=["writer", "editor"], join=Join(conflict=Veto("editor")))], {})
    team.run_sync("go")
    assert ("A first try." in shown(team, "writer"), "Too short." in shown(team, "writer")) == (True, True)


@pytest.mark.parametrize("caller", ["guard", "tool", "agent"])
async def test_model_call_from_code_is_reserved_charged_traced_and_replayed(engine, caller):
    judge = ScriptedModel(
        [ModelError("busy", billed=False, retry_after=0), "Hm.", '```json\n{"findings": 2}```'], Price(1, 4)
    )
    got = []

    async def judged(ctx: Context):
        got.append(await ctx.complete("Count them.", judge, output=Report))
        return "Done."

    async def guard(_, ctx):
        await judged(ctx)

    agent = Agent("a", tools=[judged], run=judged if caller == "agent" else None)
    script = [call("judged")] * (caller == "tool") + ["Done."]
    team = scripted(script, [agent], price=Price(0, 0), guards=Guards(input=[guard] * (caller == "guard")))
    result = await engine.run(team, budget=Budget(spend=1))
    asked = [step for step in result.trace.of(ModelStarted) if step.purpose == "complete"]
    assert (result.status, got, [step.prompt.text for step in asked]) == ("completed", [Report(2)], ["Count them."] * 3)
    assert (result.usage.calls, result.usage.spend > 0) == (3 + len(team.model.requests), True)
    assert ((await replay(team, result.trace)).answer, len(judge.requests)) == ("Done.", 3)


async def test_model_calls_from_code_stop_at_the_runs_limit(engine):
    model = ScriptedModel(["Again."] * 9)

    async def chatter(ctx):
        while True:
            await asyncio.gather(ctx.complete("One."), ctx.complete("Two."), return_exceptions=True)
            await ctx.complete("Three.")

    result = await engine.run(Swarm([Agent("a", run=chatter)], model=model), budget=Budget(calls=5))
    assert (result.status, result.stopped_by, len(model.requests)) == ("partial", "calls", 5)


async def test_model_call_that_its_tool_has_given_up_is_charged_its_reservation(engine):
    @tool(timeout=1.5, retries=0, read_only=True)
    async def slow(ctx: Context) -> str:
        return await ctx.complete("Think.", playing(lambda _: asyncio.sleep(60)))

    result = await engine.run(scripted([call("slow"), "Done."], [Agent("a", tools=[slow])]))
    assert (result.status, result.usage.calls, result.usage.tokens > 4_096) == ("completed", 3, True)


def test_spend_limit_needs_the_price_of_a_model_that_code_calls():
    unpriced = ScriptedModel([])
    result = Swarm([Agent("a", run=lambda ctx: ctx.complete("Hi.", unpriced))]).run_sync("go", budget=Budget(spend=1))
    assert (result.status, "needs the price" in result.gaps[0], unpriced.requests) == ("failed", True, [])


@pytest.mark.parametrize(
    "team",
    [
        lambda: scripted(["Which one?"]),
        lambda: scripted([ask("Which one?")]),
        lambda: scripted([finish("Which one?")]),
        lambda: scripted([Reply("A or B.", [ask("Which one?")])]),
        lambda: scripted(["Which one?"], guards=Guards(output=lambda _: True)),
        lambda: Swarm([Agent("a", run=lambda _: "Which one?")]),
        lambda: scripted([]),
    ],
)
def test_every_answer_arrives_once_as_text_deltas(team):
    events = []
    result = team().run_sync("go", on_event=events.append)
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == result.answer


@pytest.mark.parametrize("on_a_thread", [False, True])
async def test_progress_is_seen_while_the_tool_runs_and_in_order(on_a_thread):
    seen, heard = [], asyncio.Event()

    def work(ctx):
        ctx.progress("one")
        ctx.progress("two")

    async def long(ctx: Context):
        await asyncio.to_thread(work, ctx) if on_a_thread else work(ctx)
        await heard.wait()
        ctx.progress("three")

    async def watch(event):
        if isinstance(event, Progress | ToolFinished):
            seen.append(getattr(event, "text", "finished"))
            heard.set()

    await scripted([call("long"), "Done."], [Agent("a", tools=[long])]).run("go", on_event=watch)
    assert seen == ["one", "two", "three", "finished"]


async def test_resume_streams_only_what_is_new():
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[recorder("pay", "money", approval=True)[0]])])
    async with team.stream_resume(await team.run("go"), {"a1": True}) as run:
        events = [event async for event in run]
    assert (events[0].type, [event.text for event in events if isinstance(event, TextDelta)]) == ("decided", ["Paid."])


def test_exceptions_are_logged_with_their_tracebacks_and_without_keys(caplog):
    def look():
        return {}["token=" + "s3cret"]

    with caplog.at_level(logging.WARNING, "swarm"):
        result = scripted([call("look"), "Ok."], [Agent("a", tools=[look])]).run_sync("go", on_event=lambda _: 1 / 0)
    assert (result.status, "in look" in caplog.text, "on_event failed" in caplog.text) == ("completed", True, True)
    assert "token=s3cret" not in caplog.text


async def test_watcher_that_never_returns_does_not_hold_the_run_past_its_deadline():
    forever = asyncio.Event()

    async def watch(_):
        await forever.wait()

    result = await scripted(["Hi."]).run("go", budget=Budget(seconds=0.05), on_event=watch)
    assert result.stopped_by == "seconds"


async def test_of_two_final_tools_the_first_in_the_reply_answers_though_it_is_slower():
    returned = asyncio.Event()

    @tool(final=True, read_only=True)
    async def slow() -> str:
        await returned.wait()
        return "First."

    def watch(event):
        if isinstance(event, ToolFinished):
            returned.set()

    quick, _ = recorder("quick", None, "Second.", final=True)
    team = scripted([[call("slow"), call("quick")]], [Agent("a", tools=[slow, quick])])
    assert (await team.run("go", on_event=watch)).answer == "First."
