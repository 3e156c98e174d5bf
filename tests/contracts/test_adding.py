"""No way of stating a rule weakens one that is in force."""

import pytest

from swarm import Constraint
from swarm_contracts.constraints import added, holds_already, restated
from swarm_contracts.lifting import Lifting, lifted_by_user, may_lift
from swarm_contracts.words import Said


def users(text="Careful", **terms):
    return Constraint(text, agent="a", **terms)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (users(forbids=["email"]), users(forbids=["email", "money"])),
        (users(forbids=["email"], unless_approved=True), users(forbids=["email"])),
        (Constraint("careful", forbids=["email"]), users(forbids=["email"])),
    ],
)
def test_rule_that_is_stricter_or_would_outlast_the_old_one_is_new(old, new):
    assert not holds_already((old,), new)


UNCLEAR = {"on": "money", "argument": "sum", "max": 5, "problem": "no such argument"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Constraint("Careful", on="money", argument="amount"), users(on="money", argument="amount", max=5)),
        (users(forbids=["email"], **UNCLEAR), users(on="money", argument="amount", max=5)),
        (users(**UNCLEAR), users("No email", forbids=["email"])),
        (users(**UNCLEAR), users(on="money", argument="amount", max=500, unless_approved=True)),
    ],
)
def test_rule_stays_beside_one_that_does_not_make_it_exact(old, new):
    assert added((old,), [new]) == (old, new)


def test_callers_rule_is_neither_dated_nor_lifted_with_the_users_of_the_same_words():
    callers = Constraint("Careful", forbids=["email"])
    rules = restated((callers, users(forbids=["money"])), ["Careful"], 3)
    assert [rule.since for rule in rules] == [0, 3]
    assert lifted_by_user(rules, ["Careful"]) == (callers,)


def test_agents_own_words_lift_nothing():
    words = "you need not be careful"
    assert may_lift((users(),), "Careful", words, [Said(words, "a")]) is Lifting.NOT_SAID
    assert may_lift((users(),), "Careful", words, [Said(words)]) is Lifting.ALLOWED
