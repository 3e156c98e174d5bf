"""Runs outlive their connections and their servers."""

import asyncio
import json
from contextlib import AsyncExitStack

from fastapi import FastAPI

from swarm import Allowance
from swarm.core import limits
from swarm.core.run.commands import ResumeRun
from swarm.serve import Caller, Limits, app, bearer, driver, sse
from swarm.stores import rulings
from tests.kit import scripted, until
from tests.serve.kit import Page, Shop, answer, body, of, said, serving, up_to


async def test_a_run_outlives_its_connection_and_each_tab_that_joins_gets_all_of_it():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        page = Page(url)
        await page.send("Say hello", id="m0")
        first = page.events("Slow job")
        await up_to(first, "TEXT_MESSAGE_CONTENT")
        await first.aclose()
        tabs = [page.events(), page.events("Slow job")]
        early = [await up_to(tab, "TEXT_MESSAGE_CONTENT") for tab in tabs]
        shop.go_on.set()
        for tab, events in zip(tabs, early, strict=True):
            events += [event async for event in tab]
            history = [each["content"] for each in of(events, "MESSAGES_SNAPSHOT")[0]["messages"]]
            assert (history, said(events)) == (["Say hello", "Done with hello.", "Slow job"], "Done with job.")
    assert [run.state for run in await shop.team.stored_runs()] == ["completed", "completed"]


async def test_a_second_message_waits_its_turn():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        first = asyncio.create_task(Page(url).send("Slow job"))
        await shop.is_halfway.wait()
        second = Page(url).events("Say more", id="m2")
        await anext(second)
        shop.go_on.set()
        events = [event async for event in second]
        assert (said(await first), said(events)) == ("Done with job.", "Done with more.")
    assert len(of(events, "MESSAGES_SNAPSHOT")[0]["messages"]) == 3


async def test_a_page_cancels_its_thread():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        first = asyncio.create_task(Page(url).send("Slow job"))
        await shop.is_halfway.wait()
        queued = Page(url).events("Say more", id="m2")
        await anext(queued)
        await Page(url).send(forwardedProps={"cancel": True})
        assert (await first)[-1]["outcome"] == {"type": "cancelled"}
        assert [event async for event in queued][-1]["outcome"] == {"type": "cancelled"}


async def test_200_streams_at_once_lose_no_event(tmp_path):
    shop = Shop(store=tmp_path / "runs.db")
    async with serving(app(shop.team)) as url:
        page = Page(url)
        streams = [page.events(f"Slow n{number}", thread=f"t{number}") for number in range(200)]
        seen = await asyncio.gather(*(up_to(stream, "TEXT_MESSAGE_CONTENT") for stream in streams))
        shop.go_on.set()  # not before all 200 are in the middle of their answers
        for events, stream in zip(seen, streams, strict=True):
            events += [event async for event in stream]
        alone = await page.send("Slow alone", thread="alone")
    assert [said(events) for events in seen] == [f"Done with n{number}." for number in range(200)]
    assert {tuple(event["type"] for event in events) for events in seen} == {tuple(event["type"] for event in alone)}


async def test_runs_at_once_are_limited_for_each_caller_and_in_all():
    shop = Shop()
    callers = bearer({name: Caller(name) for name in ("ada", "bob", "eve")})
    async with serving(app(shop.team, authenticate=callers, limits=Limits(runs=2, runs_per_caller=1))) as url:
        ada, bob, eve = (Page(url, name) for name in ("ada", "bob", "eve"))
        streams = [ada.events("Slow a"), bob.events("Slow b"), ada.events("Slow a")]
        await anext(streams[0])
        assert await ada.refused("Say more", thread="u") == (429, "too_many_runs")
        await anext(streams[1])
        assert await eve.refused("Say hello") == (429, "too_many_runs")
        await anext(streams[2])  # joining takes no place
        shop.go_on.set()
        for stream in streams:
            await up_to(stream, "RUN_FINISHED")
        assert said(await eve.send("Say hello")) == "Done with hello."


