"""The tests that every store must pass, ours and yours. They need pytest.

    class TestMyStore(SharedStoreSuite):
        @pytest.fixture
        def open_store(self, tmp_path):
            return lambda: MyStore(tmp_path)

Each call of `open_store` must give another object on the same data, which is empty when a test begins.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import pytest
from msgspec.structs import replace

from swarm.core.events import RunStarted, Shortage
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.moves import call
from swarm.definitions.tools import tool
from swarm.errors import RunBusy
from swarm.records.run import Trace
from swarm.stores import Draw, Grants, Lease, Line, SharedStore, Store, Summary, Use
from swarm.team import Swarm
from swarm_budgets import NOTHING, Allowance, Cap, Spent
from swarm_contracts import Attachment

Open = Callable[[], Store]
OpenShared = Callable[[], SharedStore]
ODD_TEXT = "NUL \0, quotes '\", % and ?, 日本語"
RUNNING = Summary("team", ODD_TEXT, "running", 100.0, True)
ENDED = Summary("team", ODD_TEXT, "completed", 100.0, False)


@tool(effect="money", approval=True)
def _pay() -> str:
    return "paid"


def _team(store: Store | None) -> Swarm:
    def reply(ctx: Context) -> object:
        if ctx.contract.text == "pay" and not ctx.results:
            return call(_pay.name)
        ctx.state.setdefault("heard", []).append(ctx.contract.text)
        return "Heard."

    return Swarm([Agent("agent", tools=[_pay], run=reply)], store=store)


def _trace() -> Trace:
    return _team(None).run_sync(ODD_TEXT, run_id="r", attachments=[Attachment(bytes(range(256)), "image/png")]).trace


def _request(run_id: str) -> RunStarted:
    return replace(_trace().start, run_id=run_id, conversation="c")


@contextmanager
def _leased(store: Store, run_id: str = "r") -> Iterator[Lease]:
    lease = Lease(run_id)
    store.acquire(lease)
    try:
        yield lease
    finally:
        store.release(lease)


def _draw(
    store: SharedStore, *allowances: Allowance, settle: dict[str, Spent] | None = None, at: float = 0, **reserve: Spent
) -> Grants:
    return store.draw(Draw(allowances, at, at, settle or {}, {}, reserve))


class StoreSuite:
    """For a `Store`."""

    def test_events_come_back_as_they_went_in(self, open_store: Open) -> None:
        store = open_store()
        trace = _trace()
        with _leased(store) as lease:
            assert store.load("r") is None
            store.append(lease, 0, trace[:2], RUNNING)
            store.append(lease, 1, trace[1:], ENDED)  # a cancelled caller sends some again
        assert open_store().load("r") == trace

    def test_one_of_many_takes_a_lease(self, open_store: Open) -> None:
        stores = [open_store() for _ in range(6)]
        leases = [Lease("r") for _ in stores]
        with ThreadPoolExecutor(len(stores)) as pool:
            attempts = [pool.submit(store.acquire, lease) for store, lease in zip(stores, leases, strict=True)]
        for store, lease in zip(stores, leases, strict=True):
            store.release(lease)
        assert sorted(type(each.exception()).__name__ for each in attempts) == ["NoneType"] + ["RunBusy"] * 5

    def test_former_holder_can_append_nothing(self, open_store: Open) -> None:
        store = open_store()
        trace = _trace()
        with _leased(store) as former:
            store.append(former, 0, trace[:1], RUNNING)
        with _leased(open_store()), pytest.raises(RunBusy):
            store.append(former, 1, trace[1:], ENDED)
        assert store.load("r") == Trace(trace[:1])

    def test_unfinished_run_without_a_holder_is_interrupted(self, open_store: Open) -> None:
        store = open_store()
        with _leased(store) as lease:
            assert store.runs() == []
            store.append(lease, 0, _trace()[:1], RUNNING)
            assert [run.state for run in open_store().runs()] == ["running"]
        assert [run.run_id for run in store.runs("interrupted")] == ["r"]
        assert store.runs("running") == []

    def test_holder_hears_of_a_cancellation(self, open_store: Open) -> None:
        store = open_store()
        heard = threading.Event()
        with _leased(store) as lease:
            lease.on_cancel = heard.set
            open_store().ask_to_cancel("r")
            assert heard.wait(30)

    def test_listing_is_newest_first_and_pruning_spares_what_must_be_kept(self, open_store: Open) -> None:
        store = open_store()
        team = _team(store)
        team.run_sync("hello", run_id="first")
        waiting = team.run_sync("pay", run_id="waiting")
        last = team.run_sync("again", run_id="last", after="first")
        assert [run.run_id for run in store.runs(limit=2)] == ["last", "waiting"]
        assert store.prune(waiting.trace[-1].at + 1e-6) == 1
        assert open_store().load("first") is None
        assert open_store().load("last") == last.trace
        assert store.prune(time.time() + 1) == 1
        assert [run.state for run in store.runs()] == ["waiting"]


class SharedStoreSuite(StoreSuite):
    """For a `SharedStore`."""

    def test_events_can_be_read_from_a_position(self, open_store: OpenShared) -> None:
        store = open_store()
        trace = _team(store).run_sync("hello", run_id="r").trace
        events, state = store.events_since("r", 2)
        assert (Trace(events), state) == (Trace(trace[2:]), "completed")
        assert not store.events_since("r", len(trace))[0]
        assert store.events_since("other", 0)[1] is None

    def test_line_keeps_its_order_and_the_place_of_an_unfinished_run(self, open_store: OpenShared) -> None:
        store = open_store()
        with _leased(store, "b") as second:
            with _leased(store, "a") as first:
                store.join_line(first, "c", _request("a"))
                store.join_line(second, "c", _request("b"))
                store.join_line(first, "c", _request("a"))
                assert store.line("c") == Line("a", True, None)
            assert open_store().line("c") == Line("a", False, None)
            assert [run.state for run in store.turns("c")] == ["interrupted", "queued"]
            with _leased(store, "a") as again:
                request = store.request("a")
                assert request
                assert request.said == _request("a").said
                store.append(again, 0, [replace(request, turn=1)], ENDED)
            assert store.line("c") == Line("b", True, "a")
        assert store.request("a") is None

    def test_withdrawn_request_leaves_nothing(self, open_store: OpenShared) -> None:
        store = open_store()
        with _leased(store) as lease:
            store.join_line(lease, "c", _request("r"))
            store.withdraw(lease)
        assert store.runs() == []
        assert store.conversations() == []

    def test_turns_from_several_objects_each_open_alone(self, open_store: OpenShared) -> None:
        teams = [_team(open_store()) for _ in range(3)]
        photo = [Attachment(bytes(range(256)) * 100, "image/png")]

        def say(number: int) -> Trace:
            return teams[number % 3].run_sync(str(number), conversation="c", attachments=photo).trace

        with ThreadPoolExecutor(4) as pool:
            traces = sorted(pool.map(say, range(12)), key=lambda trace: trace.start.turn)
        store = open_store()
        assert [store.load(run.run_id) for run in reversed(store.turns("c"))] == traces[::-1]
        assert sorted(map(int, traces[-1].result().shared_state["heard"])) == list(range(12))

    def test_run_that_goes_on_after_later_turns_becomes_the_latest(self, open_store: OpenShared) -> None:
        store = open_store()
        team = _team(store)
        team.run_sync("pay", conversation="c", run_id="waiting")
        team.run_sync("hello", conversation="c")
        result = team.resume_sync("waiting", {"a1": True})
        assert store.line("c") == Line(None, False, "waiting")
        assert open_store().load("waiting") == result.trace

    def test_conversation_is_deleted_whole_and_can_begin_again(self, open_store: OpenShared) -> None:
        store = open_store()
        team = _team(open_store())
        for name in ("a_1", "a_1", "a_1", "ab1"):
            last = team.run_sync("before", conversation=name)
        assert [(each.id, each.turns) for each in store.conversations("a_")] == [("a_1", 3)]
        with _leased(store, last.run_id), pytest.raises(RunBusy):
            store.delete_conversation("ab1")
        assert store.delete_conversation("a_1") == 3
        assert [each.id for each in store.conversations()] == ["ab1"]
        assert [run.run_id for run in store.runs()] == [last.run_id]
        for text in ("one", "two", "three"):
            _team(store).run_sync(text, conversation="a_1")
        assert team.run_sync("four", conversation="a_1").shared_state == {"heard": ["one", "two", "three", "four"]}

    def test_conversation_is_pruned_whole_or_not_at_all(self, open_store: OpenShared) -> None:
        store = open_store()
        _team(store).run_sync("one", conversation="c")
        between = time.time()
        _team(store).run_sync("two", conversation="c")
        assert store.prune(between) == 0
        assert store.prune(time.time() + 1) == 2
        assert store.conversations() == []

    def test_allowance_grants_no_more_than_it_has(self, open_store: OpenShared) -> None:
        stores = [open_store() for _ in range(4)]
        allowance = Allowance("shared", spend=1)
        amount = Spent(calls=1, spend=Decimal("0.03"))

        def ask(number: int) -> bool:
            return stores[number % 4].draw(Draw((allowance,), 0, 0, {}, {}, {str(number): amount})) == {
                str(number): amount
            }

        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(ask, range(80))) == 33
        assert stores[0].balances(0)[0].held.spend == Decimal("0.99")
        for store in stores:
            _draw(store, settle={str(number): NOTHING for number in range(80)})
        assert stores[0].balances(0)[0].left.spend == 1

    def test_refusal_says_whether_to_wait_and_reserves_in_no_allowance(self, open_store: OpenShared) -> None:
        store = open_store()
        both = (Allowance("large", tokens=1_000), Allowance("small", tokens=100))
        most = Spent(tokens=80)
        assert _draw(store, *both, a=most) == {"a": most}
        assert _draw(store, *both, a=most) == {"a": most}  # sent again, as after a lost connection
        assert _draw(store, *both, b=most) == {"b": None}
        for _ in range(2):
            shortage = _draw(store, *both, settle={"a": Spent(tokens=30)}, b=most)["b"]
            assert shortage == Shortage(both[1], "tokens", Cap(tokens=70))
        assert [(each.used.tokens, each.held.tokens) for each in store.balances(0)] == [(30, 0), (30, 0)]

    def test_room_that_a_hold_has_to_spare_keeps_nobody_out(self, open_store: OpenShared) -> None:
        store = open_store()
        allowance = Allowance("plenty", tokens=100_000)
        step = Spent(tokens=10)
        size = _draw(store, allowance, a=step)["a"]
        owed = step
        second = Draw((allowance,), 0, 0, {}, {"a": Use(Spent(tokens=3), step)}, {})
        if size != step:  # a store need not give more than was asked
            assert store.draw(second) == {"a": step}
            owed = Spent(tokens=13)
        assert store.balances(0)[0].held == step
        rest = Spent(tokens=100_000) - owed
        assert _draw(store, allowance, b=rest) == {"b": rest}
        assert size == step or store.draw(second) == {"a": None}
        _draw(store, settle={"a": Spent(tokens=3), "b": NOTHING})
        assert store.balances(0)[0].left.tokens == 99_997

    def test_lasting_hold_counts_as_used_until_it_is_taken_over_and_settled(self, open_store: OpenShared) -> None:
        allowance = Allowance("lent", tokens=100)
        most = Spent(tokens=80)
        lasting = Draw((allowance,), 0, 0, {}, {}, {"a": most}, lasting=("a",))
        first = open_store()
        assert first.draw(lasting) == {"a": most}
        first.draw(Draw((), 0, 0, {}, {}, {}, leave=("a",)))
        second = open_store()
        assert _draw(second, allowance, b=most) == {"b": Shortage(allowance, "tokens", Cap(tokens=20))}
        assert second.draw(lasting) == {"a": most}
        assert second.balances(0)[0].held == most
        _draw(second, settle={"a": Spent(tokens=7)})
        assert second.balances(0)[0].left.tokens == 93

    def test_hold_is_settled_in_the_period_in_which_it_was_made(self, open_store: OpenShared) -> None:
        store = open_store()
        hourly = Allowance("hourly", tokens=100, per="hour")
        whole = Spent(tokens=100)
        assert _draw(store, hourly, at=3_599, a=whole) == {"a": whole}
        assert _draw(store, hourly, at=3_600, settle={"a": Spent(tokens=7)}, b=whole) == {"b": whole}
        _draw(store, settle={"b": Spent(tokens=9)})
        assert [store.balances(at)[0].used.tokens for at in (0, 3_600)] == [7, 9]

    def test_limits_that_were_stated_last_hold_for_every_run(self, open_store: OpenShared) -> None:
        store = open_store()
        one = Spent(calls=1)
        assert _draw(store, Allowance("plan", calls=1), at=2, a=one) == {"a": one}
        assert isinstance(_draw(store, Allowance("plan", calls=9), at=1, settle={"a": one}, b=one)["b"], Shortage)
        assert _draw(store, Allowance("plan", calls=2), at=3, b=one) == {"b": one}
        _draw(store, settle={"b": one})

    def test_limits_that_were_stated_last_hold_in_later_periods_too(self, open_store: OpenShared) -> None:
        store = open_store()
        one = Spent(calls=1)
        _draw(store, Allowance("plan", calls=0, per="hour"), at=2, a=one)
        store.prune(time.time())
        stated_before = Draw((Allowance("plan", calls=9, per="hour"),), 1, 7_200, {}, {}, {"b": one})
        assert isinstance(store.draw(stated_before)["b"], Shortage)
