"""The promises on budgets, constraints, approvals and crashes, for an agent of each framework."""

import asyncio
import json
import re
import time

import pytest

from swarm import Agent, Allowance, Budget, Cap, Constraint, Deny, Swarm, ask, call, delegate, note, transfer
from swarm.events import ModelFinished, ModelStarted, ToolFinished
from swarm.testing import replay
from tests.adapters.frameworks import FRAMEWORKS, adopted, play, shop, turn, turns
from tests.kit import crashes, forbids, refusals
from tests.servers.provider import NO_RULES, Failure, Turn, is_a_reading

pytestmark = [pytest.mark.parametrize("framework", FRAMEWORKS), pytest.mark.usefixtures("change_of_worker")]
FIND = call("find_order", order_id="1042")
REFUND = call("refund", order_id="1042", amount=250.0)
EMAIL = call("send_email", body="Refunded.")


def desk(framework, server, **options):
    tools, declared, made = shop()
    return Swarm([adopted(framework, server.url, tools, **declared | options)]), made


# Budgets.


async def test_every_call_is_reserved_capped_and_charged(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [FIND, REFUND, "Refunded."])
    result = await engine.run(team, "Refund 1042.")
    assert (result.status, result.answer) == ("completed", "Refunded.")
    assert made == [("find_order", "1042"), ("refund", 250.0)]
    assert (result.usage.calls, result.usage.tokens, float(result.usage.spend)) == (4, 440, 0.00056)  # with the intake
    for step, body in zip(result.trace.of(ModelStarted), server.bodies, strict=True):
        assert step.max_output == (body.get("max_tokens") or body["max_completion_tokens"])
        assert step.inquiry or step.input_bound - 1024 >= len(json.dumps([body["messages"], body.get("tools")]))
    assert result.contract.value("find_order") == {"order_id": "1042", "total": 250.0}
    await replay(team, result.trace)


