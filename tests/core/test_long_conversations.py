import itertools
import json

import pytest

from benchmarks import airline
from swarm import Agent, Budget, Constraint, Swarm, call, transfer
from swarm.compare import tau_conversations
from swarm.events import Briefed
from swarm.records.run import encode
from tests.kit import playing, recorder, scripted, shared_data, shown


async def test_prompt_of_200_turns_stays_bounded_with_its_constraints_in_view():
    requests = []

    def move(request):
        requests.append(request)
        last = request.messages[-1]
        if last.role == "tool":
            return last.text[:300]
        return call("recall", id="turn 3 about") if "Back then?" in last.text else call("look", item=str(len(requests)))

    team = Swarm(
        [Agent("a", tools=[recorder("look", returns=lambda item: item * 300)[0]])], model=playing(move), room=20_000
    )
    result = await team.run("Hello.", constraints=[Constraint("Write in Norwegian")])
    for turn in range(200):
        result = await team.run(f"This is turn {turn} about order N{turn}X.", after=result)
    assert max(len(request.text) for request in requests) < 22_000
    assert all("Write in Norwegian" in request.text for request in requests)
    assert "N3X" not in requests[-1].text
    assert "N3X" in (await team.run("Back then?", after=result)).answer


def test_large_result_leaves_the_prompt_and_is_read_through_recall():
    look, _ = recorder("look", returns="a" * 60_000 + "THE END")
    team = scripted([call("look"), call("recall", id="f1", offset=59_000), "Done."], [Agent("a", tools=[look])])
    result = team.run_sync("go")
    assert len(shown(team, "a", 1)) < 2_000
    assert "recall" in [spec.name for spec in team.model.requests[1].tools]
    assert "THE END" in shown(team, "a", 2)
    assert [event.why for event in result.trace.of(Briefed)] == ["control", "room"]


def test_trace_grows_linearly_with_a_new_result_at_every_hop():
    def size(hops):
        count = itertools.count()
        model = playing(lambda r: [call("look", item=f"{next(count):05}"), transfer("b" if r.agent == "a" else "a")])
        team = Swarm([Agent(name, tools=[recorder("look", returns=str)[0]]) for name in "ab"], "mesh", model=model)
        result = team.run_sync("go", budget=Budget(hops=hops, calls=None, tokens=None))
        return len(encode(result.trace.events)) / result.usage.hops

    assert size(1_000) < 1.05 * size(100)


@pytest.mark.parametrize("mode", ["swarm", "supervised"])
async def test_all_recorded_airline_conversations_replay_turn_by_turn(mode):
    conversations = tau_conversations(shared_data("tau-airline.json"))
    assert len(conversations) == 140
    for conversation in conversations:
        replies = [message for message in conversation.messages if message["role"] == "assistant"]
        calls = [each["function"] for message in replies for each in message.get("tool_calls") or ()]
        answers = [message["content"] for message in replies if not message.get("tool_calls")]
        made, results = await airline.replay(conversation.messages, mode)
        assert made == [(each["name"], json.loads(each["arguments"])) for each in calls]
        assert [result.answer for result in results][: len(answers)] == answers
        assert {result.status for result in results} == {"completed"}
