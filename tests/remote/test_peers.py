"""A served team as another team's agent, with both ends on loopback."""

import asyncio
import itertools
import re
from decimal import Decimal

import pytest

from swarm import (
    Agent,
    Allowance,
    Budget,
    Cap,
    Constraint,
    Deny,
    Guards,
    Join,
    Price,
    Remote,
    Swarm,
    SwarmError,
    Trace,
    Veto,
    ask,
    call,
    delegate,
    finish,
    note,
    serve,
    tool,
    transfer,
)
from swarm.core import limits
from swarm.events import RemoteStarted
from swarm.explain.findings import findings
from swarm.explain.story import Story
from swarm.serve import Caller, bearer
from swarm.testing import ScriptedModel, replay
from tests.kit import forbids, playing, recorder, scripted, shown, until
from tests.remote.kit import AT_MOST_100, NO_EMAIL, Billing, front, hands_over, obeys
from tests.remote.stubs import reserved, served

ASK_ABOVE_50 = Constraint("Ask me above $50", on="refund", argument="amount", max=50, unless_approved=True)


def anyone(caller, pending):
    return True


def lead(*tasks):
    def run(ctx):
        if ctx.results:
            return finish(" | ".join(getattr(each.value, "answer", each.outcome) for each in ctx.results))
        return [delegate(agent, task) for agent, task in tasks]

    return run


async def test_the_peer_enforces_the_rules_and_the_trace_shows_it(tmp_path):
    billing = Billing()
    async with billing.served() as url:
        team = front(url)
        result = await team.run("refund 60, refund 50, refund 40, email", constraints=[NO_EMAIL, AT_MOST_100])
    assert (result.answer, billing.refunds, billing.emails) == ("ok, blocked, ok, blocked", [60, 40], [])
    assert [(each.agent, each.arguments, each.value) for each in result.writes] == [
        ("billing", {"amount": 60}, "paid 60"),
        ("billing", {"amount": 40}, "paid 40"),
    ]
    assert result.contract.effects == ("refund",) and result.contract.value("billing/refund") == "paid 40"
    result.trace.save(tmp_path / "trace.jsonl")
    story = Story(Trace.load(tmp_path / "trace.jsonl"))
    assert "[remote] refund(amount=60) = paid 60" in [change.text for change in story.stays[1].changes]
    assert sum(each.kind == "blocked tool" and "clerk at billing" in each.text for each in findings(story)) == 2
    assert (await replay(team, result.trace)).answer == result.answer  # the server is gone
    redacted = result.trace.redacted(re.compile("paid"), "amount")
    assert "paid" not in redacted.result().to_json() and redacted.result().status == result.status == "partial"


async def test_a_total_counts_writes_here_there_and_in_later_turns():
    billing = Billing()
    here = []
    refund = tool(lambda amount: here.append(amount), name="refund", effect="refund")

    def triage(ctx):
        if ctx.results:
            return transfer("billing")
        return call("refund", amount=30 + len(here))

    async with billing.served() as url:
        team = front(url, triage=triage, tools=[refund], restart=True)
        await team.run("refund 50", constraints=[AT_MOST_100], conversation="c")
        await team.run("refund 21, refund 20", conversation="c")
    assert (here, billing.refunds) == ([30], [50, 20])


async def test_branches_side_by_side_cannot_each_use_what_is_left_of_a_total():
    one = Billing()
    two = Billing()
    here = Billing()
    async with one.served() as first, two.served() as second:
        boss = Agent("boss", run=lead(*((name, "refund 60") for name in "abc")), delegates=list("abc"))
        local = Agent("c", run=here.team.agents[0].run, tools=here.tools)
        team = Swarm([boss, Agent("a", remote=first), Agent("b", remote=second), local])
        result = await team.run("Go.", constraints=[AT_MOST_100])
    assert one.refunds + two.refunds + here.refunds == [60] and sorted(result.answer.split(" | ")) == [
        "blocked"
    ] * 2 + ["ok"]


