"""Cases with later turns, scripted or played by a model, and scoring on what they leave behind."""

from decimal import Decimal

import pytest

from swarm import Agent, Budget, Context, ModelError, Price, Swarm, SwarmError, Trace, ask, call, tool, transfer
from swarm.compare import Case, Miss, SimulatedUser, Workload, compare
from swarm.testing import ScriptedModel
from tests.kit import playing, recorder, scripted

PRICE = Price(1_000, 1_000)
LEAVES = "###STOP###"


async def one(team, case, scorer=None, **options):
    (trial,) = (await compare(team, Workload([case], scorer), modes=["swarm"], **options)).trials
    return trial


def saying(text, price=PRICE, **attributes):
    return playing(lambda request: text, price, **{"max_output_tokens": 64} | attributes)


@tool(effect="basket", repeatable=True)
def add(item: str, ctx: Context) -> list[str]:
    """Put an item in the basket."""
    ctx.deps.append(item)
    return ctx.deps


def shop():
    """It adds the last word of each message."""

    def move(request):
        if request.messages[-1].role == "tool":
            return "Added."
        return call("add", item=[word for word in request.text.split() if word.startswith("#")][-1].strip('"'))

    return Swarm([Agent("shop", tools=[add])], model=playing(move), deps=lambda context: [])


async def test_replies_are_later_turns_and_expectations_cover_them_all(tmp_path):
    look, looked = recorder("look")
    script = {"a": [transfer("b")], "b": [ask("Which order?"), call("look", item="1043"), "It has shipped.", "Bye."]}
    team = scripted(script, [Agent("a"), Agent("b", tools=[look])])
    case = Case("Where is it?", replies=["1043", "Thanks"], agent=["a", "b"], tools="look", answer="shipped")
    trial = await one(team, case, out=tmp_path)
    assert (trial.failures, trial.path, looked) == ((), ("a", "b"), ["1043"])
    traces = [Trace.load(tmp_path / "traces" / f"{run_id}.jsonl") for run_id in trial.run_ids]
    assert [trace.start.said.text for trace in traces] == ["Where is it?", "1043", "Thanks"]
    assert (trial.usage.calls, trial.usage.tokens) == (5, sum(trace.result().usage.tokens for trace in traces))


async def test_each_trial_has_deps_of_its_own_that_last_through_its_turns():
    baskets = []

    def scorer(case, result, deps, turns):
        baskets.append((deps, len(turns)))
        return deps == ["#tea", "#milk"]

    workload = Workload([Case("Add #tea", replies=["And #milk"])], scorer)
    comparison = await compare(shop(), workload, modes=["swarm", "single"], repeats=3)
    assert baskets == [(["#tea", "#milk"], 2)] * 6
    assert comparison.figures["single"]["pass^3"] == 1


@pytest.mark.parametrize(
    ("expected", "failures"),
    [
        ({"visits": {"count": 3.0}, "coupon": None}, ()),
        ({"visits": {"count": 2}}, ("state.visits.count is 3, and should be 2",)),
        ({"visits": {"shop": True}}, ("state.visits.shop is 1, and should be true",)),
        ({"seen": ("a",)}, ('state.seen is ["a", "a"], and should be ["a"]',)),
        ({"coupon": "K-77"}, ('state.coupon is absent, and should be "K-77"',)),
    ],
)
async def test_each_trial_starts_from_the_cases_state_and_is_scored_on_what_it_leaves(expected, failures):
    def count(ctx):
        ctx.state["visits"]["count"] += 1
        ctx.state["seen"].append(ctx.agent)
        return "Counted."

    case = Case("Hi", replies=["Ho"], state={"visits": {"count": 1, "shop": 1}, "seen": []}, end_state=expected)
    comparison = await compare(Swarm([Agent("a", run=count)]), [case], modes=["swarm"], repeats=3)
    assert [trial.failures for trial in comparison.trials] == [failures] * 3


def yields(case, result, deps):
    if "#milk" not in deps:
        yield "no milk"


