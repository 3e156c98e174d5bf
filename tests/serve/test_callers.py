"""A run has what its caller has now, and a server forgets nothing that it has acknowledged."""

import asyncio
from decimal import Decimal

import pytest

from swarm import Agent, Budget, Constraint, Price, Swarm, call, finish, note, tool
from swarm.events import Decided
from swarm.serve import Caller, Limits, app, driver
from swarm.testing import FunctionModel, replay
from tests.kit import scripted, until
from tests.serve.kit import Page, Shop, a2a_message, answer, body, said, serving

BAN = Constraint("Not verified", ["pay"])


def only(*amounts, **more):
    return Constraint("Own amounts", on="pay", argument="amount", only=amounts, **more)


def total(most):
    return Constraint("In all", on="pay", argument="amount", total=most)


class Bank:
    """Pays the amount that a message gives. `authenticate` returns whoever `caller` is at that moment."""

    def __init__(self, approval=False, **settings):
        self.paid = []
        self.caller = Caller("ada")
        self._sent = 0

        @tool(effect="pay", approval=approval)
        def pay(amount: int) -> str:
            self.paid.append(amount)
            return "paid"

        def teller(ctx):
            text = ctx.contract.messages[-1].text
            if ctx.results or text == "Hello":
                return "Done."
            if text == "Never pay":
                return [note(constraints=[Constraint(text, ["pay"])]), finish("I won't.")]
            return call("pay", amount=int(text))

        self.team = Swarm([Agent("teller", tools=[pay], run=teller)], **settings)
        self.app = app(self.team, authenticate=lambda request: self.caller, may_approve=lambda *_: True)

    async def send(self, url, text, *rules):
        self.caller = Caller("ada", constraints=rules)
        self._sent += 1
        return await Page(url).send(text, id=f"m{self._sent}")


@pytest.mark.parametrize(
    ("turns", "paid"),
    [
        ([("2", only(1)), ("2", only(1, 2))], [2]),
        ([("1", only(1, 2)), ("2", only(1))], [1]),
        ([("1", BAN), ("2",), ("3", BAN)], [2]),
        ([("60", total(100)), ("61", total(100)), ("62", total(110)), ("50", total(110))], [60, 50]),
        ([("1", only(1, times=1)), ("2", only(1, 2, times=1))], [1]),
        ([("Never pay", BAN), ("1",)], []),
    ],
    ids=["widened", "narrowed", "withdrawn", "total keeps its count", "times keeps its count", "the user's stays"],
)
async def test_a_turn_has_the_rules_of_its_own_request(turns, paid, tmp_path):
    bank = Bank(store=tmp_path / "runs.db")
    async with serving(bank.app) as url:
        for text, *rules in turns:
            await bank.send(url, text, *rules)
    assert bank.paid == paid


async def test_a_rule_that_the_application_added_to_a_thread_outlasts_the_callers():
    bank = Bank()
    async with serving(bank.app) as url:
        await bank.send(url, "Hello", BAN)
        [thread] = await bank.team.conversations()
        await bank.team.run("Hello", conversation=thread.id, constraints=[BAN])
        await bank.send(url, "1", BAN)
        await bank.send(url, "2")
    assert bank.paid == []


async def test_a_caller_who_approves_is_bound_by_their_rules_of_that_moment_and_no_longer():
    bank = Bank(approval=True)
    async with serving(bank.app) as url:
        asked = await bank.send(url, "1")
        bank.caller = Caller("ada", constraints=[BAN])
        await Page(url).send(resume=answer(asked, True))
        await Page(url).send(resume=answer(await bank.send(url, "2"), True))
    assert bank.paid == [2]


async def test_a_revoked_role_is_gone_from_the_next_turn():
    built = []
    bank = Bank(deps=built.append)
    async with serving(bank.app) as url:
        for number, context in enumerate([{"role": "staff"}, None]):
            bank.caller = Caller("ada", context=context)
            await Page(url).send("Hello", id=f"m{number}")
    assert built == [{"role": "staff"}, None]


