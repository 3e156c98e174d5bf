import itertools
from decimal import Decimal

import pytest

from swarm import Agent, Budget, Price, Reply, Swarm, Usage, call, delegate, note, transfer
from swarm.events import ModelFinished, ModelStarted
from swarm.testing import FunctionModel
from tests.kit import playing, recorder, scripted

OPEN = {"hops": None, "calls": None, "repeats": None}


@pytest.mark.parametrize("kind", ["transfers", "tool calls"])
@pytest.mark.parametrize(("name", "limit"), [("tokens", 20_000), ("tokens", 100_000), ("spend", Decimal("0.05"))])
def test_runaway_of_small_calls_uses_at_least_four_fifths_of_its_limit(kind, name, limit):
    count = itertools.count()

    def move(request):
        return (
            transfer("b" if request.agent == "a" else "a")
            if kind == "transfers"
            else call("look", item=str(next(count)))
        )

    model = playing(move, Price(3, 15), hidden_tokens=1_024, min_output_tokens=256)
    team = Swarm([Agent(agent, tools=[recorder("look")[0]]) for agent in "ab"], "mesh", model=model)
    result = team.run_sync("go", budget=Budget(**{"tokens": None, name: limit}, **OPEN))
    assert result.stopped_by == name
    assert limit * 4 / 5 <= getattr(result.usage, name) <= limit


def test_usage_above_the_bound_is_charged_in_full_traced_and_reserved_for_next_time():
    look, _ = recorder("look")
    model = FunctionModel(lambda _: Reply(calls=[call("look")], usage=Usage(10, 3_000)), max_output_tokens=100)
    result = Swarm([Agent("a", tools=[look])], model=model).run_sync("go", budget=Budget(tokens=8_000))
    assert (result.usage.tokens, result.trace.of(ModelFinished)[0].overrun) == (6_020, 2_900)


def test_request_only_grows_at_the_end_while_one_agent_holds_control():
    script = [call("look"), transfer("nobody"), Reply(""), note(facts={"x": 1}), "Done."]
    team = scripted(script, [Agent("a", tools=[recorder("look")[0]])])
    team.run_sync("go", budget=Budget(calls=5))
    for before, after in itertools.pairwise(team.model.requests):
        assert (after.instructions, after.tools) == (before.instructions, before.tools)
        assert after.messages[: len(before.messages)] == before.messages


def test_greedy_branch_leaves_its_sibling_a_fair_share():
    count = itertools.count()
    model = playing(lambda _: call("look", item=str(next(count))))
    lead = Agent(
        "lead", delegates=["a", "b"], run=lambda ctx: "Over." if ctx.results else [delegate(n, "dig") for n in "ab"]
    )
    team = Swarm([lead, *(Agent(name, tools=[recorder("look")[0]]) for name in "ab")], model=model)
    agents = [step.agent for step in team.run_sync("go", budget=Budget(calls=10)).trace.of(ModelStarted)]
    assert (agents.count("a"), agents.count("b")) == (5, 5)


def test_partial_answer_names_what_ran_and_holds_no_result_or_note():
    (look, _), (refund, _) = (
        recorder("find_order", returns={"card": "4111"}),
        recorder("issue_refund", "money", "tx-991"),
    )
    script = [
        [
            call("find_order", item="1"),
            call("issue_refund", item="2"),
            transfer("b", facts={"arrives": "Friday"}, remaining=["send a label"]),
        ]
    ]
    team = scripted({"a": script, "b": []}, [Agent("a", tools=[look, refund])])
    assert team.run_sync("go", budget=Budget(calls=1)).answer == (
        "I could not finish this. Done so far: issue refund. Checks made: find order."
    )
