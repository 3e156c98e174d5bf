"""Finding runs, adding up their costs and erasing a caller, on each kind of store."""

import asyncio
import shutil
import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from swarm import Agent, Allowance, Attachment, Price, RunBusy, SwarmError, call, delegate, transfer
from swarm.core.run.commands import ResumeRun
from swarm.events import ModelFinished
from swarm.records.callers import caller_prefix
from swarm.stores import rulings
from swarm.stores.sql.events import EventRows
from swarm.stores.sql.store import Access
from tests.formats.record import HERE
from tests.kit import recorder, scripted, until
from tests.operating_team import FEW_HOPS, PRICE, desk, own_store


@pytest.fixture(params=["sqlite", "postgres", "own"])
def any_store(request, tmp_path):
    if request.param == "own":
        return own_store(tmp_path / "runs.db")
    return request.getfixturevalue("postgres") if request.param == "postgres" else tmp_path / "runs.db"


async def ids(team, **filters):
    return [run.run_id for run in await team.find_runs(**filters)]


def spends(costs):
    return {row.name: row.spend for row in costs.rows}


async def test_costs_add_up_to_what_the_runs_used_however_they_are_grouped(any_store):
    team = desk(any_store)
    good = await team.run("Say hello", caller="ada", run_id="good")
    loop = await team.run("Loop on", caller="bo", budget=FEW_HOPS, run_id="loop")
    other = await team.run("Say hi")
    await desk(any_store, name="elsewhere").run("Say hello", caller="ada")
    used = good.usage + loop.usage + other.usage
    charged = [event.charged.spend for event in loop.trace.of(ModelFinished)]
    for by in ("agent", "caller", "team", "model", "day", "status"):
        costs = await team.costs(by)
        total = costs.total
        assert (total.runs, total.calls, total.tokens, total.spend) == (3, used.calls, used.tokens, used.spend)
        assert (sum(spends(costs).values()), costs.scripted) == (used.spend, True)
        assert (total.on_cycles, total.unfinished) == (sum(charged[2:]), loop.usage.spend)
    for by in ("agent", "model"):  # a period alone is added up in another way
        assert await team.costs(by, since="2020-01") == await team.costs(by, words="i")
    by_caller = await team.costs("caller")
    assert spends(by_caller) == {"bo": loop.usage.spend, "ada": good.usage.spend, "": other.usage.spend}
    first = await team.costs("caller", limit=1)
    assert (list(spends(first)), first.left_out, first.total) == (["bo"], 2, by_caller.total)
    assert spends(await team.costs("caller", agent="triage"))["bo"] == sum(charged[::2])
    assert await ids(team, cycles=True) == await ids(team, unfinished=True) == ["loop"]
    assert (await ids(team, order="cost", model="small"))[0] == "loop"
    assert (await team.costs(caller="nobody")).total.spend == 0


async def test_costs_and_listings_read_no_event(store, monkeypatch):
    team = desk(store)
    result = await team.run("Say hello")
    monkeypatch.delattr(EventRows, "read")
    assert (await team.costs()).total.spend == (await team.find_runs())[0].spend == result.usage.spend


async def test_a_run_does_not_wait_for_an_operators_question(store, monkeypatch):
    team = desk(store)
    asked, answered = threading.Event(), threading.Event()

    def slow(*_):
        asked.set()
        return answered.wait(60)

    monkeypatch.setattr("swarm.stores.sql.finding.costs", slow)
    asking = asyncio.create_task(team.costs())
    await until(asked.is_set)
    assert ((await team.run("Say hello")).status, asking.done()) == ("completed", False)
    answered.set()
    await asking


async def test_nested_teams_delegates_paid_tools_and_unpriced_models_each_have_their_row(store):
    inner = scripted({"a": ["Found."]}, name="library")
    tools = [inner.as_tool(), recorder("search", cost="0.25")[0]]
    script = {"a": [call("library", request="Look"), call("search"), delegate("b", "check"), "Done."], "b": ["Fine."]}
    team = scripted(script, [Agent("a", tools=tools, delegates=["b"])], price=PRICE, store=store)
    result = await team.run("Go")
    costs = await team.costs("agent")
    assert set(spends(costs)) == {"a", "b", "a (library)"}
    assert sum(spends(costs).values()) == costs.total.spend == result.usage.spend
    assert {row.runs for by in ("agent", "model") for row in (await team.costs(by)).rows} == {1}
    assert spends(await team.costs("model"))["(tools)"] == Decimal("0.25")


