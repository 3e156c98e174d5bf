"""A run that is stopped at an awkward moment still tells the truth."""

import pytest
from msgspec.structs import replace

from swarm import Agent, Context, Join, Swarm, Veto, call, delegate, finish, tool
from swarm.core.control import outcomes, tools
from swarm.core.loop import Journal, cancellation, unattended
from swarm.core.writes import writes
from swarm.engine.perform.performer import Performer
from swarm.events import ApprovalAsked, Forked, Halted, Resumed, ToolFinished, ToolStarted
from tests.core.staging import stopped_after
from tests.kit import recorder, refusals, scripted

pytestmark = pytest.mark.usefixtures("no_backoff")


@pytest.mark.parametrize(
    ("halt", "gap"),
    [
        (replace(cancellation(), reason="As another release put it."), "Cancelled by Dana."),
        (cancellation("Lee"), "Cancelled by Lee."),
        (unattended(), unattended().reason),
    ],
)
def test_name_is_added_only_to_a_cancellation_that_has_none_however_it_was_worded(halt, gap):
    journal = Journal(scripted(["Hello."], [Agent("a")]).run_sync("Hi.").trace[:1])
    journal.stop(halt)
    journal.record(Resumed(cancelled_by="Dana", branch="0"), journal.state.now)
    journal.advance(lambda: journal.state.now)
    assert journal.state.ended.gaps == (gap,)


def test_earlier_turns_unknown_write_is_in_doubt_from_the_first_try_to_read_it_back():
    def look_up():
        raise OSError("the records are down")

    pay, _ = recorder("pay", "money", OSError("lost"), confirm=look_up)
    team = scripted([call("pay"), "Perhaps.", call("pay"), "Perhaps."], [Agent("a", tools=[pay])])
    trace = team.run_sync("Pay again.", after=team.run_sync("Pay.")).trace
    stopped = stopped_after(trace, ToolFinished)
    assert stopped.status == "unknown"
    assert stopped.writes[0].key in stopped.gaps[-1]


@pytest.mark.parametrize(
    ("arguments", "task", "payload", "outcome"),
    [
        ({}, "one", 1, "unknown"),
        ({}, "one", 2, "undecided"),
        ({}, "two", 1, "undecided"),
        ({"why": "done"}, "two", 1, "unknown"),
    ],
)
def test_write_that_was_cut_off_before_it_said_what_it_read_is_not_taken_for_another(arguments, task, payload, outcome):
    def bare(ctx: Context):
        return "closed"

    def with_reason(why: str, ctx: Context):
        return "closed"

    def team(task, payload):
        script = {"a": [delegate("b", task, payload=payload), "Over."], "b": [call("close", **arguments), "Over."]}
        return scripted(script, [Agent("a", delegates=["b"]), Agent("b", tools=[close])], routes=None)

    close = tool(with_reason if arguments else bare, name="close", effect="ticket")
    first = stopped_after(team("one", 1).run_sync("go").trace, ToolStarted)
    assert refusals(team(task, payload).run_sync("again", after=first)) == [outcome]


def test_read_that_was_cut_off_is_recorded_as_a_failed_check():
    team = scripted([call("look"), "Over."], [Agent("a", tools=[recorder("look")[0]])])
    stopped = stopped_after(team.run_sync("go").trace, ToolStarted)
    assert [(fact.name, fact.failed) for fact in stopped.contract.facts] == [("look", True)]


def test_halted_run_waits_for_no_decision():
    team = scripted([call("pay")], [Agent("a", tools=[recorder("pay", "money", approval=True)[0]])])
    trace = stopped_after(team.run_sync("go").trace, ApprovalAsked).trace
    assert Journal(trace[: trace.index(trace.of(Halted)[0]) + 1]).state.pending() == []


def test_step_that_the_run_has_finished_with_is_not_sent():
    team = scripted([call("pay"), "Over."], [Agent("a", tools=[recorder("pay", "money")[0]])])
    result = team.run_sync("go")
    assert tools.last_check(result._state, result.trace.of(ToolStarted)[0], 0).outcome == "refused"


async def test_worker_whose_tool_has_become_a_team_does_not_run_it_outside_the_run():
    trace = (await scripted([call("desk", request="go"), "Over."], [Agent("a", tools=[_desk])]).run("go")).trace
    step = trace.of(ToolStarted)[0]
    inner = scripted(["Done."])
    changed = Swarm([Agent("a", tools=[inner.as_tool("desk")])], model=inner.model)
    finished = await Performer(changed.compiled, Journal(trace[: trace.index(step) + 1]).state, None).perform(step)
    assert (finished.outcome, inner.model.requests) == ("invalid", [])


@tool(name="desk")
def _desk(request: str):
    return "ok"


@pytest.mark.parametrize(("module", "name"), [(outcomes, "conclude"), (writes, "finished")])
def test_run_that_cannot_even_wind_down_names_its_doubtful_write(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_, **__: 1 / 0)
    team = scripted([call("pay"), "Over."], [Agent("a", tools=[recorder("pay", "money", OSError("lost"))[0]])])
    result = team.run_sync("go")
    assert (result.status, result.gaps[-1]) == ("unknown", "Unknown whether this write happened: pay.")


def test_veto_stands_on_work_that_was_joined_before_the_run_was_retried():
    def team(script):
        lead = Agent("a", delegates=["b", "c"], join=Join(conflict=Veto("c")))
        return scripted(script, [lead, Agent("b"), Agent("c")], routes=None)

    first = team({"a": [[delegate("b", "Draft."), delegate("c", "Review.")], "Over."], "b": ["Draft."], "c": ["Good."]})
    stopped = stopped_after(first.run_sync("go").trace, Forked)
    result = team({"a": ["It was turned down."], "c": [finish("No.", status="rejected")]}).retry_sync(stopped)
    assert result.answer == "It was turned down."
