import asyncio
import time

from swarm import Agent, Downstream, Swarm, ToolError, call, tool
from swarm.events import ToolFinished
from tests.kit import in_turn, playing, recorder


def caller(used):
    async def run(ctx):
        return ctx.results[0].text if ctx.results else call(used.name)

    return Swarm([Agent("a", tools=[used], run=run)])


async def test_concurrency_is_shared_by_runs_on_any_event_loop():
    inside, most = [], []

    @tool(downstream=Downstream("bank", concurrency=2))
    async def look():
        inside.append(1)
        most.append(len(inside))
        await asyncio.sleep(0.02)
        inside.pop()

    team = caller(look)
    await asyncio.gather(
        *(team.run("go") for _ in range(5)), *(asyncio.to_thread(team.run_sync, "go") for _ in range(5))
    )
    assert (len(most), max(most)) == (10, 2)


async def test_waiting_is_bounded_and_a_refused_write_is_not_unknown():
    release = asyncio.Event()
    team = caller(
        tool(release.wait, name="pay", effect="money", downstream=Downstream("bank", concurrency=1, wait=0.02))
    )
    (refused,), (holding,) = await asyncio.wait(
        [asyncio.create_task(team.run("go")) for _ in "12"], return_when="FIRST_COMPLETED"
    )
    release.set()
    result = refused.result()
    assert "bank is busy" in result.answer
    assert (result.trace.of(ToolFinished)[0].outcome, result.writes[0].state) == ("refused", "failed")
    assert (await holding).writes[0].state == "confirmed"


async def test_rate_spaces_calls_and_refuses_what_would_wait_too_long():
    look, looked = recorder("look", downstream=Downstream("bank", rate=2, wait=0.7))
    began = time.monotonic()
    results = await asyncio.gather(*(caller(look).run("go") for _ in range(3)))
    assert (len(looked), time.monotonic() - began >= 0.5) == (2, True)
    assert sum("at its rate limit" in result.answer for result in results) == 1


async def test_breaker_opens_on_faults_but_not_on_a_plain_no_and_closes_again():
    outcomes = in_turn(ToolError("no"), ToolError("no"), OSError(), OSError(), "fine")
    look, looked = recorder(
        "look", returns=outcomes, retries=0, downstream=Downstream("bank", failures=2, cooldown=0.5)
    )
    team = caller(look)
    answers = [(await team.run("go")).answer for _ in range(5)]
    assert (len(looked), "bank has failed 2 times in a row" in answers[-1]) == (4, True)
    await asyncio.sleep(0.5)
    assert [(await team.run("go")).answer for _ in range(2)] == ["fine", "fine"]


async def test_refused_model_falls_back_and_is_charged_no_tokens():
    limited = playing(lambda _: "First.", downstream=Downstream("provider", rate=0.01, wait=0))
    team = Swarm([Agent("a")], model=[limited, playing(lambda _: "Spare.")])
    first, second = await team.run("go"), await team.run("go")
    assert (first.answer, second.answer, second.usage.tokens) == ("First.", "Spare.", first.usage.tokens)