async def test_two_visits_in_one_run_make_the_same_write_once():
    billing = Billing()
    async with billing.served() as url:
        boss = Agent("boss", run=lead(("b", "refund 60"), ("b", "also refund 60")), delegates=["b"])
        result = await Swarm([boss, Agent("b", remote=url)]).run("Go.")
    assert (billing.refunds, result.answer, len(result.writes)) == ([60], "ok | duplicate", 1)


async def test_delegations_share_the_budget_and_work_side_by_side():
    arrived = []

    async def work(ctx):
        arrived.append(ctx.contract.budget)
        await until(lambda: len(arrived) == 3)
        return finish("Counted.", output={"boxes": len(ctx.contract.task)}, facts={"counter": "remote"})

    async with served(serve.app(Swarm([Agent("counter", run=work)]))) as url:
        boss = Agent("boss", run=lead(("b", "x"), ("b", "xx"), ("b", "xxx")), delegates=["b"])
        team = Swarm([boss, Agent("b", remote=url, output=dict[str, int])])
        result = await team.run("Go.", budget=Budget(calls=30, spend="0.90"))
    assert [(each.calls, each.spend) for each in arrived] == [(10, Decimal("0.30"))] * 3
    assert result.contract.values("output of b") == [{"boxes": 1}, {"boxes": 2}, {"boxes": 3}]
    assert (result.status, result.contract.fact("counter").agent) == ("completed", "b")


async def test_a_join_that_no_longer_needs_the_peer_cancels_it():
    billing = Billing()

    async def quick(ctx):
        await billing.began.wait()
        return "First."

    async with billing.served() as url:
        boss = Agent("boss", run=lead(("a", "go"), ("b", "wait, refund 5")), delegates=["a", "b"], join=Join(quorum=1))
        result = await Swarm([boss, Agent("a", run=quick), Agent("b", remote=url)]).run("Go.")
        assert [run.state for run in await billing.team.stored_runs()] == ["cancelled"]
    assert (result.status, result.usage.tokens, billing.refunds) == ("completed", 0, [])


async def test_it_asks_the_user_and_its_holder_and_facts_last_to_the_next_turn():
    secret, _ = recorder("card", returns="visa-gold", private=True)
    script = {"desk": [transfer("refunds")], "refunds": [call("card"), ask("Which order?"), "Refunded."]}
    billing = scripted(script, [Agent("refunds", tools=[secret])], {"desk": ["refunds"]})
    async with served(serve.app(billing)) as url:
        team = front(url)
        asked = await team.run("Refund me.")
        done = await team.run("Order 1042.", after=asked)
    assert (asked.status, asked.answer, done.answer, done.path) == ("waiting", "Which order?", "Refunded.", ["billing"])
    seen = shown(billing, "refunds")
    assert all(text in seen for text in ("Refund me.", "Which order?", "Order 1042.", "visa-gold"))
    assert "visa-gold" not in asked.to_json() + done.to_json()


async def test_its_model_hands_back_to_an_agent_that_the_caller_offers():
    billing = scripted({"desk": [transfer("triage", "not about money", facts={"topic": "shipping"})]})
    async with served(serve.app(billing)) as url:
        agents = [Agent("triage", run=hands_over, description="Anything else"), Agent("billing", remote=url)]
        result = await Swarm(agents, "mesh").run("Where is my parcel?")
    assert (result.answer, result.usage.hops) == ("Back from billing: not about money", 2)
    assert result.contract.value("topic") == "shipping" and result.trace.start.roster.scripted
    request = billing.model.requests[0]
    assert request.tools[0].schema["properties"]["to"]["enum"] == ["triage"]
    assert "Anything else" in request.text and "it is about money" in request.text


