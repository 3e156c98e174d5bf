import pytest

from swarm import Agent, Constraint, Reply, Trace, call, transfer
from swarm.explain import loss
from swarm.records.run import encode
from swarm_contracts.compact import quoted
from swarm_contracts.shown import Item, Shown, Wanted
from tests.kit import recorder, scripted

ORDER = {"id": "K-77", "total": 39.9, "items": ["kettle", "lid"]}


def handed_over(value=ORDER, private=False, summary=(), **settings):
    look, _ = recorder("look", returns=value, private=private)
    guess = [{"name": "mood", "value": "angry", "confidence": 0.7}]
    script = {
        "a": [call("look"), transfer("b", facts=guess, constraints=[Constraint("Be brief")])],
        "b": [*summary, "Done."],
    }
    team = scripted(script, [Agent("a", tools=[look])], done_when={"the user is told": lambda _: True}, **settings)
    return team, team.run_sync("Refund K-77.")


def losses(result, **options):
    return {name: tally.loss for name, tally in loss(result.trace, **options).by_field.items()}


def test_contract_loses_nothing():
    report = loss(handed_over()[1].trace)
    assert (report.worst, list(report.by_edge)) == (0, [("a", "b")])
    assert all(tally.shown for tally in report.by_field.values())


def test_transcript_keeps_the_words_and_loses_the_stop_conditions():
    assert losses(handed_over(carry="transcript")[1]) == {
        "context": 0,
        "results": 0,
        "constraints": 0,
        "confidence": 0,
        "stop": 1,
    }


def test_lossy_summary_scores_badly_and_its_call_is_charged():
    _, result = handed_over(carry="summary", summary=[Reply("They want K-77 refunded.")])
    assert (losses(result), result.usage.calls) == (
        {"context": 1, "results": 0.75, "constraints": 1, "confidence": 1, "stop": 1},
        4,
    )


def test_users_own_lossy_policy_scores_badly():
    scores = losses(handed_over(carry=lambda contract: contract.text)[1])
    assert (scores["results"], scores["constraints"]) == (0.75, 1)


@pytest.mark.parametrize("carry", ["contract", "transcript", lambda contract: contract.goal])
def test_score_is_of_the_text_that_the_model_was_really_sent(carry):
    team, result = handed_over(carry=carry)
    stored = Trace.decode(map(encode, result.trace), "it")
    assert loss(stored).transfers[0].shown == team.model.requests[-1].messages[0].text


def test_recallable_and_withheld_values_are_counted_apart():
    large = loss(handed_over([f"item-{n}" for n in range(5_000)])[1].trace).by_field["results"]
    private = loss(handed_over(private=True)[1].trace).by_field["results"]
    assert (large.recallable > 4_000, large.lost, private.withheld, private.lost) == (True, 0, 4, 0)


def test_constraint_that_no_agent_recorded_counts_as_lost():
    assert losses(handed_over()[1], stated={"Refund K-77.": (["email"], ["K-77"])})["constraints"] == 0.5


@pytest.mark.parametrize("value", ["5-1", "desk lamp", 'a "b" c', "a\nb c", "a\\nb c", "é b c", "a\u2028b c", "--"])
@pytest.mark.parametrize("escapes", [0, 1, 2])
def test_value_of_several_words_is_found_however_it_is_escaped(value, escapes):
    wanted = Wanted()
    wanted.add(Item(value), "it")
    wanted.add(Item("35-1"), "only inside another value")
    text = f"735-1 35 1\n{value}"
    for _ in range(escapes):
        text = quoted(text)
    assert list(wanted.found_in(Shown(text))) == [(Item(value), 1)]
