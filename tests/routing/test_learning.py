"""A router learns from traces, and says what it would have saved on them."""

import itertools
import json
from dataclasses import dataclass
from decimal import Decimal

import pytest

from swarm import (
    Agent,
    Constraint,
    EmbeddingRouter,
    ModelError,
    Price,
    Swarm,
    SwarmError,
    Trace,
    ask,
    call,
    delegate,
    finish,
    transfer,
)
from swarm.cli import main
from swarm.events import ModelFinished
from swarm_routing import savings
from tests.kit import playing, recorder, scripted

LOOK, _ = recorder("look")
AGENTS = [Agent("triage", tools=[LOOK]), Agent("orders", tools=[LOOK]), Agent("refunds"), Agent("cashier")]
ROUTES = {"triage": ["orders", "refunds"], "orders": ["triage", "refunds", "cashier"]}
TO_ORDERS, TO_REFUNDS, BACK = transfer("orders"), transfer("refunds"), transfer("triage")


def desk(settings=None, **script):
    return scripted({agent.name: [] for agent in AGENTS} | script, AGENTS, ROUTES, **settings or {})


def learnt(*results, agent="triage"):
    router = EmbeddingRouter.from_traces([result.trace for result in results], agent)
    return router.examples, router.keep


@pytest.mark.parametrize(
    ("script", "peer"),
    [
        pytest.param({"triage": [TO_ORDERS], "orders": ["Done."]}, "orders", id="answered"),
        pytest.param({"triage": [TO_ORDERS, TO_REFUNDS], "orders": [BACK]}, "refunds", id="bounced back"),
        pytest.param({"triage": [TO_ORDERS], "orders": [TO_REFUNDS]}, None, id="bounced on"),
        pytest.param({"triage": [TO_ORDERS], "orders": [transfer("cashier")]}, "orders", id="the only way there"),
        pytest.param({"triage": [TO_ORDERS], "orders": [call("look"), TO_REFUNDS]}, "orders", id="worked, and on"),
        pytest.param({"triage": [TO_ORDERS, "Done."], "orders": [call("look"), BACK]}, "orders", id="worked, and back"),
        pytest.param({"triage": [transfer("cashier"), TO_REFUNDS]}, "refunds", id="refused first"),
        pytest.param({"triage": [TO_ORDERS], "orders": [finish("No.", status="failed")]}, None, id="failed"),
        pytest.param({"triage": [TO_ORDERS], "orders": [ask("Which?")]}, None, id="waiting"),
    ],
)
def test_example_is_a_transfer_that_held_in_a_completed_run(script, peer):
    result = desk(**{"refunds": ["Done."], "cashier": ["Done."]} | script).run_sync("Help.")
    assert learnt(result) == ({peer: ["Help."]} if peer else {}, [])


def test_stand_in_for_a_failed_peer_is_no_example():
    team = desk({"recover": True}, triage=[TO_ORDERS, TO_REFUNDS], orders=[ModelError("down")], refunds=["Done."])
    result = team.run_sync("Help.")
    assert (result.status, learnt(result)) == ("completed", ({}, []))


def test_requests_that_the_agent_answered_or_asked_about_are_kept():
    team = desk(triage=["Hello!", ask("Which?"), TO_ORDERS], orders=["Done."])
    greeted, asked = team.run_sync("Hi."), team.run_sync("My kettle.")
    answered = team.run_sync("It is late.", after=asked)
    assert learnt(greeted, asked, answered) == ({"orders": ["My kettle. It is late."]}, ["Hi.", "My kettle."])


def test_example_is_what_a_router_would_be_asked_further_in():
    first = transfer("orders", remaining=["Refund the kettle"])
    result = desk(triage=[first], orders=[TO_REFUNDS], refunds=[finish("Done.")]).run_sync("Two things.")
    assert learnt(result, agent="orders") == ({"refunds": ["Refund the kettle"]}, [])