async def test_a_full_queue_refuses_the_next_message(monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_TURNS", 2)
    shop = Shop()
    async with serving(app(shop.team)) as url, Page(url).client() as client, AsyncExitStack() as held:
        statuses = []
        for number in range(4):
            asked = client.stream("POST", "/ag-ui", json=body("Slow job", id=f"m{number}"))
            response = await held.enter_async_context(asked)
            statuses.append(response.status_code)
        assert (statuses[:2], b"too_many_turns" in await response.aread()) == ([200, 200], True)
        shop.go_on.set()


async def test_two_tabs_that_approve_at_once_pay_once_and_both_hear_of_it():
    shop = Shop()
    async with serving(app(shop.team, may_approve=lambda *_: True)) as url:
        resume = answer(await Page(url).send("Refund 310"), {"approved": True})
        tabs = await asyncio.gather(*(Page(url).send(resume=resume) for _ in range(4)))
    assert ([said(events) for events in tabs], shop.refunds) == (["Done with 310."] * 4, [310])
    assert {"name": "progress", "type": "CUSTOM", "value": {"agent": "desk", "text": "Calling the bank"}} in [
        event for events in tabs for event in events
    ]


async def test_a_page_catches_up_on_an_approval_that_came_after_a_later_turn():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        page = Page(url)
        await page.send("Refund 310")
        history = body("Refund 310")["messages"] + body("Say hello", id="m2")["messages"]
        assert of(await page.send(messages=history), "MESSAGES_SNAPSHOT") == []
        [run] = await shop.team.stored_runs(state="waiting")
        await shop.team.resume(run.run_id, {"a1": True})
        events = await page.send(messages=history + body("Say more", id="m3")["messages"])
    assert '{"outcome":"ok"}' in [each.get("content") for each in of(events, "MESSAGES_SNAPSHOT")[0]["messages"]]


async def test_a_decision_recorded_without_the_team_takes_effect_when_a_page_joins(tmp_path):
    shop = Shop(store=tmp_path / "runs.db")
    async with serving(app(shop.team)) as url:
        await Page(url).send("Refund 310")
        [run] = await shop.team.stored_runs()
        rulings.rule(shop.team.storage.store, run.run_id, ResumeRun(decisions={"a1": True}))
        assert ((await Page(url).send())[-1]["result"]["status"], shop.refunds) == ("completed", [310])


async def test_a_run_that_this_team_cannot_resume_is_set_aside(tmp_path, caplog, monkeypatch):
    old = Shop(store=tmp_path / "runs.db")
    async with serving(app(old.team, limits=Limits(shutdown_seconds=0))) as url:
        stream = Page(url).events("Slow job")
        await up_to(stream, "TEXT_MESSAGE_CONTENT")
        await stream.aclose()
    monkeypatch.setattr(driver, "SWEEP_SECONDS", 0.01)
    async with serving(app(scripted(["Hello."], name="shop", store=tmp_path / "runs.db"))) as url:
        await until(lambda: "cannot go on" in caplog.text)
        assert said(await Page(url).send("Hi", thread="u")) == "Hello."
        assert sum("A request failed" in record.message for record in caplog.records) == 1
        assert (await Page(url).send())[-1]["code"] == "internal"


async def test_a_caller_spends_only_their_own_allowance():
    def authenticate(request):
        name = request.headers["authorization"].split()[1]
        return Caller(name, allowances=[Allowance(f"user {name}", calls=1, per="month")])

    async with serving(app(Shop().team.replace(store=":memory:"), authenticate=authenticate)) as url:
        turns = [("ada", "t"), ("ada", "u"), ("bob", "t")]
        results = [(await Page(url, name).send("Say x", thread=thread))[-1]["result"] for name, thread in turns]
    assert [result.get("stoppedBy") for result in results] == [None, "calls", None]


async def test_old_conversations_leave_memory_but_not_a_store_nor_while_they_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "SWEEP_SECONDS", 0.01)
    teams = [Shop(store=tmp_path / "runs.db").team, Shop().team]
    async with AsyncExitStack() as stack:
        for team in teams:
            await team.run("Say hello", conversation="idle")
            await team.run("Refund 5", conversation="waits")
            await stack.enter_async_context(serving(app(team, limits=Limits(memory_seconds=0))))
        await until(lambda: len(teams[1].storage.shared.runs()) < 2)
    kept = [{each.id for each in await team.conversations()} for team in teams]
    assert kept == [{"idle", "waits"}, {"waits"}]


