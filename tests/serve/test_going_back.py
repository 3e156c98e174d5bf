"""What the buttons of a front end do: Stop, Retry, Regenerate and Edit."""

import asyncio
import base64
import itertools
import json

import pytest

from swarm import Agent, Constraint, Context, ModelError, Swarm, SwarmError, call, note, tool, transfer
from swarm.serve import Limits, app
from swarm.testing import ScriptedModel, estimated
from tests.kit import recorder, scripted
from tests.serve.kit import Page, Shop, answer, body, interrupts, of, said, serving, up_to

_requests = itertools.count()


def anyone(caller, pending):
    return True


class Chat(Page):
    """It sends its history and the last state that it got, under a new run id, as AG-UI's clients do."""

    state = None

    def request(self, *history):
        messages = []
        for id_, text in history:
            messages += [{"id": id_, "role": "user", "content": text}, {"id": f"{id_}.a", "role": "assistant"}]
        return {"messages": messages[:-1], "state": self.state, "runId": f"r{next(_requests)}"}

    async def say(self, *history):
        events = await self.send(**self.request(*history))
        self.state = of(events, "STATE_SNAPSHOT")[-1]["snapshot"]
        return events

    async def thread(self):
        snapshot = of(await self.send(), "MESSAGES_SNAPSHOT")[-1]
        return [each["content"] for each in snapshot["messages"] if each["role"] == "user"]


class Mailer:
    """A model that is slow to decide on its email."""

    scripted = True

    def __init__(self, **declared):
        self.sent = []
        self.go_on = asyncio.Event()

        @tool(**declared)
        def email(text: str) -> str:
            self.sent.append(text)
            return "sent"

        self.team = Swarm([Agent("desk", tools=[email])], model=self)

    async def complete(self, request):
        if "Never mind" in request.text or any(message.role == "tool" for message in request.messages):
            return estimated(request, "Done.")
        await self.go_on.wait()
        return estimated(request, call("email", text="Hello"))

    async def stop(self, served, url):
        """Send a message, and close the connection while the model thinks."""
        stream = Page(url).events("Email Bob")
        await up_to(stream, "STATE_SNAPSHOT")
        await stream.aclose()
        while served.runs.attendance._pages:
            await asyncio.sleep(0.01)

    async def until_it_rests(self):
        self.go_on.set()
        while await self.team.stored_runs(state="running"):
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("declared", [{"effect": "email"}, {}])
async def test_no_write_begins_after_stop_until_a_page_joins(declared):
    mailer = Mailer(**declared)
    async with serving(served := app(mailer.team)) as url:
        await mailer.stop(served, url)
        await mailer.until_it_rests()
        assert (mailer.sent, [run.state for run in await mailer.team.stored_runs()]) == ([], ["cancelled"])
        events = await Page(url).send()
        later = await Page(url).send()
    assert (mailer.sent, events[-1]["result"]) == (["Hello"], {"status": "completed", "answer": "Done."})
    contents = [each.get("content") for each in of(later, "MESSAGES_SNAPSHOT")[-1]["messages"]]
    assert [each for each in contents if each and "stopped" in each] == []


async def test_the_next_message_does_not_set_a_stopped_write_going():
    mailer = Mailer(effect="email")
    async with serving(served := app(mailer.team)) as url:
        await mailer.stop(served, url)
        stream = Page(url).events("Never mind", id="m2")
        await anext(stream)
        mailer.go_on.set()
        assert [event async for event in stream][-1]["result"]["answer"] == "Done."
        await Page(url).send()
    assert mailer.sent == []


async def test_a_stopped_run_that_is_cancelled_is_not_taken_up():
    mailer = Mailer(effect="email")
    async with serving(served := app(mailer.team)) as url:
        await mailer.stop(served, url)
        await mailer.until_it_rests()
        await Page(url).send(forwardedProps={"cancel": True})
        events = await Page(url).send()
    assert (mailer.sent, events[-1]["result"]["status"]) == ([], "cancelled")


async def test_a_page_that_reloads_at_another_replica_gets_its_write_made_once(tmp_path):
    mailer = Mailer(effect="email")
    first, second = (app(mailer.team.replace(store=tmp_path / "runs.db")) for _ in range(2))
    async with serving(first) as here, serving(second) as there:
        await mailer.stop(first, here)
        stream = Page(there).events()
        await up_to(stream, "STATE_SNAPSHOT")
        mailer.go_on.set()
        events = [event async for event in stream]
    assert (mailer.sent, events[-1]["result"]["status"]) == (["Hello"], "completed")


