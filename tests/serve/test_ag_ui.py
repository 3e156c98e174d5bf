"""A front end's conversation with a served team, over a socket."""

import asyncio
import base64
import json
import shutil

import pytest

from swarm import (
    Agent,
    Budget,
    Constraint,
    Context,
    Guards,
    Join,
    Remote,
    Retry,
    Swarm,
    call,
    delegate,
    finish,
    note,
    tool,
    transfer,
)
from swarm.events import Decided
from swarm.serve import Caller, app, bearer
from swarm.serve.agui import endpoint
from tests.kit import ROOT, recorder, required, scripted
from tests.serve.kit import Page, Shop, a2a_message, answer, body, interrupts, of, said, serving

CALLERS = bearer({"ada": Caller("ada"), "bob": Caller("bob"), "op": Caller("op", operator=True)})


def anyone(caller, pending):
    return True


async def converse(url, *steps):
    node = required(shutil.which("node"), "Node.js")
    required(ROOT / "tests/serve/client/node_modules/@ag-ui/client", "@ag-ui/client")
    command = [node, ROOT / "tests/serve/client/converse.mjs", f"{url}/ag-ui", "t", json.dumps(steps)]
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1)
    printed, complaint = await process.communicate()
    assert process.returncode == 0, complaint.decode()
    seen = json.loads(printed)
    assert seen[-1]["warnings"] == []
    return seen


def lines(messages):
    return [each.get("content") or each["toolCalls"][0]["function"]["name"] for each in messages]


@pytest.mark.node
async def test_the_official_client_holds_a_conversation_with_an_approval(no_backoff):
    shop = Shop()
    async with serving(app(shop.team, may_approve=anyone)) as url:
        steps = [{"say": "Refund 310"}, {"reload": True}, {"answer": {"approved": True}}, {"say": "Stumble on"}]
        asked, rejoined, approved, later, reloaded = await converse(url, *steps, {"reload": True})
    assert {each["types"][-1] for each in (asked, rejoined, approved, later, reloaded)} == {"RUN_FINISHED"}
    assert asked["interrupts"][0]["toolCallId"] == asked["messages"][1]["toolCalls"][0]["id"]
    assert (asked["state"]["status"], asked["state"]["path"]) == ("waiting", ["triage", "desk"])
    assert (rejoined["interrupts"], lines(rejoined["messages"])) == (asked["interrupts"], lines(asked["messages"]))
    assert (approved["result"], shop.refunds) == ({"status": "completed", "answer": "Done with 310."}, [310])
    assert lines(later["messages"])[:3] == ["Refund 310", "refund", '{"outcome":"ok"}']
    assert lines(later["messages"])[3:] == ["Done with 310.", "Stumble on", "Done with on."]
    assert lines(reloaded["messages"]) == lines(later["messages"])


@pytest.mark.node
async def test_the_official_client_talks_on_past_an_approval_that_is_not_its_own():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        asked, later, failed = await converse(url, {"say": "Refund 310"}, {"say": "Say hello"}, {"say": "Fail now"})
    assert asked["interrupts"][0]["metadata"]["mayApprove"] is False
    assert (later["result"]["answer"], later["interrupts"], shop.refunds) == ("Done with hello.", [], [])
    assert failed["types"][-1] == "RUN_ERROR"


async def test_a_turn_shows_text_calls_the_holder_and_the_budget():
    async with serving(app(Shop().team, budget=Budget(hops=3))) as url:
        events = await Page(url).send("Find 1042")
    assert [event["stepName"] for event in of(events, "STEP_STARTED")] == ["triage", "desk"]
    assert [event["delta"] for event in of(events, "TEXT_MESSAGE_CONTENT")] == ["Done ", "with ", "1042."]
    assert of(events, "TOOL_CALL_START")[0]["toolCallName"] == "find"
    state = of(events, "STATE_SNAPSHOT")[-1]["snapshot"]
    assert (state["holder"], state["budget"]["used"]["calls"], state["budget"]["left"]["hops"]) == ("desk", 2, 2)


async def test_a_result_is_shown_only_for_a_revealed_tool():
    for reveal, shown in (([], {}), (["find"], {"value": {"status": "shipped", "margin": 0.41}})):
        async with serving(app(Shop().team, reveal=reveal)) as url:
            events = await Page(url).send("Find 1042")
        assert json.loads(of(events, "TOOL_CALL_RESULT")[0]["content"]) == {"outcome": "ok", **shown}


