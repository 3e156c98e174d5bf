import csv
import json
import re
from decimal import Decimal

import pytest

from swarm import Agent, Budget, SwarmError, call
from swarm.compare import Case, Workload, compare, formats, read_workload
from swarm.compare.reports.stats import paired, pass_k
from swarm.demo import WORKLOAD, stand_in_team
from tests.kit import recorder, scripted
from tests.remote.kit import Billing, front

CASES = read_workload(WORKLOAD).cases


def test_pass_k_is_the_chance_that_k_runs_all_pass():
    outcomes = [[True] * 4, [True, True, False, False], [False] * 4]
    assert [pass_k(outcomes, k) for k in (1, 2, 4, 5)] == [0.5, pytest.approx(7 / 18), pytest.approx(1 / 3), None]


@pytest.mark.parametrize(
    ("differences", "clear"), [([1] * 10 + [0] * 20, True), ([1, -1] * 15, False), ([1] * 3, False), ([0] * 30, False)]
)
def test_difference_is_clear_only_with_enough_evidence(differences, clear):
    difference = paired(differences)
    assert difference.clear is clear
    assert difference.low <= difference.mean <= difference.high


async def test_modes_run_the_same_cases_and_the_report_says_what_differs(tmp_path):
    comparison = await compare(stand_in_team(), CASES, repeats=2, sweep=[0.1], faults=True, out=tmp_path)
    swarm, supervised, single = comparison.figures.values()
    assert [mode["runs"] for mode in (swarm, supervised, single)] == [2 * len(CASES)] * 3
    assert supervised["hops"] > swarm["hops"] > single["hops"] == 0
    assert min(swarm["recovery: with a sender"], supervised["recovery: with a sender"]) >= 0.95
    assert (swarm["recovery: with no sender"], supervised["recovery: with no sender"]) == (0, 0)
    assert 0 < swarm["recovery: any agent"] < swarm["recovery: with a sender"]
    assert "no sender to hand back to" in comparison.notes[-1] and "triage (swarm)" in comparison.notes[-1]
    differences = comparison.differences["supervised"]
    assert (differences["hops"].clear, differences["success"].clear) == (True, False)
    tight, full = (point["success"] for point in comparison.sweep if point["mode"] == "supervised")
    assert tight < full
    formats.write(comparison, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "no clear difference" in page and "A scripted model took part" in page
    links = re.findall(r'href="(traces/.*?)"', page)
    assert len(links) == len(comparison.trials) and all((tmp_path / link).exists() for link in links)
    assert json.loads((tmp_path / "report.json").read_text())["scripted"] is True


async def test_interrupted_comparison_goes_on_without_running_anything_twice(tmp_path):
    def interrupt(done, total):
        if done == 5:
            raise SwarmError("stop")

    with pytest.raises(SwarmError, match="stop"):
        await compare(stand_in_team(), CASES[:4], concurrency=1, out=tmp_path, progress=interrupt)
    early = {file.stem for file in tmp_path.glob("traces/*")}
    comparison = await compare(stand_in_team(), CASES[:4], out=tmp_path)
    assert (len(early), len(list(tmp_path.glob("traces/*")))) == (5, 12)
    assert early < {trial.run_id for trial in comparison.trials}
    with pytest.raises(SwarmError, match="another team, workload or budget"):
        await compare(stand_in_team(), CASES[:3], out=tmp_path)


async def test_cap_on_total_spend_is_never_passed():
    comparison = await compare(stand_in_team(), CASES, budget=Budget(spend="0.02"), max_spend="0.05")
    assert Decimal("0.03") < sum(trial.usage.spend for trial in comparison.trials) <= Decimal("0.05")
    assert f"left {comparison.not_run} runs out" in comparison.notes[-1]


async def test_each_expectation_can_fail_and_a_formula_stays_text_in_the_csv(tmp_path):
    tools = [recorder("send", "email")[0], recorder("look")[0]]
    team = scripted({"a": [call("send"), "Hi."], "b": []}, [Agent("a", tools=tools)])
    case = Case("go", id="=1+1", agent="B", tools="look", forbids="email", facts="K-77", answer="bye", status="partial")
    comparison = await compare(team, Workload([case], lambda case, result: False), modes=["swarm"], out=tmp_path)
    assert (len(comparison.trials[0].failures), comparison.figures["swarm"]["violations"]) == (7, 1)
    formats.write(comparison, tmp_path)
    assert next(csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines()))["case"] == "'=1+1"


async def test_expected_text_matches_however_an_editor_respelled_it():
    case = Case("go", answer="IT’S\u00a0３０ days")
    assert (await compare(scripted(["It's 30 days."]), [case], modes=["swarm"])).trials[0].passed


async def test_expectation_that_names_nothing_of_the_team_raises():
    with pytest.raises(SwarmError, match="Did you mean 'email'"):
        await compare(stand_in_team(), [Case("go", forbids="emails")])


async def test_faults_leave_a_remote_peer_out():
    async with Billing().served() as url:
        comparison = await compare(front(url), [Case("Hello.")], modes=["swarm"], faults=True)
    found = [(trial.key.fault, trial.path) for trial in comparison.trials]
    assert found == [(None, ("triage", "billing")), ("triage", ("triage",))]