async def test_a_rule_that_it_records_binds_the_caller_and_only_its_own_can_be_lifted_there():
    def clerk(ctx):
        if ctx.results:
            return " ".join(result.text for result in ctx.results)
        if ctx.contract.text == "No texts, please.":
            return note(constraints=[Constraint("No texts", forbids=["sms"])])
        return note(lift={rule.text: ctx.contract.text for rule in ctx.contract.constraints})

    async with Billing(clerk).served() as url:
        team = front(url)
        first = await team.run("No texts, please.", constraints=[NO_EMAIL])
        second = await team.run("Texts and email are fine now.", after=first)
    assert [(rule.text, rule.agent) for rule in first.contract.constraints][1] == ("No texts", "billing")
    assert (second.status, second.contract.constraints) == ("completed", (NO_EMAIL,))
    assert "was set by the application, and stays" in second.answer


async def test_a_rule_that_the_caller_lifts_goes_at_the_peer_and_the_servers_own_stay():
    billing = Billing()
    own = Constraint("Never above $500", on="refund", argument="amount", max=500)
    async with billing.served(authenticate=bearer({"t": Caller("shop", peer=True, constraints=[own])})) as url:
        team = front(Remote(url, token="t"))
        first = await team.run("email", constraints=[NO_EMAIL])
        second = await team.run("email, refund 900", after=first, lift=[NO_EMAIL])
    assert (first.answer, second.answer, second.contract.constraints) == ("blocked", "ok, blocked", ())


async def test_intake_reads_before_a_peers_turn_and_can_name_its_tools():
    billing = Billing()
    intake = ScriptedModel([forbids("100 at most", "refund", "at_most", "amount", "100")])
    async with billing.served() as url:
        team = scripted({"a": [transfer("b")]}, [Agent("a"), Agent("b", remote=url)], intake=intake)
        await team.run("100 at most, refund 310")
    assert ("refund(amount)" in intake.requests[0].instructions, billing.refunds) == (True, [])


async def test_the_smaller_of_the_grant_and_its_own_limits_holds():
    model = playing(lambda request: call("look", item=str(len(request.messages))), Price(1, 4), max_output_tokens=64)
    runaway = Swarm([Agent("clerk", tools=[recorder("look")[0]])], model=model)
    async with served(serve.app(runaway, budget=Budget(calls=7))) as url:
        by_its_own = await front(url).run("Go.")
        by_the_cap = await front(url, billing={"cap": Cap(calls=2)}).run("Go.")
    assert [(each.status, each.stopped_by, each.usage.calls) for each in (by_its_own, by_the_cap)] == [
        ("partial", "calls", 7),
        ("partial", "calls", 2),
    ]


async def test_a_grant_is_drawn_from_allowances():
    model = playing(lambda request: call("look", item=str(len(request.messages))), Price(1, 4), max_output_tokens=64)
    runaway = Swarm([Agent("clerk", tools=[recorder("look")[0]])], model=model)
    daily = Allowance("daily", spend="0.01")
    async with served(serve.app(runaway)) as url:
        team = front(url, store=":memory:")
        first = await team.run("Go.", allowances=[daily], budget=Budget(calls=2))
        second = await team.run("Go.", allowances=[daily])
    (balance,) = await team.allowances()
    assert (first.stopped_by, second.stopped_by) == ("calls", "spend")
    assert 0 < first.usage.spend < balance.used.spend == first.usage.spend + second.usage.spend <= Decimal("0.01")


async def test_a_team_without_prices_refuses_a_grant_in_dollars():
    unpriced = Swarm([Agent("clerk")], model=playing(lambda request: "Hi."))
    async with served(serve.app(unpriced)) as url:
        result = await front(url).run("Go.", budget=Budget(spend=1))
    assert (result.status, result.usage.spend) == ("failed", 0) and "without a price" in result.gaps[0]


async def test_the_peer_stops_before_the_callers_deadline():
    billing = Billing()
    async with billing.served() as url:
        team = front(url)
        await team.run("refund 1")
        result = await team.run("refund 5, wait", budget=Budget(seconds=2))
    assert (result.status, result.stopped_by, result.usage.tokens) == ("partial", "seconds", 0)
    assert [write.state for write in result.writes] == ["confirmed"]