def test_supervised_runs_and_nested_namesakes_teach_nothing():
    supervised = desk(triage=["Sorted."])
    supervised = supervised.supervised(model=scripted({"supervisor": [delegate("triage", "Sort."), "Done."]}).model)
    inner = desk(triage=[TO_ORDERS], orders=["Done."]).as_tool("inner")
    outer = scripted([call("inner", request="Help."), "Done."], [Agent("a", tools=[inner])])
    results = [supervised.run_sync("Help."), outer.run_sync("Help.")]
    assert ([result.status for result in results], learnt(*results)) == (["completed"] * 2, ({}, []))


def test_repeated_request_counts_once_for_where_it_went_most():
    team = desk(triage=[TO_REFUNDS, TO_ORDERS, TO_ORDERS], orders=["Done."] * 2, refunds=["Done."])
    assert learnt(*map(team.run_sync, ["My order", "my  order!", "My order."])) == ({"orders": ["My order."]}, [])


@pytest.mark.parametrize(
    ("given", "agent", "message"),
    [
        (lambda result: result.trace, "triag", "no completed run has a transfer by 'triag'"),
        (lambda result: [], "triage", "nothing to learn from"),
        (lambda result: [result], "triage", "is not a trace"),
        (lambda result: "runs/", "triage", "'runs/' is not a trace"),
    ],
)
def test_mistake_about_the_traces_is_named_when_the_team_is_built(given, agent, message):
    router = EmbeddingRouter.from_traces(given(desk(triage=[TO_ORDERS], orders=["Done."]).run_sync("Help.")), agent)
    with pytest.raises(SwarmError, match=message):
        desk().replace(agents=[Agent("triage", router=router), *AGENTS[1:]])


# A team with some history.

THINGS = ["kettle", "lamp", "desk", "sofa", "phone", "jacket", "bicycle", "printer"]
ASKS = {
    "orders": ["Where is my {}?", "When will the {} arrive?", "Has my {} shipped?"],
    "refunds": ["Refund the {}.", "I want my money back for the {}.", "The {} broke, so pay me back."],
    None: ["Tell me a joke about a {}."],
}
PEER_OF = {ask.format(thing): peer for peer in ASKS for ask, thing in itertools.product(ASKS[peer], THINGS)}


def shop(peer_of, move=transfer, **refunds):
    def triage(request):
        peer = next((peer for text, peer in peer_of.items() if text in request.text), None)
        return move(peer) if peer else "Ha."

    desks = [Agent("orders", run=lambda ctx: "Done."), Agent("refunds", run=lambda ctx: "Done.", **refunds)]
    return Swarm([Agent("triage"), *desks], {"triage": ["orders", "refunds"]}, model=playing(triage, Price(1, 4)))


def history(peer_of, *more, **options):
    team = shop(peer_of, *more, **options)
    return [team.run_sync(text).trace for text in peer_of]


@pytest.fixture(scope="module")
def traces():
    return history(PEER_OF)


def test_learnt_router_saves_the_call_and_leaves_the_rest_to_the_model(traces):
    team = shop({})
    router = EmbeddingRouter.from_traces(iter(traces), "triage", max_wrong=0.04)
    team = team.replace(agents=[Agent("triage", router=router, unsure="model"), *team.agents[1:]])
    texts = ["Has the parcel left yet?", "Please reimburse me.", "Tell me a joke about a cat.", "Who wrote Hamlet?"]
    results = [(result.path[-1], result.usage.calls) for result in map(team.run_sync, texts)]
    assert results == [("orders", 0), ("refunds", 0), ("triage", 1), ("triage", 1)]


def test_savings_are_the_calls_that_made_the_right_routes(traces):
    found = savings(traces, "triage", max_wrong=0.1)
    charged = [trace.of(ModelFinished)[0].charged for trace in traces if PEER_OF[trace.start.said.text]]
    assert (found.requests, found.right, found.wrong, found.unsure, found.calls) == (56, 48, 0, 8, 48)
    assert (found.tokens, found.spend) == (sum(each.tokens for each in charged), sum(each.spend for each in charged))


