import pytest
from pydantic import BaseModel

from swarm import Agent, Call, Constraint, Reply, RuleRouter, Swarm, call, chain, note, transfer
from swarm.events import Transferred
from tests.kit import playing, recorder, refusals, scripted, shown

NO_EMAIL = Constraint("No email", forbids=["email"])


async def test_forbidden_effect_is_blocked_two_hops_later(engine):
    email, sent = recorder("send_email", "email")
    script = {"a": [transfer("b", constraints=[NO_EMAIL])], "b": [transfer("c")], "c": [call("send_email"), "Done."]}
    team = scripted(script, [Agent("c", tools=[email])], chain("a", "b", "c"))
    result = await engine.run(team)
    assert (result.status, result.path, sent, refusals(result)) == ("completed", ["a", "b", "c"], [], ["blocked"])
    assert "No email" in shown(team, "c", 0)


async def test_endless_ping_pong_ends_partial_with_its_cycle(engine):
    model = playing(lambda request: transfer("b" if request.agent == "a" else "a", remaining=["the refund"]))
    result = await engine.run(Swarm([Agent("a"), Agent("b")], "mesh", model=model))
    assert (result.status, result.stopped_by, result.usage.repeats, result.usage.hops) == ("partial", "repeats", 8, 10)
    assert "Control was going in a cycle: a → b → a." in result.gaps
    assert "the refund" in result.gaps
    assert "the refund" not in result.answer


async def test_return_with_something_new_is_no_repeat_and_keeps_earlier_work(engine):
    look, _ = recorder("look", returns={"order": "K-77"})
    script = {
        "refunds": [call("look"), transfer("triage"), transfer("triage"), "Done."],
        "triage": [transfer("refunds", facts={"tier": "gold"}), transfer("refunds", facts={"age": 3})],
    }
    team = scripted(script, [Agent("refunds", tools=[look])])
    result = await engine.run(team)
    assert (result.status, result.usage.hops, result.usage.repeats) == ("completed", 4, 0)
    assert "K-77" in shown(team, "refunds")


async def test_two_transfers_make_one_hop_and_the_other_becomes_remaining_work(engine):
    team = scripted({"a": [[transfer("b", "refund it"), transfer("c", "change the address")]], "b": ["Done."], "c": []})
    result = await engine.run(team)
    assert (result.path, result.usage.hops) == (["a", "b"], 1)
    assert "c: change the address" in shown(team, "b")
    assert (result.status, result.gaps) == ("partial", ["c: change the address"])


@pytest.mark.parametrize("order", [1, -1])
async def test_call_beside_a_transfer_runs_once_under_that_transfers_constraints(engine, order):
    (look, looked), (email, sent) = recorder("look", returns="K-77"), recorder("send_email", "email")
    reply = [call("look"), call("send_email"), transfer("b", constraints=[NO_EMAIL])][::order]
    team = scripted({"a": [reply], "b": ["Done."]}, [Agent("a", tools=[look, email])])
    result = await engine.run(team)
    assert (result.path, looked, sent) == (["a", "b"], ["x"], [])
    assert "K-77" in shown(team, "b")


@pytest.mark.parametrize("to", ["nobody", "c"])
async def test_transfer_off_the_graph_is_refused_charged_and_bounded(engine, to):
    team = scripted({"a": [transfer(to)] * 5, "b": [], "c": []}, routes=chain("a", "b", "c"))
    result = await engine.run(team)
    assert (result.status, result.path, result.usage.hops, result.usage.calls) == ("failed", ["a"], 0, 5)
    assert refusals(result) == ["refused"] * 5
    assert "You can reach: b" in shown(team, "a")


async def test_constraint_in_a_refused_transfer_binds(engine):
    email, sent = recorder("send_email", "email")
    script = [transfer("nobody", constraints=[NO_EMAIL]), call("send_email"), "Done."]
    result = await engine.run(scripted(script, [Agent("a", tools=[email])]))
    assert (sent, refusals(result)) == ([], ["refused", "blocked"])


@pytest.mark.parametrize("arguments", ['{"item": "x', '{"item": [1]}', "[1]", '{"other": 1}'])
async def test_unusable_arguments_are_explained_and_the_run_goes_on(engine, arguments):
    look, looked = recorder("look")
    team = scripted([Call("look", arguments), "Done."], [Agent("a", tools=[look])])
    result = await engine.run(team)
    assert (result.status, looked) == ("completed", [])
    assert "Not run, because of its arguments" in shown(team, "a")


async def test_endless_empty_replies_fail(engine):
    result = await engine.run(Swarm([Agent("a")], model=playing(lambda _: Reply(" "))))
    assert (result.status, result.usage.calls) == ("failed", 5)
    assert result.answer


class Refund(BaseModel):
    order: int


async def test_payload_is_validated_and_reaches_the_receiver_typed(engine):
    receiver = Agent("b", accepts=Refund, run=lambda ctx: f"{type(ctx.payload).__name__} {ctx.payload.order}")
    team = scripted({"a": [transfer("b", payload={"order": "soon"}), transfer("b", payload={"order": 7})]}, [receiver])
    result = await engine.run(team)
    assert (result.answer, refusals(result), result.usage.hops) == ("Refund 7", ["refused"], 1)


async def test_gate_opens_once_the_contract_satisfies_it(engine):
    def verified(contract):
        """the customer must be verified"""
        return contract.value("verified")

    script = {"a": [transfer("b"), note(facts={"verified": True}), transfer("b")], "b": ["Done."]}
    team = scripted(script, routes={"a": {"b": verified}})
    result = await engine.run(team)
    assert (result.path, refusals(result)) == (["a", "b"], ["refused"])
    assert "the customer must be verified" in shown(team, "a")


async def test_router_transfers_without_a_model_call(engine):
    front = Agent("front", router=RuleRouter({"refunds": "refund", "orders": "where"}))
    desks = [Agent(name, run=lambda ctx: f"{ctx.agent} here") for name in ("refunds", "orders")]
    result = await engine.run(Swarm([front, *desks], {"front": ["refunds", "orders"]}), "Where is it?")
    assert (result.answer, result.usage.calls, result.usage.tokens) == ("orders here", 0, 0)
    assert result.trace.of(Transferred)[0].reason == "the rule for orders matched"
