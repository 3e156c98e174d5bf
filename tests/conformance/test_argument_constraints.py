import re
from dataclasses import dataclass

import pytest

from swarm import Agent, Call, Constraint, SwarmError, ToolError, ask, call, delegate, note, tool, transfer
from swarm.explain import Story
from swarm.testing import ScriptedModel
from tests.kit import forbids, recorder, refusals, scripted, shown

AT_MOST_100 = Constraint("At most $100", on="refund", argument="amount", max=100)


@dataclass
class Card:
    id: str
    amount: int


def shop(script, **settings):
    """Agents a and b, who have the same tools. A refund of 13 fails, and one of 17 is lost."""
    made = []

    @tool(effect="refund", key=lambda amount, to, memo: [amount, to, memo])
    async def refund(amount: int = 500, to: str = "card", memo: str = "") -> None:
        if amount == 13:
            raise ToolError("no")
        made.append(amount)
        if amount == 17:
            raise OSError

    @tool(effect="refund")
    async def goodwill() -> None:
        made.append("goodwill")

    @tool(effect="booking")
    async def book(cards: list[Card]) -> None:
        made.append(sum(card.amount for card in cards))

    tools = [refund, goodwill, book]
    agents = [Agent("a", tools=tools, delegates=["b"]), Agent("b", tools=tools)]
    return scripted(script if isinstance(script, dict) else {"a": script}, agents, **settings), made


def refunds(*amounts):
    return [call("refund", amount=amount, memo=str(number)) for number, amount in enumerate(amounts)]


@pytest.mark.parametrize("source", ["caller", "intake", "agent"])
async def test_rule_binds_the_receiver_whoever_recorded_it(engine, source):
    handover = transfer("b", constraints=[AT_MOST_100] * (source == "agent"))
    script = {"a": [handover], "b": [*refunds("101"), call("refund"), call("goodwill"), *refunds(100), "Done."]}
    team, made = shop(script, intake=lambda _: [AT_MOST_100] * (source == "intake"))
    result = await engine.run(team, constraints=[AT_MOST_100] * (source == "caller"))
    assert (made, refusals(result)) == ([100], ["blocked"] * 3)
    assert "on=refund argument=amount max=100" in shown(team, "b", 0)
    assert ("Only the user can change" in shown(team, "b")) is (source != "caller")
    assert "max=100" in str([stay.changes for stay in Story(result.trace).stays])


async def test_total_counts_unknown_writes_and_not_failed_ones_over_branches_and_turns(engine):
    rule = Constraint("$100 in all", on="refund", argument="amount", total=100)
    script = {"a": [[*refunds(13, 17), delegate("b", "pay")], "Ok.", refunds(44, 43), "Ok."], "b": [refunds(40), "Ok."]}
    team, made = shop(script)
    first = await engine.run(team, constraints=[rule])
    await engine.run(team, "More.", after=first, constraints=[rule])
    assert made == [17, 40, 43]


async def test_branches_side_by_side_cannot_share_the_last_of_a_total(engine):
    rule = Constraint("$500 in all", on="booking", argument="cards.amount", total=500)
    bookings = [call("book", cards=[{"id": id_, "amount": 150}, {"id": "z", "amount": 150}]) for id_ in "xy"]
    team, made = shop({"a": [[delegate("b", "one"), delegate("b", "two")], "Ok."], "b": [*bookings, "Ok.", "Ok."]})
    await engine.run(team, constraints=[rule])
    assert made == [300]


async def test_times_counts_from_when_it_was_recorded_and_a_duplicate_is_no_breach(engine):
    once = note(constraints=[Constraint("One more at most", on="refund", times=1)])
    team, made = shop([*refunds(1), once, *refunds(2), *refunds(2), once, call("goodwill"), "Ok."])
    assert (refusals(await engine.run(team)), made) == (["duplicate", "blocked"], [1, 2])


