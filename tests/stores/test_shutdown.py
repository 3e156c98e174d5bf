"""A program that shuts down drains its team, and leaves its runs. A caller who cancels a task ends its run."""

import asyncio
from contextlib import suppress

import pytest

from swarm import Agent, Constraint, Downstream, Swarm, call, delegate, tool
from swarm.calling import threads
from swarm.calling.places import Places
from swarm.engine import local
from tests.kit import playing, recorder, scripted, swarm, until


class Bank:
    def __init__(self, effect="money", **options):
        self.begun = []
        self.open = asyncio.Event()

        @tool(effect=effect, **options)
        async def pay(to: str = "x"):
            self.begun.append(to)
            await self.open.wait()

        self.pay = pay


def begin(team, streamed):
    """The task of the run "r"."""

    async def stream():
        async with team.stream("go", run_id="r") as run:
            async for _ in run:
                pass

    return asyncio.create_task(stream() if streamed else team.run("go", run_id="r"))


async def shut_down(team, *tasks, then=lambda: None):
    draining = asyncio.create_task(team.drain())
    await asyncio.sleep(0.05)
    for task in tasks:
        task.cancel()
    await asyncio.sleep(0)
    then()
    await asyncio.wait([draining, *tasks])


async def states(team):
    return {run.run_id: run.state for run in await team.stored_runs()}


@pytest.mark.parametrize(("streamed", "effect"), [(False, "money"), (True, "money"), (False, None)])
async def test_write_in_flight_finishes_and_the_run_is_left_to_be_resumed(store, streamed, effect):
    bank = Bank(effect)
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[bank.pay])], store=store)
    task = begin(team, streamed)
    await until(lambda: bank.begun)
    await shut_down(team, task, then=bank.open.set)
    assert (await states(team), len(team.model.requests)) == ({"r": "interrupted"}, 1)
    [result] = await team.replace(store=store).resume_interrupted()
    assert (result.status, result.usage.calls, bank.begun) == ("completed", 2, ["x"])
    assert await team.resume_interrupted() == []


async def test_finished_write_is_stored_though_the_task_is_cancelled_while_the_store_is_crowded(store, monkeypatch):
    bank = Bank()
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[bank.pay])], store=store)
    task = begin(team, streamed=False)
    await until(lambda: bank.begun)
    with monkeypatch.context() as crowded:
        crowded.setattr(threads, "FOR_STORES", Places(0))
        bank.open.set()
        await asyncio.sleep(0.05)
        await shut_down(team, task)
    assert ([each.status for each in await team.resume_interrupted()], bank.begun) == (["completed"], ["x"])


async def test_write_that_outlasts_the_wait_is_unknown_and_not_made_again(store, monkeypatch):
    monkeypatch.setattr(local, "_DRAIN_SECONDS", 0.05)
    bank = Bank()
    team = scripted([call("pay"), call("pay"), "Hm."], [Agent("a", tools=[bank.pay])], store=store)
    task = asyncio.create_task(team.run("go"))
    await until(lambda: bank.begun)
    await shut_down(team, task)
    assert ([each.status for each in await team.resume_interrupted()], bank.begun) == (["unknown"], ["x"])


async def test_write_that_was_only_queued_is_made_after_the_restart(store):
    bank = Bank(downstream=Downstream("bank", concurrency=1))
    script = {"lead": [[delegate("x", "go"), delegate("y", "go")], "Paid."]}
    script |= {name: [call("pay", to=name), "Done."] for name in "xy"}
    agents = [Agent("lead", delegates=["x", "y"]), *(Agent(name, tools=[bank.pay]) for name in "xy")]
    team = scripted(script, agents, {}, store=store)
    task = asyncio.create_task(team.run("go"))
    await until(lambda: bank.begun and len(team.model.requests) == 3)
    await shut_down(team, task, then=bank.open.set)
    [result] = await team.resume_interrupted()
    assert (result.status, sorted(bank.begun)) == ("completed", ["x", "y"])


async def test_leaving_a_stream_or_having_no_store_still_cancels(store):
    team = Swarm([Agent("a")], model=playing(lambda request: asyncio.sleep(60)), store=store)
    async with team.stream("go", run_id="r") as run:
        await anext(run)
    assert await states(team) == {"r": "cancelled"}
    team = team.replace(store=None)
    with suppress(TimeoutError):
        await asyncio.wait_for(team.run("go", conversation="c", run_id="r"), 0.3)
    assert await states(team) == {"r": "cancelled"}


