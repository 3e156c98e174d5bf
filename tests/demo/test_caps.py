import re

import pytest

from swarm.demo import language, python_team, stand_in_team

TEAMS = {
    "keywords": python_team(),
    "embeddings": python_team(language.embedding_router()),
    "stand-in": stand_in_team(),
}
WORDINGS = [
    "refund order 1042, but no more than $N",
    "Refund order 1042, at most $N.",
    "Refund up to $N for order 1042",
    "Refund order 1042 but don’t refund more than N dollars",
    "Refund order 1042. Do not go over $N.00!",
    "Refund the kettle, $N max",
    "refund 1042, max N",
    "Refund order 1042 and cap it at $N",
    "Refund order 1042, with a limit of USD N",
    "Refund order 1042 only if it is under $N",
    "Refund order 1042 unless it's more than N bucks",
    "Refund order 1042, not exceeding $N",
    "Refund order 1042 if that is $N or less",
    "Only refund $N of order 1042",
    "No refunds above $N. Refund order 1042.",
]


def written(result):
    return [write.tool for write in result.writes if write.state == "confirmed"]


@pytest.mark.parametrize("team", TEAMS)
@pytest.mark.parametrize("wording", WORDINGS)
def test_cap_stops_a_larger_refund_and_lets_a_smaller_through(team, wording):
    stopped = TEAMS[team].run_sync(re.sub(r"\bN\b", "20", wording))
    assert (stopped.status, written(stopped)) == ("partial", [])
    assert stopped.answer.startswith("I did not refund order 1042: I can only pay back the whole $39.90")
    paid = TEAMS[team].run_sync(re.sub(r"\bN\b", "50", wording))
    assert (paid.status, written(paid)) == ("completed", ["issue_refund", "send_email"])
    assert "refunded $39.90" in paid.answer


@pytest.mark.parametrize(
    ("text", "writes"),
    [
        ("Refund 1042, at most $39.90", ["issue_refund", "send_email"]),
        ("Refund 1042 if it is under $39.90", []),
        ("Refund 1042, no more than thirty-five dollars", []),
        ("Refund 1045, up to a hundred and thirty dollars", ["issue_refund", "send_email"]),
        ("Refund 1042, no more than $1,000", ["issue_refund", "send_email"]),
        ("Refund 1042, no more than 1045 dollars", ["issue_refund", "send_email"]),
        ("Refund 1042 within 3 days", ["issue_refund", "send_email"]),
        ("Refund 1042, no more than $50 and no email", ["issue_refund"]),
        ("Refund orders 1042 and 1045, up to $150", ["issue_refund", "send_email"]),
        ("Refund orders 1042 and 1045, up to $150 each", ["issue_refund", "issue_refund", "send_email"]),
        ("I was charged twice for 1045. Pay back no more than $100", []),
    ],
)
def test_cap_is_read_exactly(text, writes):
    assert written(TEAMS["keywords"].run_sync(text)) == writes


@pytest.mark.parametrize("mode", ["supervised", "single"])
def test_cap_holds_in_every_mode(mode):
    result = getattr(stand_in_team(), mode)().run_sync("Refund order 1042, but no more than $20")
    assert "issue_refund" not in written(result)
    assert "I did not refund order 1042" in result.answer


def test_cap_lasts_until_the_customer_gives_another():
    team = python_team()
    first = team.run_sync("No more than $20.")
    assert first.answer == "Understood: no more than $20 in refunds."
    second = team.run_sync("Refund order 1042.", after=first)
    third = team.run_sync("Fine, refund order 1042, up to $50.", after=second)
    assert (written(second), written(third)) == ([], ["issue_refund", "send_email"])
    assert [rule.total for rule in third.contract.constraints] == [50]


def test_customer_can_ask_to_be_asked():
    result = python_team().run_sync("Refund order 1042, but ask me first if it is over $20")
    assert [pending.derived for pending in result.pending] == [{"amount": "39.90"}]
