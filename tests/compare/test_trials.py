"""What a trial keeps: why it failed, what broke, and a time only if it is the trial's own."""

import shutil

import pytest

from swarm import Agent, Budget, ModelError, Swarm, SwarmError, call, transfer
from swarm.compare import Case, Miss, Workload, compare
from swarm.compare.trials import Notebook
from swarm.demo import stand_in_team
from tests.kit import ROOT, playing, recorder, scripted

ORDER = Case("Where is order 1043?")


async def test_trial_keeps_each_missed_expectation_as_data(tmp_path):
    tools = [recorder("send", "email")[0], recorder("look")[0]]
    team = scripted({"a": [call("send"), "Hi."], "b": []}, [Agent("a", tools=tools)])
    case = Case("go", agent="b", tools="look", forbids="email", facts="K-77", answer="bye", status="partial")
    workload = Workload([case], lambda case, result: False)
    (trial,) = (await compare(team, workload, modes=["swarm"], out=tmp_path)).trials
    assert {miss.kind: miss.subject for miss in trial.misses} == {
        "status": "completed",
        "agent": "b",
        "tool": "look",
        "forbidden": "email",
        "fact": "K-77",
        "answer": "bye",
        "scorer": "",
    }
    assert (await compare(team, workload, modes=["swarm"], out=tmp_path)).trials == [trial]


async def test_trial_names_the_limit_that_stopped_it():
    (trial,) = (await compare(stand_in_team(), [ORDER], modes=["swarm"], budget=Budget(hops=0))).trials
    assert (trial.passed, trial.stopped_by, bool(trial.gaps)) == (False, "hops", True)


async def test_injected_fault_is_told_from_a_real_failure_of_the_same_agent():
    def broken(request):
        raise ModelError("the provider is down", billed=False)

    team = Swarm([Agent("a", model=[playing(broken), playing(broken), playing(lambda request: "Hi.")])])
    plain, faulted = (await compare(team, [Case("go")], modes=["swarm"], faults=True)).trials
    assert [error.injected for error in plain.errors] == [False, False]
    assert ["injected" in error.text for error in faulted.errors] == [True, False]
    assert [error.injected for error in faulted.errors] == [True, False]
    assert faulted.real_errors == faulted.errors[1:]


async def test_fault_that_the_run_never_meets_is_no_recovery():
    team = scripted({"a": [transfer("b"), "Done alone."], "b": ["Done."]})
    comparison = await compare(team, [Case("go")], modes=["swarm"], faults=True, concurrency=1)
    missed = {trial.key.fault: trial.fault_missed for trial in comparison.trials}
    assert missed == {None: False, "a": False, "b": True}
    assert comparison.figures["swarm"]["recovery: with a sender"] is None


async def test_time_is_compared_only_between_trials_that_ran_alone():
    crowded = await compare(stand_in_team(), [ORDER], concurrency=2)
    assert {trial.seconds for trial in crowded.trials} == {None}
    assert crowded.figures["swarm"]["p50 seconds"] is None
    assert crowded.differences["supervised"]["seconds"].cases == 0
    alone = await compare(stand_in_team(), [ORDER], concurrency=1)
    assert alone.figures["swarm"]["p50 seconds"] == alone.trials[0].seconds > 0
    assert alone.differences["supervised"]["seconds"].cases == 1


def test_trial_of_the_first_release_keeps_its_words_and_claims_no_time(tmp_path):
    file = shutil.copy(ROOT / "tests/formats/trials-1.jsonl", tmp_path / "trials.jsonl")
    file.write_text(file.read_text().replace('"failures":[]', '"failures":["look did not run"]'))
    fingerprint = file.read_text().split('"')[9]
    (trial,) = Notebook(tmp_path, fingerprint).trials.values()
    assert (trial.misses, trial.seconds) == ((Miss("other", "look did not run"),), None)


@pytest.mark.parametrize(
    "saved",
    [lambda text: text.replace(b"\n", b"\r"), bytes.rstrip, lambda text: text + b'{"type":"begun","run'],
    ids=["other line ends", "no last line end", "cut by a crash"],
)
async def test_record_of_trials_loses_none_however_it_ends(tmp_path, saved):
    first = await compare(stand_in_team(), [ORDER], modes=["swarm"], out=tmp_path)
    file = tmp_path / "trials.jsonl"
    file.write_bytes(saved(file.read_bytes()))
    second, third = [await compare(stand_in_team(), [ORDER], modes=["swarm"], repeats=2, out=tmp_path) for _ in "23"]
    assert (second.trials[0], second.trials) == (first.trials[0], third.trials)


MODULE = """
from swarm import Agent, Swarm, call, tool
from swarm.compare import Case, Workload
{comment}
RATE = {rate}
seen = []
def total(price):
    return price {sign} RATE
@tool(read_only=True)
def quote() -> int:
    seen.append(1)
    return total(10)
team = Swarm([Agent("a", tools=[quote], run=lambda ctx: "Done." if ctx.results else call("quote"))])
workload = Workload([Case("go")], lambda case, result: result.answer != {unwanted!r})
"""


@pytest.mark.parametrize("change", [{"rate": 3}, {"sign": "-"}, {"unwanted": "Done."}])
async def test_runs_of_other_code_are_refused_and_those_of_the_same_are_said_to_be_old(tmp_path, change):
    def compared(**changes):
        names = {"__name__": "shop"}
        exec(MODULE.format(**{"comment": "", "rate": 2, "sign": "+", "unwanted": "", **changes}), names)
        return compare(names["team"], names["workload"], modes=["swarm"], out=tmp_path)

    first, again = await compared(), await compared(comment="# moved down\n")
    assert (first.cautions, again.trials) == ([], first.trials)
    assert again.cautions[0].startswith("Not new: 1 of 1 run")
    with pytest.raises(SwarmError, match="runs of other code"):
        await compared(**change)


async def test_file_of_the_same_name_that_is_no_record_is_left_alone(tmp_path):
    (tmp_path / "trials.jsonl").write_text("my notes")
    with pytest.raises(SwarmError, match="not a record of trials"):
        await compare(stand_in_team(), [ORDER], out=tmp_path)
    assert (tmp_path / "trials.jsonl").read_text() == "my notes"