async def left_behind(store, conversations, name="team"):
    """Each conversation has a turn under way and another queued."""
    hung = Swarm([Agent("a", run=hang)], store=store, name=name)
    tasks = []
    for turn in ("first", "second"):
        for each in conversations:
            tasks.append(asyncio.create_task(hung.run(turn, conversation=each, run_id=f"{each} {turn}")))
        wanted = {f"{each} first": "running" for each in conversations}
        wanted |= {f"{each} second": "queued" for each in conversations if turn == "second"}
        while not wanted.items() <= (await states(hung)).items():
            await asyncio.sleep(0.01)
    await shut_down(hung, *tasks)


async def hang(ctx):
    await asyncio.sleep(60)


team = Swarm([Agent("a", run=lambda ctx: f"re {ctx.contract.text}")])


async def test_replicas_that_resume_at_once_finish_each_turn_once_and_in_order(store):
    await left_behind(store, "abcdef")
    await left_behind(store, "z", name="another")
    replicas = [team.replace(store=store) for _ in range(3)]
    results = [
        each for found in await asyncio.gather(*(each.resume_interrupted() for each in replicas)) for each in found
    ]
    assert sorted(each.run_id for each in results) == [f"{c} {turn}" for c in "abcdef" for turn in ("first", "second")]
    assert [said.text for said in (await replicas[0].conversation("c")).messages][1::2] == ["re first", "re second"]
    assert len(await team.replace(store=store, name="another").stored_runs("interrupted")) == 2


@pytest.mark.parametrize("fits", [True, False])
async def test_next_message_finishes_the_turns_before_it_or_cancels_one_that_no_longer_fits(store, fits):
    await left_behind(store, "c")
    after = team.replace(store=store) if fits else Swarm([Agent("b", run=lambda ctx: "New.")], store=store)
    result = await after.run("third", conversation="c")
    assert [said.text for said in result.contract.messages][::2] == ["first", "second", "third"]
    assert (await states(after))["c first"] == ("completed" if fits else "cancelled")


async def test_command_resumes_them_all(store):
    await left_behind(store, "c")
    done = swarm("runs", "resume-interrupted", "tests.stores.test_shutdown:team", "--store", store)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Resumed 2 runs")


async def test_drain_waits_for_writes_and_tells_callers_that_their_runs_were_left(store):
    bank = Bank()
    team = scripted([call("pay"), "Paid.", "Welcome."], [Agent("a", tools=[bank.pay])], store=store)
    first = asyncio.create_task(team.run("pay", conversation="c", run_id="first"))
    await until(lambda: bank.begun)
    second = asyncio.create_task(team.run("thanks", conversation="c", run_id="second"))
    while "second" not in await states(team):
        await asyncio.sleep(0.01)
    asyncio.get_running_loop().call_later(0.1, bank.open.set)
    await team.drain()
    assert await states(team) == {"first": "interrupted", "second": "interrupted"}
    for result in await asyncio.gather(first, second):
        assert (result.status, result.gaps[0]) == ("cancelled", "The run was interrupted, and can be resumed.")
    assert ([each.answer for each in await team.resume_interrupted()], bank.begun) == (["Paid.", "Welcome."], ["x"])


async def test_passing_outage_does_not_cancel_the_turn_at_the_front(store):
    await left_behind(store, "c")
    failures = [ConnectionError()] * 2

    def deps():
        if failures:
            raise failures.pop()

    after = team.replace(store=store, deps=deps)
    await after.run("third", conversation="c")
    assert set((await states(after)).values()) == {"completed"}


async def test_turn_can_be_cancelled_while_it_finishes_the_one_before(store):
    await left_behind(store, "c")
    hung = Swarm([Agent("a", run=hang)], store=store)
    third = asyncio.create_task(hung.run("third", conversation="c", run_id="third"))
    while (await states(hung))["c first"] != "running":
        await asyncio.sleep(0.01)
    assert (await hung.cancel("third")).status == (await third).status == "cancelled"
    assert (await states(hung))["c first"] == "interrupted"


