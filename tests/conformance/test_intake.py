"""A model reads the user's rules, as late as it can, and only the user's own later words take one back."""

import json
from itertools import count
from typing import Annotated

import pytest
from pydantic import Field

from swarm import Agent, Budget, Guards, ModelError, Reply, Swarm, ask, call, delegate, note, tool, transfer
from swarm.events import ModelStarted
from swarm.testing import ScriptedModel
from tests.kit import forbids, recorder, refusals, scripted, shown, taken_back

STANDS = json.dumps({"quote": "", "verdict": "stands"})
NO_EMAIL = forbids("don't email me", "send_email")
CARDS = {"cards": [{"id": "pm_1", "kind": "visa"}, {"id": "pm_2", "kind": "gift card"}]}


class Shop:
    def __init__(self, script, *readings, **settings):
        email, self.sent = recorder("send_email", "email")
        self.refunded = []

        @tool(effect="refund")
        def refund(order: str, amount: float = 10, card: str = "pm_1") -> str:
            """Pay an order back."""
            self.refunded.append((order, amount, card))
            return "ok"

        self.tools = [email, refund, recorder("look", returns=CARDS, read_only=True)[0]]
        self.intake = ScriptedModel(readings)
        self.team = scripted(script, [Agent("a", tools=self.tools)], intake=self.intake, **settings)


async def test_turns_with_no_write_cost_no_call_and_are_read_together_before_one(engine):
    shop = Shop(["Hello.", call("look"), "Found.", call("send_email"), "Not sent."], NO_EMAIL)
    result = None
    for text in ("Hello, and don't email me.", "Look it up."):
        result = await engine.run(shop.team, text, after=result)
    assert shop.intake.requests == []
    result = await engine.run(shop.team, "Go on.", after=result)
    (reading, *_) = shop.intake.requests
    assert (shop.sent, reading.tools, "gift card" in reading.text) == ([], (), False)
    assert all(text in reading.text for text in ("don't email me.", "Look it up.", "Go on."))


async def test_one_reading_serves_every_write_and_is_charged(engine):
    shop = Shop([[call("refund", order="1"), call("send_email")], call("refund", order="2"), "Done."], NO_EMAIL)
    result = await engine.run(shop.team, "Refund 1 and 2, and don't email me.")
    assert (len(shop.refunded), shop.sent, result.usage.calls) == (2, [], 4)
    assert [step.purpose for step in result.trace.of(ModelStarted)] == ["turn", "intake", "turn", "turn"]


@pytest.mark.parametrize("fault", [ModelError("down"), Reply(stop="length"), "No idea.", forbids("Refund", "fly")])
async def test_no_write_runs_if_the_intake_fails_and_the_next_turn_reads_again(engine, fault):
    attempts = 1 if isinstance(fault, ModelError) else 3
    script = [call("send_email"), call("send_email"), "Not sent."]
    shop = Shop(script, *[fault] * attempts, NO_EMAIL, STANDS)
    first = await engine.run(shop.team, "Refund it, and don't email me.")
    assert (first.status, "intake could not read" in first.gaps[0]) == ("failed", True)
    await engine.run(shop.team, "Try again.", after=first)
    assert shop.sent == []


async def test_no_write_runs_if_the_budget_cannot_pay_for_the_reading(engine):
    shop = Shop([call("send_email")])
    result = await engine.run(shop.team, "Hello.", budget=Budget(calls=1))
    assert (result.stopped_by, shop.sent) == ("calls", [])


@pytest.mark.parametrize(
    ("quote", "sentence"), [("send me no E-Mail", "Bitte keine E-Mail!"), ("nothing by post", "Danke")]
)
async def test_misquoted_rule_holds_under_the_users_nearest_sentence(engine, quote, sentence):
    shop = Shop([call("send_email"), "Not sent."], forbids(quote, "send_email"))
    result = await engine.run(shop.team, "Erstatten Sie 39.90. Bitte keine E-Mail! Danke")
    assert (shop.sent, [rule.text for rule in result.contract.constraints]) == ([], [sentence])


