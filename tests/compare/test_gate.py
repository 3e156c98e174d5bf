"""The gate for CI, and reports that are no result."""

import json
import re

import pytest

from swarm import Agent, Attachment, Budget, Price, Swarm, SwarmError, call, finish, transfer
from swarm.cli import main
from swarm.compare import Case, Gate, compare, read_workload
from swarm.compare.reports import report_page
from tests.kit import playing, recorder, scripted

CASES = [Case(f"Echo {number}", answer=f"<{number}>") for number in range(12)]


def echoing(right):
    def move(request):
        number = int(re.findall(r"Echo (\d+)", request.text)[-1])
        return f"<{number}>" if number in right else "No."

    return Swarm([Agent("a")], model=playing(move, Price(1, 1), max_output_tokens=100))


async def ruled(team, cases=CASES, run=None, **gate):
    return Gate(team, cases, **gate).rule(await compare(team, cases, modes=["swarm"], **run or {}))


@pytest.fixture
async def baseline(tmp_path):
    await compare(echoing(range(11)), CASES, modes=["swarm"], out=tmp_path / "baseline")
    return tmp_path / "baseline"


async def test_least_success_is_met_exactly_or_missed():
    assert [(await ruled(echoing(range(right)), min_success=0.75)).passed for right in (9, 8)] == [True, False]


@pytest.mark.parametrize(("right", "passed", "changed"), [(11, True, 0), (12, True, 1), (9, True, 2), (5, False, 6)])
async def test_only_a_clear_loss_fails_and_every_change_is_named(baseline, right, passed, changed):
    before = (baseline / "trials.jsonl").read_bytes()
    ruling = await ruled(echoing(range(right)), baseline=baseline)
    assert (ruling.passed, len(ruling.changed), bool(ruling.notes)) == (passed, changed, right == 9)
    assert (baseline / "trials.jsonl").read_bytes() == before


async def test_cases_are_paired_by_what_they_say_when_a_new_row_renumbers_them(baseline):
    ruling = await ruled(echoing(range(1, 11)), [Case("Echo 99"), *CASES], baseline=baseline / "trials.jsonl")
    assert [(each.case, each.reason) for each in ruling.changed] == [("2", "the answer lacks '<0>'")]
    assert ruling.notes[-1].endswith("not compared: 1.")


async def test_a_gate_that_could_never_fail_is_refused_before_anything_runs(baseline):
    team = echoing(())
    for cases, given, said in (
        ([Case("Other")], {"baseline": baseline}, "another workload"),
        (CASES[:5], {"baseline": baseline}, "it takes 6"),
        (CASES, {"baseline": baseline, "mode": "single"}, "no run in the mode"),
        (CASES, {"baseline": baseline / "missing"}, "no saved run"),
        (CASES, {"min_success": 90}, "from 0 to 1"),
    ):
        with pytest.raises(SwarmError, match=said):
            Gate(team, cases, **given)


async def test_old_runs_pass_no_gate(baseline):
    with pytest.raises(SwarmError, match="Nothing was run"):
        await ruled(echoing(range(11)), run={"out": baseline}, min_success=0.5)


async def test_a_comparison_that_is_cut_short_fails_the_gate_and_says_so_first():
    team = echoing(range(12))
    limits = {"budget": Budget(spend="0.01"), "max_spend": "0.0101", "concurrency": 1}
    comparison = await compare(team, CASES, modes=["swarm", "single"], **limits)
    assert 0 < len(comparison.trials) < 24 and not Gate(team, CASES, min_success=0).rule(comparison).passed
    top = report_page.page(comparison).split("<main>")[1].split("</section>")[0]
    assert re.search(r"<h1>Cut short.* of 12 cases ran in every mode.*Team team.*\$0.0100.* UTC", top)
    assert " wins on " not in top


async def test_giving_up_wins_nothing():
    def move(request):
        if request.agent == "a":
            return transfer("b")
        return "Done." if request.agent == "b" else finish("No.", status="failed")

    team = Swarm([Agent("a"), Agent("b")], "mesh", model=playing(move, Price(1, 1)))
    comparison = await compare(team, [Case(f"Job {number}") for number in range(12)], modes=["swarm", "single"])
    assert [(win.winner, win.measure) for win in comparison.standings[0].wins] == [("swarm", "success")]
    assert comparison.cautions[0].startswith("Most runs of single failed (12 of 12)")


def test_a_stored_conversation_becomes_a_case_that_the_same_team_passes(tmp_path, capsys):
    def shop(**settings):
        return scripted(["Which?", call("look"), "Shipped."], [Agent("a", tools=[recorder("look")[0]])], **settings)

    team = shop(store=tmp_path / "runs.db")
    team.run_sync("Where is it?", conversation="c", context={"user": 7}, attachments=[Attachment(b"x", "text/plain")])
    team.run_sync("1042 | the blue one", conversation="c")
    assert main(["conversations", "case", "c", "--store", str(tmp_path / "runs.db")]) == 0
    printed = capsys.readouterr()
    (tmp_path / "w.jsonl").write_text(printed.out)
    [case] = read_workload(tmp_path / "w.jsonl").cases
    assert (case.replies, case.tools, case.context) == (("1042 | the blue one",), ("look",), {"user": 7})
    assert ("files are left out" in printed.err, json.loads(printed.out)["agent"]) == (True, ["a"])
    first = (again := shop()).run_sync(case.request)
    assert list(case.misses(first, again.run_sync(case.replies[0], after=first), one_agent=False)) == []