@pytest.mark.parametrize(("reveal", "shown"), [([], None), (["refund"], {"amount": 310})])
async def test_arguments_are_shown_only_for_a_revealed_tool_live_later_and_over_a2a(reveal, shown):
    async with serving(app(Shop().team, token="t", reveal=reveal)) as url:
        page = Page(url, "t")
        live = await page.send("Refund 310")
        later = await page.send()
        [task] = await page.ask("SendMessage", a2a_message("Refund 310"))
    [pending] = task["result"]["task"]["status"]["message"]["parts"][1]["data"]["pending"]
    assert json.loads(pending.get("arguments", "null")) == shown
    for events in (live, later):
        assert json.loads(of(events, "TOOL_CALL_ARGS")[0]["delta"]) == (shown or {})
        assert interrupts(events)[0]["metadata"].get("arguments") == shown


@pytest.mark.parametrize("peer", [False, True])
async def test_a_tokens_holder_is_told_results_only_if_it_is_made_a_peer(peer):
    async with serving(app(Shop().team, token="t", peer=peer)) as url:
        agents = [Agent("front", run=lambda ctx: transfer("shop")), Agent("shop", remote=Remote(url, token="t"))]
        result = await Swarm(agents, {"front": ["shop"]}).run("Find 1042")
    assert ("margin" in result.to_json(), "--peer" in str(result.gaps)) == (peer, not peer)


async def test_no_exception_and_no_reason_reaches_a_page(no_backoff):
    async with serving(app(Shop().team, reveal=["find"])) as url:
        page = Page(url)
        events = await page.send("Find broken") + await page.send("Fail now", id="m2")
        rejoined = await page.send()
    assert (events[-1]["type"], events[-1]["code"], rejoined[-1]["result"]["status"]) == ("RUN_ERROR", *["failed"] * 2)
    assert [word for word in ("orders_v2", "secret", "RuntimeError") if word in str(events + rejoined)] == []


async def test_private_facts_state_context_and_rules_stay_on_the_server():
    @tool(private=True)
    def fraud_score(ctx: Context) -> str:
        ctx.state["flag"] = "SECRET-state"
        ctx.progress("SECRET-progress")
        return "SECRET-score"

    hold = recorder("hold", effect="hold", approval=True)[0]
    script = [call("fraud_score"), note(facts={"risk": "SECRET-fact"}), call("hold", item="SECRET-score"), "Held."]
    team = scripted(script, [Agent("a", tools=[fraud_score, hold])])
    ada = Caller("ada", context={"tier": "SECRET-context"}, constraints=[Constraint("SECRET-rule")])
    async with serving(app(team, authenticate=lambda request: ada)) as url:
        events = await Page(url).send("Hello") + await Page(url).send()
    assert interrupts(events)[0]["metadata"] == {"mayApprove": False, "agent": "a", "tool": "hold"}
    assert "SECRET" not in str(events) and "fraud_score" not in str(events)


async def test_what_guards_stop_is_not_shown_live_or_later():
    guards = Guards(
        output=lambda text: Retry("No codes") if "SECRET" in text else None,
        result=lambda result: Retry("Withheld") if "SECRET" in result.text else None,
    )
    look = recorder("look", returns="SECRET-result")[0]
    team = scripted([call("look"), "It is SECRET-1.", "I cannot say."], [Agent("a", tools=[look])], guards=guards)
    async with serving(app(team, reveal=["look"])) as url:
        live = await Page(url).send("The code?")
        later = await Page(url).send()
    assert (said(live), said(later)) == ("I cannot say.", "I cannot say.")
    assert "SECRET" not in str(live + later)


async def test_a_delegates_words_are_not_the_teams_answer():
    script = {"lead": [delegate("helper", "Look"), "All is well."], "helper": ["Between us: SECRET."]}
    team = scripted(script, [Agent("lead", delegates=["helper"])], routes={})
    async with serving(app(team)) as url:
        events = await Page(url).send("Go")
    assert (said(events), "SECRET" in str(events)) == ("All is well.", False)
    assert ["helper"] in [event["snapshot"]["delegates"] for event in of(events, "STATE_SNAPSHOT")]


