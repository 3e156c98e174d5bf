import asyncio
import os
import random
from collections import Counter

import pytest
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from swarm import Agent, Attachment, Budget, Swarm, SwarmError, call, transfer
from swarm.temporal import Cluster, planner, wire
from swarm.temporal.workflow import RunWorkflow
from tests import refund_team
from tests.kit import free_port, playing, recorder, scripted, until
from tests.temporal.working import working


def noise(size):
    return random.Random(size).randbytes(size // 2).hex()


async def test_same_trace_comes_out_as_in_process(connect, tmp_path):
    cluster, team = await connect(), refund_team.team
    async with working(cluster, team):
        there = await cluster.run(team, "Refund.", context=str(tmp_path))
    here = await team.run("Refund.", context=str(tmp_path))
    assert [event.type for event in there.trace] == [event.type for event in here.trace]
    assert (there.answer, there.path, there.usage.tokens) == (here.answer, here.path, here.usage.tokens)


async def test_no_server_gives_a_clear_message():
    with pytest.raises(SwarmError, match=r"Cannot reach Temporal at 127.0.0.1"):
        await Cluster.connect(f"127.0.0.1:{free_port()}")


async def test_no_worker_and_no_namespace_give_clear_messages(connect):
    with pytest.raises(SwarmError, match=r"No worker serves the task queue .* swarm worker TEAM"):
        await (await connect(patience=0.2)).run(scripted([]), "go")
    with pytest.raises(SwarmError, match="nowhere"):
        await (await connect(namespace="nowhere")).run(scripted([]), "go")


async def test_pinned_agent_runs_only_on_its_own_queue(connect):
    queue = os.urandom(8).hex()

    def team_on(machine):
        agents = [Agent("a", run=lambda ctx: transfer("b", machine)), Agent("b", run=lambda ctx: machine, queue=queue)]
        return Swarm(agents, {"a": ["b"]})

    cluster = await connect()
    async with working(cluster, team_on("front")), working(cluster, team_on("vault"), queues=[queue]):
        result = await cluster.run(team_on("caller"), "go")
    assert (result.contract.reason, result.answer) == ("front", "vault")


async def test_cancelling_stops_the_call_in_flight_and_keeps_usage(connect):
    calls = []

    async def hang(request):
        calls.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            calls.append("stopped")

    cluster, team, run_id = await connect(), Swarm([Agent("a")], model=playing(hang)), os.urandom(8).hex()
    async with working(cluster, team):
        running = asyncio.create_task(cluster.run(team, "go", run_id=run_id))
        await until(lambda: calls)
        result = await cluster.cancel(run_id)
        assert (result.status, (await running).status, result.usage.tokens > 0) == ("cancelled", "cancelled", True)
        await until(lambda: calls == ["began", "stopped"])


async def test_known_run_id_returns_its_result(connect):
    cluster, team, run_id = await connect(), scripted(["Once."]), os.urandom(8).hex()
    async with working(cluster, team):
        results = [await cluster.run(team, "go", run_id=run_id) for _ in range(2)]
    assert [result.answer for result in results] == ["Once."] * 2


async def test_long_run_goes_on_in_new_histories(connect):
    model = playing(lambda request: transfer("b" if request.agent == "a" else "a"))
    cluster, team = await connect(events_per_history=60), Swarm([Agent("a"), Agent("b")], "mesh", model=model)
    async with working(cluster, team):
        result = await cluster.run(team, "go", budget=Budget(hops=40, repeats=None))
    assert (result.stopped_by, result.usage.hops, result.usage.calls) == ("hops", 40, 41)
    assert (await cluster.client.get_workflow_handle(f"swarm-{result.run_id}").describe()).history_length < 90


async def test_new_history_and_caller_each_replay_a_closed_one_once_however_many_pages_it_has(connect, monkeypatch):
    replays = Counter()
    run = RunWorkflow._drive

    async def counted(self):
        replays[workflow.info().run_id] += workflow.unsafe.is_replaying()
        return await run(self)

    monkeypatch.setattr(RunWorkflow, "_drive", counted)
    monkeypatch.setattr(wire, "PAGE_BYTES", 20_000)
    look, _ = recorder("look", returns=lambda item: noise(20_000 + 2 * int(item)))
    script = [*(call("look", item=str(n)) for n in range(10)), "Done."]
    cluster, team = await connect(events_per_history=100), scripted(script, [Agent("a", tools=[look])])
    async with working(cluster, team):
        result = await cluster.run(team, "go", budget=Budget(tokens=None))
        await cluster.client.get_workflow_handle(f"swarm-{result.run_id}").result()
        assert len(replays) > 1 and max(replays.values()) <= 2  # the last may close while its caller reads a page
        assert await cluster.trace(result.run_id) == result.trace
    assert max(replays.values()) <= 4
    assert [len(fact.value) for fact in result.contract.facts] == [len(noise(20_000 + 2 * n)) for n in range(10)]


async def test_history_holds_each_result_once(connect):
    look, _ = recorder("look", returns=lambda item: noise(200_000 + 2 * int(item)))
    script = [*(call("look", item=str(n)) for n in range(5)), "Done."]
    cluster, team = await connect(), scripted(script, [Agent("a", tools=[look])])
    async with working(cluster, team):
        result = await cluster.run(team, "go")
        handle = cluster.client.get_workflow_handle(f"swarm-{result.run_id}")
        await handle.result()
    plans = [
        event for event in (await handle.fetch_history()).events if event.HasField("marker_recorded_event_attributes")
    ]
    assert (result.status, len(plans) > 10) == ("completed", True)
    assert sum(event.ByteSize() for event in plans) < 50_000


async def test_large_results_stay_inside_the_payload_limit(connect):
    look, _ = recorder("look", returns=lambda item: noise(900_000 + int(item)))
    script = [[call("look", item=str(n)) for n in range(3)], [call("look", item=str(n)) for n in range(3, 6)], "Done."]
    cluster, team = await connect(), scripted(script, [Agent("a", tools=[look])])
    async with working(cluster, team):
        result = await cluster.run(team, "go")
    assert result.status == "completed"
    assert sorted(fact.value for fact in result.contract.facts) == sorted(noise(900_000 + n) for n in range(6))


async def test_plan_too_large_for_one_result_is_sent_in_parts(connect, monkeypatch):
    monkeypatch.setattr(wire, "PAYLOAD_BYTES", 80_000)
    pay, paid = recorder("pay", "money", approval=True)
    item = noise(100_000)  # it fits once, and one plan has it twice: in the request for approval, and in a gap
    agent = Agent("a", tools=[pay], run=lambda ctx: "Paid." if ctx.results else call("pay", item=item))
    cluster, team = await connect(), Swarm([agent])
    cut, cut_short = [], planner._cut_short
    monkeypatch.setattr(planner, "_cut_short", lambda lines: cut.append(lines) or cut_short(lines))
    async with working(cluster, team):
        waiting = await cluster.run(team, "go")
        assert (waiting.status, len(cut)) == ("waiting", 1)
        result = await cluster.resume(team, waiting.run_id, {"a1": True})
    assert (result.status, paid) == ("completed", [item])


async def test_message_too_large_for_temporal_is_refused_before_it_is_sent(connect):
    photo = Attachment(random.Random(0).randbytes(3_000_000), "image/png")
    with pytest.raises(SwarmError, match="Temporal takes 1,900,000"):
        await (await connect()).run(scripted([]), "go", attachments=[photo])


async def test_worker_whose_tool_differs_from_the_callers_does_not_run_it(connect):
    pay, paid = recorder("pay", "money", approval=True)
    cluster, own = await connect(), scripted([call("pay")], [Agent("a", tools=[pay])])
    async with working(cluster, own):
        result = await cluster.run(own.replace(agents=[Agent("a", tools=[recorder("pay")[0]])]), "go")
    assert (result.status, paid, "another effect, approval or cost" in result.gaps[0]) == ("failed", [], True)


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def test_clients_own_codec_covers_the_history_and_the_memo(temporal_address, tmp_path):
    client = await Client.connect(temporal_address, data_converter=DataConverter(payload_codec=Reversing()))
    cluster = Cluster(client, task_queue=os.urandom(8).hex())
    async with working(cluster, refund_team.team):
        result = await cluster.run(refund_team.team, "Refund my secret.", context=str(tmp_path))
    history = await client.get_workflow_handle(f"swarm-{result.run_id}").fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert (result.status, b"secret" in stored, b"binary/plain" in stored) == ("completed", False, False)

    without = await Cluster.connect(temporal_address)
    with pytest.raises(SwarmError, match="a codec that this client lacks"):
        await without.trace(result.run_id)
    async with asyncio.timeout(60):  # listings lag
        while result.run_id not in [run.run_id for run in await without.runs("unreadable")]:
            await asyncio.sleep(0.1)
