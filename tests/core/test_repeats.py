"""A write that is asked for again: which one it is, what its approval covers, and what its read-back is told."""

import pytest

from swarm import Agent, Constraint, Context, Fresh, ToolError, call, delegate, note, tool, transfer
from swarm.events import ApprovalAsked
from tests.kit import in_turn, recorder, refusals, scripted

pytestmark = pytest.mark.usefixtures("no_backoff")


def test_write_that_failed_before_it_read_its_subject_hides_no_confirmed_one():
    is_down = in_turn(False, True, False)
    closed = []

    @tool(effect="ticket")
    def close(ctx: Context):
        if is_down(None):
            raise ToolError("try later")
        closed.append(ctx.payload)

    script = {
        "a": [transfer("b", payload=1), call("close"), transfer("b", payload=1)],
        "b": [call("close"), transfer("a", payload=2), call("close"), "Over."],
    }
    result = scripted(script, [Agent(name, tools=[close]) for name in "ab"]).run_sync("go")
    assert (closed, refusals(result)) == ([1], ["duplicate"])


def test_write_that_may_be_another_does_not_take_a_failed_ones_key():
    keys = {}

    @tool(effect="ticket")
    def claim(ticket: str, ctx: Context):
        keys[ctx.agent] = ctx.idempotency_key
        raise ToolError("try later")

    script = {"a": [call("claim", ticket="1"), transfer("b")], "b": [call("claim", ticket="1"), "Over."]}
    scripted(script, [Agent(name, tools=[claim]) for name in "ab"]).run_sync("go")
    assert keys["a"] != keys["b"]


def test_fact_that_an_agent_cannot_see_makes_its_write_no_other():
    @tool(effect="ticket")
    def close(ctx: Context):
        return ctx.contract.value("ticket")

    script = {
        "a": [note(facts={"ticket": 1}), call("close"), transfer("b"), call("close"), "Over."],
        "b": [transfer("a", facts={"ticket": 2})],
    }
    assert refusals(scripted(script, [Agent("a", tools=[close], sees=[])]).run_sync("go")) == ["duplicate"]


def test_python_agent_gets_the_first_result_of_a_duplicate():
    def twice(ctx):
        return call("pay") if len(ctx.results) < 2 else ctx.results[1].value

    agent = Agent("a", tools=[recorder("pay", "money", "receipt 7")[0]], run=twice)
    assert scripted([], [agent]).run_sync("go").answer == "receipt 7"


def test_read_back_that_raises_tool_error_has_not_said_no():
    def look_up():
        raise ToolError("not allowed to look")

    pay, paid = recorder("pay", "money", OSError("lost"), confirm=look_up)
    result = scripted([call("pay"), call("pay"), "Over."], [Agent("a", tools=[pay])]).run_sync("go")
    assert (result.status, paid) == ("unknown", ["x"])


@pytest.mark.parametrize("hook", ["confirm", "undo"])
def test_read_back_and_undo_see_the_facts_as_they_were_at_the_write(hook):
    seen = []

    def look(ctx: Context):
        seen.append(ctx.contract.value("order"))
        raise OSError("the records are down")

    pay, _ = recorder("pay", "money", OSError("lost") if hook == "confirm" else "paid", retries=0, **{hook: look})
    script = [note(facts={"order": 1}), call("pay"), note(facts={"order": 2}), call("pay"), "Over."]
    team = scripted(script, [Agent("a", tools=[pay])])
    team.undo_sync(team.run_sync("go"))
    assert set(seen) == {1}


def test_run_stays_unknown_until_its_last_write_is_settled():
    pay, _ = recorder("pay", "money", OSError("lost"), key="item")
    team = scripted([call("pay", item="1"), call("pay", item="2"), "Over."], [Agent("a", tools=[pay])])
    result = team.run_sync("go")
    statuses = [team.resume_sync(result, settled={write.key: True}).status for write in result.writes]
    assert statuses == ["unknown", "completed"]


def test_derived_value_is_worked_out_after_the_writes_before_it():
    upgrade, upgraded = recorder("upgrade", "plan")
    pay, paid = recorder("pay", "money", derives={"price": lambda: 100 if upgraded else 10})
    team = scripted([[call("upgrade"), call("pay")], "Over."], [Agent("a", tools=[upgrade, pay])])
    result = team.run_sync("go", constraints=[Constraint("At most 50", on="pay", argument="price", max=50)])
    assert (refusals(result), paid) == (["blocked"], [])


def test_approval_of_one_call_is_none_of_the_call_beside_it():
    pay, paid = recorder("pay", "money", approval=True)
    team = scripted([[call("pay", item="1"), call("pay", item="2")], "Over."], [Agent("a", tools=[pay])])
    assert team.resume_sync(team.run_sync("go"), {"a1": False, "a2": True}).status == "partial"
    assert paid == ["2"]


def test_read_that_is_tried_again_keeps_its_approval():
    look, looked = recorder("look", returns=in_turn(OSError("busy"), "ok"), approval=True)
    team = scripted([call("look"), "Over."], [Agent("a", tools=[look])])
    assert (team.resume_sync(team.run_sync("go"), {"a1": True}).status, len(looked)) == ("completed", 2)


def test_approval_of_a_call_that_did_not_run_is_not_kept_for_the_next():
    look, _ = recorder("look", returns=in_turn(100, 5))
    pay, paid = recorder("pay", "money", approval=True, requires=[Fresh("look", seconds=1e-9)])
    team = scripted([call("look"), call("pay"), call("pay"), "Over."], [Agent("a", tools=[look, pay])])
    result = team.resume_sync(team.run_sync("go"), {"a1": True})
    assert ([pending.id for pending in result.pending], paid) == (["a2"], [])


def test_denial_outlasts_the_branch_that_asked():
    pay, _ = recorder("pay", "money", approval=True)
    script = {"a": [delegate("b", "Pay."), call("pay"), "Over."], "b": [call("pay"), "Denied."]}
    team = scripted(script, [Agent("a", tools=[pay], delegates=["b"]), Agent("b", tools=[pay])], routes=None)
    result = team.resume_sync(team.run_sync("go"), {"a1": False})
    assert (refusals(result), len(result.trace.of(ApprovalAsked))) == (["denied", "denied"], 1)