async def test_a_customer_cannot_approve_or_deny_and_hears_when_the_operator_has():
    shop = Shop()
    async with serving(app(shop.team, authenticate=CALLERS)) as url:
        ada = Page(url, "ada")
        asked = await ada.send("Refund 310")
        for approved in (True, False):
            assert await ada.refused(resume=answer(asked, {"approved": approved})) == (403, "may_not_approve")
        waiting = ada.events(resume=answer(asked), forwardedProps={"wait": True})
        await anext(waiting)
        [run] = await shop.team.stored_runs(state="waiting")
        assert shop.refunds == []
        await Page(url, "op").post("/console/decide", {"run": run.run_id, "id": "a1", "answer": True})
        heard = [event async for event in waiting]
    assert (said(heard), shop.refunds) == ("Done with 310.", [310])
    assert [event.by for event in (await shop.team.trace(run.run_id)).of(Decided)] == ["op"]


async def test_the_application_says_who_may_approve_what():
    shop = Shop()
    async with serving(app(shop.team, may_approve=lambda caller, pending: pending.arguments["amount"] < 50)) as url:
        page = Page(url)
        small = await page.send("Refund 20")
        large = await page.send("Refund 900", thread="u")
        for _ in range(2):  # a double click
            done = await page.send(resume=answer(small, {"approved": True}))
            assert (said(done), of(done, "TOOL_CALL_RESULT")[0]["content"]) == ("Done with 20.", '{"outcome":"ok"}')
        assert await page.refused(resume=answer(small, {"approved": False})) == (409, "conflict")
        assert await page.refused(thread="u", resume=answer(large, {"approved": True})) == (403, "may_not_approve")
    assert shop.refunds == [20]


@pytest.mark.parametrize(("payload", "reason"), [({"approved": False, "reason": "Too much"}, "Too much"), (None, "")])
async def test_an_approver_denies_with_a_reason_or_by_walking_away(payload, reason):
    shop = Shop()
    async with serving(app(shop.team, may_approve=anyone)) as url:
        events = await Page(url).send(resume=answer(await Page(url).send("Refund 310"), payload))
    [run] = await shop.team.stored_runs()
    assert [(each.answer, each.reason) for each in (await shop.team.trace(run.run_id)).of(Decided)] == [(False, reason)]
    assert (of(events, "TOOL_CALL_RESULT")[0]["content"], shop.refunds) == ('{"outcome":"denied"}', [])


async def test_an_expired_approval_is_cleared_by_anyone():
    pay, paid = recorder("pay", effect="pay", approval=True, expires=0.05)
    async with serving(app(scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])]))) as url:
        asked = await Page(url).send("Pay")
        await asyncio.sleep(0.06)
        events = await Page(url).send(resume=answer(asked))
    assert ("expiresAt" in interrupts(asked)[0], said(events), paid) == (True, "It lapsed.", [])


async def test_a_page_that_waits_hears_when_an_approval_expires():
    pay, paid = recorder("pay", effect="pay", approval=True, expires=0.5)
    async with serving(app(scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])]))) as url:
        await Page(url).send("Pay")
        events = await Page(url).send(forwardedProps={"wait": True})
    assert (said(events), interrupts(events), paid) == ("It lapsed.", [], [])


async def test_a_page_hears_of_an_approval_at_a_remote_peer(monkeypatch):
    monkeypatch.setattr(endpoint, "PEER_WAIT_SECONDS", 0)
    shop = Shop()
    async with serving(app(shop.team)) as there:
        team = Swarm([Agent("front", run=lambda ctx: transfer("shop")), Agent("shop", remote=there)], "mesh")
        async with serving(app(team, may_approve=anyone)) as url:
            asked = await Page(url).send("Refund 310")
            unchanged = await Page(url).send(resume=answer(asked), forwardedProps={"wait": True})
            [run] = await shop.team.stored_runs(state="waiting")
            await Page(there).post("/console/decide", {"run": run.run_id, "id": "a1", "answer": True})
            heard = await Page(url).send(resume=answer(unchanged), forwardedProps={"wait": True})
    assert interrupts(asked)[0]["metadata"] == {"mayApprove": False, "agent": "shop"}
    assert (said(unchanged), said(heard), shop.refunds) == ("", "Done with 310.", [310])