@pytest.mark.parametrize("streamed", [False, True])
async def test_cancelled_task_lets_its_write_finish_and_ends_the_run(store, streamed):
    bank = Bank()
    team = scripted([[call("pay"), call("pay", to="y")], "Paid."], [Agent("a", tools=[bank.pay])], store=store)
    task = begin(team, streamed)
    await until(lambda: bank.begun)
    task.cancel()
    asyncio.get_running_loop().call_later(0.05, bank.open.set)
    await asyncio.gather(asyncio.wait([task]), team.drain())
    result = await team.resume("r")
    assert (task.cancelled(), result.status, bank.begun) == (True, "cancelled", ["x"])
    assert [write.state for write in result.writes] == ["confirmed"]


async def test_turn_whose_task_is_cancelled_in_line_is_gone(store):
    hung = Swarm([Agent("a", run=hang)], store=store)
    tasks = {}
    for turn, state in (("first", "running"), ("second", "queued")):
        tasks[turn] = asyncio.create_task(hung.run(turn, conversation="c", run_id=turn))
        while (await states(hung)).get(turn) != state:
            await asyncio.sleep(0.01)
    for task in reversed(tasks.values()):
        task.cancel()
        await asyncio.wait([task])
    assert await states(hung) == {"first": "cancelled"}


@pytest.mark.parametrize(("how", "state"), [("resume", "cancelled"), ("resume_interrupted", "interrupted")])
async def test_task_that_is_cancelled_while_deps_are_built_cancels_only_a_run_that_it_asked_for(store, how, state):
    await left_behind(store, "c")
    building = asyncio.Event()

    async def deps():
        building.set()
        await asyncio.sleep(60)

    slow = team.replace(store=store, deps=deps)
    task = asyncio.create_task(slow.resume("c first") if how == "resume" else slow.resume_interrupted())
    await building.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (await states(slow))["c first"] == state


async def drained_before_paying(store, *texts):
    """The first is at work, and the others are queued."""
    hung = Swarm([Agent("a", run=hang)], store=store)
    tasks = []
    for text in texts:
        tasks.append(asyncio.create_task(hung.run(text, conversation="c", run_id=text)))
        while text not in await states(hung) or (await states(hung))[texts[0]] != "running":
            await asyncio.sleep(0.01)
    await shut_down(hung, *tasks)


def cashier(store, effect="money"):
    pay, paid = recorder("pay", effect, read_only=False)
    model = playing(lambda request: "All right." if paid or "Stop" in request.text else call("pay"))
    return Swarm([Agent("a", tools=[pay])], model=model, store=store), paid


@pytest.mark.parametrize("effect", ["money", None])
@pytest.mark.parametrize(("later", "payments"), [("Stop.", []), ("Thanks.", ["x"])])
async def test_interrupted_turn_leaves_its_writes_to_the_message_behind_it(store, effect, later, payments):
    await drained_before_paying(store, "Pay.", "Pay now.")
    desk, paid = cashier(store, effect)
    result = await desk.run(later, conversation="c", run_id="later")
    assert (await states(desk), paid) == ({"Pay.": "partial", "Pay now.": "partial", "later": "completed"}, payments)
    assert "Not done: pay." in (await desk.resume("Pay.")).gaps
    assert [said.text for said in result.contract.messages][::2] == ["Pay.", "Pay now.", later]


@pytest.mark.parametrize(("texts", "payments"), [(["Pay."], ["x"]), (["Pay.", "Stop."], [])])
async def test_resuming_after_a_restart_heeds_a_queued_message_too(store, texts, payments):
    await drained_before_paying(store, *texts)
    desk, paid = cashier(store)
    await desk.resume_interrupted()
    assert paid == payments


@pytest.mark.parametrize("afresh", [False, True])
@pytest.mark.parametrize(("rules", "payments"), [([], ["x"]), ([Constraint("No payments", ["money"])], [])])
async def test_python_agent_goes_on_under_the_rules_of_the_message_behind_it(store, rules, payments, afresh):
    await drained_before_paying(store, "Pay.")
    pay, paid = recorder("pay", "money")
    agent = Agent(
        "a", tools=[pay], run=lambda ctx: call("pay") if ctx.contract.text == "Pay." and not ctx.results else "So."
    )
    desk = Swarm([agent], store=store)
    await desk.run("Well?", conversation="c", constraints=rules, afresh=afresh)
    later = await desk.run("And now?", conversation="c", afresh=afresh)
    assert (paid, list(later.contract.constraints)) == (payments, [] if afresh else rules)
