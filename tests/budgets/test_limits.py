"""One budget laid over another changes only the limits that it names."""

import copy
import pickle
from decimal import Decimal

import msgspec
import pytest

from swarm_budgets import LIMITS, Budget, Cap


def test_a_budget_keeps_the_limits_of_its_base_that_it_does_not_name():
    merged = Budget(calls=90).over(Budget(calls=3, hops=2, spend="0.05", seconds=None))
    assert merged == Budget(calls=90, hops=2, spend="0.05", seconds=None)
    assert merged.named == {"hops": 2, "calls": 90, "spend": Decimal("0.05"), "seconds": None}


def test_a_limit_that_is_named_at_its_default_replaces_that_of_the_base():
    assert Budget(calls=60).over(Budget(calls=3)).calls == 60


def test_none_lifts_a_limit_of_the_base():
    assert Budget(spend=None).over(Budget(spend=1)).spend is None


def test_a_cap_names_the_limits_that_it_has_and_gains_no_defaults():
    assert Cap(calls=9).over(Budget(spend=1)) == Budget(calls=9, spend=1)
    assert Budget(calls=9).over(Cap(spend=1)) == Cap(calls=9, spend=1)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda budget: pickle.loads(pickle.dumps(budget))])
def test_a_copy_names_the_same_limits(copied):
    assert copied(Budget(hops=3, tokens=None)).named == {"hops": 3, "tokens": None}


def test_a_budget_is_stored_as_its_limits():
    assert tuple(msgspec.to_builtins(Budget(hops=3))) == LIMITS
