import pytest

from swarm import Constraint, SwarmError
from swarm_contracts.implying import is_recorded
from swarm_contracts.notation import read_rule

AMOUNT = {"on": "refund", "argument": "amount"}


@pytest.mark.parametrize(
    ("typed", "fields"),
    [
        ("refund.amount max=20", AMOUNT | {"max": 20}),
        ("  refund.amount  MAX = $19.90 ", AMOUNT | {"max": "19.90"}),
        ("on=refund argument=amount total=0", AMOUNT | {"total": 0}),
        ('{"on": " refund ", "argument": "amount", "max": 20}', AMOUNT | {"max": 20}),
        ("refund unless_approved", {"on": "refund", "unless_approved": True}),
        ("book.legs.date min=2026-05-01", {"on": "book", "argument": "legs.date", "min": "2026-05-01"}),
        ('r.id never=#W1, 007,"O\'Hare East"', {"on": "r", "argument": "id", "never": ("#W1", "007", "O'Hare East")}),
        ("sms times=1 text=“One, at most”", {"on": "sms", "times": 1, "text": "One, at most"}),
        ('{"on": "a", "argument": "b", "only": ["x, y"]}', {"on": "a", "argument": "b", "only": ("x, y",)}),
    ],
)
def test_rule_is_read_as_typed(typed, fields):
    rule = read_rule(typed)
    assert rule.terms == {"text": rule.text} | fields


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("refund.amount<=20", "min= or max="),
        ("refund.amount maxx=20", "Use max"),
        ("refund.amount max=", "no value"),
        ("refund.amount max=1,000", "no number"),
        ("refund.amount max=1 max=2", "twice"),
        ("refund.amount", "limits nothing"),
        ("refund max=20", "argument must name"),
        ("no more than 20", "no field=value"),
        ('refund.to only="a', "quotation"),
        ('{"on": "refund", "unless_approved": "no"}', "true or false"),
    ],
)
def test_mistyped_rule_says_how_to_write_it(typed, advice):
    with pytest.raises(SwarmError, match=advice):
        read_rule(typed)


@pytest.mark.parametrize(
    ("stated", "held", "recorded"),
    [
        ("refund.amount max=20", ["refund.amount max=20.00"], True),
        ("refund.amount max=20", ["refund.amount total=10"], True),
        ("refund.amount max=20", ["forbids=refund"], True),
        ("refund.amount max=20", ["pay.amount max=20", "credit.amount max=20"], True),
        ("refund.amount max=20", ["pay.amount max=20"], False),
        ("refund.amount max=20", ["refund.amount max=200"], False),
        ("refund.amount max=20", ["refund.fee max=20"], False),
        ("refund.amount max=20", ["refund.amount max=20 unless_approved"], False),
        ("refund.amount max=20 unless_approved", ["refund unless_approved"], True),
        ("refund.amount min=5 max=20", ["refund.amount max=20"], False),
        ("refund.amount total=20", ["refund.amount max=20"], False),
        ("pay.to only=a,b", ["refund.to only=A"], True),
        ("pay.to only=a", ["refund.to only=a,b"], False),
        ("pay.to never=a,b", ["pay.to never=a", "pay.to never=b"], True),
        ("pay.to never=a,b", ["pay.to never=a"], False),
        ("refund times=1", ["refund times=2"], False),
        ("refund times=2", ["refund times=2"], True),
        ("refund unless_approved", [], False),
        ("other times=1", [], False),
    ],
)
def test_stated_rule_is_recorded_only_by_rules_as_strict(stated, held, recorded):
    tools = [("pay", "refund"), ("credit", "refund")]
    assert is_recorded(read_rule(stated), list(map(read_rule, held)), tools) is recorded


def test_rule_that_awaits_its_value_is_recorded():
    waiting = Constraint("To my gift card", on="pay", argument="to")
    assert is_recorded(read_rule("pay.to only=gift_7"), [waiting], [("pay", "refund")])