async def test_calls_with_no_price_are_counted_and_free_ones_are_not(store):
    await desk(store, name="free", price=Price(0, 0)).run("Say hello")
    await desk(store, price=None).run("Say hello")
    assert [(await desk(store, name=name).costs()).total.unpriced for name in ("free", "desk")] == [0, 2]


async def test_a_run_at_work_counts_and_keeps_its_caller_from_being_erased(store):
    go_on = asyncio.Event()
    began = []

    async def slow() -> str:
        began.append(True)
        await go_on.wait()
        return "ok"

    script = {"a": ["Hello.", transfer("b")], "b": [call("slow"), "Done."]}
    team = scripted(script, [Agent("a"), Agent("b", tools=[slow])], price=PRICE, store=store)
    first = await team.run("Hi", caller="ada", conversation="a")
    running = asyncio.create_task(team.run("Go", caller="ada", conversation="b"))
    await until(lambda: began)
    costs = await team.costs()
    assert spends(costs) == {"a": first.usage.spend, "(at work)": costs.total.spend - first.usage.spend}
    assert len(await ids(team, words="go", status="running")) == 1
    with pytest.raises(RunBusy, match="nothing was erased"):
        await team.erase("ada")
    assert len(await team.conversations(caller="ada")) == 2
    go_on.set()
    await running
    assert set(spends(await team.costs())) == {"a", "b"}


async def test_runs_are_found_by_caller_conversation_outcome_and_words_a_page_at_a_time(any_store):
    team = desk(any_store)
    await team.run("Ask about 100% of_it", caller="idp|42", conversation="c", run_id="asked")
    assert await ids(team, status="waiting") == ["asked"]
    await team.run("Say ÉCOLE normale", conversation="c", run_id="reply")
    await team.run("Loop on", run_id="loop", budget=FEW_HOPS)
    assert await ids(team, caller="idp|42") == await ids(team, conversation="c") == ["reply", "asked"]
    assert (await ids(team, status="waiting"), await ids(team, status="answered")) == ([], ["asked"])
    for words, wanted in {
        "normale école": ["reply"], '"normale école"': [], "STRASSE": ["reply"], "%": ["asked"], "f_i": ["asked"],
        "o_t": [], "loop": ["loop"], "IDP|": ["reply", "asked"], "limit hops": ["loop"], "'; --": [],
    }.items():  # fmt: skip
        assert await ids(team, words=words) == wanted, words
    assert await ids(team, limit=2) + await ids(team, limit=2, offset=2) == ["loop", "reply", "asked"]
    [loop] = await team.find_runs(caller="")
    assert (loop.state, loop.reason) == ("partial", "Stopped at the limit of 6 hops.")


async def test_a_period_is_in_utc_and_takes_in_the_whole_of_its_last_day(store, monkeypatch):
    team = desk(store)
    for moment in ("2025-02-28T23:59:59", "2025-03-01T00:00:00", "2025-03-31T23:59:59", "2025-04-01T00:00:00"):
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp)
            await team.run("Say hello", run_id=moment[5:10])
    assert await ids(team, since="2025-03", until="2025-03") == ["03-31", "03-01"]
    assert await ids(team, since=date(2025, 3, 31), until=date(2025, 3, 31)) == ["03-31"]
    assert await ids(team, until="2025-03-01T01:00+01:00") == ["02-28"]
    assert list(spends(await team.costs("day", since="2025-03-02"))) == ["2025-03-31", "2025-04-01"]


@pytest.mark.parametrize(
    "wrong", [{"since": "March"}, {"until": 3}, {"status": "faild"}, {"calller": "a"}, {"by": "week"}, {"limit": -1}]
)
async def test_a_mistaken_filter_is_refused_by_name(wrong):
    with pytest.raises(SwarmError, match=next(iter(wrong))):
        await desk(None).costs(**wrong)


async def test_only_what_needs_a_person_is_listed_as_such(any_store):
    team = desk(any_store)
    for verb in ("Pay", "Wire", "Ask", "Say"):
        wired = await team.run(f"{verb} it", run_id=verb)
    await team.run("Pay it", run_id="decided")
    rulings.rule(team.storage.store, "decided", ResumeRun(decisions={"a1": True}))
    needs = {run.run_id: run.needs for run in await team.find_runs(needs_person=True)}
    assert needs == {"Pay": "decision", "Wire": "finding", "decided": "resume"}
    wired = (await team.trace("Wire")).result()
    await team.resume("Wire", settled={wired.writes[0].key: True})
    await team.resume("Pay", {"a1": False})
    await team.resume("decided")
    assert await ids(team, needs_person=True) == []