def test_savings_give_no_credit_for_remembering():
    """Nothing in these requests tells where they go, and each comes three times."""
    arbitrary = {f"About the {thing}.": peer for thing, peer in zip(THINGS, itertools.cycle(["orders", "refunds"]))}
    past = history(arbitrary) * 3
    router = EmbeddingRouter.from_traces(past, "triage")
    assert all(router.choose(text, ["orders", "refunds"]).to == peer for text, peer in arbitrary.items())
    found = savings(past, "triage")
    assert found.right <= found.wrong
    assert all(arbitrary[text] == went != pick for text, went, pick in found.mistakes)


@dataclass
class Claim:
    order: int


def test_savings_tell_of_what_a_router_would_not_have_done():
    def move(peer):
        if peer == "refunds":
            return transfer(peer, payload={"order": 1})
        return transfer(peer, constraints=[Constraint("Be brief")])

    found = savings(history(PEER_OF, move, accepts=Claim), "triage")
    assert (found.calls, found.did_more, found.needs_more) == (24, 24, 24)


@pytest.fixture
def folder(traces, tmp_path):
    for number, trace in enumerate(traces):
        trace.save(tmp_path / f"{number}.jsonl")
    return tmp_path


def test_command_shows_the_savings_and_saves_a_router_that_loads(folder, capsys):
    command = ["router", str(folder), str(folder / "0.jsonl"), "--max-wrong", "0.1", "--save", str(folder / "r.json")]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "would have saved 48 of 56 model calls in 56 runs" in printed
    assert "A scripted model took part" in printed
    assert main([*command, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["examples"], Decimal(figures["spend"]) > 0) == ({"orders": 24, "refunds": 24}, True)
    router = EmbeddingRouter(**json.loads((folder / "r.json").read_text()))
    assert [router.choose(text, ["orders", "refunds"]).to for text in ("Refund me.", "Tell a joke.")] == [
        "refunds",
        None,
    ]


def test_command_reads_a_store_of_either_kind(store, capsys):
    script = {"triage": [transfer("orders")], "orders": ["It has shipped."]}
    team = scripted(script, [Agent("triage"), Agent("orders")], store=store)
    team.run_sync("Where is my kettle?")
    assert main(["router", store, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["examples"] == {"orders": 1}


def test_command_counts_only_the_runs_in_which_the_agent_could_route(tmp_path, capsys):
    script = {"triage": [transfer("orders")], "orders": ["Shipped."], "supervisor": ["Hello."], "agent": ["Hello."]}
    team = scripted(script, [Agent("triage"), Agent("orders")])
    for number, mode in enumerate((team.supervised(), team.single())):
        mode.run_sync("Where is my kettle?").trace.save(tmp_path / f"{number}.jsonl")
    assert (main(["router", str(tmp_path)]), "Give runs of a swarm" in capsys.readouterr().err) == (2, True)
    team.run_sync("Where is my kettle?").trace.save(tmp_path / "2.jsonl")
    assert main(["router", str(tmp_path), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["agent"], figures["runs"], figures["all_calls"]) == ("triage", 1, 2)


def test_command_does_not_print_the_url_of_an_empty_store(postgres, capsys):
    assert main(["router", postgres]) == 2
    assert "No run was found in URL." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "triag"], "Did you mean 'triage'?"),
        (["--agent", "orders"], "No completed run has a transfer by 'orders'"),
        (["--max-wrong", "4"], "such as 0.04"),
        (["--save", "0.jsonl"], "is not a saved router"),
    ],
)
def test_command_names_a_mistake(folder, traces, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    assert (main(["router", ".", *arguments]), message in capsys.readouterr().err) == (2, True)
    assert Trace.load("0.jsonl") == traces[0]
