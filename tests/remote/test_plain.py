"""An A2A agent that knows nothing of contracts, on the official SDK's server."""

import asyncio
from decimal import Decimal

import pytest
from a2a.helpers import new_data_part, new_text_part

from swarm import Agent, Budget, Constraint, Remote, Swarm, call, delegate, finish, note, transfer
from tests.kit import recorder, refusals, scripted, until
from tests.remote.kit import AT_MOST_100, NO_EMAIL, front
from tests.remote.stubs import Plain


async def echo(text, task):
    await task.add_artifact([new_text_part("You said: ")], artifact_id="answer")
    await task.add_artifact([new_text_part(text)], artifact_id="answer", append=True, last_chunk=True)
    await task.complete()


async def hang(text, task):
    await asyncio.Event().wait()


async def test_it_answers_at_its_stated_cost_and_is_told_the_record_in_words():
    order, _ = recorder("order", returns="shipped")
    agent = Plain(echo)
    async with agent.served() as url:
        team = front(
            Remote(url, cost="0.02"),
            tools=[order],
            billing={"sees": ["triage"]},
            triage=lambda ctx: transfer("billing") if ctx.results else call("order"),
        )
        result = await team.run("Hello.", budget=Budget(spend=1), constraints=[Constraint("Be brief")])
    assert (result.status, result.answer) == ("completed", "You said: Hello.")
    assert (result.usage.calls, result.usage.spend) == (1, Decimal("0.02"))
    record = agent.heard[0].message.parts[1].text
    assert "shipped" in record and "Be brief" in record


@pytest.mark.parametrize(
    ("effects", "rule", "is_refused"),
    [
        (None, NO_EMAIL, True),
        (None, AT_MOST_100, True),
        (None, Constraint("Be brief"), False),
        ([], NO_EMAIL, False),
        (["refund"], NO_EMAIL, False),
        (["refund"], AT_MOST_100, True),
        (["email"], Constraint("One mail", on="send_email", times=1), True),
    ],
)
async def test_a_transfer_is_refused_while_an_enforced_rule_could_be_broken_there(effects, rule, is_refused):
    agent = Plain(echo)
    async with agent.served() as url:
        team = front(Remote(url, effects=effects), tools=[recorder("send_email", "email")[0]])
        result = await team.run("Hello.", constraints=[rule])
    assert (bool(agent.heard), "could break the constraint" in result.answer) == (not is_refused, is_refused)


async def test_a_rule_that_a_model_records_keeps_transfers_and_delegations_from_it():
    agent = Plain(echo)
    async with agent.served() as url:
        script = {"a": [[note(constraints=[NO_EMAIL]), transfer("b")], delegate("b", "write"), "I cannot."]}
        team = scripted(script, [Agent("a", delegates=["b"]), Agent("b", remote=url)])
        result = await team.run("Don't email me.")
    assert (agent.heard, refusals(result)) == ([], ["refused", "refused"])


async def test_it_is_not_called_as_the_holder_of_a_later_turn_under_a_new_rule():
    agent = Plain(echo)
    async with agent.served() as url:
        team = front(url)
        result = await team.run("More.", after=await team.run("Hello."), constraints=[NO_EMAIL])
    assert (result.status, len(agent.heard)) == ("failed", 1)


async def test_a_limit_in_dollars_needs_its_cost_and_room_for_it():
    agent = Plain(echo)
    async with agent.served() as url:
        unpriced = await front(url).run("Hello.", budget=Budget(spend=1))
        dear = await front(Remote(url, cost=2)).run("Hello.", budget=Budget(spend=1))
    assert "no stated cost" in unpriced.answer and (dear.stopped_by, agent.heard) == ("spend", [])


async def test_its_question_goes_to_the_user_and_the_reply_to_the_same_task():
    async def play(text, task):
        if text == "Book a table.":
            await task.requires_input(task.new_agent_message([new_text_part("For how many?")]))
            return
        await task.add_artifact([new_text_part("Booked."), new_data_part({"guests": text})])
        await task.complete()

    agent = Plain(play)
    async with agent.served() as url:
        team = Swarm([Agent("tables", remote=url)])
        asked = await team.run("Book a table.")
        booked = await team.run("Four", after=asked)
        await team.run("Five", after=booked)
    assert (asked.status, asked.answer) == ("waiting", "For how many?")
    assert (booked.answer, booked.output) == ("Booked.", {"guests": "Four"})
    first, second, third = agent.heard
    assert first.task_id == second.task_id != third.task_id and first.context_id == third.context_id
    assert len(second.message.parts) == 1


async def test_it_works_as_a_delegate():
    def lead(ctx):
        return finish(ctx.results[0].value.answer) if ctx.results else delegate("b", "count the boxes")

    async with Plain(echo).served() as url:
        result = await Swarm([Agent("a", run=lead, delegates=["b"]), Agent("b", remote=url)]).run("Hello.")
    assert result.answer == "You said: count the boxes"


async def test_its_failure_hands_back():
    async def play(text, task):
        await task.failed(task.new_agent_message([new_text_part("The kitchen is closed.")]))

    async with Plain(play).served() as url:
        result = await front(url, recover=True).run("Hello.")
    assert result.path == ["triage", "billing", "triage"] and "kitchen is closed" in result.answer


async def test_cancelling_the_run_cancels_its_task():
    agent = Plain(hang)
    async with agent.served() as url, front(Remote(url, cost="0.02")).stream("Hello.") as run:
        async for event in run:
            if event.type == "remote_started":
                await until(lambda: agent.heard)
                break
    assert (run.result.status, run.result.usage.spend, len(agent.cancelled)) == ("cancelled", Decimal("0.02"), 1)


async def test_after_a_crash_its_message_is_not_sent_again():
    agent = Plain(echo)
    async with agent.served() as url:
        team = front(url)
        trace = (await team.run("Hello.")).trace
        cut = type(trace)(trace[: [event.type for event in trace].index("remote_finished")])
        result = await team.retry(cut.result())
    assert (result.status, len(agent.heard)) == ("unknown", 1)


@pytest.mark.parametrize(("effects", "asked", "status"), [(["refund"], 1, "failed"), ([], 2, "completed")])
async def test_one_that_can_write_is_not_asked_again_when_its_answer_is_sent_back(effects, asked, status):
    plain = Plain(lambda text, task: task.complete())

    def second_time(ctx):
        """It has been asked twice."""
        return len(plain.heard) == 2

    async with plain.served() as url:
        result = await front(Remote(url, effects=effects), done_when=[second_time]).run("Refund me.")
    assert (len(plain.heard), result.status) == (asked, status)
    assert asked == 2 or "could repeat a write" in result.gaps[0]
