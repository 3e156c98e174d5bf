"""An allowance on writes holds across conversations, and gets back what was not written."""

import asyncio
import time
from decimal import Decimal

import pytest

from swarm import Agent, Allowance, Swarm, SwarmError, ToolError, Trace, call, tool
from swarm.events import ToolFinished
from swarm.stores.sqlite import SqliteStore
from tests.kit import recorder, scripted

GOODWILL = Allowance("goodwill", on="refund", argument="amount", total=100, per="month")
FAULTS = {"declined": ToolError("no"), "lost": TimeoutError(), "lost and absent": TimeoutError()}


class Desk:
    """Its message is an amount, and then what goes wrong."""

    def __init__(self, engine, folder):
        self.paid = []

        def is_there(fault):
            return {"": True, "lost and absent": False}[fault]

        @tool(effect="refund", undo=lambda: None, confirm=is_there, retries=0)
        async def refund(amount: str, fault: str):
            await asyncio.sleep(0.01)
            if fault:
                raise FAULTS[fault]
            self.paid.append(amount)

        def desk(ctx):
            amount, _, fault = ctx.contract.text.partition(" ")
            return ctx.results[0].text if ctx.results else call("refund", amount=amount, fault=fault)

        self.engine = engine
        self.team = Swarm([Agent("a", tools=[refund], run=desk)], store=engine.store or folder / "runs.db")

    async def run(self, text, allowance=GOODWILL):
        return await self.engine.run(self.team, text, allowances=[allowance])

    async def used(self):
        return [balance.used.spend for balance in await self.team.allowances()]


@pytest.fixture
def desk(engine, tmp_path):
    return Desk(engine, tmp_path)


async def test_write_past_the_total_is_blocked_and_a_smaller_one_still_fits(desk):
    results = [await desk.run(amount) for amount in ("60.50", "50", "-500", "lots", "39.50", "0.01")]
    assert [each.status for each in results] == ["completed", "partial", "completed", "partial", "completed", "partial"]
    assert "the allowance 'goodwill' of 100 in amount per month has 39.5 left" in results[1].answer
    assert (desk.paid, await desk.used()) == (["60.50", "-500", "39.50"], [Decimal(100)])


async def test_times_counts_writes(desk):
    for amount in "123":
        await desk.run(amount, Allowance("twice", on="refund", times=2))
    assert desk.paid == ["1", "2"]


@pytest.mark.parametrize(("fault", "used"), [("declined", 0), ("lost and absent", 0), ("lost", 70)])
async def test_write_that_is_known_not_to_have_happened_is_given_back(desk, fault, used):
    await desk.run(f"70 {fault}")
    assert await desk.used() == [used]


async def test_undoing_a_write_or_finding_that_it_did_not_happen_gives_it_back(desk):
    made, lost = await desk.run("30"), await desk.run("70 lost")
    await desk.engine.undo(desk.team, made)
    assert await desk.used() == [70]
    await desk.engine.resume(desk.team, lost, settled={lost.writes[0].key: False})
    assert await desk.used() == [0]


async def test_trace_still_opens_with_the_limited_argument_redacted(desk, tmp_path):
    (await desk.run("60.50")).trace.save(tmp_path / "shared.jsonl", redact=["amount"])
    (allowance,) = Trace.load(tmp_path / "shared.jsonl").start.allowances
    assert (allowance.name, allowance.total) == ("goodwill", 0)
    assert '"60.50"' not in (tmp_path / "shared.jsonl").read_text()


async def test_write_waits_for_one_in_flight_that_may_yet_fail(desk):
    await desk.run("1")
    await asyncio.gather(desk.run("90 declined"), desk.run("80"))
    assert desk.paid == ["1", "80"]


async def test_declined_write_never_counts_as_used_for_a_run_that_waits_on_it(tmp_path):
    store = SqliteStore(tmp_path / "runs.db")
    used = []

    def look(event):
        if isinstance(event, ToolFinished):
            used.extend(balance.used.calls for balance in store.balances(time.time()))

    refund, _ = recorder("refund", "refund", returns=ToolError("no"))
    team = scripted([call("refund"), "Declined."], [Agent("a", tools=[refund])], store=store)
    await team.run("Go.", allowances=[Allowance("once", on="refund", times=1)], on_event=look)
    assert used == [0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"on": "refund"}, "limits nothing"),
        ({"times": 1}, "on=None"),
        ({"on": "refund", "total": 5}, "Give both"),
        ({"on": "refund", "times": 1, "spend": 1}, "both spending and writes"),
        ({"on": "refnud", "times": 1}, "Did you mean"),
        ({"on": "refund", "argument": "sum", "total": 5}, "'sum'"),
    ],
)
async def test_mistake_raises_before_the_run(desk, fields, words):
    with pytest.raises(SwarmError, match=words):
        await desk.run("1", Allowance("x", **fields))
