import networkx as nx
import pytest

from swarm import Agent, Swarm, chain, ring, star, transfer
from swarm_routing import Graph
from tests.kit import playing, recorder, scripted


def peers(routes):
    return {sender: "".join(to) for sender, to in Graph.of("abc", routes).edges.items()}


def test_each_way_to_give_routes():
    assert peers("mesh") == {"a": "bc", "b": "ac", "c": "ab"}
    assert peers(star("a", "b", "c")) == {"a": "bc", "b": "a", "c": "a"}
    assert peers(chain("a", "b", "c")) == peers({"a": "b", "b": ["c"]}) == {"a": "b", "b": "c", "c": ""}
    assert peers(ring("a", "b", "c")) == peers(nx.DiGraph(["ab", "bc", "ca"])) == {"a": "b", "b": "c", "c": "a"}


def test_networkx_edge_carries_its_gate():
    team = scripted(
        {"a": [transfer("b"), "Shut."], "b": []}, routes=nx.DiGraph([("a", "b", {"when": lambda _: False})])
    )
    assert team.run_sync("go").path == ["a"]


def test_cycles_and_dead_ends():
    graph = Graph.of("abcd", {"a": ["b"], "b": ["a", "c"], "c": ["a", "d"]})
    assert (graph.cycles(), graph.dead_ends()) == ([["a", "b"], ["a", "b", "c"]], ["d"])


@pytest.mark.parametrize(("policy", "path"), [("any", "abcbabc"), ("sender", "abcb"), ("never", "abc"), (2, "abcba")])
def test_return_policy_limits_going_back(policy, path):
    wishes = iter("bcbabc")

    def move(request):
        return "Over." if len(request.messages) > 1 or not (to := next(wishes, None)) else transfer(to)

    team = Swarm([Agent(name) for name in "abc"], "mesh", model=playing(move), returns=policy)
    assert "".join(team.run_sync("go").path) == path


def test_agent_with_no_route_back_is_not_offered_one():
    team = scripted({"triage": [transfer("b")], "b": ["Done."], "c": []}, routes=chain("triage", "b", "c"))
    team.run_sync("go")
    request = team.model.requests[-1]
    assert next(t for t in request.tools if t.name == "transfer").schema["properties"]["to"]["enum"] == ["c"]
    assert "triage" not in request.instructions + repr(request.tools)


@pytest.mark.parametrize("show", ["name", "description", "tools", "accepts"])
def test_sender_is_shown_only_the_chosen_parts_of_a_peer(show):
    peer = Agent("b", tools=[recorder("look_up")[0]], description="Knows orders", accepts=dict[str, bool])
    team = scripted({"a": ["Done."]}, [peer], show=show)
    team.run_sync("go")
    offered = team.model.requests[0].tools[0].description
    marks = {"description": "Knows orders", "tools": "look_up", "accepts": "boolean"}
    assert [part for part, mark in marks.items() if mark in offered] == [show] * (show != "name")
