import asyncio

import pytest

from swarm import Agent, Budget, Context, Fresh, ToolError, call, confirmed, delegate, finish, tool, transfer
from tests.kit import in_turn, recorder, refusals, scripted, shown


def states(result):
    return [write.state for write in result.writes]


async def test_same_write_from_two_agents_runs_once(engine):
    pay, paid = recorder("pay", "money", returns="receipt-9")
    script = {"a": [call("pay"), transfer("b")], "b": [call("pay", item="x"), "Done."]}  # one spells out the default
    team = scripted(script, [Agent("a", tools=[pay]), Agent("b", tools=[pay])])
    result = await engine.run(team)
    assert (paid, states(result), result.usage.repeats) == (["x"], ["confirmed"], 1)
    assert "Already done, so not done again. Its result: receipt-9" in shown(team, "b")


async def test_same_write_from_two_branches_runs_once(engine):
    pay, paid = recorder("pay", "money")
    script = {"boss": [[delegate("a", "pay"), delegate("b", "pay")], "Done."]}
    script |= {name: [call("pay"), "Paid."] for name in "ab"}
    agents = [Agent("boss", delegates=["a", "b"]), Agent("a", tools=[pay]), Agent("b", tools=[pay])]
    result = await engine.run(scripted(script, agents, {}))
    assert (result.status, paid) == ("completed", ["x"])


async def test_key_makes_differently_worded_writes_one(engine):
    refunds = []

    @tool(effect="money", key="order")
    def refund(order: int, note: str) -> None:
        refunds.append(order)

    script = [call("refund", order=1, note="broken"), call("refund", order="1", note="damaged"), "Done."]
    await engine.run(scripted(script, [Agent("a", tools=[refund])]))
    assert refunds == [1]


async def test_repeatable_write_runs_each_time_under_a_new_key(engine):
    keys = []

    @tool(effect="setting", repeatable=True)
    def switch(on: bool, ctx: Context) -> None:
        keys.append(ctx.idempotency_key)

    await engine.run(
        scripted([*(call("switch", on=on) for on in (True, False, True)), "Done."], [Agent("a", "", switch)])
    )
    assert len(set(keys)) == 3


async def test_write_that_clearly_failed_may_be_tried_again(engine):
    pay, paid = recorder("pay", "money", in_turn(ToolError("card declined"), "ok"))
    result = await engine.run(scripted([call("pay"), call("pay"), "Done."], [Agent("a", tools=[pay])]))
    assert (result.status, paid, states(result)) == ("completed", ["x", "x"], ["confirmed"])


async def test_unconfirmed_write_makes_the_run_unknown_whatever_the_model_claims(engine):
    pay, paid = recorder("pay", "money", ConnectionResetError())
    result = await engine.run(scripted([call("pay"), call("pay"), "Paid!"], [Agent("a", tools=[pay])]))
    assert (result.status, paid, states(result)) == ("unknown", ["x"], ["unknown"])
    assert "Unknown whether this write happened: pay({})" in result.gaps[0]
    assert result.answer == "Paid! I could not confirm whether this went through: pay."


async def test_unknown_outranks_partial_and_keeps_stopped_by(engine):
    pay, _ = recorder("pay", "money", OSError())
    result = await engine.run(scripted([call("pay")], [Agent("a", tools=[pay])]), budget=Budget(calls=1))
    assert (result.status, result.stopped_by) == ("unknown", "calls")


@pytest.mark.parametrize(
    ("found", "state", "status"), [({"id": 9}, "confirmed", "completed"), (None, "failed", "partial")]
)
async def test_timed_out_write_is_read_back(engine, found, state, status):
    keys = []

    def look(ctx: Context):
        keys.append(ctx.idempotency_key)
        return found

    @tool(effect="money", timeout=0.05, confirm=look)
    async def pay(ctx: Context) -> None:
        keys.append(ctx.idempotency_key)
        await asyncio.Event().wait()

    result = await engine.run(scripted([call("pay"), "Over."], [Agent("a", tools=[pay])]))
    assert (result.status, states(result), keys) == (status, [state], [result.writes[0].key] * 2)


