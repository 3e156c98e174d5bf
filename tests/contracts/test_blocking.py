from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv6Address
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import HttpUrl

from swarm import Agent, Constraint, Contract, call, tool
from swarm_contracts.blocking import ToolUse, breach
from swarm_contracts.lifting import Lifting, may_lift
from swarm_contracts.words import Said
from tests.kit import scripted

NAN = float("nan")


@pytest.mark.parametrize(
    ("bounds", "kept", "broken"),
    [
        ({"max": 100}, [100, "100.00", 99.99, -5, [1, 2], []], [100.01, "101", [1, 200]]),
        ({"max": 100}, [], [None, NAN, "abc", True, {}, "1e1"]),
        ({"max": 0.3}, [0.3, "0.30"], [0.1 + 0.2]),
        ({"min": "5", "max": Decimal("7.5")}, [5, 7.5], [4.99, 8]),
        ({"only": [1042, "Gift "]}, ["1042", 1042.0, " gift", ["1042", 1042]], ["01042", 7, ["1042", "x"], None]),
        ({"only": []}, [[]], ["x"]),
        ({"only": True}, [True, "true"], [False, 1]),
        ({"never": "1615"}, ["1", ["1", "2"]], [1615, ["1", " 1615"], [["1615"]], None, {"a": 1}]),
        ({"max": date(2027, 1, 5)}, ["2027-01-05", "2027-01-05T23:59:00Z"], ["2027-01-06", "5 Jan", 20270105, "10:00"]),
        ({"min": "2027-01-05T12:00"}, ["2027-01-05T12:00:00", "2027-01-06"], ["2027-01-05", "2027-01-05T13:00Z"]),
        ({"max": "2027-01-05T12:00+02:00"}, ["2027-01-05T10:00Z"], ["2027-01-05T11:00Z", "2027-01-05T09:00"]),
        ({"min": "11:00"}, ["11:00:00", "2027-01-05T14:00"], ["10:59", "2027-01-05T09:00", "2027-01-05"]),
        ({"total": 500}, [500, [250, "250"]], [[250, 251], [600, -200], "abc", None]),
    ],
)  # fmt: skip
def test_rule_lets_through_only_what_is_known_to_keep_it(bounds, kept, broken):
    rule = Constraint("Rule", on="pay", argument="x", **bounds)
    assert rule.mistake() is None
    verdicts = [breach(rule, ToolUse("tool", "pay", {"x": value})) is None for value in kept + broken]
    assert verdicts == [True] * len(kept) + [False] * len(broken)
    held = Contract(owner="a", constraints=(rule,))
    assert Contract.from_json(held.to_json()) == held


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cards": [{"amount": 1}, {"amount": 2}]}, None),
        ({"cards": {"amount": 9}}, "range"),
        ({"cards": [{"amount": 1}, {"id": "x"}]}, "missing"),
        ({"cards": "none"}, "missing"),
        ({}, "missing"),
    ],
)
def test_path_through_a_list_means_every_element(values, cause):
    found = breach(Constraint("Rule", on="book", argument="cards.amount", max=5), ToolUse("book", "booking", values))
    assert (found and found.cause) == cause


@pytest.mark.parametrize(
    ("quote", "verdict"),
    [
        ("boots TOO", Lifting.ALLOWED),
        ("return the boots", Lifting.NOT_SAID),
        ("Anything else", Lifting.NOT_SAID),
        ("oots", Lifting.NOT_SAID),
        ("", Lifting.NOT_SAID),
    ],
)
def test_code_lifts_a_rule_only_with_whole_words_that_the_user_said_later(quote, verdict):
    rule = Constraint("Don't return the boots", ["return"], "a", 1)
    assert (
        may_lift((rule,), rule.text, quote, [Said(rule.text), Said("Anything else?", "a"), Said("Boots too")])
        is verdict
    )


@pytest.mark.parametrize(
    ("bounds", "value"),
    [({"only": ["gift"]}, []), *(({"never": [1042]}, text) for text in ("01042", "1_042", "1.042e3"))],
)
def test_empty_list_and_other_spellings_of_a_number_do_not_slip_through(bounds, value):
    assert breach(Constraint("Rule", on="pay", argument="x", **bounds), ToolUse("pay", "money", {"x": value}))


SOME_UUID = "0b9f6c1e-7d54-4c0a-9a55-3f2e1d4c5b6a"


@pytest.mark.parametrize(
    ("kind", "named", "same", "other"),
    [
        (datetime, "2026-03-01T09:00", "2026-03-01 09:00:00", "2026-03-01T09:01"),
        (datetime, "2026-03-01T09:00+01:00", "2026-03-01T08:00Z", "2026-03-01T09:00Z"),
        (datetime, date(2026, 12, 25), "2026-12-25T09:00:00", "2026-12-26T00:00:00"),
        (datetime, "09:00", "2026-12-25T09:00:00", "2026-12-25T10:00:00"),
        (time, "09:30", "09:30:00", "09:31"),
        (timedelta, "PT1H", 3600, "PT61M"),
        (UUID, SOME_UUID.replace("-", "").upper(), SOME_UUID, SOME_UUID.replace("0b", "1b")),
        (HttpUrl, "https://Example.com", "https://example.com:443/#top", "https://example.com/a"),
        (HttpUrl, "https://bücher.example/a b", "https://bücher.example/x/../a b", "http://bücher.example/a b"),
        (Path, "/srv/data/", "/srv//logs/../data", "/srv/data/a"),
        (Path, "./notes.txt", "notes.txt", "../notes.txt"),
        (IPv6Address, "2001:0db8:0:0:0:0:0:1", "2001:db8::1", "2001:db8::2"),
        (Decimal, "0.00000025", "0.000000250", "0.00000026"),
    ],
)
@pytest.mark.parametrize("bound", ["only", "never"])
def test_values_are_compared_as_their_type_means_them(kind, named, same, other, bound):
    @tool(effect="change")
    def act(value: kind):
        return "done"

    team = scripted([call("act", value=same), call("act", value=other), "Over."], [Agent("a", tools=[act])])
    result = team.run_sync("go", constraints=[Constraint("Rule", on="change", argument="value", **{bound: [named]})])
    assert [write.arguments["value"] for write in result.writes] == [same if bound == "only" else other]


@pytest.mark.parametrize(
    ("named", "value"),
    [("2026-03-01T09:00", "2026-03-01T08:00Z"), ("2026-03-01T09:00", "2026-03-01"), ("09:00", "08:00Z")],
)
def test_moment_that_may_be_the_one_named_keeps_neither_rule(named, value):
    for bounds in ({"only": [named]}, {"never": [named]}):
        assert breach(Constraint("Rule", on="pay", argument="x", **bounds), ToolUse("pay", "money", {"x": value}))