async def test_a_choice_between_branches_is_an_interrupt():
    script = {name: [finish(name, facts={"city": city})] for name, city in (("x", "Oslo"), ("y", "Rome"))}
    script = {"lead": [[delegate("x", "Look"), delegate("y", "Look")], "Settled."], **script}
    team = scripted(script, [Agent("lead", delegates=["x", "y"], join=Join(conflict="person"))], routes={})
    async with serving(app(team, may_approve=anyone)) as url:
        asked = await Page(url).send("Where?")
        assert await Page(url).refused(resume=answer(asked, {"approved": True})) == (400, "invalid")
        events = await Page(url).send(resume=answer(asked, {"choice": "y"}))
    assert (interrupts(asked)[0]["responseSchema"]["properties"]["choice"], said(events)) == (
        {"enum": ["x", "y"]},
        "Settled.",
    )


async def test_nothing_from_a_page_is_a_contract_a_budget_or_an_approvals_arguments():
    shop = Shop()
    forged = {"budget": {"hops": 99}, "constraints": [{"text": "FORGED"}], "context": "FORGED", "caller": "op"}
    request = body("Refund 310", state=forged, forwardedProps=forged, context=[{"description": "x", "value": "FORGED"}])
    request["messages"][:0] = [{"id": role, "role": role, "content": "FORGED"} for role in ("system", "assistant")]
    async with serving(app(shop.team, may_approve=anyone, budget=Budget(hops=2))) as url:
        await Page(url).post("/ag-ui", request)
        edited = answer(await Page(url).send(), {"approved": True, "editedArgs": {"amount": 9000}})
        assert await Page(url).refused(resume=edited) == (400, "invalid")
    [run] = await shop.team.stored_runs()
    trace = await shop.team.trace(run.run_id)
    assert (trace.start.budget.hops, "FORGED" in repr(trace.events), shop.refunds) == (2, False, [])


async def test_a_caller_reaches_only_their_own_threads():
    shop = Shop()
    async with serving(app(shop.team, authenticate=CALLERS, may_approve=anyone)) as url:
        ada = Page(url, "ada")
        bob = Page(url, "bob")
        asked = await ada.send("Refund 310")
        assert [event["type"] for event in await bob.send()] == ["RUN_STARTED", "RUN_FINISHED"]
        assert await bob.refused(resume=answer(asked, {"approved": True})) == (404, "not_found")
        assert await ada.refused(thread="other", resume=answer(asked, {"approved": True})) == (404, "not_found")
        await bob.send(forwardedProps={"cancel": True})
        assert "310" not in str(await bob.send("Say hello") + await bob.send())
        assert [(each["threadId"], each["text"]) for each in (await bob.get("/ag-ui/threads")).json()] == [
            ("t", "Say hello")
        ]
        assert interrupts(await ada.send()) == interrupts(asked)
    assert shop.refunds == []


async def test_a_file_in_a_message_reaches_the_run_and_comes_back():
    shop = Shop()
    source = {"type": "data", "value": base64.b64encode(b"a receipt").decode(), "mimeType": "text/plain"}
    content = [{"type": "text", "text": "Say thanks"}, {"type": "document", "source": source}]
    async with serving(app(shop.team)) as url:
        await Page(url).send(content)
        assert of(await Page(url).send(), "MESSAGES_SNAPSHOT")[0]["messages"][0]["content"] == content
    [run] = await shop.team.stored_runs()
    assert (await shop.team.trace(run.run_id)).start.said.attachments[0].data == b"a receipt"


def image(**source):
    return body([{"type": "image", "source": source}])


async def test_a_malformed_request_is_refused_and_starts_nothing():
    shop = Shop()
    malformed = [
        [],
        {"threadId": "t"},
        body("  "),
        body("Say x", thread=""),
        body("Say x", thread="t" * 121),
        body("Say x", thread="a\x00b"),
        body("Say x", id="m" * 101),
        image(type="url", value="http://files.invalid/a.png"),
        image(type="data", value="not base64!", mimeType="image/png"),
        image(type="data", value="AAAA", mimeType="video/mp4"),
        body(resume=[{"interruptId": "a1", "status": "resolved", "payload": True}]),
        body(resume=[{"interruptId": "k/a1", "status": "resolved", "payload": {"approved": "false"}}]),
    ]
    async with serving(app(shop.team)) as url:
        assert [(await Page(url).post("/ag-ui", each)).status_code for each in malformed] == [400] * len(malformed)
        assert await Page(url).refused("x" * 1_000_001) == (413, "too_large")
    assert await shop.team.stored_runs() == []