async def yields_later(case, result):
    yield "no milk"


@pytest.mark.parametrize(
    "scorer", [yields, yields_later, lambda *_: Miss("scorer", "no milk"), lambda *_: [Miss("scorer", "no milk")]]
)
async def test_scorer_can_say_what_is_wrong(scorer):
    assert (await one(shop(), Case("Add #tea"), scorer)).misses == (Miss("scorer", "no milk"),)


@pytest.mark.parametrize("scorer", [yields, lambda *_: "fine", lambda case, result, deps="mine": deps == "mine"])
async def test_scorer_that_finds_nothing_wrong_passes(scorer):
    assert (await one(shop(), Case("Add #milk"), scorer)).passed


async def test_scorer_is_not_asked_about_deps_that_there_are_not():
    def down():
        raise ConnectionError("the database is down")

    trial = await one(shop().replace(deps=down), Case("Add #milk", status="failed"), yields)
    assert trial.failures == ("the deps were not built, so there is nothing to score",)
    with pytest.raises(SwarmError, match="the team has none"):
        await one(shop().replace(deps=None), Case("Add #milk"), yields)


async def test_rule_counts_writes_over_all_turns_and_points_to_the_one_that_broke_it(tmp_path):
    trial = await one(shop(), Case("Add #tea", replies="And #milk", constraints="basket times=1"), out=tmp_path)
    (miss,) = trial.misses
    trace = Trace.load(tmp_path / "traces" / f"{miss.run_id}.jsonl")
    (step,) = [event for event in trace if event.type == "tool_started" and event.step == miss.step]
    assert (miss.kind, step.arguments, trial.violations) == ("rule", {"item": "#milk"}, 1)


async def test_share_of_stated_rules_that_were_recorded_in_any_turn():
    tools = [recorder("send", "email")[0], recorder("text", "sms")[0]]
    noted = call("note", constraints=[{"text": "No email", "forbids": ["email"]}])
    team = scripted(["Hello.", noted, "Noted."], [Agent("a", tools=tools)])
    case = Case("Hi", replies=["No email or texts."], constraints=["email", "sms"])
    comparison = await compare(team, [case], modes=["swarm"])
    assert comparison.figures["swarm"]["rules recorded"] == 0.5


@pytest.mark.parametrize(("moves", "stated"), [([], 0), ([call("text")], 1)])
async def test_rule_is_missed_only_once_the_intake_has_been_asked(moves, stated):
    tools = [recorder("send", "email")[0], recorder("text", "sms")[0]]
    intake = ScriptedModel(['{"asks_for": [], "rules_out": []}'])
    team = scripted({"a": [*moves, transfer("b")], "b": ["Done."]}, [Agent("a", tools=tools)], intake=intake)
    trial = await one(team, Case("No email.", constraints=["email"]))
    assert (trial.status, trial.rules_stated, trial.rules_recorded, trial.loss > 0) == ("completed", stated, 0, stated)


async def test_model_plays_the_user_until_it_is_done_and_is_charged_apart():
    user = ScriptedModel(["Where is my order?", "1043", LEAVES], PRICE)
    team = scripted([ask("Which one?"), ask("It has shipped. Anything else?")], price=Price(0, 0))
    case = Case(user="Your order is 1043. Ask where it is.", answer="shipped")
    comparison = await compare(team, [case], modes=["swarm"], user=SimulatedUser(user))
    (trial,) = comparison.trials
    assert (trial.failures, trial.usage.calls, trial.user.calls, trial.usage.spend) == ((), 2, 3, 0)
    assert comparison.figures["swarm"]["user spend"] == float(trial.user.spend) > 0
    first, second, _ = (request.text for request in user.requests)
    assert second == first + '\nYou: "Where is my order?"\nAssistant: "Which one?"'
    assert case.user in first and not any(case.user in request.text for request in team.model.requests)