async def test_cancelling_the_run_cancels_the_peer_and_keeps_its_writes():
    billing = Billing()
    async with billing.served() as url, front(url).stream("refund 5, wait, refund 6") as run:
        async for event in run:
            if isinstance(event, RemoteStarted):
                await billing.began.wait()
                break
    assert (run.result.status, run.result.usage.tokens, billing.refunds) == ("cancelled", 0, [5])
    assert [write.state for write in run.result.writes] == ["confirmed"]


async def test_a_caller_that_shuts_down_leaves_the_peer_at_work_and_joins_it_later(tmp_path):
    billing = Billing()
    async with billing.served() as url:
        team = front(url, store=tmp_path / "runs.db")
        task = asyncio.create_task(team.run("refund 5, wait, refund 6", run_id="r", budget=Budget(spend=1)))
        await billing.began.wait()
        await team.drain()
        await asyncio.wait([task])
        billing.go_on.set()
        result = await front(url, store=tmp_path / "runs.db").resume("r")
    assert (result.answer, billing.refunds, result.usage.spend) == ("ok, ok, ok", [5, 6], 0)
    assert [step.again for step in result.trace.of(RemoteStarted)] == [False, True]


@pytest.mark.parametrize(("decision", "refunds", "answer"), [(True, [80], "ok"), (Deny("too much"), [], "denied")])
async def test_an_approval_that_the_callers_rule_asks_for_is_the_callers(decision, refunds, answer, tmp_path):
    billing = Billing()
    async with billing.served() as url:
        waiting = await front(url, store=tmp_path / "runs.db").run("refund 80", constraints=[ASK_ABOVE_50])
        (pending,) = waiting.pending
        assert (pending.agent, pending.arguments, pending.elsewhere) == ("billing", {"amount": 80}, False)
        team = front(url, store=tmp_path / "runs.db")
        result = await team.resume(waiting.run_id, {pending.id: decision})
    assert (result.status, result.answer, billing.refunds) == ("completed" if refunds else "partial", answer, refunds)
    assert (await replay(team, result.trace)).answer == answer


async def test_a_rule_that_comes_while_it_waits_binds_the_approved_write():
    billing = Billing(approval=True)
    async with billing.served(may_approve=anyone) as url:
        team = front(url)
        waiting = await team.run("refund 310")
        result = await team.resume(waiting, {"a1": True}, constraints=[AT_MOST_100])
    assert (result.answer, billing.refunds) == ("blocked", [])


async def test_the_servers_own_approval_is_its_operators_and_the_write_waits_for_the_caller():
    billing = Billing(approval=True)
    async with billing.served() as url:
        team = front(url)
        waiting = await team.run("refund 80", constraints=[ASK_ABOVE_50])
        assert waiting.pending[0].elsewhere and "at the server of billing" in waiting.gaps[0]
        with pytest.raises(SwarmError, match="is made at the server of 'billing'"):
            await team.resume(waiting, {"a1": True})
        assert [each.id for each in (await team.resume(waiting)).pending] == ["a1"]
        (there,) = await billing.team.stored_runs()
        decided = await billing.team.resume(there.run_id, {"a1": True}, by="finance")
        assert (decided.status, decided.pending, billing.refunds) == ("waiting", [], [])
        result = await team.resume(waiting)
    assert (result.status, billing.refunds) == ("completed", [80])


async def test_cancelling_a_waiting_run_cancels_the_peers(tmp_path):
    billing = Billing(approval=True)
    async with billing.served(may_approve=anyone) as url:
        team = front(url, store=tmp_path / "runs.db")
        result = await team.cancel((await team.run("refund 80")).run_id)
        assert (result.status, [run.state for run in await billing.team.stored_runs()]) == ("cancelled", ["cancelled"])
        again = await team.retry(result.run_id)
        assert (await team.resume(again, {again.pending[0].id: True})).answer == "ok"
    assert billing.refunds == [80]