@pytest.mark.parametrize(
    ("own", "limits"),
    [(Budget(hops=3), (3, 9, Decimal("0.05"))), (Budget(spend=None, calls=99), (20, 99, None))],
)
async def test_a_callers_budget_changes_only_the_limits_that_it_names(own, limits):
    team = Swarm([Agent("a")], model=FunctionModel(lambda request: "Hello.", Price(1, 1)))
    served = app(team, budget=Budget(calls=9, spend="0.05"), authenticate=lambda request: Caller("ada", budget=own))
    async with serving(served) as url:
        await Page(url).send("Hello")
    [run] = await team.stored_runs()
    budget = (await team.trace(run.run_id)).start.budget
    assert (budget.hops, budget.calls, budget.spend) == limits


async def test_a_thread_that_a_restart_has_lost_does_not_begin_again():
    async with serving(app(Shop().team)) as url:
        [reply] = await Page(url).ask("SendMessage", a2a_message("Say never"))
    shop = Shop()
    async with serving(app(shop.team)) as url:
        answered = {"id": "a1", "role": "assistant", "content": "Done with never."}
        history = [*body("Say never")["messages"], answered, *body("Say more", id="m2")["messages"]]
        assert await Page(url).refused(messages=history) == (409, "unknown_thread")
        context = reply["result"]["task"]["contextId"]
        [refused] = await Page(url).ask("SendMessage", a2a_message("Say more", contextId=context))
    assert ("Begin a new one" in refused["error"]["message"], await shop.team.stored_runs()) == (True, [])


async def test_a_thread_that_has_left_memory_does_not_begin_again(monkeypatch):
    monkeypatch.setattr(driver, "SWEEP_SECONDS", 0.01)
    team = scripted(["Hello."] * 2)
    served = app(team, limits=Limits(memory_seconds=0))
    await team.run("Never email me", conversation=served.runs.names.stored(Caller("local"), "t"))
    async with serving(served) as url:
        await until(lambda: not team.storage.shared.runs())
        assert await Page(url).refused("Any news?") == (409, "unknown_thread")


@pytest.mark.parametrize("shuts_down", [False, True])
async def test_a_decision_behind_a_later_turn_is_acknowledged_only_once_it_is_stored(shuts_down, tmp_path, monkeypatch):
    monkeypatch.setattr("swarm.engine.polling.LONGEST_PAUSE_SECONDS", 0.001)
    shop = Shop(store=tmp_path / "runs.db")
    served = app(shop.team, limits=Limits(shutdown_seconds=0))
    async with serving(served) as url:
        await Page(url).send("Refund 900")
        [run] = await shop.team.stored_runs()
        later = asyncio.create_task(Page(url).send("Slow job", id="m2"))
        await shop.is_halfway.wait()
        denying = asyncio.create_task(
            Page(url).post("/console/decide", {"run": run.run_id, "id": "a1", "answer": False})
        )
        await until(lambda: served.runs.driver.feed(run.run_id))
        assert said(await Page(url).send("Say hello", thread="other")) == "Done with hello."
        assert not denying.done()
        if shuts_down:
            await served.close()
        shop.go_on.set()
        status = (await denying).status_code
        stored = [each.answer for each in (await shop.team.trace(run.run_id)).of(Decided)]
        await later
    assert (status, stored) == ((503, []) if shuts_down else (200, [False]))


async def test_a_run_at_work_names_who_cancelled_it_and_still_reads_and_replays_as_it_went():
    shop = Shop()
    async with serving(app(shop.team)) as url:
        working = asyncio.create_task(Page(url).send("Slow job"))
        await shop.is_halfway.wait()
        [run] = await shop.team.stored_runs()
        await Page(url).post("/console/cancel", {"run": run.run_id})
        answered = (await working)[-1]["result"]["answer"]
        assert said(await Page(url).send()).count(answered) == 1
    trace = await shop.team.trace(run.run_id)
    assert list(trace.result().gaps) == list((await replay(shop.team, trace)).gaps) == ["Cancelled by operator."]
