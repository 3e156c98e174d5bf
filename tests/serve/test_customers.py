"""What a server needs to face customers: deleting a thread, a health route, and being told what waits."""

import asyncio

import pytest

from swarm import Agent, StoreError, call
from swarm.serve import Caller, app
from tests.kit import recorder, scripted, until
from tests.operating_team import desk
from tests.serve.kit import Page, Shop, serving


def by_token(request):
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    return Caller(name, operator=name == "dana") if name else None


async def deleted(page, thread):
    async with page.client() as client:
        response = await client.delete(f"/ag-ui/threads/{thread}")
    return response.status_code, response.json()["error"]["code"] if response.content else None


async def test_a_customer_deletes_their_own_thread_and_nobody_elses():
    team = desk(None)
    async with serving(app(team, authenticate=by_token)) as url:
        ada, bo = Page(url, "idp|ada"), Page(url, "bo")
        await ada.send("Pay it", thread="a/b")
        await ada.send("Wire it", thread="doubt", id="m2")
        assert await deleted(bo, "a%2Fb") == (404, "not_found")
        assert await deleted(ada, "a%2Fb") == (204, None)
        assert await deleted(ada, "doubt") == (409, "unsettled")
        assert [each["threadId"] for each in (await ada.get("/ag-ui/threads")).json()] == ["doubt"]
    assert [run.caller for run in await team.find_runs()] == ["idp|ada"]


async def test_a_thread_at_work_is_not_deleted():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        sending = asyncio.create_task(Page(url).send("Slow job"))
        await shop.is_halfway.wait()
        assert await deleted(Page(url), "t") == (409, "busy")
        shop.go_on.set()
        assert (await sending)[-1]["result"]["status"] == "completed"


async def test_health_needs_no_credentials_or_host_name_and_follows_the_store(monkeypatch):
    def broken(name):
        raise StoreError("the secret address is down")

    team = desk(None)
    served = app(team, authenticate=by_token, hosts=["shop.example"])
    answers = []
    async with serving(served) as url, Page(url).client() as client:
        for change in (lambda: None, lambda: monkeypatch.setattr(team.storage.shared, "line", broken), served.close):
            if closing := change():
                await closing
            response = await client.get("/health", headers={"host": "pod-7"})
            answers.append((response.status_code, *response.json().values()))
    assert answers == [(200, "ok"), (503, "store_unavailable"), (503, "shutting_down")]


async def test_the_application_is_told_once_when_a_run_begins_to_need_a_person():
    told = []
    team = desk(None)
    async with serving(app(team, on_waiting=lambda result: told.append((result.status, len(result.pending))))) as url:
        for number, text in enumerate(("Ask me", "Say hello", "Pay it", "Wire it")):
            for _ in ("sent", "sent again"):
                await Page(url).send(text, thread=text, id=f"m{number}")
        await Page(url).send("Say more", thread="Wire it", id="later")
    assert sorted(told) == [("unknown", 0), ("waiting", 1)]


@pytest.mark.parametrize("fails", [True, False])
async def test_a_pager_that_fails_or_hangs_holds_up_no_decision(fails, caplog):
    told = []
    done = asyncio.Event()

    async def page_someone(result):
        told.append(result.run_id)
        if fails:
            raise OSError("no pager")
        await done.wait()

    pay, paid = recorder("pay", effect="pay", approval=True)
    team = scripted([[call("pay", item="one"), call("pay", item="two")], "Paid."], [Agent("a", tools=[pay])])
    async with serving(app(team, on_waiting=page_someone)) as url:
        await Page(url).send("Pay")
        await until(lambda: told)
        for id_ in ("a1", "a2"):
            await Page(url).post("/console/decide", {"run": told[0], "id": id_, "answer": True})
        await until(lambda: len(paid) == 2)
        done.set()
    assert (len(told), "on_waiting raised" in caplog.text) == (1, fails)
