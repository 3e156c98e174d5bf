from decimal import Decimal

import pytest

from swarm_budgets import Budget, Cap, Ledger, Price, Spent, SwarmError, Usage


def test_reservation_holds_its_room_until_it_is_settled():
    ledger = Ledger(Cap(tokens=100))
    ledger.charge(Spent(tokens=80))
    assert ledger.short_of(Spent(tokens=21)) == "tokens"
    ledger.settle(Spent(tokens=80), Spent(tokens=30))
    assert (ledger.short_of(Spent(tokens=70)), ledger.left()) == (None, Cap(tokens=70))


def test_output_is_lowered_to_what_the_dearest_rates_allow():
    price = Price(1, 10, cache_write=2)
    assert Ledger(Cap(spend="0.003")).affordable_output(4_096, 1_000, price) == 100
    assert Ledger(Cap(tokens=3_000)).affordable_output(4_096, 1_000, price, ways=2) == 500


def test_tier_reprices_the_whole_call():
    price = Price(1, 2, tiers=((1_000, Price(10, 20)),))
    assert [price.cost(Usage(size, 100)) for size in (1_000, 1_001)] == [Decimal("0.0012"), Decimal("0.01201")]


def test_all_limits_are_finite_by_default_and_spend_is_a_decimal():
    budget = Budget()
    assert None not in (budget.hops, budget.calls, budget.tokens, budget.seconds, budget.repeats)
    assert (budget.spend, Budget(spend=0.1).spend, Budget(hops=None).hops) == (5, Decimal("0.1"), None)


@pytest.mark.parametrize(
    "limit", [{"hops": -1}, {"calls": 1.5}, {"tokens": True}, {"seconds": float("nan")}, {"spend": "$5"}]
)
def test_impossible_limit_raises_naming_it(limit):
    with pytest.raises(SwarmError, match=next(iter(limit))):
        Budget(**limit)


def test_fee_per_request_is_reserved_and_charged():
    price = Price(1, 10, fee="0.005")
    assert price.most(1_000, 100) == price.cost(Usage(1_000, 100)) == Decimal("0.007")
    assert Ledger(Cap(spend="0.007")).affordable_output(4_096, 1_000, price) == 100


def test_providers_own_bill_is_the_cost():
    assert Price(1, 10).cost(Usage(1_000, 100, billed=Decimal("0.5"))) == Decimal("0.5")
