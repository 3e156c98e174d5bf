import asyncio
import threading
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from swarm import Agent, Context, SwarmError, Tool, call, tool
from tests.kit import recorder, refusals, scripted


class Guest(BaseModel):
    name: str


def run(calls, *tools):
    return scripted([calls, "Done."], [Agent("a", tools=tools)]).run_sync("go")


def test_signature_and_docstring_describe_a_tool_and_its_arguments_arrive_typed():
    @tool
    def book(day: date, guest: Guest, ctx: Context, room: Literal["single", "double"] = "single") -> str:
        """Book a room.

        Args:
            day: The first night.
        """
        return f"{day.year} {guest.name} {room} {ctx.agent}"

    assert (book.description, book.schema["required"]) == ("Book a room.", ["day", "guest"])
    assert book.schema["properties"]["day"] == {"type": "string", "format": "date", "description": "The first night."}
    assert (
        run(call("book", day="2027-01-02", guest={"name": "Ada"}), book).contract.value("book") == "2027 Ada single a"
    )


def test_tool_from_a_schema_is_validated_against_it():
    double = Tool.from_schema("double", "", {"properties": {"n": {"type": "integer", "maximum": 9}}}, lambda n: 2 * n)
    facts = run([call("double", n=4), call("double", n=40)], double).contract.facts
    assert [fact.value for fact in facts] == [8]


def test_reads_in_one_reply_run_side_by_side():
    barrier = threading.Barrier(3, timeout=20)
    meet = tool(lambda item: barrier.wait(), name="meet", read_only=True)
    assert sorted(fact.value for fact in run([call("meet", item=n) for n in range(3)], meet).contract.facts) == [
        0,
        1,
        2,
    ]


def test_write_waits_for_the_calls_before_it_and_later_ones_wait_for_it():
    order = []

    async def step(name: str, delay: float):
        await asyncio.sleep(delay)
        order.append(name)

    calls = [
        call("read", name="before", delay=0.04),
        call("write", name="write", delay=0.02),
        call("read", name="after", delay=0.001),
    ]
    run(calls, tool(step, name="read"), tool(step, name="write", effect="data"))
    assert order == ["before", "write", "after"]


def test_same_amount_in_another_spelling_is_the_same_write():
    paid = []
    pay = Tool.from_schema("pay", "", {}, lambda **arguments: paid.append(arguments), "money")
    result = run([call("pay", to="Ada", amount=5), call("pay", amount=5.0, to="Ada")], pay)
    assert (len(paid), refusals(result)) == (1, ["duplicate"])


def test_sync_write_that_is_still_running_is_not_read_back_as_failed():
    release = threading.Event()
    pay = tool(lambda: release.wait(), name="pay", effect="money", timeout=0.1, confirm=lambda: None, retries=0)
    result = run(call("pay"), pay)
    release.set()
    assert result.status == "unknown"


def test_cancellation_that_leaks_out_of_a_tool_does_not_cancel_the_caller():
    async def pay():
        (inner := asyncio.ensure_future(asyncio.sleep(9))).cancel()
        await inner

    assert run(call("pay"), tool(pay, effect="money")).status == "unknown"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: recorder("transfer"), "none of transfer"),
        (lambda: recorder("look up"), "up to 64 letters"),
        (lambda: recorder("look", undo=print), "undo= is for writes"),
        (lambda: recorder("pay", "money", key="itme"), "Did you mean 'item'"),
        (lambda: recorder("pay", "money", aproval=True), "Did you mean 'approval'"),
        (lambda: recorder("pay", "money", confirm=lambda order: 1), "confirm takes 'order'"),
        (lambda: tool(lambda *items: 1, name="many"), "a model cannot fill"),
        (lambda: Tool.from_schema("t", "", {"type": "thing"}, print), "not JSON Schema"),
        (lambda: Agent("a", tools=[recorder("look")[0], recorder("look")[0]]), "two tools named 'look'"),
    ],
)
def test_mistake_in_a_tool_raises_with_the_way_out(make, message):
    with pytest.raises(SwarmError, match=message):
        make()