@pytest.mark.parametrize(("bounds", "asked"), [({"argument": "amount", "max": 50}, [60]), ({}, [20])])
async def test_unless_approved_turns_the_block_into_a_wait(engine, bounds, asked):
    team, made = shop([*refunds(20, 60)[: len(bounds) or 1], "Ok."])
    waiting = await engine.run(team, constraints=[Constraint("Ask me", on="refund", unless_approved=True, **bounds)])
    assert [(each.arguments["amount"], each.constraints) for each in waiting.pending] == [(asked[0], ("Ask me",))]
    await engine.resume(team, waiting, {"a1": True})
    assert made[-1:] == asked


async def test_approval_under_one_rule_does_not_pass_another(engine):
    team, made = shop([*refunds(200), "Ok."])
    waiting = await engine.run(team, constraints=[Constraint("Ask me", on="refund", unless_approved=True)])
    await engine.resume(team, waiting, {"a1": True}, constraints=[AT_MOST_100])
    assert made == []


async def test_derived_value_is_limited_and_worked_out_again_after_a_wait(engine):
    prices = {"coat": 70, "hat": 5}
    swap, swapped = recorder("swap", "exchange", derives={"difference": lambda item: prices[item]})
    team = scripted([call("swap", item=item) for item in ("hat", "coat")] + ["Ok."], [Agent("a", tools=[swap])])
    rule = Constraint("Ask above 50", on="exchange", argument="difference", max=50, unless_approved=True)
    waiting = await engine.run(team, constraints=[rule])
    prices["coat"] = 700
    again = await engine.resume(team, waiting, {"a1": True})
    assert (swapped, waiting.pending[0].derived, again.pending[0].derived) == (
        ["hat"], {"difference": 70}, {"difference": 700},
    )  # fmt: skip


def test_derived_value_that_cannot_be_worked_out_blocks_only_under_a_rule():
    swap, swapped = recorder("swap", "exchange", derives={"difference": lambda item: {}[item]})
    for rules in ([Constraint("Cheap", on="swap", argument="difference", max=5)], []):
        scripted([call("swap"), "Ok."], [Agent("a", tools=[swap])]).run_sync("go", constraints=rules)
        assert len(swapped) == (not rules)


def test_rule_can_limit_a_read():
    look, looked = recorder("look")
    team = scripted([call("look", item="theirs"), call("look"), "Ok."], [Agent("a", tools=[look])])
    team.run_sync("go", constraints=[Constraint("Only mine", on="look", argument="item", only=["x"])])
    assert looked == ["x"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"on": "refunds", "times": 1}, "Did you mean 'refund'"),
        ({"on": "refund", "argument": "amout", "max": 1}, "Did you mean 'amount'"),
        ({"on": "booking", "argument": "cards", "max": 1}, "Did you mean 'cards.id'"),
        ({"on": "refund", "max": 1}, "argument must name"),
        ({"argument": "amount", "max": 1}, "on must name"),
        ({"on": "refund"}, "use forbids"),
        ({"on": "refund", "argument": "amount", "max": "a lot"}, "max='a lot' is no number"),
        ({"on": "refund", "argument": "amount", "total": float("nan")}, "total=nan is no number"),
        ({"on": "refund", "argument": "amount", "min": 9, "max": 1}, "nothing lies between"),
        ({"on": "refund", "times": -1}, "no whole number"),
    ],
)
def test_callers_rule_that_cannot_be_enforced_raises(fields, message):
    with pytest.raises(SwarmError, match=message):
        shop([])[0].run_sync("go", constraints=[Constraint("Rule", **fields)])


def stating(**fields):
    return Call("note", {"constraints": [{"text": "At most $100", **fields}]})


async def test_models_wrong_name_holds_writes_back_until_it_is_corrected_without_loosening(engine):
    booking = call("book", cards=[{"id": "x", "amount": 7}])
    script = [stating(on="refund", argument="sum", max=100), [*refunds(1), booking]]
    script += [stating(on="refund", argument="amount", max=1_000), *refunds(2)]
    script += [stating(on="Refund", argument="Amount", max=100), refunds(3, 101), "Ok."]
    team, made = shop(script)
    await engine.run(team)
    assert (made, "must be one of amount, to, memo" in shown(team, "a", 1)) == ([7, 3], True)


