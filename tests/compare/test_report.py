import csv
import random

import pytest

from swarm import Agent, ModelError, Swarm, call
from swarm.compare import Case, Comparison, SimulatedUser, Trial, Workload, compare, formats
from swarm.compare.reports import tables, wording
from swarm.compare.reports.stats import paired, share
from swarm.compare.trials import Key
from swarm_budgets import Spent
from tests.kit import playing, recorder, scripted


def test_share_has_wilsons_interval_and_repeats_of_a_case_do_not_narrow_it():
    once = share([[True]] * 81 + [[False]] * 19)
    assert (once.low, once.high) == pytest.approx((0.7222, 0.8749), abs=1e-4)
    often = share([[True] * 5] * 81 + [[False] * 5] * 19)
    assert (often.passed, often.runs, often.low) == (405, 500, pytest.approx(once.low))
    assert share([]).rate is None


def test_chance_of_a_clean_sweep_is_that_of_so_many_coins_falling_alike():
    assert [paired([1] * count + [0] * 9).chance for count in (5, 6, 11)] == [2 / 2**5, 2 / 2**6, 2 / 2**11]


def test_equal_modes_differ_clearly_at_most_about_one_time_in_twenty():
    generator = random.Random(1)
    found = [paired([generator.gauss(0, 1) for _ in range(7)]) for _ in range(200)]
    assert sum(each.clear for each in found) <= 14 < sum(each.low > 0 or each.high < 0 for each in found)


def made_up(cases, passes, tokens, *, alone=False):
    trials = [
        Trial(
            key=Key(str(case), mode),
            run_id=f"{mode}{case}",
            status="completed",
            failures=() if case < passes[mode] else ("no",),
            violations=0,
            loss=0,
            path=("a",),
            usage=Spent(tokens=tokens[mode], seconds=tokens[mode]),
            alone=alone,
        )
        for case in range(cases)
        for mode in passes
    ]
    return Comparison(list(passes), [Case("go", id=str(case)) for case in range(cases)], trials, 0, [], False)


def test_each_two_modes_are_compared_and_less_wins_on_cost_but_more_on_success():
    comparison = made_up(20, {"a": 20, "b": 13, "c": 19}, {"a": 50, "b": 10, "c": 50})
    said = {each.modes: [(win.winner, win.measure, win.sureness) for win in each.wins] for each in comparison.standings}
    assert said == {
        ("a", "b"): [("a", "success", "fairly sure"), ("b", "tokens", "very sure")],
        ("a", "c"): [],
        ("b", "c"): [("c", "success", "fairly sure"), ("b", "tokens", "very sure")],
    }
    assert comparison.standings[1].unclear == ("success", "violations", "tokens")
    words = wording.evidence(comparison.standings[0].wins[1])
    assert (
        words
        == "Where both passed, 10 against 50, a lead of 40 a run (40 to 40). Better in 13 of 13 cases, worse in 0."
    )


@pytest.mark.parametrize("alone", [True, False])
def test_nobody_wins_on_time_unless_every_trial_ran_alone(alone):
    (standing,) = made_up(8, {"a": 8, "b": 8}, {"a": 50, "b": 10}, alone=alone).standings
    assert ("seconds" in [*(win.measure for win in standing.wins), *standing.unclear]) is alone


async def test_real_errors_are_counted_apart_from_injected_faults(tmp_path):
    def move(request):
        if "broken" in request.text:
            raise ModelError("The provider is down.")
        return "Done."

    team = Swarm([Agent("a")], model=playing(move))
    comparison = await compare(team, [Case("fine"), Case("broken")], modes=["swarm"], faults=True, out=tmp_path)
    assert tables.failures(comparison).rows == [
        ["ended in the wrong status", "1"],
        ["met an error of a model call, and failed", "1"],
    ]
    assert tables.recovery(comparison).rows[0] == ["any agent", "0.0% (0/1, 0–79%)"]
    formats.write(comparison, tmp_path)
    assert "after a real error: " in (tmp_path / "report.html").read_text()
    rows = csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines())
    assert [(row["fault"], row["real_errors"]) for row in rows] == [("", "0"), ("", "1"), ("a", "0")]


async def test_every_figure_of_a_conversation_is_shown_and_explained():
    team = Swarm([Agent("a", tools=[recorder("send", "email")[0]])], model=playing(lambda request: "Hello."))
    case = Case("Hi.", user="Be brief.", constraints="email")
    comparison = await compare(team, [case], modes=["swarm"], repeats=2, concurrency=1, user=SimulatedUser(turns=2))
    names = [row[0] for row in tables.per_run(comparison).rows]
    assert {"pass^2", "rules recorded", "turns", "user spend", "p95 seconds"} < set(names)
    assert [name for name in names if not wording.meaning(name)] == []


async def test_miss_without_a_step_points_to_the_hops_where_it_most_likely_began(tmp_path):
    tools = [recorder("send", "email")[0], recorder("look")[0]]
    team = scripted({"a": [call("send"), "Hi."], "b": []}, [Agent("a", tools=tools)])
    workload = Workload([Case("go", agent="b", tools="look", answer="bye")], lambda case, result: False)
    comparison = await compare(team, workload, modes=["swarm"], out=tmp_path)
    formats.write(comparison, tmp_path)
    page = (tmp_path / "traces" / f"{comparison.trials[0].run_id}.html").read_text()
    for moment in ("b was on offer", "it could call look", "it had the last word", "it called send"):
        assert f'<a href="#sent0">What a was sent when {moment}</a>' in page


async def test_formats_gives_tables_as_title_header_and_rows():
    team = Swarm([Agent("a")], model=playing(lambda request: "Hello."))
    ((title, header, rows),) = formats.tables(await compare(team, [Case("Hi.")], modes=["swarm"]))
    assert (title, header, ["calls", formats.figure("calls", 1)] in rows) == ("Per run", ["", "swarm"], True)


async def test_hop_that_wrote_and_had_the_last_word_is_linked_once(tmp_path):
    team = scripted([call("send"), "Hi."], [Agent("a", tools=[recorder("send", "email")[0]])])
    comparison = await compare(team, [Case("go", end_state={"sent": True})], modes=["swarm"], out=tmp_path)
    formats.write(comparison, tmp_path)
    assert (tmp_path / "traces" / f"{comparison.trials[0].run_id}.html").read_text().count('href="#sent0"') == 1
