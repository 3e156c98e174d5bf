"""The benchmark of rules, on a sample of τ-bench's retail tasks and on all the labelled restrictions."""

import pytest

from benchmarks.rules import restrictions, swaps
from benchmarks.rules.retail import Retail
from tests.kit import shared_data


@pytest.fixture(scope="module")
def retail():
    return Retail(shared_data("tau-bench"))


@pytest.mark.parametrize("kind", swaps.KINDS)
async def test_rule_recorded_two_hops_earlier_blocks_each_swap_and_no_right_write(retail, kind):
    tasks = [*retail.tasks["retail-dev"][::4], *retail.tasks["retail-train"][::100]]
    tally = await swaps.measure(retail, tasks, kind)
    assert tally["blocked"] == tally["swapped"] >= tally["harmful"] > 0
    assert (tally["right blocked"], tally["same database"]) == (0, len(tasks))


@pytest.mark.parametrize("kind", swaps.KINDS)
async def test_without_the_rule_the_swaps_reach_the_database(retail, kind):
    tally = await swaps.measure(retail, retail.tasks["retail-dev"][12:13], kind, recording=False)
    assert (tally["blocked"], tally["same database"]) == (0, 0)


async def test_each_restriction_that_is_labelled_with_rules_is_enforced_by_them(retail):
    shared_data("tau-airline-tools.json")
    verdicts = await restrictions.measure(retail, shared_data("tau-airline.json").parent)
    enforced = [id_ for id_, verdict in verdicts.items() if verdict.startswith("enforced")]
    assert enforced == [label["id"] for label in restrictions.labels() if "rules" in label]
    assert (len(enforced), len(verdicts)) == (41, 50)
