"""`swarm costs`, finding runs, and `swarm erase`."""

import json
from decimal import Decimal

from tests.operating_team import FEW_HOPS, desk


def test_a_callers_cost_leads_to_their_runs_and_they_can_be_erased(cli):
    team = desk("runs.db")
    loop = team.run_sync("Loop on", caller="idp|42", conversation="c", budget=FEW_HOPS, run_id="loop")
    team.run_sync("Say [bold]hello", caller="bo")
    at = ("--store", "runs.db")
    costs = json.loads(cli("costs", "--by", "caller", "--json", *at).out)
    assert (costs["rows"][0]["name"], Decimal(costs["rows"][0]["spend"])) == ("idp|42", loop.usage.spend)
    table = cli("costs", "--by", "caller", "--limit", 1, *at).out
    assert ("1 more row" in table, "scripted model" in table, " bo " in table) == (True, True, False)
    listed = cli("runs", "--caller", "idp|42", *at).out
    assert (f"${loop.usage.spend:.4f}" in listed, "limit of 6 hops" in listed, "hello" in listed) == (True, True, False)
    assert "--page 2" in cli("runs", "--limit", 1, *at).out
    assert "loop" in cli("runs", "--limit", 1, "--page", 2, *at).out
    assert [each["id"] for each in json.loads(cli("conversations", "--caller", "idp|42", "--json", *at).out)] == ["c"]
    erased = cli("erase", "idp|42", *at)
    assert (erased.code, "Erased 1 conversation, 1 run" in erased.out) == (0, True)
    again = cli("erase", "idp|42", *at)
    assert (again.code, "Nothing was erased" in again.out) == (1, True)
    assert cli("costs", "--since", "last week", *at).code == 2
