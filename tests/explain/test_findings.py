import asyncio
import re

import pytest

from swarm import Agent, Budget, Constraint, Trace, ask, call, delegate, transfer
from swarm.cli.telling import tell
from swarm.core.run.commands import ResumeRun
from swarm.events import Warned
from swarm.explain import Story, findings, overview, page
from swarm.stores import rulings
from tests.kit import recorder, scripted
from tests.operating_team import desk


def found(result):
    return {finding.kind: finding.text for finding in findings(Story(result.trace))}


def test_troubled_run_gets_each_kind_of_finding():
    (look, _), (email, _) = recorder("look", returns={"postal_code": "0150", "x": "y" * 900}), recorder("send", "email")
    script = {
        "a": [call("look"), transfer("z"), transfer("b"), call("look"), call("send"), ask("What is your postal code?")],
        "b": [transfer("a")],
    }
    result = scripted(script, [Agent("a", tools=[look, email])]).run_sync(
        "go", constraints=[Constraint("No", ["email"])]
    )
    texts = found(result)
    assert texts["cycle"].startswith("a → b → a, where going round again took ")
    assert texts["bounce"] == "b sent control straight back to a with nothing learned"
    assert texts["repeated work"] == "a called look() again"
    assert texts["refused route"].startswith("a → z.")
    assert texts["blocked tool"].startswith("a tried send.")
    assert texts["asked again"].endswith("has it: 0150")
    assert texts["costliest hop"].startswith("#2 a")


@pytest.mark.parametrize("hops", [8, 9])  # it stops at the end of a lap, or within one
def test_a_cycle_has_the_total_that_costs_gives_and_no_one_hop_takes_the_blame(hops):
    team = desk(":memory:")
    result = team.run_sync("Loop on", budget=Budget(hops=hops))
    on_cycles = asyncio.run(team.costs()).total.on_cycles
    texts = found(result)
    assert f"${on_cycles:.4f}, {on_cycles / result.usage.spend:.1%} of the run's dollars" in texts["cycle"]
    assert "costliest hop" not in texts


def test_the_warning_names_repeats_when_those_are_what_is_low():
    result = desk(None).run_sync("Loop on")
    assert re.search(r"\d repeats left", result.trace.of(Warned)[0].text)


def test_a_decision_is_a_finding_and_its_run_no_longer_asks_for_it(capsys):
    journal = desk(None).run_sync("Pay it").trace.journal()
    rulings.record(journal, ResumeRun(decisions={"a1": True}, by="Dana"))
    story = Story(Trace(journal.events))
    [decision] = (each.text for each in findings(story) if each.kind == "decision")
    assert re.fullmatch(r"Dana approved pay\(.*\), at [\d :-]+ UTC", decision)
    assert [change.mark for change in story.last.changes] == ["·", "✓"]
    tell(story, hop=None, full=False, json=False)
    for told in (page(story.trace), capsys.readouterr().out):
        assert ("yet to be resumed" in told, "needs a decision" in told, "Waiting for" in told) == (True, False, False)


def test_clean_run_has_only_its_costliest_hop():
    assert list(found(scripted({"a": [transfer("b")], "b": [ask("Which city?")]}).run_sync("go"))) == ["costliest hop"]


def test_why_follows_the_chain_through_a_delegation_and_costs_add_up():
    script = {
        "a": [transfer("b", "first")],
        "b": [[delegate("c", "second"), delegate("d", "other")], "Done."],
        "c": ["C."],
        "d": ["D."],
    }
    story = Story(scripted(script, [Agent("b", delegates=["c", "d"])], {"a": ["b"]}).run_sync("go").trace)
    assert [(stay.agent, stay.reason) for stay in story.why("c")] == [("a", ""), ("b", "first"), ("c", "second")]
    assert sum(stay.spent.tokens for stay in story.stays) == story.result.usage.tokens


def test_overview_gives_outcome_rates_percentiles_and_the_busiest_edges():
    runs = [
        scripted({"a": [transfer("b")], "b": ["Done."]}).run_sync("go", budget=Budget(hops=hops))
        for hops in (0, 1, 1, 1)
    ]
    figures = overview(result.trace for result in runs)
    assert figures["outcomes"] == {"completed": 0.75, "partial": 0.25}
    assert figures["usage"]["hops"] == {"mean": 0.75, "p50": 1, "p95": 1, "max": 1}
    assert figures["edges"] == [{"sender": "a", "to": "b", "count": 3}]