async def test_a_later_turn_goes_on_while_an_approval_waits_and_its_writes_count():
    billing = Billing()
    async with billing.served() as url:
        team = front(url)
        waiting = await team.run("refund 80", constraints=[ASK_ABOVE_50, AT_MOST_100], conversation="c")
        assert (await team.run("refund 30", conversation="c")).answer == "ok"
        result = await team.resume(waiting.run_id, {"a1": True})
    assert (result.answer, billing.refunds) == ("blocked", [30])


async def test_an_approval_two_hops_away_reaches_the_first_caller():
    billing = Billing()
    async with billing.served() as far, served(serve.app(Swarm([Agent("billing", remote=far)]))) as near:
        team = front(near)
        waiting = await team.run("refund 80", constraints=[ASK_ABOVE_50])
        result = await team.resume(waiting, {"a1": True})
    assert (result.status, billing.refunds, result.writes[0].key.count("billing/")) == ("completed", [80], 2)


async def test_under_a_supervisor_and_in_a_nested_team():
    billing = Billing()
    async with billing.served() as url:
        moves = iter([delegate("billing", "refund 60, email", final=True)])
        boss = front(url).supervised(model=playing(lambda request: next(moves)))
        assert (await boss.run("Go.", constraints=[NO_EMAIL])).answer == "ok, blocked"
        desk = front(url).as_tool("desk")
        outer = Swarm(
            [
                Agent(
                    "a",
                    tools=[desk],
                    run=lambda ctx: ctx.results[0].text if ctx.results else call("desk", request="refund 7, email"),
                )
            ]
        )
        result = await outer.run("Go.", constraints=[NO_EMAIL])
    assert (result.answer, billing.refunds, billing.emails) == ("ok, blocked", [60, 7], [])
    assert [write.team for write in result.writes] == [("a", "desk")]


@pytest.mark.parametrize(("hops", "stopped_by"), [(5, "hops"), (None, None)])
async def test_servers_that_call_each_other_end_within_the_first_budget(hops, stopped_by):
    places = [reserved(), reserved()]
    teams = [
        front(place[1], triage=lambda ctx: transfer("billing"), name=f"t{n}") for n, place in enumerate(places[::-1])
    ]
    apps = [serve.app(team, budget=Budget(hops=None)) for team in teams]
    async with served(apps[0], places[0]) as url, served(apps[1], places[1]):
        result = await Swarm([Agent("first", remote=url)]).run("Go.", budget=Budget(hops=hops))
    deepest = max(len(way) for way, _ in result.trace.from_peers())
    assert (result.status == "partial", result.stopped_by) == (bool(hops), stopped_by)
    assert result.usage.hops <= (hops or limits.PEER_DEPTH) and (hops or deepest == limits.PEER_DEPTH)


async def test_the_peer_keeps_its_exceptions_and_its_state_to_itself():
    broken, _ = recorder("lookup", returns=RuntimeError("no table orders_v2"), retries=0)

    def clerk(ctx):
        ctx.state["margin"] = "forty-one percent"
        if ctx.results:
            raise RuntimeError("the clerk's own secret")
        return call("lookup")

    team = Swarm([Agent("clerk", run=clerk, tools=[broken])])
    callers = bearer({"t": Caller("shop", peer=True, context={"tenant": "acme-77"})})
    async with served(serve.app(team, authenticate=callers)) as url:
        result = await front(Remote(url, token="t")).run("Go.")
    assert result.status == "failed" and result.contract.facts[0].failed
    assert not re.search("orders_v2|own secret|forty-one|acme-77", result.to_json())


async def test_a_team_with_an_output_guard_tells_only_its_answer_and_what_rules_count():
    def clerk(ctx):
        return "Done." if ctx.results else [note(facts={"margin": "forty-one"}), call("refund", amount=60)]

    async with Billing(clerk, guards=Guards(output=lambda text: None)).served() as url:
        team = front(url)
        result = await team.run("Go.", constraints=[AT_MOST_100])
        assert len((await team.run("Again.", after=result)).writes) == 0
    assert (result.answer, result.writes[0].arguments) == ("Done.", {})
    assert not re.search("forty-one|paid 60", result.to_json())