async def test_a_server_that_takes_up_a_stopped_run_after_a_shutdown_does_not_write_either(tmp_path):
    mailer = Mailer(effect="email")
    mailer.team = mailer.team.replace(store=tmp_path / "runs.db")
    async with serving(old := app(mailer.team, limits=Limits(shutdown_seconds=0))) as url:
        await mailer.stop(old, url)
    mailer.go_on.set()
    async with serving(app(mailer.team)) as url:
        while [run.state for run in await mailer.team.stored_runs()] in (["interrupted"], ["running"]):
            await asyncio.sleep(0.01)
        assert mailer.sent == []
        await Page(url).send()
    assert mailer.sent == ["Hello"]


async def test_retry_goes_on_from_the_failure_and_takes_its_words_back():
    pay, paid = recorder("pay", effect="pay")
    team = scripted([call("pay"), ModelError("down"), "Paid."], [Agent("a", tools=[pay])])
    async with serving(app(team)) as url:
        chat = Chat(url)
        failed = await chat.say(("u1", "Pay"))
        retried = await chat.say(("u1", "Pay"))
    assert (failed[-1]["type"], said(retried), len(paid)) == ("RUN_ERROR", "Paid.", 1)
    assert said(failed) not in str(of(retried, "MESSAGES_SNAPSHOT")[-1])


@pytest.mark.parametrize("declared", [{"effect": "email"}, {"effect": "email", "repeatable": True}, {}])
@pytest.mark.parametrize("words", ["Hello", "Good day"])
async def test_a_regeneration_makes_no_write_again_even_in_other_words(declared, words):
    mailer = Mailer(**declared)
    again = call("email", text=words)
    model = ScriptedModel([call("email", text="Hello"), "First.", again, "Second.", again, "Third."])
    async with serving(app(mailer.team.replace(model=model))) as url:
        chat = Chat(url)
        answers = [said(await chat.say(("u1", "Email Bob"))) for _ in range(3)]
        assert await chat.thread() == ["Email Bob"]
    assert ([each[:5] for each in answers], mailer.sent) == (["First", "Secon", "Third"], ["Hello"])
    assert ("sent" in model.requests[2].text, "First." in model.requests[2].text) == (True, False)


async def test_a_history_that_is_cut_after_a_result_regenerates_and_a_whole_one_only_joins():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        chat = Chat(url)
        await chat.say(("u1", "Find 1042"))
        whole = of(await chat.send(), "MESSAGES_SNAPSHOT")[0]["messages"][:1]
        result = of(await chat.send(), "TOOL_CALL_RESULT")[0]
        whole.append({"id": result["messageId"], "role": "tool", "content": "", "toolCallId": result["toolCallId"]})
        whole.append({"id": of(await chat.send(), "TEXT_MESSAGE_END")[0]["messageId"], "role": "assistant"})
        counts = []
        for messages in (whole, whole[:-1]):
            await chat.send(messages=messages, state=chat.state, runId="another")
            counts.append(len(await shop.team.stored_runs()))
    assert counts == [1, 2]


async def test_the_same_request_again_is_only_told_again():
    model = ScriptedModel(["First.", "Second."])
    async with serving(app(Swarm([Agent("a")], model=model))) as url:
        chat = Chat(url)
        await chat.say(("u1", "Hi"))
        request = chat.request(("u1", "Hi"))
        assert [said(await chat.send(**request)) for _ in range(2)] == ["Second.", "Second."]


@pytest.mark.parametrize("id_", ["u2", "new"])
async def test_an_edit_takes_back_words_and_notes_and_keeps_what_was_done(id_):
    book, booked = recorder("book", effect="book", returns="ticket 77")
    rome = [note(facts={"dream": "Colosseum"}), call("book", item="flight")]
    script = [
        "Hello.",
        rome,
        "Rome it is.",
        "Bye.",
        call("book", item="flight"),
        "Oslo it is.",
        call("book", item="flight"),
    ]
    model = ScriptedModel([*script, "Again."])
    async with serving(app(Swarm([Agent("a", tools=[book])], model=model))) as url:
        chat = Chat(url)
        history = [("u1", "Hi"), ("u2", "Fly me to Rome"), ("u3", "Thanks")]
        for count in (1, 2, 3):
            await chat.say(*history[:count])
        edited = await chat.say(history[0], (id_, "Fly me to Oslo"))
        assert (said(edited), len(booked), await chat.thread()) == ("Oslo it is.", 1, ["Hi", "Fly me to Oslo"])
        assert await chat.refused(**chat.request(*history, ("u4", "And?"))) == (409, "replaced")
        await chat.say(history[0], (id_, "Fly me to Oslo"), ("u5", "Book one more"))
    read = model.requests[4].text
    assert [word for word in ("Hello.", "ticket 77", "Rome", "Colosseum", "Thanks") if word in read] == [
        "Hello.",
        "ticket 77",
    ]
    assert len(booked) == 2