@pytest.mark.parametrize(
    "fields",
    [{"on": "payouts", "times": 0}, {"max": 100}, {"on": "refund", "argument": "amount", "max": "a hundred"},
     {"on": "refund", "argument": "amount", "max": "$100.00", "only": [], "min": None},
     {"on": "refund", "argument": "amount", "never": "[500]"}],
)  # fmt: skip
def test_models_slip_never_lets_the_write_through(fields):
    team, made = shop([stating(**fields), call("refund"), "Ok."])
    assert (refusals(team.run_sync("go")), made) == (["blocked"], [])


def test_misspelt_bound_is_not_dropped():
    team, made = shop([[stating(on="refund", argument="amount", maximum=100), call("refund")], "Ok."])
    team.run_sync("go")
    assert (made, "no field 'maximum'" in shown(team, "a")) == ([], True)


async def test_rule_whose_value_is_learnt_later_holds_its_writes_back_until_it_is_made_exact(engine):
    vague = Constraint("To my gift card", on="refund", argument="to")
    exact = Constraint("To my gift card", on="refund", argument="to", only=["gift_7"])
    script = {"a": [transfer("b", constraints=[exact])], "b": [call("refund"), call("refund", to="gift_7"), "Ok."]}
    team, made = shop(script, intake=lambda _: vague)
    result = await engine.run(team)
    assert ("holds those calls back" in shown(team, "a"), "holds those calls back" in shown(team, "b")) == (True, False)
    assert (made, [rule.only for rule in result.contract.constraints]) == ([500], [("gift_7",)])


async def test_agent_cannot_weaken_a_rule_by_stating_it_again(engine):
    looser = [{"max": 900}, {}, {"max": 100, "unless_approved": True}]
    script = [note(constraints=[AT_MOST_100]), [stating(on="refund", argument="amount", **each) for each in looser]]
    team, made = shop([*script, call("refund"), "Ok."])
    assert (refusals(await engine.run(team)), made) == (["blocked"], [])


async def test_python_agent_replaces_a_rule_that_was_too_broad_in_one_step(engine):
    def desk(ctx):
        if ctx.contract.text != "Yes.":
            return ask("A small one?")
        return "Ok." if ctx.results else [note(lift={"No refunds": "yes"}, constraints=[AT_MOST_100]), *refunds(500, 5)]

    team, made = shop([], intake=lambda text: [Constraint("No refunds", ["refund"])] * (text == "go"))
    team = team.replace(agents=[Agent("a", tools=team.compiled.members["a"].tools, run=desk)])
    await engine.run(team, "Yes.", after=await engine.run(team))
    assert made == [5]


def test_intake_looks_for_a_value_in_the_public_results_and_can_name_a_nested_teams_tools():
    intake = ScriptedModel([forbids("my gift card", "refund", "only", "to", "gift card"), '{"values": []}'])
    tools = [recorder("cards", returns="gift_7")[0], recorder("pin", returns="s3cret", private=True)[0]]
    inner = shop([call("refund", to="gift_7"), "No."])[0].as_tool("billing")
    script = [[call("cards"), call("pin")], call("refund", to="gift_7"), "Ok."]
    own = shop([])[0].compiled.members["a"].toolbox["refund"]
    scripted(script, [Agent("a", tools=[*tools, own, inner])], intake=intake).run_sync("To my gift card.")
    reading, search = intake.requests
    assert ["gift_7" in reading.text, "gift_7" in search.text, "s3cret" in search.text] == [False, True, False]
    assert "book(cards.id, cards.amount)" in reading.text


def test_redacted_trace_with_rules_hides_their_values_and_still_folds():
    rules = [Constraint("Mine", on="refund", argument="to", only=["gift_777"]), AT_MOST_100]
    rules.append(Constraint("In all", on="refund", argument="amount", total=654))
    team, _ = shop([call("refund", amount=99, to="gift_777"), "Ok.", "Ok."])
    result = team.run_sync("More.", after=team.run_sync("go", constraints=rules))
    redacted = result.trace.redacted("to", "amount").result()
    assert (redacted.status, re.findall(r"gift_777|(?<![\w.])654(?![\w.])", redacted.to_json())) == ("completed", [])