async def test_an_expired_approval_needs_nobody(store):
    pay = recorder("pay", "money", approval=True, expires=0.01)[0]
    team = scripted([call("pay")], [Agent("a", tools=[pay])], store=store)
    await team.run("Pay")
    await asyncio.sleep(0.02)
    assert (await ids(team, needs_person=True), (await team.find_runs())[0].needs) == ([], None)


@pytest.mark.parametrize("version", [1, 2, 3])
async def test_the_runs_of_an_older_store_are_read_in(version, tmp_path):
    team = scripted(["Hello."], store=shutil.copy(HERE / f"store-{version}.sqlite", tmp_path))
    used = [team.storage.store.load(run.run_id).result().usage.spend for run in await team.stored_runs()]
    assert sum(spends(await team.costs()).values()) == sum(used) > 0
    assert "waiting" in await ids(team, needs_person=True, words="ada")


@pytest.mark.parametrize("name", ["idp|42", "a very long name " * 5])
async def test_an_older_servers_customer_is_known_by_their_ids_and_a_damaged_run_holds_up_nothing(name, store):
    team = desk(store)
    prefix = caller_prefix("desk", name)
    await team.run("Say hello", run_id=f"{prefix}r", conversation=f"{prefix}t")
    await team.run("Say hello", run_id="damaged")
    for statement in (
        "UPDATE swarm.runs SET started = NULL, caller = NULL",
        "DELETE FROM swarm.events WHERE run_id = 'damaged' AND position = 2",
    ):
        team.storage.store._do(lambda db, statement=statement: db.rows(statement), Access.WRITE)
    assert (await team.erase(name)).runs == 1
    assert "cannot be read" in (await team.find_runs())[0].reason


async def test_erasing_takes_a_callers_runs_files_and_own_allowance_and_nobody_elses(store):
    team = desk(store)
    everyone, unnamed = Allowance("everyone", spend=9), Allowance("account 7", spend=9)

    def drawing(name):
        return {"caller": name, "allowances": [everyone, Allowance(f"user {name}", spend=1, per="day")]}

    photo = [Attachment(b"her photo", "text/plain")]
    await team.run("Say my secret", conversation="c", attachments=photo, **drawing("ada"))
    await team.run("Say more", conversation="c")
    await team.run("Say again", after=await team.run("Wire it", caller="ada", allowances=[unnamed]))
    await team.run("Say hello", conversation="d", run_id="kept", **drawing("ada-lee"))
    await desk(store, name="other").run("Say hello", caller="ada")
    erased = await team.erase("ada")
    assert (erased.conversations, erased.runs, erased.files, erased.allowances) == (1, 4, 1, ["user ada"])
    for named in ("'account 7' stays", "'other' has runs", "may have happened", "backups"):
        assert any(named in sentence for sentence in erased.unreached), named
    assert (await ids(team), [each.id for each in await team.conversations()]) == (["kept"], ["d"])
    assert (await team.erase("ada", allowances=["account 7"])).allowances == ["account 7"]
    assert [each.allowance.name for each in await team.allowances()] == ["everyone", "user ada-lee"]
    again = await team.erase("ada")
    assert (bool(again), "Nothing was erased" in again.unreached[0]) == (False, True)


async def test_nothing_of_an_erased_caller_is_left_in_the_files(tmp_path):
    team = desk(tmp_path / "runs.db")
    await team.run("Say zebra", caller="quagga", conversation="okapi", allowances=[Allowance("quagga", spend=1)])
    await team.erase("quagga")
    left = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [word for word in (b"zebra", b"quagga", b"okapi") if word in left] == []


async def test_erasing_in_a_users_own_store_says_what_that_cannot_delete(tmp_path):
    team = desk(own_store(tmp_path / "runs.db"))
    await team.run("Say hello", caller="ada", conversation="c")
    await team.run("Say hello", caller="ada", run_id="alone")
    erased = await team.erase("ada")
    assert (erased.runs, await ids(team), "'alone' stays" in erased.unreached[0]) == (1, ["alone"], True)