async def test_a_fault_of_the_server_is_logged_and_not_told(caplog):
    def deps(context):
        raise KeyError("the vault's address")

    async with serving(app(Shop(deps=deps).team)) as url:
        response = await Page(url).post("/ag-ui", body("Say hello"))
    assert (response.status_code, "vault" in response.text, "vault" in caplog.text) == (500, False, True)


async def test_a_silent_stream_is_kept_alive(monkeypatch):
    monkeypatch.setattr(sse, "HEARTBEAT_SECONDS", 0.01)
    shop = Shop()
    async with serving(app(shop.team)) as url, Page(url).client() as client:
        async with client.stream("POST", "/ag-ui", json=body("Slow job")) as response:
            events = []
            async for line in response.aiter_lines():
                if line.startswith(":") and shop.is_halfway.is_set():
                    shop.go_on.set()
                elif line.startswith("data: "):
                    events.append(json.loads(line[6:]))
        assert said(events) == "Done with job."


async def test_a_shutdown_lets_short_runs_end_and_takes_no_new_one():
    shop = Shop()
    served = app(shop.team)
    async with serving(served) as url:
        first = asyncio.create_task(Page(url).send("Slow job"))
        await shop.is_halfway.wait()
        closing = asyncio.create_task(served.close())
        assert await Page(url).refused("Say hello", thread="u") == (503, "shutting_down")
        shop.go_on.set()
        await closing
        assert (await first)[-1]["result"]["status"] == "completed"


async def test_a_mounted_app_resumes_what_a_shutdown_interrupted_without_any_lifespan(tmp_path):
    old = Shop(store=tmp_path / "runs.db")
    served = app(old.team, limits=Limits(shutdown_seconds=0))
    async with serving(served) as url:
        first = asyncio.create_task(Page(url).send("Slow job"))
        await old.is_halfway.wait()
        await served.close()
        assert (await first)[-1]["code"] == "shutting_down"
    assert [run.state for run in await old.team.stored_runs()] == ["interrupted"]

    new = Shop(store=tmp_path / "runs.db")
    outer = FastAPI()
    outer.mount("/teams/shop", mounted := app(new.team))
    async with serving(outer) as url:
        page = Page(f"{url}/teams/shop")
        await page.get("/ag-ui/threads")
        await new.is_halfway.wait()
        new.go_on.set()
        assert said(await page.send()) == "Done with job."
        await mounted.close()


async def test_any_replica_joins_decides_and_takes_over(postgres):
    one = Shop(store=postgres)
    other = Shop(store=postgres)
    first = app(one.team, may_approve=lambda *_: True, limits=Limits(shutdown_seconds=0))
    async with serving(first) as here, serving(app(other.team, may_approve=lambda *_: True)) as there:
        asked = await Page(here).send("Refund 310")
        await Page(there).send(resume=answer(asked, {"approved": True}))
        assert (said(await Page(here).send(resume=answer(asked, True))), one.refunds, other.refunds) == (
            "Done with 310.",
            [],
            [310],
        )

        began = asyncio.create_task(Page(here).send("Slow job", id="m2"))
        await one.is_halfway.wait()
        tabs = [Page(there).events(), Page(there).events("Slow job", id="m2")]
        for tab in tabs:
            await up_to(tab, "STATE_SNAPSHOT")
        other.go_on.set()
        await first.close()
        await began
        assert [said([event async for event in tab]) for tab in tabs] == ["Done with job."] * 2
