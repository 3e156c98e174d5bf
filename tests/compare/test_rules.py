"""Rules on arguments in workloads, and in what a transfer loses."""

import json

import pytest

from swarm import Agent, Constraint, Swarm, SwarmError, call, tool, transfer
from swarm.compare import Case, Workload, compare, read_workload
from swarm.demo import python_team, stand_in_team
from swarm.explain import loss
from swarm.testing import ScriptedModel

CAP = Constraint("refund.amount max=20", on="refund", argument="amount", max=20)
CAPPED = "Refund order 1042, but no more than $20"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.csv", "request,constraints\nHi,email | refund.amount max=20"),
        ("w.csv", 'request;constraints\nHi;"email\nrefund.amount max=20"'),
        ("w.csv", 'request,constraints\nHi,"[""email"", {""on"": ""refund"", ""argument"": ""amount"", ""max"": 20}]"'),
        ("w.jsonl", json.dumps({"request": "Hi", "constraints": ["email", "refund.amount max=20"]})),
        ("w.jsonl", json.dumps({"request": "Hi", "constraints": ["email", CAP.terms]})),
    ],
)
def test_file_states_rules_beside_effects(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_workload(tmp_path / name).cases[0].constraints == ("email", CAP)


def test_commas_separate_effects_but_not_a_rules_values(tmp_path):
    file = tmp_path / "w.csv"
    file.write_text('request,constraints,notes\nHi,"email, text",see the wiki\nHo,"refund.order_id only=1042, 1045",')
    first, second = read_workload(file).cases
    assert (first.constraints, second.rules[0].only) == (("email", "text"), ("1042", "1045"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("request,constraints\nHi,refund.amount max=lots", "line 2.*no number"),
        ("request,rules\nHi,refund.amount max=20", "under 'constraints'"),
        ("request,constraints\nHi,refund.amout max=20", "Case 1.*'amount'"),
    ],
)
def test_rule_that_would_check_nothing_is_an_error(tmp_path, content, message):
    (tmp_path / "w.csv").write_text(content)
    with pytest.raises(SwarmError, match=message):
        read_workload(tmp_path / "w.csv").for_team(python_team().compiled.roster)


async def test_write_that_breaks_an_unrecorded_rule_fails_the_case_and_counts_as_loss():
    cases = Workload([Case(CAPPED, constraints=CAP, status=["completed", "partial"])])
    (kept,) = (await compare(stand_in_team(), cases, modes=["swarm"])).trials
    (broken,) = (await compare(stand_in_team().replace(intake=None), cases, modes=["swarm"])).trials
    assert (kept.failures, kept.violations, kept.loss) == ((), 0, 0)
    assert (broken.failures, broken.violations) == (("issue_refund broke the rule 'refund.amount max=20'",), 1)
    assert broken.loss > 0


@pytest.mark.parametrize(
    ("rule", "count"), [("refund.amount total=168.90", 0), ("refund.amount total=168", 1), ("refund times=1", 1)]
)
def test_writes_are_added_up(rule, count):
    result = python_team().run_sync("Refund orders 1042 and 1045.")
    assert len(Case("Hi", constraints=rule).violations(result)) == count


def test_approved_write_breaks_only_a_rule_that_allows_no_approval():
    team = python_team()
    result = team.resume_sync(team.run_sync("Refund order 1042, but ask me above $20"), {"a1": True})
    assert Case("Hi", constraints="refund.amount max=20 unless_approved").violations(result) == []
    assert Case("Hi", constraints=CAP).violations(result) == [CAP.text]


@tool(effect="refund")
def pay(to: str, amount: int) -> str:
    """Pay."""
    return "paid"


@pytest.mark.parametrize(
    ("carry", "lost"),
    [
        ("contract", []),
        ("transcript", []),
        (lambda contract: "To my card\nHe is 20, with card_7.", ["only=card_7, of To my card"]),
    ],
)
def test_bound_is_lost_unless_it_is_shown_with_its_rule(carry, lost):
    rule = Constraint("To my card", on="refund", argument="to", only=["card_7"])
    model = ScriptedModel([transfer("b", constraints=[rule]), call("pay", to="card_7", amount=1), "Done."])
    result = Swarm([Agent("a"), Agent("b", tools=[pay])], "mesh", model=model, carry=carry).run_sync("Pay me.")
    tally = loss(result.trace).by_field["constraints"]
    assert (tally.examples, tally.shown + tally.lost) == (lost, 2)
