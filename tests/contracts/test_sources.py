"""A value counts as the user's only where it stands whole in their words, and as a tool's only as a whole value."""

import pytest

from swarm import Fact
from swarm_contracts.sources import mentions, origin


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("Send it to Ada@Example.com.", "ada@example.com", True),
        ("Send it to mail.ada@example.com", "ada@example.com", False),
        ("Send it to ada@example.com.au", "ada@example.com", False),
        ("Send it to ada@example.com", "ada", True),
        ("Send it to ada@example.com", "example.com", False),
        ("Order #1042, please", "1042", True),
        ("Order 10425", "1042", False),
        ("Order A-1042", "1042", False),
        ("Refund $1,200.50.", 1200.5, True),
        ("Refund $1,200.50.", 200.5, False),
        ("Refund $1,200.50.", 1, False),
        ("Refund 39,90 €", 39.9, True),
        ("On 2026-03-01", 3, False),
        ("Refund $.50", 50, False),
        (".50 is all I want", 50, False),
        ("Make it...50", 50, True),
        ("Orders 7,8 and 9", 9, True),
        ("IBAN DE89 3704 0044 0532 0130 00", "DE89370400440532013000", True),
        ("IBAN DE89 3704 0044 0532 0130 001", "DE89370400440532013000", False),
        ("Ship to 12  Main\nStreet", "12 Main Street", True),
        ("注文ZX44を返金", "ZX44", True),
        ("Anything", "", False),
    ],
)
def test_users_words_match_whole(text, value, found):
    assert mentions(text, value) is found


RESULT = {"cards": {"pm_1": {"id": "pm_1", "kind": "gift"}}, "orders": [{"id": 7, "note": "pay pm_9"}], "total": 39.9}


@pytest.mark.parametrize(
    ("source", "value", "found"),
    [
        ("get", "pm_1", True),
        ("get", "pm_9", False),
        ("get", "total", False),
        ("get.cards", "pm_1", True),
        ("get.cards.id", "pm_1", True),
        ("get.cards.id", "gift", False),
        ("get.orders.id", "7", True),
        ("get.orders.id", "pm_1", False),
        ("get.total", "39.90", True),
        ("other", "pm_1", False),
    ],
)
def test_result_matches_as_a_whole_value_at_its_path(source, value, found):
    assert bool(origin(value, [source], [], [Fact("f1", "get", RESULT, "observed", "a")])) is found
