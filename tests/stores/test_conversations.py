"""Named conversations, in memory and in each store."""

import asyncio
import time
from pathlib import Path

import pytest

from swarm import (
    Agent,
    Allowance,
    Budget,
    Cap,
    Constraint,
    Context,
    ModelError,
    RunBusy,
    Swarm,
    SwarmError,
    ask,
    call,
    delegate,
    note,
    tool,
    transfer,
)
from swarm.core import limits
from swarm.testing import replay
from tests.kit import playing, recorder, refusals, scripted, shown, swarm, until


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def anywhere(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return tmp_path / "runs.db" if request.param == "sqlite" else None


def echoing(store, gate=None):
    async def echo(ctx):
        if gate:
            await gate.wait()
        return f"re {ctx.contract.text}"

    return Swarm([Agent("a", run=echo)], store=store)


async def said(team):
    return [message.text for message in (await team.conversation("c")).messages]


async def queued(team, text, **options):
    """Starts a turn, and returns its task once the store has it."""
    task = asyncio.create_task(team.run(text, conversation="c", run_id=text, **options))
    while text not in [run.run_id for run in await team.stored_runs()]:
        await asyncio.sleep(0.01)
    return task


async def test_messages_that_overlap_are_answered_in_their_order(anywhere):
    team = echoing(anywhere, gate := asyncio.Event())
    tasks = [await queued(team, text) for text in "xyz"]
    assert [run.state for run in (await team.conversation("c")).runs][1:] == ["queued", "queued"]
    gate.set()
    assert [result.answer for result in await asyncio.gather(*tasks)] == ["re x", "re y", "re z"]
    assert await said(team) == ["x", "re x", "y", "re y", "z", "re z"]


async def test_queued_turn_that_is_cancelled_leaves_no_message(anywhere):
    team = echoing(anywhere, gate := asyncio.Event())
    tasks = [await queued(team, text) for text in "xyz"]
    assert (await team.cancel("y")).status == (await tasks[1]).status == "cancelled"
    gate.set()
    await asyncio.gather(*tasks)
    assert await said(team) == ["x", "re x", "z", "re z"]
    with pytest.raises(SwarmError, match="Send a new message"):
        await team.retry("y")


async def test_full_line_refuses_a_message(monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_TURNS", 2)
    team = echoing(None, gate := asyncio.Event())
    tasks = [await queued(team, text) for text in "xy"]
    with pytest.raises(RunBusy, match="2 turns waiting"):
        await team.run("z", conversation="c")
    with pytest.raises(RunBusy, match="at work"):
        await team.delete_conversation("c")
    gate.set()
    await asyncio.gather(*tasks)
    assert [each.turns for each in await team.conversations()] == [2]


async def test_conversation_budget_holds_over_turns_that_overlap(anywhere):
    team = Swarm([Agent("a")], model=playing(lambda request: "Hello."), store=anywhere)
    await team.run("first", conversation="c", conversation_budget=Cap(calls=3))
    results = await asyncio.gather(*(team.run("more", conversation="c") for _ in range(5)))
    assert sorted(each.stopped_by or "" for each in results) == ["", "", "calls", "calls", "calls"]
    assert (await team.conversation("c")).used.calls == 3
    assert {gap for each in results for gap in each.gaps} == {"Stopped at the conversation's limit of 3 calls."}


async def test_same_run_id_is_the_same_turn(anywhere):
    team = echoing(anywhere)
    for text in ("x", "y", "x"):
        assert (await team.run(text, conversation="c", run_id=text)).answer == f"re {text}"
    assert len(await said(team)) == 4
    with pytest.raises(SwarmError, match="another message"):
        await team.run("x", conversation="other", run_id="x")


async def test_mistakes_raise_and_queue_nothing():
    team = echoing(None)
    first = await team.run("x", conversation="c", history=[{"role": "user", "content": "w"}])
    mistakes = {
        "only for its first turn": {"conversation": "c", "history": [{"role": "user", "content": "w"}]},
        "Pass conversation='c'": {"after": first},
        "no constraint 'No email'": {"conversation": "c", "lift": ["No email"]},
        "printable": {"conversation": 17},
        "give a dict": {"state": ["x"]},
    }
    for message, options in mistakes.items():
        with pytest.raises(SwarmError, match=message):
            await team.run("y", **options)
    assert (await said(team), len(await team.stored_runs())) == (["w", "x", "re x"], 1)


def refunding(store, script, **options):
    refunded = []

    @tool(effect="refund", approval=True, **options)
    async def refund(amount: int):
        refunded.append(amount)

    return scripted(script, [Agent("a", tools=[refund])], store=store), refunded


@pytest.mark.parametrize("stated_by", ["the user", "the caller"])
async def test_rule_stated_while_an_approval_waits_binds_that_write(anywhere, stated_by):
    rule = Constraint("At most $100", on="refund", argument="amount", max=100)
    meanwhile = [note(constraints=[rule])] if stated_by == "the user" else []
    team, refunded = refunding(anywhere, [call("refund", amount=310), *meanwhile, "Noted.", "I could not."])
    waiting = await team.run("Refund me.", conversation="c")
    await team.run("No more than $100.", conversation="c", constraints=[] if meanwhile else [rule])
    assert list((await team.conversation("c")).pending) == [waiting.run_id]
    result = await team.resume(waiting, {"a1": True})
    assert (refunded, refusals(result)) == ([], ["blocked"])
    assert await said(team) == ["Refund me.", "No more than $100.", "Noted.", "I could not."]
    assert "No more than $100." in shown(team, "a")
    assert (await replay(team, result.trace)).answer == result.answer


async def test_later_turn_is_told_of_the_call_and_does_not_make_it_too(anywhere):
    again = call("refund", amount=310)
    team, refunded = refunding(anywhere, [again, again, "It is waiting.", "Refunded.", "Yes, it is done."])
    waiting = await team.run("Refund me.", conversation="c")
    later = await team.run("Hello? Refund me.", conversation="c")
    assert (later.status, refusals(later), later.pending) == ("completed", ["skipped"], [])
    assert "waiting for a person's approval" in shown(team, "a", 1)
    await team.resume(waiting.run_id, {"a1": True})
    await team.run("Done?", conversation="c")
    assert refunded == [310]
    assert "waiting for a person's approval" not in shown(team, "a")
    assert (await team.conversation("c")).used.calls == 5


async def test_total_counts_the_writes_of_all_turns_whatever_order_they_are_approved_in(anywhere):
    script = [call("refund", amount=60), call("refund", amount=70), "Second.", "First."]
    team, refunded = refunding(anywhere, script)
    rule = Constraint("$100 in all", on="refund", argument="amount", total=100)
    first = await team.run("one", conversation="c", constraints=[rule])
    second = await team.run("two", conversation="c")
    await team.resume(second, {"a1": True})
    assert (refusals(await team.resume(first, {"a1": True})), refunded) == (["blocked"], [70])


async def test_approved_write_keeps_its_contract_and_sees_the_state_as_it_is_and_control_stays_with_the_latest_agent(
    anywhere,
):
    cancelled = []

    @tool
    async def choose(flight: str, ctx: Context):
        ctx.state["flight"] = flight
        return flight

    @tool(effect="cancel", approval=True)
    async def cancel(reason: str, ctx: Context):
        cancelled.append((ctx.state["flight"], ctx.contract.value("choose")))
        ctx.state["cancelled"] = True

    script = {
        "a": [
            call("choose", flight="A"),
            call("cancel", reason="ill"),
            call("choose", flight="B"),
            transfer("b"),
            "Cancelled.",
        ],
        "b": [ask("Which seat?"), "Seated."],
    }
    team = scripted(script, [Agent("a", tools=[choose, cancel])], store=anywhere)
    waiting = await team.run("Cancel A.", conversation="c")
    await team.run("Now about B.", conversation="c")
    assert (await team.resume(waiting, {"a1": True})).status == "completed"
    last = await team.run("12A", conversation="c")
    assert (cancelled, last.path, last.shared_state) == ([("B", "A")], ["b"], {"flight": "B", "cancelled": True})


async def test_write_of_a_branch_that_waits_for_its_sibling_is_known_to_the_next_turn():
    book, _ = recorder("book", "room", returns="room 7")
    pay, paid = recorder("pay", "money", approval=True)
    script = {
        "lead": [[delegate("x", "book"), delegate("y", "pay")], "Booked, not paid.", "All done.", "Yes."],
        "x": [call("book"), "Booked."],
        "y": [call("pay"), "Paid."],
    }
    team = scripted(
        script, [Agent("lead", delegates=["x", "y"]), Agent("x", tools=[book]), Agent("y", tools=[pay])], {}
    )
    waiting = await team.run("go", conversation="c")
    await team.run("Well?", conversation="c")
    assert "room 7" in shown(team, "lead")
    await team.resume(waiting, {"a1": True})
    facts = (await team.run("Sure?", conversation="c")).contract.facts
    assert (paid, len({fact.id for fact in facts})) == (["x"], len(facts))
    assert [fact.name for fact in facts if fact.effect] == ["book", "pay"]


async def test_approval_is_held_back_while_a_later_message_is_unread():
    def intake(text):
        if broken:
            raise OSError("down")
        return [Constraint("No refund", forbids=["refund"])] if "Stop" in text else []

    broken = False
    team, refunded = refunding(None, [call("refund", amount=5), "Stopped.", "Not refunded."])
    team = team.replace(intake=intake)
    waiting = await team.run("Refund me.", conversation="c")
    broken = True
    later = await team.run("Stop!", conversation="c")
    with pytest.raises(SwarmError, match="ended before it was read"):
        await team.resume(waiting, {"a1": True})
    broken = False
    await team.retry(later)
    assert (refusals(await team.resume(waiting, {"a1": True})), refunded) == (["blocked"], [])


async def test_expired_approval_blocks_nothing(store):
    script = [call("refund", amount=5), call("refund", amount=5), call("refund", amount=6), "Too late."]
    team, _ = refunding(store, script, expires=0.05)
    await team.run("Refund me.", conversation="c")
    await asyncio.sleep(0.1)
    assert (await team.conversation("c")).pending == {}
    assert (await team.run("Again.", conversation="c")).trace[-1].paused
    unnamed = await team.run("Refund me.")
    await asyncio.sleep(0.1)
    assert (await team.run("Well?", after=unnamed)).answer == "Too late."
    assert team.storage.store.prune(time.time() + 1) == 4


async def test_only_the_latest_turn_can_be_retried_and_any_can_be_undone(anywhere):
    undone = []
    pay, _ = recorder("pay", "money", undo=lambda: undone.append(None))
    script = [call("pay"), ModelError("gone"), "Two.", "Three."]
    team = scripted(script, [Agent("a", tools=[pay])], store=anywhere)
    failed = await team.run("one", conversation="c")
    await team.run("two", conversation="c")
    with pytest.raises(SwarmError, match="not its conversation's latest"):
        await team.retry(failed)
    await team.undo(failed)
    await team.run("three", conversation="c", budget=Budget(calls=1))
    assert (len(undone), (await said(team))[2:]) == (1, ["two", "Two.", "three", "Three."])
    assert "undone" in shown(team, "a")


async def test_another_process_can_follow_a_run(store):
    team = echoing(store, gate := asyncio.Event())
    task = await queued(team, "x")
    seen = []

    async def follow():
        async for event in echoing(store).follow("x"):
            seen.append(event)

    following = asyncio.create_task(follow())
    await until(lambda: seen)
    gate.set()
    await following
    assert [event.type for event in seen] == [event.type for event in (await task).trace]


def test_deleted_conversation_leaves_no_word_in_the_file(tmp_path):
    team = echoing(tmp_path / "runs.db")
    for _ in range(3):
        team.run_sync("my-private-words", conversation="c")
    team.run_sync("other", conversation="d")
    assert asyncio.run(team.delete_conversation("c")) == 3
    assert not any(b"my-private-words" in file.read_bytes() for file in Path(tmp_path).iterdir())


def test_commands_list_show_and_delete(store):
    for text in ("Where is order 1042?", "Thanks \x1b[31m"):
        swarm("run", "swarm.demo:python_team", text, "--store", store, "--conversation", "c-1")
    assert "c-1" in swarm("conversations", "--store", store).stdout
    printed = swarm("conversations", "show", "c-1", "--store", store).stdout
    assert "user> Where is order 1042?" in printed and "2 runs" in printed and "\x1b" not in printed
    assert "2 runs" in swarm("trace", store).stdout
    assert swarm("conversations", "delete", "c-1", "--store", store).stdout == "Deleted c-1, with 2 runs.\n"
    assert swarm("conversations", "show", "c-1", "--store", store).returncode == 2


async def test_write_behind_an_expired_approval_is_not_made_by_both_turns(anywhere):
    refund, _ = recorder("refund", "money", approval=True, expires=0.3)
    voucher, sent = recorder("voucher", "mail")
    both = [call("refund"), call("voucher")]
    team = scripted([both, call("voucher"), "Sent."], [Agent("a", tools=[refund, voucher])], store=anywhere)
    first = await team.run("one", conversation="c")
    await asyncio.sleep(0.35)
    await team.run("two", conversation="c")
    late = await team.resume(first, {"a1": True})
    assert (late.status, late.gaps[0], sent) == (
        "partial",
        "The approval expired, and the conversation has gone on.",
        ["x"],
    )


async def test_branch_whose_approval_expired_makes_no_write_when_another_is_approved():
    refund, _ = recorder("refund", "money", approval=True, expires=0.3)
    voucher, sent = recorder("voucher", "mail")
    pay, paid = recorder("pay", "money", approval=True)
    script = {
        "lead": [[delegate("x", "go"), delegate("y", "go")], call("voucher"), "Sent.", "Done."],
        "x": [[call("refund"), call("voucher")], "Too late."],
        "y": [call("pay"), "Paid."],
    }
    lead = Agent("lead", tools=[voucher], delegates=["x", "y"])
    team = scripted(script, [lead, Agent("x", tools=[refund, voucher]), Agent("y", tools=[pay])], {})
    first = await team.run("one", conversation="c")
    await asyncio.sleep(0.35)
    await team.run("two", conversation="c")
    await team.resume(first, {each.id: True for each in first.pending})
    assert (sent, paid) == (["x"], ["x"])


async def test_facts_that_were_joined_late_survive_a_second_run_that_catches_up():
    look, _ = recorder("look", returns="seen")
    pay, _ = recorder("pay", "money", approval=True)
    script = {
        "lead": [delegate("x", "go"), call("pay", item="b"), "First.", "Second.", "Third."],
        "x": [call("look"), call("pay", item="a"), "Paid."],
    }
    team = scripted(script, [Agent("lead", tools=[pay], delegates=["x"]), Agent("x", tools=[look, pay])], {})
    for waiting in [await team.run(text, conversation="c") for text in ("one", "two")]:
        await team.resume(waiting, {"a1": True})
    assert (await team.run("three", conversation="c")).contract.values("look") == ["seen"]


async def test_call_that_may_be_about_something_else_than_the_one_that_waits_is_a_gap():
    @tool(effect="cancel", approval=True)
    async def cancel(ctx: Context):
        return ctx.state["flight"]

    team = scripted([call("cancel"), call("cancel"), "Later."], [Agent("a", tools=[cancel])])
    await team.run("Cancel it.", conversation="c", state={"flight": "A"})
    other = await team.run("And this.", conversation="c", state={"flight": "B"})
    assert (other.status, refusals(other), other.gaps[0][:16]) == ("partial", ["undecided"], "Not done: cancel")


async def test_run_that_catches_up_draws_on_the_allowances_that_came_meanwhile():
    team, _ = refunding(":memory:", [call("refund", amount=5), "Noted.", "Refunded.", "Welcome."])
    waiting = await team.run("Refund me.", conversation="c")
    await team.run("Hello?", conversation="c", allowances=[Allowance("free", calls=1)])
    stopped = await team.resume(waiting, {"a1": True})
    assert (stopped.stopped_by, stopped.usage.calls) == ("calls", 1)
    await team.retry(stopped, allowances=[Allowance("paid", calls=9)])
    assert (await team.run("Thanks.", conversation="c")).answer == "Welcome."


async def test_turn_that_raised_for_a_mistake_does_not_run_later(anywhere):
    team = echoing(anywhere).replace(deps=lambda context: context["user"])
    with pytest.raises(SwarmError, match="deps could not be built"):
        await team.run("x", conversation="c", context={})
    assert await team.conversations() == []
    await team.run("x", conversation="c", context={"user": 1})
    assert await said(team) == ["x", "re x"]


async def test_without_a_store_a_queued_turn_whose_task_is_cancelled_is_gone():
    team = echoing(None, gate := asyncio.Event())
    first, second = [await queued(team, text) for text in "xy"]
    second.cancel()
    await asyncio.wait([second])
    gate.set()
    await asyncio.gather(first, team.run("z", conversation="c"))
    assert await said(team) == ["x", "re x", "z", "re z"]


@pytest.mark.parametrize("given", [17, None, "a\0b", "\ud800"])
async def test_what_is_no_id_raises_the_same_on_every_store(anywhere, given):
    team = echoing(anywhere)
    for method in (team.conversation, team.conversations, team.delete_conversation):
        with pytest.raises(SwarmError, match="printable"):
            await method(given)


async def test_later_conversation_budget_keeps_the_limits_that_it_does_not_name(anywhere):
    team = echoing(anywhere)
    await team.run("one", conversation="c", conversation_budget=Cap(calls=5, hops=4, tokens=900))
    second = await team.run("two", conversation="c", conversation_budget=Budget(hops=2, tokens=None))
    assert second.trace.start.conversation_budget == Cap(calls=5, hops=2)


def paying_twice(store):
    """Each turn asks for the payment, which a budget of less than $1 stops short of."""
    pay, paid = recorder("pay", "money", cost="1")

    def agent(ctx):
        return call("pay") if ctx.contract.text == "Pay." and not ctx.results else "So."

    return Swarm([Agent("a", tools=[pay], run=agent)], store=store), paid


async def test_rule_given_to_an_old_turn_does_not_make_it_retriable(anywhere):
    team, paid = paying_twice(anywhere)
    old = await team.run("Pay.", conversation="c", budget=Budget(spend=0))
    await team.run("Pay.", conversation="c")
    await team.resume(old, constraints=[Constraint("Be brief")])
    with pytest.raises(SwarmError, match="not its conversation's latest"):
        await team.retry(old, Budget(spend=5))
    assert paid == ["x"]


async def test_latest_turn_can_be_retried_after_older_ones_were_undone_or_given_a_rule(anywhere):
    team, paid = paying_twice(anywhere)
    first, second = [await team.run(text, conversation="c") for text in ("One.", "Two.")]
    latest = await team.run("Pay.", conversation="c", budget=Budget(spend=0))
    await team.undo(first)
    await team.resume(second, constraints=[Constraint("Be brief")])
    result = await team.retry(latest, Budget(spend=5))
    assert (result.status, paid, [rule.text for rule in result.contract.constraints]) == (
        "completed",
        ["x"],
        ["Be brief"],
    )
    assert await said(team) == ["One.", "So.", "Two.", "So.", "Pay.", "So."]


async def test_turn_cannot_be_retried_once_an_earlier_one_has_gone_on(anywhere):
    team, _ = refunding(anywhere, [call("refund", amount=5), "Refunded."])
    waiting = await team.run("Refund me.", conversation="c")
    stopped = await team.run("Hello?", conversation="c", budget=Budget(calls=0))
    await team.resume(waiting, {"a1": True})
    await team.resume(stopped, constraints=[Constraint("Be brief")])
    with pytest.raises(SwarmError, match="not its conversation's latest"):
        await team.retry(stopped, Budget(calls=5))


async def test_result_of_a_deleted_run_decides_nothing_for_the_run_that_has_its_id_now(anywhere):
    team, refunded = refunding(anywhere, [call("refund", amount=10), call("refund", amount=9_000), "Done."])
    seen = await team.run("The cable.", conversation="c", run_id="ticket")
    await team.delete_conversation("c")
    await team.run("The cable.", conversation="c", run_id="ticket")
    for command in (team.resume(seen, {"a1": True}), team.retry(seen), team.undo(seen)):
        with pytest.raises(SwarmError, match="an earlier run 'ticket'"):
            await command
    assert (refunded, (await team.resume("ticket")).status) == ([], "waiting")


async def test_team_cannot_open_what_another_has_stored(store):
    hr, refunded = refunding(store, [call("refund", amount=10), "Alone."])
    hr = hr.replace(name="hr")
    shop = hr.replace(name="shop")
    waiting = await hr.run("Pay me.", conversation="c", run_id="r")
    await hr.run("Hello.", run_id="alone")
    attempts = [
        shop.run("Lamps?", conversation="c"),
        shop.run("Pay me.", conversation="c", run_id="r"),
        shop.run("Lamps?", after="alone"),
        shop.resume(waiting, {"a1": True}),
        shop.retry("alone"),
        shop.undo("alone"),
        shop.cancel("r"),
        shop.trace("r"),
        anext(shop.follow("r")),
        shop.conversation("c"),
        shop.delete_conversation("c"),
    ]
    for attempt in attempts:
        with pytest.raises(SwarmError, match="belongs to the team 'hr', and this is 'shop'"):
            await attempt
    assert (await shop.stored_runs(), await shop.conversations(), refunded) == ([], [], [])
    assert [(run.run_id, run.state) for run in (await hr.conversation("c")).runs] == [("r", "waiting")]


async def test_listing_has_its_limit_of_the_teams_own_rows(store):
    hr, shop = (echoing(store).replace(name=name) for name in ("hr", "shop"))
    for team, name in ((hr, "a"), (hr, "b"), (shop, "c")):
        await team.run("Hi.", conversation=name, run_id=name)
    assert [each.id for each in await hr.conversations(limit=1)] == ["b"]
    assert [each.run_id for each in await hr.stored_runs(limit=1)] == ["b"]


async def test_of_two_teams_that_begin_a_conversation_at_once_one_gets_it(store):
    teams = [echoing(store).replace(name=name) for name in ("hr", "shop")]
    outcomes = await asyncio.gather(*(team.run("Hi.", conversation="c") for team in teams), return_exceptions=True)
    [winner] = [team for team, outcome in zip(teams, outcomes, strict=True) if not isinstance(outcome, SwarmError)]
    assert await said(winner) == ["Hi.", "re Hi."]


async def test_turn_that_would_take_the_state_past_its_limit_is_refused_and_leaves_no_message(anywhere):
    team = echoing(anywhere)
    await team.run("one", conversation="c", state={"a": "x" * 200_000})
    with pytest.raises(SwarmError, match="the limit is 256,000"):
        await team.run("two", conversation="c", state={"b": "x" * 200_000})
    assert list((await team.run("three", conversation="c")).shared_state) == ["a"]
    assert (await said(team))[::2] == ["one", "three"]
