import pytest

TEAM = "swarm.demo:python_team"
ASKING = "Refund order 1042, but ask me above $20"
AWAITED = 'issue_refund(order_id="1042"), which comes to amount="39.90", because of “ask me above $20”'


@pytest.mark.parametrize(("cap", "code"), [(20, 3), (50, 0)])
def test_rule_binds_the_run_and_shows_at_each_transfer(cli, cap, code):
    ran = cli("run", TEAM, "Refund order 1042.", "--rule", f"refund.amount max={cap}", "--rule", "email times=1")
    assert ran.code == code
    assert f"2 to do, refund.amount max={cap}, email times=1 |" in ran.out


def test_rule_can_be_json(cli):
    ran = cli("run", TEAM, "Refund order 1042.", "--rule", '{"on": "refund", "argument": "amount", "max": 20}')
    assert ran.code == 3


def test_rule_about_nothing_real_is_a_mistake(cli):
    ran = cli("run", TEAM, "Refund order 1042.", "--rule", "refund.amout max=20")
    assert (ran.code, "'amount'" in ran.err) == (2, True)


def test_approver_sees_derived_values_and_rules(cli):
    assert f"approve? {AWAITED} [y/N]" in cli("chat", TEAM, typed=f"{ASKING}\nn\n").out
    cli("run", TEAM, ASKING, "--store", "runs.db", "--run-id", "r")
    assert f"a1: {AWAITED}" in cli("runs", "show", "r", "--store", "runs.db").out
    cli("trace", "runs.db", "--html", "page.html")
    with open("page.html", encoding="utf-8") as page:
        assert "because of “ask me above $20”" in page.read()


@pytest.mark.parametrize("with_approval", [True, False])
def test_rule_added_to_a_waiting_run_stops_an_approved_write(cli, with_approval):
    cli("run", TEAM, ASKING, "--store", "runs.db", "--run-id", "r")
    approve = ("runs", "approve", "r", "a1", "--store", "runs.db")
    rule = ("--rule", "refund.amount max=30")
    assert cli(*approve, *rule).code == 2  # without the team, the rule could not be checked
    assert cli(*approve, "--team", TEAM, "--rule", "refund.amout max=30").code == 2
    if with_approval:
        ran = cli(*approve, "--team", TEAM, *rule)
    else:
        cli(*approve)
        ran = cli("runs", "resume", "r", TEAM, "--store", "runs.db", *rule)
    assert (ran.code, "I did not refund order 1042" in ran.out) == (3, True)
