"""Several processes on one store."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack
from decimal import Decimal

import pytest

from swarm.events import Resumed
from tests.kit import ROOT, wait_for
from tests.refund_team import lines
from tests.servers.processes import started
from tests.stores.replica import ALLOWANCE, CONVERSATIONS, PRICE, REPLICAS, USAGE, chatting


def replica(*arguments):
    command = [sys.executable, "-m", "tests.stores.replica", *arguments]
    return started(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("one_is_killed", [False, True])
def test_hundred_runaways_in_four_processes_never_pass_their_allowance(store, tmp_path, one_is_killed):
    if one_is_killed:
        (tmp_path / "hang 0").touch()
    with ExitStack() as stack:
        processes = [stack.enter_context(replica("spend", store, tmp_path, number)) for number in range(4)]
        if one_is_killed:
            wait_for(lambda: "0" in lines(tmp_path, "calls"), 120)
            processes.pop(0).kill()
        assert {process.stdout.read() for process in processes} == {"partial spend\n"}
    billed = PRICE.cost(USAGE) * len(lines(tmp_path, "calls"))
    [balance] = asyncio.run(chatting(store, tmp_path).allowances())
    assert billed <= balance.used.spend <= ALLOWANCE.spend
    assert (balance.held.spend, balance.used.spend >= ALLOWANCE.spend * Decimal("0.9")) == (0, True)
    assert one_is_killed or billed == balance.used.spend


async def test_overlapping_messages_and_a_rolling_restart_lose_no_turn_and_repeat_no_write(store, tmp_path):
    with ExitStack() as stack:
        processes = [stack.enter_context(replica("chat", store, tmp_path, number)) for number in range(REPLICAS)]
        for number in range(REPLICAS):
            wait_for(lambda number=number: len(lines(tmp_path, "orders")) > 60 * (number + 1), 120)
            wait_for(lambda number=number: str(processes[number].pid) in lines(tmp_path, "started"))
            processes[number].terminate()
            assert processes[number].wait() == 0
            processes[number] = stack.enter_context(replica("chat", store, tmp_path, number))
        assert [process.wait() for process in processes] == [0] * REPLICAS
    team = chatting(store, tmp_path)
    await team.resume_interrupted()
    texts = [f"{conversation}/{number}" for conversation in range(CONVERSATIONS) for number in range(REPLICAS)]
    assert sorted(lines(tmp_path, "orders")) == sorted(texts)
    resumed = 0
    for name in map(str, range(CONVERSATIONS)):
        conversation = await team.conversation(name)
        in_order = [text for run in conversation.runs for text in (run.run_id, f"re {run.run_id}")]
        assert ([said.text for said in conversation.messages], conversation.shared_state) == (
            in_order,
            {"orders": REPLICAS},
        )
        assert [run.state for run in conversation.runs] == ["completed"] * REPLICAS
        resumed += sum([bool((await team.trace(run.run_id)).of(Resumed)) for run in conversation.runs])
    assert resumed


def test_four_processes_never_pass_one_allowance_of_refunds(store, tmp_path):
    with ExitStack() as stack:
        processes = [stack.enter_context(replica("refund", store, tmp_path, number)) for number in range(4)]
        assert [process.wait() for process in processes] == [0] * 4
    [balance] = asyncio.run(chatting(store, tmp_path).allowances())
    assert sum(map(int, lines(tmp_path, "refunds"))) == balance.used.spend <= 100
    assert balance.used.spend > 50