async def test_a_tab_that_is_behind_takes_nothing_back():
    async with serving(app(Shop().team)) as url:
        one, other = Chat(url), Chat(url)
        await one.say(("u1", "Say one"))
        other.state = one.state
        await one.say(("u1", "Say one"), ("u2", "Say two"))
        events = await other.say(("u1", "Say one"), ("u3", "Say three"))
        assert await one.thread() == ["Say one", "Say two", "Say three"]
    assert "Say two" in str(of(events, "MESSAGES_SNAPSHOT"))


async def test_nobody_can_approve_a_call_of_a_message_that_was_edited():
    shop = Shop()
    async with serving(app(shop.team, may_approve=anyone)) as url:
        chat = Chat(url)
        asked = await chat.say(("u1", "Refund 310"))
        await chat.say(("u2", "Say sorry"))
        assert await chat.refused(resume=answer(asked, {"approved": True})) == (409, "conflict")
    assert shop.refunds == []


async def test_an_edit_keeps_a_rule_that_was_stated_and_restores_one_that_was_lifted():
    def desk(ctx: Context):
        text = ctx.contract.messages[-1].text
        if text.startswith("No ") and not ctx.results:
            return note(constraints=[Constraint(text, forbids=["email"])])
        if text == "Lift it" and not ctx.results:
            return note(lift={"No email": text})
        return "Noted."

    team = Swarm([Agent("desk", run=desk, tools=[recorder("email", effect="email")[0]])])
    await team.run("No email", conversation="c")
    lifted = await team.run("Lift it", conversation="c")
    await team.run("No letters", conversation="c")
    edited = await team.run("Hello", conversation="c", instead_of=lifted.run_id)
    assert [rule.text for rule in lifted.contract.constraints] == []
    assert [rule.text for rule in edited.contract.constraints] == ["No letters", "No email"]
    with pytest.raises(SwarmError, match="no such turn"):
        await team.run("Hello", conversation="c", instead_of="another")


async def test_a_turn_in_which_a_remote_peer_wrote_is_not_regenerated():
    pay, paid = recorder("pay", effect="pay")
    async with serving(app(scripted([call("pay"), "Paid."], [Agent("a", tools=[pay])]))) as there:
        team = Swarm([Agent("front", run=lambda ctx: transfer("bank")), Agent("bank", remote=there)], "mesh")
        async with serving(app(team)) as url:
            chat = Chat(url)
            await chat.say(("u1", "Pay"))
            assert await chat.refused(**chat.request(("u1", "Pay"))) == (409, "cannot_replace")
    assert len(paid) == 1


async def test_an_approval_is_shown_as_stock_front_ends_need_it_and_answered_in_json_text():
    shop = Shop()
    async with serving(app(shop.team, may_approve=anyone)) as url:
        asked = await Page(url).send("Refund 310")
        await Page(url).send(resume=answer(asked, '{"approved":true}'))
    assert (said(asked), of(asked, "TOOL_CALL_ARGS")[0]["delta"]) == ("", '{"amount":310}')
    assert (set(interrupts(asked)[0]["responseSchema"]), shop.refunds) == ({"type", "properties", "required"}, [310])


async def test_queued_messages_half_an_emoji_and_a_windows_file_all_reach_the_model():
    source = {"type": "data", "mimeType": "application/vnd.ms-excel"}
    source["value"] = base64.b64encode("Jürgen;12 €".encode("cp1252")).decode()
    file = {"type": "document", "source": source, "metadata": {"filename": "kunden.csv"}}
    messages = [
        {"id": "u1", "role": "user", "content": "Do not email \ud83d \U0001f600 \\ud83d"},
        {"id": "u2", "role": "user", "content": [{"type": "text", "text": "Read this"}, file]},
    ]
    team = Swarm([Agent("a")], model=ScriptedModel(["Read."]))
    async with serving(app(team)) as url, Page(url).client() as client:
        sent = json.dumps(body(messages=messages))
        await client.post("/ag-ui", content=sent, headers={"content-type": "application/json"})
    [run] = await team.stored_runs()
    read = (await team.trace(run.run_id)).start.said
    assert read.text == "Do not email ? \U0001f600 \\ud83d\n\nRead this"
    assert [(each.name, each.data.decode()) for each in read.attachments] == [("kunden.csv", "Jürgen;12 €")]


async def test_a_page_sees_only_the_keys_of_the_state_that_are_named():
    def desk(ctx: Context):
        ctx.state.update(cart=["lamp"], risk="SECRET")
        return "Added."

    async with serving(app(Swarm([Agent("desk", run=desk)]), reveal_state=["cart", "unset"])) as url:
        events = await Page(url).send("A lamp")
    assert (of(events, "STATE_SNAPSHOT")[-1]["snapshot"]["state"], "SECRET" in str(events)) == (
        {"cart": ["lamp"]},
        False,
    )
