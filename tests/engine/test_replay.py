import asyncio

import pytest
from msgspec.structs import replace

from swarm import Agent, Cap, Guards, Join, Swarm, Trace, call, delegate, transfer
from swarm.events import ModelFinished, WaitStarted
from swarm.testing import Diverged, replay, replay_sync
from tests.kit import recorder, scripted


@pytest.fixture
def recorded(tmp_path):
    pay, paid = recorder("pay", "money", approval=True)
    team = scripted({"a": [call("pay"), transfer("b")], "b": ["Done."]}, [Agent("a", tools=[pay])])
    team.resume_sync(team.run_sync("go"), {"a1": True}).trace.save(tmp_path / "run.jsonl")
    return team, tmp_path / "run.jsonl", paid


def test_replay_gives_the_recorded_result_without_calling_a_model_or_tool(recorded):
    team, file, paid = recorded
    assert (replay_sync(team, file, strict=True).answer, paid, len(team.model.requests)) == ("Done.", ["x"], 3)


def test_replay_names_the_first_step_where_the_team_diverges(recorded):
    team, file, _ = recorded
    with pytest.raises(Diverged) as raised:
        replay_sync(team.replace(guards=Guards(transfer=lambda _: "No.")), file)
    assert '"transferred"' in file.read_text().splitlines()[raised.value.position - 1]
    assert '"job":"route"' in str(raised.value)


def test_changed_instructions_count_only_when_strict(recorded):
    team, file, _ = recorded
    reworded = team.replace(agents=[team.agents[0], Agent("b", "Be brief.")])
    assert replay_sync(reworded, file).status == "completed"
    with pytest.raises(Diverged, match="b has other instructions"):
        replay_sync(reworded, file, strict=True)


def test_replay_follows_a_run_that_was_stopped_just_as_a_reply_arrived(recorded):
    team, file, _ = recorded
    trace = Trace.load(file)
    stopped = Trace(trace[: trace.index(trace.of(ModelFinished)[0]) + 1]).result()
    assert replay_sync(team, stopped.trace).to_dict() == stopped.to_dict()


def with_deadline(kind, seconds):
    """A team whose clerk waits for an approval within a deadline, so that the timer is started twice."""
    clerk = Agent("clerk", tools=[recorder("pay", "money", approval=True)[0]])
    if kind == "team":
        inner = scripted([call("pay"), "Paid."], [clerk]).as_tool("inner", cap=Cap(seconds=seconds))
        return scripted([call("inner", request="Pay."), "Done."], [Agent("a", tools=[inner])])
    lead = Agent("a", delegates=["clerk"], join=Join(seconds=seconds))
    return scripted({"a": [delegate("clerk", "Pay."), "Done."], "clerk": [call("pay"), "Paid."]}, [lead, clerk], {})


@pytest.mark.parametrize("kind", ["join", "team"])
def test_replay_notices_a_changed_deadline_but_not_what_the_clock_left_of_one(kind):
    team = with_deadline(kind, 100)
    trace = team.resume_sync(team.run_sync("go"), {"a1": True}).trace
    first, restarted = trace.of(WaitStarted)
    slower = Trace(replace(event, seconds=97.5) if event is restarted else event for event in trace)
    assert replay_sync(team, slower).answer == "Done."
    with pytest.raises(Diverged) as raised:
        replay_sync(with_deadline(kind, 50), trace)
    assert (raised.value.recorded, raised.value.now.seconds) == (first, 50)


async def test_code_that_ran_side_by_side_is_replayed_on_the_state_that_it_began_with():
    async def count(ctx):
        before = ctx.state.get("count", 0)
        await asyncio.sleep(0.01)
        ctx.state["count"] = before + 1
        return "Counted."

    def lead(ctx):
        return "Done." if ctx.results else [delegate("worker", task) for task in "xy"]

    team = Swarm([Agent("lead", run=lead, delegates=["worker"]), Agent("worker", run=count)])
    assert (await replay(team, (await team.run("go")).trace)).shared_state == {"count": 2}