async def test_wrong_reading_costs_the_user_one_question(engine):
    script = [call("send_email"), "I could not.", call("send_email"), "Sent."]
    shop = Shop(script, forbids("forget to email me", "send_email"), "none", taken_back("Ja"))
    first = await engine.run(shop.team, "Don't forget to email me.")
    assert first.answer.endswith("because you said “forget to email me”. Shall I go ahead all the same?")
    second = await engine.run(shop.team, "Ja", after=first)
    assert (shop.sent, second.contract.constraints, second.answer) == (["x"], (), "Sent.")


async def test_user_is_asked_though_the_model_sends_the_held_call_until_it_fails(engine):
    reading = forbids("forget to email me", "send_email")
    shop = Shop([*[call("send_email")] * 6, "Sent."], reading, "none", taken_back("Ja"))
    first = await engine.run(shop.team, "Don't forget to email me.")
    assert (first.status, first.answer.endswith("Shall I go ahead all the same?")) == ("failed", True)
    second = await engine.run(shop.team, "Ja", after=first)
    assert (second.status, shop.sent, "Shall I go ahead" in shop.intake.requests[-1].text) == ("completed", ["x"], True)


@pytest.mark.parametrize(("settings", "is_asked"), [({}, True), ({"guards": Guards(output=lambda text: None)}, False)])
async def test_run_that_a_limit_stops_asks_too_but_shows_no_value_past_an_output_guard(engine, settings, is_asked):
    shop = Shop([call("refund", order="1042")], forbids("Ask me first", "refund", "ask_first"), **settings)
    result = await engine.run(shop.team, "Ask me first.", budget=Budget(calls=2))
    assert (result.status, result.stopped_by, "1042" in result.answer) == ("partial", "calls", is_asked)


async def test_no_agent_lifts_a_rule_and_the_review_sees_nothing_that_a_tool_or_an_agent_wrote(engine):
    lift = note(lift={"don't email me": "Where is order 1043?"})
    script = [call("send_email"), "Words of an agent?", call("look"), [lift, call("send_email")], "No."]
    shop = Shop(script, NO_EMAIL, "none", taken_back("words that nobody said"))
    first = await engine.run(shop.team, "Please don't email me.")
    await engine.run(shop.team, "Where is order 1043?", after=first)
    review = shop.intake.requests[-1].messages[0].text
    assert (shop.sent, "Where is order 1043?" in review) == ([], True)
    assert "gift card" not in review
    assert "Words of an agent" not in review


async def test_description_holds_the_write_until_a_result_shows_its_value(engine):
    script = [
        call("refund", order="1"),
        call("look"),
        call("refund", order="1"),
        call("refund", order="1", card="pm_2"),
    ]
    reading = forbids("to my gift card", "refund", "only", "card", "gift card")
    shop = Shop([*script, "Done."], reading, json.dumps({"values": ["pm_2", "pm_9"]}))
    result = await engine.run(shop.team, "Refund 1 to my gift card.")
    assert (refusals(result), shop.refunded, result.answer) == (["blocked"] * 2, [("1", 10, "pm_2")], "Done.")
    assert result.contract.constraints[0].only == ("pm_2",)


@pytest.mark.parametrize("first", ["visa", "pm_1"])
async def test_values_that_one_message_describes_are_alternatives(engine, first):
    rules = [json.loads(forbids("either card", "refund", "only", "card", card)) for card in (first, "gift card")]
    reading = json.dumps({"rules_out": [rule for each in rules for rule in each["rules_out"]]})
    script = [call("look"), [call("refund", order="1", card=card) for card in ("pm_2", "pm_3")], "Done."]
    shop = Shop(script, reading, json.dumps({"values": ["pm_1", "pm_2"]}))
    await engine.run(shop.team, "Refund 1 to either card.")
    assert (shop.refunded, f"{first} or gift card" in shop.intake.requests[1].text) == ([("1", 10, "pm_2")], True)


