import pytest

from swarm import Agent, Allowance, Constraint, Context, Join, Swarm, SwarmError, call, delegate, finish, tool, transfer
from swarm.core import loop
from swarm.events import Event, ModelStarted
from swarm.explain import Story, findings, parts
from swarm.explain.changes import changes
from swarm.explain.exchanges import NOT_RECORDED, told
from swarm.records.run import Trace
from tests.kit import ROOT, playing, recorder, scripted


def as_told(story):
    calls = sorted((each for stay in story.stays for each in stay.exchanges), key=lambda each: each.step)
    return [(each.preamble.instructions, each.preamble.tools, each.messages, each.max_output) for each in calls]


def as_sent(requests):
    return [(each.instructions, each.tools, each.messages, each.max_output_tokens) for each in requests]


@pytest.mark.parametrize("carry", ["contract", "transcript", "summary"])
def test_each_call_is_told_exactly_as_its_model_got_it(carry, tmp_path):
    @tool(when=lambda ctx: not ctx.contract.facts)
    async def judge(ctx: Context) -> str:
        return await ctx.complete("Is it fair?")

    moves = {
        "a": iter([call("judge"), transfer("b", "Yours."), delegate("c", "Check."), "Done.", "Again."]),
        "b": iter([transfer("a", "Back.")]),
        "c": iter(["Checked."]),
    }
    requests = []

    def move(request):
        requests.append(request)
        return next(moves[request.agent]) if request.purpose == "turn" else "none"

    agents = [
        Agent("a", instructions=lambda ctx: f"Version {ctx.contract.version}.", tools=[judge], delegates=["c"]),
        Agent("b", instructions="Be brief."),
        Agent("c"),
    ]
    team = Swarm(agents, {"a": ["b"], "b": ["a"]}, model=playing(move), carry=carry, intake=playing(move))
    first = team.run_sync("go")
    found = []
    for result in (first, team.run_sync("more", after=first)):
        result.trace.save(tmp_path / "run.jsonl")
        found += as_told(Story(Trace.load(tmp_path / "run.jsonl")))
    assert {"turn", "intake", "complete"} <= {request.purpose for request in requests}
    assert found == as_sent(requests)


def test_later_call_is_told_by_what_it_adds():
    team = scripted([call("look"), "Done."], [Agent("a", tools=[recorder("look", returns="K-77")[0]])])
    first, second = told(Story(team.run_sync("go").trace).stays[0].exchanges)
    assert (first.reply, second.extends) == ([("reply", ["look({})"])], 1)
    assert (second.instructions, second.messages) == ([], [("result of look", ["K-77"])])


def test_trace_of_the_first_release_says_what_it_lacks():
    story = Story(Trace.load(ROOT / "tests/formats/trace-1.jsonl"))
    assert next(told(story.stays[0].exchanges)).remark == NOT_RECORDED


def disputing(rule):
    script = {
        "a": [[delegate("b", "price it"), delegate("c", "price it")], "Done."],
        "b": [finish("Forty.", facts={"price": 40})],
        "c": [finish("Thirty.", facts={"price": 30})],
    }
    return scripted(script, [Agent("a", delegates=["b", "c"], join=Join(conflict=rule))], {})


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        (None, "undecided, and left to a (the join has no rule for conflicts)"),
        (["c", "b"], "c prevails (rule: priority to c, then b)"),
        (lambda name, values: "b", "b prevails (rule: the join's function decides)"),
    ],
)
def test_conflict_follows_its_branches_with_its_values_and_rule_and_is_a_finding(rule, verdict):
    story = Story(disputing(rule).run_sync("go").trace)
    assert [stay.number for stay in story.stays for change in stay.changes if change.kind == "conflict"] == [3]
    found = findings(story)[0]
    assert (found.kind, found.text, found.hops) == ("conflict", f"price: b says 40, c says 30; {verdict}", (3,))


def test_conflict_that_a_person_decides_follows_its_branches_too():
    team = disputing("person")
    waiting = team.run_sync("go")
    assert findings(Story(waiting.trace))[0].text == "a person has yet to choose: b (price=40) or c (price=30)"
    story = Story(team.resume_sync(waiting, {"a1": "c"}).trace)
    assert [change.kind for change in story.stays[0].changes] == []
    assert [change.kind for change in story.stays[3].changes] == ["waited", "decided", "resumed", "conflict"]


def test_event_that_has_no_words_yet_is_told_by_its_name_and_fields():
    class ParcelWeighed(Event, frozen=True):
        grams: int

    state = Story(scripted(["Done."]).run_sync("go").trace).state
    assert list(changes(ParcelWeighed(900, branch="0", at=1), state)) == [("·", "parcel weighed", "grams=900", None)]


def test_changes_to_the_state_and_turns_that_overtook_the_run_are_told():
    @tool
    async def shop(ctx: Context) -> None:
        ctx.state["cart"]["items"].append("kettle")
        del ctx.state["coupon"]

    agent = Agent("a", tools=[shop, recorder("pay", "money", approval=True)[0]])
    team = scripted([call("pay"), call("shop"), "Added.", "Paid."], [agent])
    first = team.run_sync("Pay.", conversation="c", state={"cart": {"items": ["lamp"]}, "coupon": 5})
    later = team.run_sync("Add a kettle.", conversation="c", constraints=[Constraint("Be brief")])
    edits = {'ctx.state["cart"]["items"] += ["kettle"]', 'del ctx.state["coupon"]'}
    assert {*edits, f"pay(), in run {first.run_id}"} < {change.text for change in Story(later.trace).stays[0].changes}
    said = {change.text for change in Story(team.resume_sync(first, {"a1": True}).trace).stays[0].changes}
    assert {*edits, "user: Add a kettle.", "a: Added.", "“Be brief”, from a later turn"} < said


def test_call_that_an_allowance_declined_is_not_told_as_sent_nor_blamed_on_the_budget():
    team = scripted([call("look"), "Done."], [Agent("a", tools=[recorder("look")[0]])], store=":memory:")
    story = Story(team.run_sync("go", allowances=[Allowance("acme", calls=1)]).trace)
    assert [change.kind for change in story.stays[0].changes] == ["draws on", "observed", "not sent", "stopped"]
    _, declined = told(story.stays[0].exchanges)
    assert (declined.remark, declined.messages, findings(story)) == ("This call was never sent.", [], [])
    assert (story.result.stopped_by, "stopped the run" in parts.budget(story)) == ("calls", False)


def test_story_of_an_ended_run_has_its_result_without_folding_it_again(monkeypatch):
    result = scripted({"a": [transfer("b")], "b": ["Done."]}, [Agent("a"), Agent("b")]).run_sync("go")
    trace = result.trace
    story = Story(trace)
    monkeypatch.setattr(loop, "fold", None)
    assert story.result._state is story.state
    assert (story.result.to_dict(), story.result.trace) == (result.to_dict(), trace)


def test_story_of_a_trace_that_lacks_a_line_is_refused():
    trace = scripted(["Done."], [Agent("a")]).run_sync("go").trace
    with pytest.raises(SwarmError, match="do not add up"):
        Story(Trace(event for event in trace if not isinstance(event, ModelStarted)))