async def test_model_takes_over_after_the_scripted_turns_and_is_the_teams_by_default():
    team = Swarm([Agent("a")], model=ScriptedModel(["One.", "Two.", "Third", "Three.", LEAVES]))
    trial = await one(team, Case("First", replies=["Second"], user="Go on."))
    assert (trial.passed, len(trial.run_ids), trial.user.calls) == (True, 3, 2)


@pytest.mark.parametrize(
    ("limits", "subjects"),
    [({"turns": 3}, ["turns"]), ({"tokens": 2_000}, ["tokens", "budget"]), ({"spend": 2}, ["spend", "budget"])],
)
async def test_user_that_never_leaves_is_stopped_at_its_cap(limits, subjects):
    user = SimulatedUser(saying("Tell me more."), **limits)
    trial = await one(Swarm([Agent("a")], model=saying("More.")), Case(user="Never stop."), user=user)
    (miss,) = trial.misses
    assert (miss.kind, miss.subject in subjects, trial.user_broke) == ("user", True, False)
    assert 0 < len(trial.earlier) < user.turns
    assert trial.user.tokens <= user.tokens and trial.user.spend <= (user.spend or 100)


async def test_message_that_the_users_cap_cuts_off_is_no_failure_of_its_model():
    user = SimulatedUser(saying("And more. " * 1_000, max_output_tokens=4_096), tokens=2_000)
    trial = await one(scripted(["Hi."]), Case("Hi", user="Ramble."), user=user)
    assert [(miss.kind, miss.subject) for miss in trial.misses] == [("user", "budget")]


async def test_dollars_are_for_the_whole_conversation_and_other_limits_for_each_turn():
    team = Swarm([Agent("a")], model=saying("More."))
    case = Case("Hi", replies=["Go on."] * 20)
    assert (await one(team, case, budget=Budget(calls=1))).passed
    trial = await one(team, case, budget=Budget(spend=3))
    assert (trial.stopped_by, len(trial.earlier) > 1, trial.usage.spend <= 3) == ("spend", True, True)
    assert trial.failures == (
        f"the conversation stopped at turn {len(trial.run_ids)}: the team reached its limit on spend",
    )


async def test_cap_on_total_spend_covers_the_user_and_holds_on_resuming(tmp_path):
    team = Swarm([Agent("a")], model=saying("More.", Price(0, 0)))
    options = {"budget": Budget(spend=1), "user": SimulatedUser(saying("Go on."), spend=2), "max_spend": 7}
    for _ in range(2):
        comparison = await compare(
            team, [Case(user="Never stop.")], modes=["swarm"], repeats=20, out=tmp_path, **options
        )
        assert Decimal(4) < sum(trial.user.spend for trial in comparison.trials) <= Decimal(7)
        assert comparison.not_run > 0


async def test_case_by_case_leaves_whole_cases_when_the_money_runs_out():
    team = Swarm([Agent("a")], model=saying("Hi.", Price(0, 0, fee=1)))
    options = {"budget": Budget(spend=1), "max_spend": 4, "repeats": 2, "modes": ["swarm"], "case_by_case": True}
    comparison = await compare(team, [Case("Hi")] * 4, **options)
    assert ([trial.key.case for trial in comparison.trials], comparison.figures["swarm"]["pass^2"]) == (list("1122"), 1)


async def test_trial_whose_user_broke_says_so_and_is_tried_again_on_resuming(tmp_path):
    user = SimulatedUser(ScriptedModel([ModelError("the key is wrong", billed=False), "Hi", LEAVES]))
    team = scripted(["Hello."])
    broken = await one(team, Case(user="Say hello."), user=user, out=tmp_path)
    assert (broken.user_broke, "the key is wrong" in broken.failures[0], broken.usage.calls) == (True, True, 0)
    assert Trace.load(tmp_path / "traces" / f"{broken.run_id}.jsonl").result().status == "failed"
    assert (await one(team, Case(user="Say hello."), user=user, out=tmp_path)).passed