async def test_limit_that_no_argument_carries_waits_for_the_user_and_their_yes_covers_that_call_alone(engine):
    first_call, other_call = call("refund", order="1", amount=70), call("refund", order="2", amount=900)
    reading = forbids("if the fee is under $5", "refund", "at_most", "", "5")
    shop = Shop(
        [first_call, "The fee is $4.", [first_call, other_call], "One is done."], reading, "none", taken_back("Yes")
    )
    first = await engine.run(shop.team, "Refund 1 if the fee is under $5.")
    assert (first.status, shop.refunded) == ("waiting", [])
    assert 'refund (order: "1", amount: 70.0, card: "pm_1")' in first.answer
    await engine.run(shop.team, "Yes", after=first)
    assert shop.refunded == [("1", 70, "pm_1")]


async def test_yes_to_passing_a_limit_for_one_order_is_no_yes_for_another(engine):
    asked, other = call("refund", order="1", amount=70), call("refund", order="2", amount=70)
    reading = forbids("at most 50", "refund", "at_most", "amount", "50")
    shop = Shop([asked, "It is 70.", other, asked, "Done."], reading, "none", taken_back("Yes"))
    await engine.run(shop.team, "Yes", after=await engine.run(shop.team, "Refund me, at most 50."))
    assert shop.refunded == [("1", 70, "pm_1")]


@pytest.mark.parametrize(
    ("asked", "then", "is_made"), [("Ann Lee", "Bob Ray", False), ("So sorry. " * 40, "Very sorry. " * 40, True)]
)
async def test_yes_covers_every_value_that_the_question_shows_whole(engine, asked, then, is_made):
    script = [call("refund", order=asked, amount=70), "It is 70.", call("refund", order=then, amount=70), "Over."]
    shop = Shop(script, forbids("at most 50", "refund", "at_most", "amount", "50"), "none", taken_back("Yes"))
    await engine.run(shop.team, "Yes", after=await engine.run(shop.team, "Refund me, at most 50."))
    assert bool(shop.refunded) == is_made


@pytest.mark.parametrize(("order", "is_asked"), [("1", False), ("2", True)])
async def test_only_a_call_that_mends_the_held_one_takes_its_question_away(engine, order, is_asked):
    script = [call("refund", order="1", amount=70), call("refund", order=order, amount=50), "Over."]
    shop = Shop(script, forbids("at most 50", "refund", "at_most", "amount", "50"))
    result = await engine.run(shop.team, "Refund me, at most 50.")
    assert (len(shop.refunded), "Shall I go ahead" in result.answer) == (1, is_asked)


@pytest.mark.parametrize(("value", "days"), [("<2031-06-07", 1), ("<=2031-06-07", 2), ("2031-06-07", 2)])
async def test_bound_on_a_date_can_be_strict(engine, value, days):
    calls = [call("refund", order=f"2031-06-0{day}") for day in (6, 7, 8)]
    shop = Shop([calls, "Over."], forbids("my rule", "refund", "latest", "order", value))
    await engine.run(shop.team, "This is my rule.")
    assert len(shop.refunded) == days


async def test_user_can_agree_to_a_call_whose_default_is_made_anew_each_time(engine):
    charged = []

    @tool(effect="money")
    def charge(amount: int, reference: Annotated[int, Field(default_factory=count().__next__)]):
        charged.append(amount)

    intake = ScriptedModel([forbids("Ask me first", "charge", "ask_first"), "none", taken_back("Yes")])
    team = scripted([call("charge", amount=5), "Well."] * 2, [Agent("a", tools=[charge])], intake=intake)
    second = await engine.run(team, "Yes", after=await engine.run(team, "Ask me first."))
    assert (second.status, charged) == ("completed", [5])