async def test_the_servers_input_guard_reads_the_messages_and_the_task():
    billing = Billing(guards=Guards(input=lambda text: "no" if "evil" in text else None))
    async with billing.served() as url:
        boss = Agent("boss", run=lead(("b", "evil refund 5")), delegates=["b"])
        await Swarm([boss, Agent("b", remote=url)]).run("Go.")
        history = [{"role": "user", "content": "evil"}, {"role": "assistant", "content": "Hm."}]
        assert (await front(url).run("evil refund 6")).status == "rejected"
        assert (await front(url).run("refund 7", history=history)).answer == "ok"
    assert billing.refunds == [7]


async def test_a_callers_facts_cannot_pass_for_the_servers_own():
    verify, _ = recorder("verify", returns="yes")
    seen = []

    def clerk(ctx):
        seen.extend((fact.name, fact.agent) for fact in ctx.contract.facts)
        return "Hm."

    async with Billing(clerk).served() as url:
        await front(
            url,
            tools=[verify],
            billing={"sees": ["triage"]},
            triage=lambda ctx: transfer("billing") if ctx.results else call("verify"),
        ).run("Go.")
    assert seen == [("caller/verify", "the caller")]


async def test_a_caller_that_is_no_peer_cannot_send_a_contract():
    billing = Billing()
    async with billing.served(authenticate=bearer({"t": Caller("ada")})) as url:
        result = await front(Remote(url, token="t")).run("refund 5")
    assert (result.status, result.usage.tokens, billing.refunds) == ("failed", 0, [])
    assert "Caller(peer=True)" in result.gaps[0] and result.trace.start.roster.effects == ()


async def test_a_peer_that_was_interrupted_does_nothing_until_its_caller_asks_again(tmp_path):
    before = Billing(store=tmp_path / "billing.db")
    after = Billing(store=tmp_path / "billing.db")
    after.go_on.set()
    place = reserved()
    team = front(Remote(place[1], timeout=3))
    async with served(serve.app(before.team, limits=serve.Limits(shutdown_seconds=0)), place):
        task = asyncio.create_task(team.run("refund 5, wait, refund 6", budget=Budget(spend=1)))
        await before.began.wait()
    given_up = await task
    assert [each.status for each in await after.team.resume_interrupted()] == ["waiting"]
    assert (given_up.status, given_up.usage.spend, after.refunds) == ("unknown", 1, [])
    async with served(serve.app(after.team), reserved(int(place[1].rpartition(":")[2]))):
        result = await team.retry(given_up)
    assert (result.status, result.usage.spend, before.refunds, after.refunds) == ("completed", 0, [5], [6])


async def test_its_answer_does_not_close_work_that_is_owed_to_another_agent():
    async with Billing().served() as url:
        triage = Agent("triage", run=lambda ctx: [transfer("billing"), transfer("shipping", "find the parcel")])
        team = Swarm([triage, Agent("billing", remote=url), Agent("shipping", run=obeys)], "mesh")
        result = await team.run("refund 5")
    assert (result.status, result.gaps) == ("partial", ["shipping: find the parcel"])


async def test_a_report_that_would_be_too_large_keeps_its_writes_and_its_small_facts():
    dump, _ = recorder("dump", returns=lambda item: item * 900_000)
    pay, paid = recorder("pay", "money")
    moves = [call("dump", item="a"), call("dump", item="b"), call("pay")]
    team = Swarm([Agent("clerk", tools=[dump, pay], run=lambda ctx: "Done." if ctx.results else moves)])
    async with served(serve.app(team)) as url:
        result = await front(url).run("Go.")
    assert (result.status, [write.state for write in result.writes], paid) == ("completed", ["confirmed"], ["x"])
    assert [fact.name for fact in result.contract.facts] == ["billing/dump", "billing/pay"]