@pytest.mark.parametrize("limit", [{"calls": 3}, {"tokens": 9_000}, {"spend": "0.02"}])
async def test_agent_that_never_ends_stops_within_the_limit(engine, framework, server, limit):
    def costly(body):
        asked = turn(call("find_order", order_id=str(len(server.bodies))))
        cap = body.get("max_tokens") or body["max_completion_tokens"]
        return Turn(calls=asked.calls, usage=(len(json.dumps(body)) // 4, 0, 0, min(cap - 1, 1_500)))

    server.strict, server.script = False, costly
    result = await engine.run(desk(framework, server)[0], budget=Budget(**limit))
    [(name, most)] = limit.items()
    assert (result.status, result.stopped_by, result.usage.calls) == ("partial", name, len(server.bodies))
    assert 0 < float(getattr(result.usage, name)) <= float(most)


async def test_sdks_retries_are_the_runs_calls(engine, framework, server, no_backoff):
    play(server, [Failure(429), Failure(503), "Hello."])
    assert (await engine.run(desk(framework, server)[0])).usage.calls == len(server.bodies) == 3
    server.bodies.clear()
    play(server, [Failure(429)] * 9)
    result = await engine.run(desk(framework, server)[0], budget=Budget(calls=2))
    assert (result.stopped_by, len(server.bodies)) == ("calls", 2)


async def test_its_own_cap_and_a_retry_with_more(engine, framework, server):
    team, made = desk(framework, server, cap=Cap(calls=3))
    play(server, [FIND, "It came to 250."])
    stopped = await engine.run(team, budget=Budget(calls=1))
    result = await engine.retry(team, stopped, Budget(calls=2))
    assert (stopped.stopped_by, result.answer, len(server.bodies), len(made)) == ("calls", "It came to 250.", 2, 1)
    play(server, [call("find_order", order_id=str(number)) for number in range(9)])
    assert "3 calls for desk" in (await engine.run(team)).gaps[0]


async def test_allowance_is_drawn_on(engine, framework, server, tmp_path):
    team = desk(framework, server)[0].replace(store=tmp_path / "runs.db")
    play(server, [FIND, "Found.", FIND, "Found."])
    allowance = Allowance("ada", calls=3)
    results = [await engine.run(team, allowances=[allowance]) for _ in range(2)]
    assert ([result.status for result in results], len(server.bodies)) == (["completed", "partial"], 3)


# Constraints.


async def test_users_words_block_a_write_with_default_settings(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [EMAIL, "I sent none."], Turn(forbids("don't email me", "send_email")))
    result = await engine.run(team, "Where is 1042? And don't email me.")
    assert (made, refusals(result), result.status) == ([], ["blocked"], "completed")
    assert "Blocked" in turns(server)[-1]["messages"][-1]["content"]


async def test_limit_on_an_argument(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [FIND, REFUND, call("refund", order_id="1042", amount=80), "Refunded 80."])
    result = await engine.run(team, constraints=[Constraint("At most 100", on="refund", argument="amount", max=100)])
    assert (made[1:], refusals(result)) == ([("refund", 80)], ["blocked"])


async def test_rule_binds_a_tool_that_declares_nothing(engine, framework, server):
    team, made = desk(framework, server, effects={})
    play(server, [REFUND, "No."])
    await engine.run(team, constraints=[Constraint("No refunds", ["refund"])])
    assert made == []


async def test_its_model_lifts_no_rule(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [note(lift={"No email": "go"}), EMAIL, "No."])
    result = await engine.run(team, constraints=[Constraint("No email", ["email"])])
    assert (made, len(result.contract.constraints)) == ([], 1)


async def test_write_beside_its_look_up_is_sent_back(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [[FIND, call("refund", order_id="1042", amount=50.0)], REFUND, "Refunded."])
    result = await engine.run(team)
    assert (made[1:], refusals(result)) == ([("refund", 250.0)], ["early"])


async def test_write_is_made_once_whoever_asks(engine, framework, server):
    tools, declared, made = shop()
    other = FRAMEWORKS[FRAMEWORKS.index(framework) - 1]
    agents = [adopted(each, server.url, tools, name, **declared) for each, name in ((framework, "a"), (other, "b"))]
    play(server, {"a": [FIND, REFUND, REFUND, transfer("b", "Check it")], "b": [REFUND, "Refunded."]})
    result = await engine.run(Swarm(agents, {"a": ["b"]}))
    assert (made[1:], refusals(result), result.path) == ([("refund", 250.0)], ["duplicate"] * 2, ["a", "b"])
    assert "Check it" in json.dumps(turns(server)[-2]) and "receipt 77" in json.dumps(turns(server)[-2])


@pytest.mark.parametrize("fault", ["timeout", "exception"])
async def test_write_that_breaks_off_is_unknown_and_not_sent_again(engine, framework, server, fault):
    sent = []

    def refund(order_id: str, amount: float) -> str:
        """Pay an order back."""
        sent.append(amount)
        if fault == "exception":
            raise ConnectionError("reset")
        time.sleep(1.5)
        return "late"

    options = {"effects": {"refund": "refund"}, "tool_options": {"refund": {"timeout": 0.5}}}
    play(server, [REFUND, REFUND, "Refunded."])
    result = await engine.run(Swarm([adopted(framework, server.url, [refund], **options)]))
    assert (result.status, [write.state for write in result.writes], sent) == ("unknown", ["unknown"], [250.0])


# Approvals.


@pytest.mark.parametrize("decision", [True, Deny("Too much.")])
async def test_approval_outlasts_a_restart_and_nothing_is_paid_for_twice(engine, framework, server, decision):
    team, made = desk(framework, server, tool_options={"refund": {"approval": True}})
    play(server, [FIND, REFUND, "Done."])
    waiting = await engine.run(team)
    assert (waiting.status, waiting.pending[0].arguments, len(made)) == ("waiting", REFUND.arguments, 1)
    result = await engine.resume(team, waiting, {waiting.pending[0].id: decision})
    assert (result.answer, len(made), len(turns(server))) == ("Done.", 1 + (decision is True), 3)
    before, last = (body["messages"] for body in turns(server)[1:])
    assert last[: len(before)] == before  # so the provider's cache still holds
    assert ("receipt 77" if decision is True else "Too much.") in last[-1]["content"]
    await replay(team, result.trace)


# Crashes.


def refunding(body):
    """A model that goes by its request alone."""
    if is_a_reading(body):
        return NO_RULES
    return turn([FIND, REFUND, "Refunded."][sum(message["role"] == "tool" for message in body["messages"])])


async def test_after_a_crash_at_any_point_no_finished_step_is_made_again(framework, server):
    team, made = desk(framework, server)
    server.strict, server.script = False, refunding
    whole = await team.run("Refund 1042.")
    for crash in crashes(whole):
        made.clear()
        server.bodies.clear()
        result = await crash.resumed_by(team)
        finished = len(crash.left.of(ToolFinished))
        assert len(server.bodies) == whole.usage.calls - len(crash.left.of(ModelFinished))
        assert made == [("find_order", "1042")] * (not finished) + [("refund", 250.0)] * (
            not crash.left.result().writes
        )
        assert result.status == ("completed" if finished == 2 or ("refund", 250.0) in made else "unknown")


# The rest of the runtime.


async def test_question_and_the_next_turn(engine, framework, server):
    team, made = desk(framework, server)
    play(server, [FIND, ask("Shall I refund 250?"), REFUND, "Refunded."])
    asked = await engine.run(team, "It came broken, 1042.")
    result = await engine.run(team, "Yes.", after=asked)
    assert (asked.status, result.status, len(made)) == ("waiting", "completed", 2)
    assert all(text in json.dumps(turns(server)[2]) for text in ("It came broken", "Shall I refund", "Yes.", "total"))


async def test_it_delegates_side_by_side_and_is_a_delegate(engine, framework, server):
    arrived = asyncio.Barrier(2)

    async def search(topic: str) -> str:
        """Search."""
        await arrived.wait()
        return f"all about {topic}"

    workers = [adopted(framework, server.url, [search], name, read_only=["search"]) for name in ("a", "b")]
    script = {name: [call("search", topic=name), f"{name} is done"] for name in "ab"}
    play(server, {"desk": [[delegate("a", "Search."), delegate("b", "Search.")], "Both."]} | script)
    result = await engine.run(Swarm([adopted(framework, server.url, delegates=["a", "b"]), *workers]))
    assert (result.answer, sorted(result.contract.values("search"))) == ("Both.", ["all about a", "all about b"])


async def test_failure_of_its_model_hands_control_back(engine, framework, server):
    def front(ctx):
        return "Sorry." if ctx.contract.sender else transfer("desk")

    play(server, [Failure(401, "Bad key the-key-0123456789")])
    agents = [Agent("front", run=front), adopted(framework, server.url)]
    result = await engine.run(Swarm(agents, {"front": ["desk"]}, recover=True))
    assert (result.path, len(server.bodies)) == (["front", "desk", "front"], 1)
    assert re.search(r"The model of desk failed: \S+ refused the API key", result.to_json())
    assert "0123456789" not in result.to_json()