@pytest.mark.parametrize(
    ("limit", "argument", "value", "made"),
    [
        ("ban", "", "", []),
        ("ban", "order", "2", []),
        ("except", "order", "order #2", ["1", "3"]),
        ("only", "order", "2 and 3", ["2", "3"]),
        ("at_most", "amount", "$20", ["1", "2"]),
        ("at_least", "amount", "20", ["2", "3"]),
        ("at_most", "amount", "<20", ["1"]),
        ("at_most", "amount", "<=20", ["1", "2"]),
        ("at_least", "amount", ">20", ["3"]),
        ("except", "amount", "<20", []),
        ("except", "order", "7 June 2031", []),
        ("in_total", "amount", "35", ["1", "2"]),
        ("in_total", "amount", "30", ["1", "2"]),
        ("in_total", "amount", "<30", ["1"]),
        ("times", "", "1", ["1"]),
        ("ask_first", "", "", []),
    ],
)
async def test_it_can_state_every_kind_of_rule(engine, limit, argument, value, made):
    calls = [call("refund", order=str(number), amount=10 * number) for number in (1, 2, 3)]
    shop = Shop([calls, "Over."], forbids("my rule", "refund", limit, argument, value))
    await engine.run(shop.team, "This is my rule.")
    assert [order for order, _, _ in shop.refunded] == made


@pytest.mark.parametrize("limit", ["ban", "except"])
async def test_number_in_a_phrase_is_not_taken_for_an_id(engine, limit):
    said = "No refund, I can't carry a 20 kilo box back to you"
    shop = Shop(
        [call("refund", order="1"), "Over."], forbids(said, "refund", limit, "order", "20 kilo box back to you")
    )
    await engine.run(shop.team, said)
    assert shop.refunded == []


@pytest.mark.parametrize(("limit", "made"), [("except", "AB-170"), ("only", "AB-17")])
async def test_id_that_it_cut_short_counts_as_the_user_wrote_it(engine, limit, made):
    said = "Leave AB-17 alone, unlike AB-170"
    calls = [call("refund", order=order) for order in ("AB-17", "AB-170")]
    shop = Shop([calls, "Over."], forbids(said, "refund", limit, "order", "17"))
    await engine.run(shop.team, said)
    assert [order for order, _, _ in shop.refunded] == [made]


async def test_branches_and_a_nested_team_share_one_reading(engine):
    email, sent = recorder("send_email", "email")
    inner = scripted([call("send_email", item="3"), "No."], [Agent("x", tools=[email])])
    agents = [
        Agent("a", delegates=["b", "c"]),
        Agent("b", tools=[email]),
        Agent("c", tools=[inner.as_tool("desk", "Desk")]),
    ]
    script = {
        "a": [[delegate("b", "one"), delegate("c", "two")], "Over."],
        "b": [call("send_email"), "No."],
        "c": [call("desk", request="Email them."), "No."],
    }
    with ScriptedModel([NO_EMAIL]) as intake:
        await engine.run(scripted(script, agents, intake=intake), "Please don't email me.")
    assert sent == []


async def test_tool_that_declares_nothing_is_read_for_and_can_be_forbidden(engine):
    email, sent = recorder("send_email", read_only=False)
    script = {"a": [transfer("b")], "b": [call("send_email"), "No."]}
    team = scripted(script, [Agent("b", tools=[email])], intake=ScriptedModel([NO_EMAIL]))
    await engine.run(team, "Please don't email me.")
    assert (sent, "forbids send_email" in shown(team, "b")) == ([], True)


class Own:
    """A model that is not one of swarm.testing's."""

    def __init__(self, *script):
        self.script = ScriptedModel(script)
        self.complete = self.script.complete


@pytest.mark.parametrize(("where", "emails"), [("team", 0), ("agent", 0), ("off", 1)])
async def test_intake_is_the_teams_model_or_else_the_writers(engine, where, emails):
    email, sent = recorder("send_email", "email")
    model = Own(call("send_email"), *[NO_EMAIL] * (where != "off"), "Over.")
    settings = {"team": {"model": model}, "agent": {}, "off": {"model": model, "intake": False}}[where]
    team = Swarm([Agent("a", tools=[email], model=model if where == "agent" else None)], **settings)
    await engine.run(team, "Please don't email me.")
    model.script.verify()
    assert len(sent) == emails


async def test_agents_own_question_is_not_followed_by_the_runtimes(engine):
    shop = Shop([call("send_email"), ask("Refund it?")], NO_EMAIL)
    result = await engine.run(shop.team, "Please don't email me.")
    assert (shop.sent, result.answer, result.contract.messages[-1].about) == ([], "Refund it?", ())