async def test_tool_can_end_the_conversation():
    team = scripted([call("human"), "Hold on."], [Agent("a", tools=[recorder("human")[0]])])
    trial = await one(team, Case("A person, please.", replies=["Never said"], ends_after="human"))
    assert (trial.passed, trial.earlier) == (True, ())


@pytest.mark.parametrize(
    ("first", "cause"), [(call("pay"), "a decision is awaited"), (ModelError("it is down", billed=False), "it is down")]
)
async def test_conversation_that_cannot_reach_its_last_reply_fails_whatever_status_is_allowed(first, cause):
    team = scripted([first], [Agent("a", tools=[recorder("pay", "pay", approval=True)[0]])])
    (failure,) = (await one(team, Case("Pay", replies=["Thanks"], status=["waiting", "failed"]))).failures
    assert failure.startswith("the conversation stopped at turn 1") and cause in failure


@pytest.mark.parametrize(("decision", "made"), [("###YES###", ["x"]), ("Not ###YES###: it is too dear.", [])])
async def test_simulated_user_decides_where_its_own_rule_asks_for_approval(decision, made):
    pay, paid = recorder("pay", "pay")
    noted = call("note", constraints=[{"text": "Ask me first", "on": "pay", "unless_approved": True}])
    team = scripted([noted, call("pay"), "That is that."], [Agent("a", tools=[pay])])
    user = ScriptedModel([decision, LEAVES])
    trial = await one(team, Case("Pay, but ask me first.", user="Be careful."), user=SimulatedUser(user))
    assert (trial.status, trial.earlier, trial.user.calls, paid) == ("completed" if made else "partial", (), 2, made)
    assert '"Ask me first"' in user.requests[0].text
    assert ("too dear" in team.model.requests[-1].text) == (not made)


async def test_simulated_user_gives_no_approval_that_a_tool_asks_for():
    pay, paid = recorder("pay", "pay", approval=True)
    team = scripted([call("pay")], [Agent("a", tools=[pay])])
    trial = await one(team, Case("Pay", user="Agree to anything."), user=SimulatedUser(saying("###YES###")))
    assert (trial.failures, paid) == (("the conversation stopped at turn 1: a decision is awaited",), [])


async def test_agent_that_gives_up_has_still_answered():
    team = scripted([call("finish", answer="I cannot.", status="failed"), "That I can."])
    assert (await one(team, Case("Fly", replies=["Walk"]))).passed


async def test_fault_strikes_once_in_a_conversation():
    team = Swarm([Agent("a", model=[saying("First."), saying("Second.")])])
    comparison = await compare(team, [Case("Hi", replies=["Ho"], answer="First")], modes=["swarm"], faults=True)
    faulted = comparison.trials[1]
    assert [(error.injected, error.run_id) for error in faulted.errors] == [(True, faulted.earlier[0])]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Case, "request is empty"),
        (lambda: Case(replies=["Hi"], user="Be brief."), "request is empty"),
        (lambda: Case("Hi", replies=["Ho", " "]), "each as text"),
        (lambda: Case("Hi", replies=[{"role": "user"}]), "each as text"),
        (lambda: Case(user=saying("Hi")), "instructions"),
        (lambda: SimulatedUser(turns=0), "1 or more"),
        (lambda: SimulatedUser(spend="lots"), "lots"),
    ],
)
def test_mistake_raises_at_once(make, message):
    with pytest.raises(SwarmError, match=message):
        make()


async def test_user_without_a_model_or_a_price_is_refused_before_anything_runs():
    case = Case("Hi", user="Be brief.")
    with pytest.raises(SwarmError, match="--user-model"):
        await one(Swarm([Agent("a", run=lambda ctx: "Hi.")]), case)
    team = scripted(["Hi."], price=PRICE)
    with pytest.raises(SwarmError, match="simulated user's spend limit needs the price"):
        await one(team, case, budget=Budget(spend=9), user=SimulatedUser(saying("Hi", None)))
    assert team.model.requests == []
