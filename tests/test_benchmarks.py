"""The benchmarks measure what they say. Nothing here is timed, and no other framework is needed."""

import pytest

from benchmarks import bill, fanout
from benchmarks.bill.provider import Provider
from benchmarks.contestants import OURS, peer_swarm, started, workload
from benchmarks.rounds import ratio
from benchmarks.tokenizer import tokens
from tests.kit import shared_data


@pytest.mark.parametrize("options", [{}, {"working": True}, {"sync": True}, {"results": True}])
async def test_our_ring_makes_every_hop(options):
    run = peer_swarm.ring(8, **options)

    async def counted():
        outcomes.append(await run())
        return outcomes[-1]

    outcomes = []
    await workload.checked(counted, 8, working=options.get("working", False))
    assert outcomes == [(8, "done")]


async def test_working_hop_whose_write_did_not_run_is_refused():
    async def reads_only():
        await workload.read_order("K0")
        return 1, "done"

    with pytest.raises(AssertionError, match="read_order"):
        await workload.checked(reads_only, 1, working=True)


def test_contestant_does_job_after_job_and_reports_a_failure():
    with started(None, OURS) as do:
        assert len(do("cold_start")) == 2
        with pytest.raises(RuntimeError, match=r"(?s)failed at cpu_per_hop.*colour"):
            do("cpu_per_hop", hops=1, seconds=0, colour="red")


def test_ratio_is_taken_within_each_round():
    assert ratio([10, 40, 900, 20, 30], [1, 4, 1, 2, 3], "1/{:.0f}") == "1/10 (1/10 to 1/10)"


async def test_fan_out_that_is_timed_reaches_every_worker():
    _, path = await fanout.fan_out(3)
    assert path == ["lead", "worker", "worker", "worker", "lead"]


def test_provider_caches_a_long_head_for_all_and_a_body_for_its_own_conversation():
    policy = " rule" * 2_000
    head = tokens(f"[]{policy}")
    provider = Provider()
    first = provider.conversation()
    first.charge([], policy, " one", " two")
    assert first.tally["billed"] == head + 1 + 4
    first.charge([], policy, " one two three", " four")
    assert first.tally["cached"] == head + 2
    second = provider.conversation()
    second.charge([], policy, " one two three", " four")
    assert second.tally["billed"] == pytest.approx(head / 10 + 3 + 4)


def test_provider_caches_no_short_prefix():
    account = Provider().conversation()
    account.charge([], "Be brief.", " one", " two")
    account.charge([], "Be brief.", " one two three", " four")
    assert account.tally["cached"] == 0


@pytest.mark.parametrize("declared", [True, False])
async def test_both_sides_of_the_bill_make_the_same_moves_with_their_arguments_in_view(declared):
    recordings = bill.load(*map(shared_data, bill.FILES))[:12]
    figures = bill.figures(await bill.our_tallies(recordings, declared), bill.plain_tallies(recordings))
    assert 1 < figures.calls < 1.5  # the intake's are more
    assert figures.arguments >= 0.995