async def test_check_that_breaks_is_not_a_check_that_said_no(engine):
    def look():
        raise OSError("the ledger is down")

    pay, paid = recorder("pay", "money", OSError(), confirm=look, retries=1)
    result = await engine.run(scripted([call("pay"), "Over."], [Agent("a", tools=[pay])]))
    assert (result.status, paid) == ("unknown", ["x"])


@pytest.mark.parametrize(("happened", "status"), [(True, "completed"), (False, "partial")])
async def test_person_settles_an_unknown_write(engine, happened, status):
    pay, paid = recorder("pay", "money", OSError())
    team = scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])])
    result = await engine.run(team)
    result = await engine.resume(team, result, settled={result.writes[0].key: happened}, by="ops")
    assert (result.status, paid) == (status, ["x"])
    assert ("Paid." in result.answer) is happened


async def test_unknown_write_is_not_repeated_in_a_later_turn(engine):
    pay, paid = recorder("pay", "money", OSError())
    team = scripted([call("pay"), "Hm.", call("pay"), "Hm."], [Agent("a", tools=[pay])])
    later = await engine.run(team, "Try again.", after=await engine.run(team))
    assert (later.status, paid) == ("unknown", ["x"])


async def test_reads_are_retried_but_bugs_are_not(engine):
    (flaky, tries), (buggy, runs) = (
        recorder("flaky", returns=in_turn(OSError(), 5)),
        recorder("buggy", None, KeyError()),
    )
    result = await engine.run(scripted([[call("flaky"), call("buggy")], "Done."], [Agent("a", tools=[flaky, buggy])]))
    assert (result.contract.value("flaky"), len(tries), len(runs), result.usage.repeats) == (5, 2, 1, 0)


async def test_undo_goes_in_reverse_and_names_what_it_could_not_undo(engine):
    undone = []

    def release(item, ctx: Context):
        undone.append((item, ctx.written))

    (book, _), (email, _) = recorder("book", "booking", str.upper, undo=release), recorder("send_email", "email")
    script = [call("book", item="hotel"), call("send_email"), call("book", item="car"), "Done."]
    team = scripted(script, [Agent("a", tools=[book, email])])
    result = await engine.undo(team, await engine.run(team))
    assert undone == [("car", "CAR"), ("hotel", "HOTEL")]
    assert (result.status, states(result)) == ("partial", ["undone", "confirmed", "undone"])
    assert result.gaps == ["Not undone: send_email({}): it has no undo."]
    await engine.undo(team, result)
    assert len(undone) == 2


async def test_done_when_sends_a_claim_back_until_the_effect_is_confirmed(engine):
    pay, paid = recorder("pay", "refund")
    team = scripted(["Refunded.", call("pay"), "Refunded."], [Agent("a", tools=[pay])], done_when=confirmed("refund"))
    result = await engine.run(team)
    assert (result.status, paid, refusals(result)) == ("completed", ["x"], ["sent_back"])


async def test_unmet_condition_is_a_gap_when_the_budget_ends(engine):
    team = scripted(["Refunded."], [Agent("a", "", recorder("pay", "refund")[0])], done_when=confirmed("refund"))
    result = await engine.run(team, budget=Budget(calls=1))
    assert result.status == "partial"
    assert "Not met: a refund is confirmed." in result.gaps
    assert "Refunded" not in result.answer


async def test_write_needs_an_observed_fact_and_an_asserted_one_will_not_do(engine):
    (balance, _), (pay, paid) = recorder("balance"), recorder("pay", "money", requires=[Fresh("balance", 60)])
    script = [[finish("", status="partial", facts={"balance": 9}), call("pay")], "Gave up."]
    result = await engine.run(scripted(script, [Agent("a", tools=[balance, pay])]))
    assert (result.status, paid) == ("stale", [])


@pytest.mark.parametrize(("now", "status"), [(100, "completed"), (5, "stale"), (ToolError("down"), "stale")])
async def test_old_fact_is_read_again_and_the_write_runs_only_if_it_still_holds(engine, now, status):
    balance, reads = recorder("balance", returns=in_turn(100, now))
    pay, paid = recorder("pay", "money", requires=[Fresh("balance", 0)])
    result = await engine.run(scripted([call("balance"), call("pay"), "Over."], [Agent("a", tools=[balance, pay])]))
    assert (result.status, len(reads), bool(paid)) == (status, 2, status == "completed")
