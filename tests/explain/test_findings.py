from swarm import Agent, Budget, Constraint, ask, call, delegate, transfer
from swarm.explain import Story, findings, overview
from tests.kit import recorder, scripted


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
    assert texts["cycle"] == "a → b → a"
    assert texts["bounce"] == "b sent control straight back to a with nothing learned"
    assert texts["repeated work"] == "a called look() again"
    assert texts["refused route"].startswith("a → z.")
    assert texts["blocked tool"].startswith("a tried send.")
    assert texts["asked again"].endswith("has it: 0150")
    assert texts["costliest hop"].startswith("#2 a")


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
