"""The obvious program repeats no write, and its outcome is true whatever the model says."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, Field

from swarm import (
    Agent,
    Budget,
    Constraint,
    Context,
    Fresh,
    Guards,
    ModelError,
    Retry,
    Swarm,
    SwarmError,
    ToolError,
    ask,
    call,
    finish,
    tool,
    transfer,
)
from tests.kit import in_turn, playing, recorder, refusals, scripted, shown

pytestmark = pytest.mark.usefixtures("no_backoff")


def alone(script, *tools, **settings):
    return scripted(script, [Agent("a", tools=tools)], **settings)


def states(result):
    return [write.state for write in result.writes]


# A tool that declares nothing.


@pytest.mark.parametrize("fault", [TimeoutError(), ConnectionResetError()])
async def test_plain_function_that_gave_no_answer_is_unknown_and_is_not_sent_again(engine, fault):
    charge, charged = recorder("charge", returns=fault, read_only=False)
    team = alone([call("charge"), call("charge"), "Charged.", call("charge", item="y"), "Charged."], charge)
    first = await engine.run(team)
    assert (first.status, states(first), "read_only=True" in first.gaps[0]) == ("unknown", ["unknown"], True)
    assert ((await engine.run(team, after=first)).status, charged) == ("unknown", ["x"])


async def test_plain_function_runs_again_once_a_person_has_found_that_it_did_not(engine):
    charge, charged = recorder("charge", returns=in_turn(TimeoutError(), "ok"), read_only=False)
    team = alone([call("charge"), "Unsure.", call("charge"), "Charged."], charge)
    first = await engine.run(team)
    settled = await engine.resume(team, first, settled={first.writes[0].key: False})
    assert ((await engine.run(team, after=settled)).status, charged) == ("completed", ["x", "x"])


async def test_plain_functions_run_in_order_and_as_often_as_they_are_asked_for(engine):
    order = []

    async def step(name: str, delay: float):
        await asyncio.sleep(delay)
        order.append(name)

    calls = [call("step", name="slow", delay=0.05), call("step", name="quick", delay=0)]
    result = await engine.run(alone([calls, calls[1], "Done."], step))
    assert (order, result.writes, result.status) == (["slow", "quick", "quick"], [], "completed")


async def test_plain_function_that_says_no_leaves_no_gap(engine):
    find, _ = recorder("find", returns=KeyError("1042"), read_only=False)
    assert (await engine.run(alone([call("find"), "There is no such order."], find))).status == "completed"


def test_retries_need_a_tool_that_is_safe_to_send_again():
    with pytest.raises(SwarmError, match="read_only=True"):
        recorder("charge", retries=3, read_only=False)


async def test_tool_that_needs_approval_is_a_write(engine):
    pay, paid = recorder("pay", approval=True, read_only=False)
    team = alone([call("pay"), call("pay"), "Paid."], pay)
    result = await engine.resume(team, await engine.run(team), {"a1": True})
    assert (paid, states(result), refusals(result)) == (["x"], ["confirmed"], ["duplicate"])


# Which writes are the same.


def door():
    made = []

    def set_lock(locked: bool): made.append(locked)  # fmt: skip

    def set_mode(mode: Literal["on", "off"]): made.append(mode)  # fmt: skip

    def set_heat(degrees: int): made.append(degrees)  # fmt: skip

    def refund(order_id: str): made.append(order_id)  # fmt: skip

    def lock(door: str): made.append("lock")  # fmt: skip

    def unlock(door: str): made.append("unlock")  # fmt: skip

    def mail(body: str): made.append("mail")  # fmt: skip

    effects = {set_lock: "door", set_mode: "mode", set_heat: "heat", refund: "money", lock: "door", unlock: "door"}
    return [tool(fn, effect=effect) for fn, effect in (effects | {mail: "email"}).items()], made


@pytest.mark.parametrize("in_one_reply", [False, True])
@pytest.mark.parametrize(
    ("first", "between", "writes", "status"),
    [
        (call("set_lock", locked=True), call("set_lock", locked=False), 3, "completed"),
        (call("set_mode", mode="on"), call("set_mode", mode="off"), 3, "completed"),
        (call("lock", door="front"), call("unlock", door="front"), 3, "completed"),
        (call("lock", door="front"), call("unlock", door="back"), 2, "completed"),
        (call("refund", order_id="1"), call("refund", order_id="2"), 2, "completed"),
        (call("refund", order_id="1"), call("mail", body="Done"), 2, "completed"),
        (call("set_heat", degrees=20), call("set_heat", degrees=22), 2, "partial"),
    ],
)
async def test_write_is_made_again_once_another_has_set_it_back(engine, first, between, writes, status, in_one_reply):
    tools, made = door()
    calls = [first, between, first]
    result = await engine.run(alone([*([calls] if in_one_reply else calls), "Done."], *tools))
    assert (len(made), result.status) == (writes, status)


async def test_one_instant_in_two_zones_is_one_write(engine):
    made = []

    @tool(effect="booking")
    def book(at: datetime):
        made.append(at)

    await engine.run(
        alone([call("book", at="2026-03-01T09:00Z"), call("book", at="2026-03-01T10:00+01:00"), "Ok."], book)
    )
    assert len(made) == 1


async def test_default_that_is_made_anew_each_time_does_not_make_another_write(engine):
    charged = []

    @tool(effect="money")
    def charge(amount: int, reference: Annotated[int, Field(default_factory=count().__next__)]):
        charged.append(amount)

    await engine.run(alone([call("charge", amount=5), call("charge", amount=5), "Charged."], charge))
    assert charged == [5]


async def test_key_lasts_for_the_conversation(engine):
    refund, paid = recorder("refund", "money", "receipt 7", key="item")
    team = alone([call("refund"), "Paid.", "Hello.", [call("refund"), call("refund", item="y")], "Yes."], refund)
    result = None
    for _ in range(3):
        result = await engine.run(team, after=result)
    assert (paid, result.status, len(result.writes)) == (["x", "y"], "completed", 1)
    assert "Already done, so not done again. Its result: receipt 7" in shown(team, "a")


async def test_later_turns_other_arguments_under_the_same_key_are_a_gap(engine):
    move, moved = recorder("move", "address", key=lambda: "home")
    team = alone([call("move", item="Rome"), "Moved.", call("move", item="Oslo"), "Moved."], move)
    result = await engine.run(team, after=await engine.run(team))
    assert (moved, result.status) == (["Rome"], "partial")


async def test_key_of_a_write_that_was_undone_is_free_again(engine):
    refund, paid = recorder("refund", "money", key="item", undo=lambda: None)
    team = alone([call("refund"), "Paid.", call("refund"), "Paid."], refund)
    await engine.run(team, after=await engine.undo(team, await engine.run(team)))
    assert paid == ["x", "x"]


@pytest.mark.parametrize(("options", "sent"), [({}, ["broken"]), ({"key": "item"}, ["broken", "damaged"])])
async def test_only_a_key_shows_a_write_to_be_another_than_the_one_that_is_unknown(engine, options, sent):
    refund, paid = recorder("refund", "money", in_turn(TimeoutError(), "ok"), **options)
    result = await engine.run(alone([call("refund", item="broken"), call("refund", item="damaged"), "Ok."], refund))
    assert (paid, result.status, any("key=" in gap for gap in result.gaps)) == (sent, "unknown", not options)


@pytest.mark.parametrize(
    ("found", "state", "told"),
    [(["seen"], "confirmed", "receipt"), ([None, "seen"], "confirmed", "receipt"), ([None], "unknown", "not known")],
)
async def test_write_with_confirm_is_confirmed_only_once_it_is_seen(engine, found, state, told):
    look = in_turn(*found)
    pay, paid = recorder("pay", "money", "receipt", confirm=lambda: look(None))
    team = alone([call("pay"), "Paid."], pay)
    result = await engine.run(team)
    assert (paid, states(result), told in team.model.requests[1].messages[-1].text) == (["x"], [state], True)


async def test_write_that_returned_is_not_made_again_while_the_records_lag(engine):
    records = []
    pay, paid = recorder("pay", "money", confirm=lambda: records, retries=0)
    team = alone([*[call("pay")] * 3, "Paid.", call("pay"), call("pay"), "Paid.", call("pay"), "Paid."], pay)
    first = await engine.run(team)
    second = await engine.run(team, after=first)
    assert (states(first), states(second), paid) == (["unknown"], ["unknown"], ["x"])
    records.append("seen")
    third = await engine.run(team, after=second)
    assert (third.status, states(third), paid) == ("completed", ["confirmed"], ["x"])


# Outcomes.


def refunds():
    @tool(effect="refund")
    def refund(order_id: str, amount: int):
        if amount == 13:
            raise ToolError("no")

    return refund


AT_MOST_20 = Constraint("At most 20", on="refund", argument="amount", max=20)


@pytest.mark.parametrize(
    ("attempts", "status"),
    [
        ([("1", 200)], "partial"),
        ([("1", 13)], "partial"),
        ([("1", "lots")], "partial"),
        ([("1", 200), ("1", 20)], "completed"),
        ([("1", 13), ("1", 12)], "completed"),
        ([("1", "lots"), ("1", 12)], "completed"),
        ([("1", 13), ("2", 12)], "partial"),
        ([("2", 12), ("1", 200)], "partial"),
        ([("1", 12), ("1", 13), ("1", 12)], "partial"),
        ([("1", 12), ("1", "lots"), ("1", 12)], "completed"),
    ],
)
async def test_write_that_was_not_made_is_a_gap_until_another_takes_its_place(engine, attempts, status):
    script = [*(call("refund", order_id=order, amount=amount) for order, amount in attempts), "All refunded."]
    result = await engine.run(alone(script, refunds()), constraints=[AT_MOST_20])
    assert (result.status, [gap.startswith("Not done: refund") for gap in result.gaps]) == (
        status,
        [True] * (status == "partial"),
    )


@pytest.mark.parametrize(("in_one_reply", "status"), [(True, "partial"), (False, "completed")])
async def test_write_that_was_composed_beside_one_that_failed_does_not_take_its_place(engine, in_one_reply, status):
    mail, _ = recorder("mail", "email", in_turn(ToolError("no"), "sent"))
    calls = [call("mail", item="Dear Ann"), call("mail", item="Dear Bob")]
    assert (await engine.run(alone([*([calls] if in_one_reply else calls), "Sent."], mail))).status == status


async def test_honouring_an_outright_ban_is_no_gap(engine):
    team = alone([call("refund", order_id="1", amount=5), "As you wish."], refunds())
    assert (await engine.run(team, constraints=[Constraint("No refunds", ["refund"])])).status == "completed"


async def test_denied_write_is_a_gap(engine):
    team = alone([call("pay"), "Paid."], recorder("pay", "money", approval=True)[0])
    result = await engine.resume(team, await engine.run(team), {"a1": False})
    assert (result.status, result.gaps) == ("partial", ["Not done: pay, since it was not approved."])


@pytest.mark.parametrize(("again", "status"), [(False, "partial"), (True, "completed")])
async def test_nested_team_that_failed_is_a_gap_until_it_succeeds(engine, again, status):
    fraud = scripted([ModelError("down"), "Clear."]).as_tool("fraud", "Checks")
    script = [call("fraud", request="Check."), *[call("fraud", request="Check again.")] * again, "All clear."]
    assert (await engine.run(alone(script, fraud))).status == status


@pytest.mark.parametrize(("then", "status"), [([], "partial"), ([call("look")], "completed")])
async def test_peer_that_failed_is_a_gap_unless_something_is_done_in_its_place(engine, then, status):
    script = {"a": [transfer("b"), *then, "Done."], "b": [ModelError("down")]}
    team = scripted(script, [Agent("a", tools=[recorder("look")[0]])], recover=True)
    assert (await engine.run(team)).status == status


@pytest.mark.parametrize(
    ("when_reminded", "status", "remaining"),
    [
        (finish("Both are done."), "completed", ()),
        (ask("Do you confirm?"), "waiting", ("Refund", "Cancel")),
        (finish("One is done.", done=[1], gaps=["Cancel"]), "partial", ("Cancel",)),
        ("Done, I said.", "partial", ("Refund", "Cancel")),
    ],
)
async def test_plain_text_closes_no_work_and_a_model_is_reminded_of_it_once(engine, when_reminded, status, remaining):
    def move(request):
        if request.agent == "a":
            return transfer("b", remaining=["Refund", "Cancel"])
        return when_reminded if "marks no work as done" in request.messages[-1].text else "Done."

    result = await engine.run(Swarm([Agent("a"), Agent("b")], "mesh", model=playing(move)))
    assert (result.status, result.contract.remaining, result.usage.calls) == (status, remaining, 3)


async def test_last_call_of_the_budget_is_not_spent_on_a_reminder(engine):
    model = playing(lambda request: transfer("b", remaining=["Refund"]) if request.agent == "a" else "Done.")
    result = await engine.run(Swarm([Agent("a"), Agent("b")], "mesh", model=model), budget=Budget(calls=2))
    assert (result.status, result.answer, result.gaps) == ("partial", "Done.", ["Refund"])


# Approvals.


async def test_person_approves_the_values_that_run_after_validators_and_defaults(engine):
    numbers, ran = count(), []

    @dataclass
    class Label:
        serial: int = field(default_factory=lambda: next(numbers))

    @tool(effect="order", approval=True)
    def order(units: Annotated[int, AfterValidator(lambda units: units * 2)], label: Label, express: bool = True):
        ran.append({"units": units, "label": {"serial": label.serial}, "express": express})

    team = alone([call("order", units=5, label={}), "Ordered."], order)
    waiting = await engine.run(team)
    await engine.resume(team, waiting, {"a1": True})
    assert (ran, ran[0]["units"]) == ([waiting.pending[0].arguments], 10)


async def test_approval_is_asked_again_if_a_validator_gives_another_value_after_the_wait(engine):
    carton, ran = [10], []

    @tool(effect="order", approval=True)
    def order(cartons: Annotated[int, AfterValidator(lambda cartons: cartons * carton[0])]):
        ran.append(cartons)

    team = alone([call("order", cartons=2), "Ordered."], order)
    waiting = await engine.run(team)
    carton[0] = 50
    again = await engine.resume(team, waiting, {"a1": True})
    assert (ran, again.pending[0].arguments) == ([], {"cartons": 100})


async def test_guard_is_asked_again_after_the_wait(engine):
    shipped = []
    cancel, cancelled = recorder("cancel", "order", approval=True)
    team = alone(
        [call("cancel"), "Over."], cancel, guards=Guards(tool=lambda _: Retry("Shipped.") if shipped else None)
    )
    waiting = await engine.run(team)
    shipped.append(True)
    assert ((await engine.resume(team, waiting, {"a1": True})).status, cancelled) == ("partial", [])


async def test_denial_holds_though_the_call_no_longer_needs_approval(engine):
    needs = [True]
    pay, paid = recorder("pay", "money", approval=lambda: needs[0])
    team = alone([call("pay"), call("pay"), "Over."], pay)
    waiting = await engine.run(team)
    needs[0] = False
    await engine.resume(team, waiting, {"a1": False})
    assert paid == []


async def test_approved_write_sees_the_state_as_it_then_is():
    @tool(effect="payout", approval=True)
    def pay_out(amount: int, ctx: Context):
        if ctx.state["credit"] < amount:
            raise ToolError("not enough credit")
        ctx.state["credit"] -= amount

    team = alone([call("pay_out", amount=80), call("pay_out", amount=70), "Paid.", "Not paid."], pay_out)
    waiting = [await team.run("80", conversation="c", state={"credit": 100}), await team.run("70", conversation="c")]
    results = [await team.resume(each, {"a1": True}) for each in waiting]
    assert ([each.status for each in results], results[-1].shared_state) == (["completed", "partial"], {"credit": 20})


async def test_approved_write_with_no_arguments_does_not_run_on_a_state_that_nobody_approved():
    cancelled = []

    @tool(effect="order", approval=True)
    def cancel_selected(ctx: Context):
        cancelled.append(ctx.state["selected"])

    team = alone([call("cancel_selected"), "Selected.", "Not cancelled."], cancel_selected)
    waiting = await team.run("Cancel it.", conversation="c", state={"selected": 1})
    await team.run("Now this one.", conversation="c", state={"selected": 2})
    assert ((await team.resume(waiting, {"a1": True})).status, cancelled) == ("partial", [])


# Who sees what.


async def test_read_that_is_made_again_for_another_agent_sees_only_what_its_own_agent_does(engine):
    seen = []

    def stock(ctx: Context):
        seen.append((ctx.agent, [fact.name for fact in ctx.contract.facts if fact.name == "secret"]))
        return "plenty"

    secret, _ = recorder("secret", private=True)
    ship, shipped = recorder("ship", "order", requires=[Fresh("stock", seconds=3_600)])
    script = {"a": [call("stock"), transfer("b")], "b": [call("secret"), call("ship"), call("ship", item="y"), "Sent."]}
    await engine.run(scripted(script, [Agent("a", tools=[stock]), Agent("b", tools=[secret, ship])]))
    assert (seen, shipped) == ([("a", [])] * 2, ["x", "y"])


@pytest.mark.parametrize(("then", "status"), [([], "partial"), ([call("refund", order_id="1", amount=5)], "completed")])
async def test_write_that_failed_before_a_question_is_a_gap_of_the_turn_that_answers(engine, then, status):
    team = alone([call("refund", order_id="1", amount=13), ask("Again?"), *then, "Refunded!", "Bye."], refunds())
    second = await engine.run(team, "Yes.", after=await engine.run(team))
    assert (second.status, (await engine.run(team, "Thanks.", after=second)).status) == (status, "completed")


@pytest.mark.parametrize(("name", "status"), [("refundd", "partial"), ("fly", "completed")])
async def test_misspelt_write_is_a_gap(engine, name, status):
    assert (await engine.run(alone([call(name), "Refunded!"], refunds()))).status == status


async def test_unlocking_does_not_take_the_place_of_a_lock_that_failed(engine):
    tools = [recorder("lock", "door", ToolError("jammed"))[0], recorder("unlock", "door")[0]]
    assert (await engine.run(alone([call("lock"), call("unlock"), "Locked."], *tools))).status == "partial"


async def test_write_that_was_made_already_makes_up_for_none_that_was_refused(engine):
    @tool(effect="payment")
    def pay(invoice: int) -> str:
        return "paid"

    guards = Guards(tool=lambda asked: Retry("Not that one.") if asked.arguments["invoice"] == 2 else None)
    team = alone([*(call("pay", invoice=number) for number in (1, 2, 1)), "All paid."], pay, guards=guards)
    assert (await engine.run(team)).gaps == ["Not done: pay, since it was refused."]