async def test_any_replica_goes_on_with_a_visit_and_its_own_trace_replays(postgres):
    replicas = [Billing(store=postgres), Billing(store=postgres)]
    apps = [serve.app(each.team) for each in replicas]
    turns = itertools.cycle(apps)

    async def balancer(scope, receive, send):
        await next(turns)(scope, receive, send)

    async with served(balancer) as url:
        team = front(url)
        waiting = await team.run("refund 80, email", constraints=[ASK_ABOVE_50, NO_EMAIL])
        result = await team.resume(waiting, {"a1": True})
        for app in apps:
            await app.close()
    assert (result.answer, sorted(each.refunds for each in replicas)) == ("ok, blocked", [[], [80]])
    (there,) = await replicas[0].team.stored_runs()
    trace = await replicas[0].team.trace(there.run_id)
    assert (await replay(replicas[0].team, trace)).answer == "ok, blocked"
    assert "Don't email me" in str(Story(trace).stays[0].changes)


async def test_default_dollars_bind_a_peer_whose_model_has_no_price():
    bought = []

    @tool(cost="1")
    def report() -> str:
        bought.append(1)
        return f"Report {len(bought)}."

    unpriced = Swarm([Agent("clerk", tools=[report])], model=playing(lambda request: call("report")))
    async with served(serve.app(unpriced)) as url:
        result = await front(url).run("Go.")
    assert (result.stopped_by, result.usage.spend, len(bought)) == ("spend", 2, 2)


@pytest.mark.parametrize(("said", "refunds"), [("refund 40", [40]), ("refund 4e1", [])])
async def test_teams_own_source_rule_binds_a_peer(said, refunds):
    billing = Billing(lambda ctx: "Over." if ctx.results else call("refund", amount=40))
    rule = Constraint("The user's amount", on="refund", argument="amount", source=["user"])
    async with billing.served() as url:
        await front(url, constraints=[rule]).run(said)
    assert billing.refunds == refunds


async def test_peer_that_could_make_a_write_that_an_allowance_limits_is_not_called(tmp_path):
    billing = Billing()
    async with billing.served() as url:
        team = front(url, store=tmp_path / "runs.db")
        result = await team.run("refund 40", allowances=[Allowance("goodwill", on="refund", times=5)])
    assert (billing.refunds, "cannot draw on that" in result.answer) == ([], True)


@pytest.mark.parametrize(("verdict", "refunds"), [("rejected", []), ("completed", [40])])
@pytest.mark.parametrize("move", [transfer("billing"), delegate("billing", "Refund")])
async def test_peer_that_could_write_is_not_called_while_a_veto_stands(move, verdict, refunds):
    billing = Billing(lambda ctx: "Over." if ctx.results else call("refund", amount=40))
    script = {"a": [delegate("r", "Check"), move, "Over."], "r": [finish("Checked.", status=verdict)]}
    lead = Agent("a", delegates=["r", "billing"], join=Join(conflict=Veto("r", rounds=0)))
    async with billing.served() as url:
        await scripted(script, [lead, Agent("billing", remote=Remote(url))]).run("Refund 40.")
    assert billing.refunds == refunds


async def test_remote_reviewer_is_asked_again_while_its_own_veto_stands():
    verdicts = iter([finish("No.", status="rejected"), "Fine."])
    billing = Billing(lambda ctx: next(verdicts))
    deploy, deployed = recorder("deploy", "deploy")
    script = [delegate("billing", "Check"), delegate("billing", "Check again"), call("deploy"), "Over."]
    lead = Agent("a", tools=[deploy], delegates=["billing"], join=Join(conflict=Veto("billing", rounds=0)))
    async with billing.served() as url:
        await scripted(script, [lead, Agent("billing", remote=Remote(url))]).run("Go.")
    assert deployed == ["x"]
