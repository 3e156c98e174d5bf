"""A provider can be set only once in a process, so the run is made in a process of its own: this file as a program."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from swarm import Agent, Budget, Context, ModelError, Price, Reply, Swarm, call, tool, transfer
from tests.kit import ROOT, scripted


def export():
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))

    @tool
    def look(item: str):
        with trace.get_tracer("app").start_as_current_span("query"):
            return "PRIVATE result"

    script = {
        "a": [call("look", item="PRIVATE argument"), transfer("b", "PRIVATE reason")],
        "b": [Reply("PRIVATE answer", model="m-1", id="r1")],
    }
    with trace.get_tracer("app").start_as_current_span("request"):
        result = scripted(script, [Agent("a", tools=[look])], price=Price(1, 4)).run_sync(
            "PRIVATE message", budget=Budget(hops=6)
        )
    names = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    found = [
        [span.name, span.parent and names[span.parent.span_id], dict(span.attributes)]
        for span in spans.get_finished_spans()
    ]
    measured = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    sums = {
        each.name: sum(getattr(point, "sum", None) or point.value for point in each.data.data_points)
        for each in measured
    }
    spans.clear()
    recover_and_retry()
    names = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    later = [[s.name, s.parent and names[s.parent.span_id], dict(s.attributes)] for s in spans.get_finished_spans()]
    spans.clear()
    asyncio.run(call_a_peer())
    names = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    remote = [[span.name, span.parent and names[span.parent.span_id]] for span in spans.get_finished_spans()]
    tokens = result.usage.tokens
    print(json.dumps({"spans": found, "metrics": sums, "tokens": tokens, "recovered": later, "remote": remote}))


async def call_a_peer():
    from swarm.serve import app
    from tests.serve.kit import Shop, serving

    async with serving(app(Shop().team)) as url:
        await Swarm([Agent("billing", remote=url)]).run("Say hello")


def recover_and_retry():
    async def judge(ctx: Context):
        return await ctx.complete("Fair?")

    down = ModelError("down")
    script = {"a": [transfer("b"), down, call("judge"), "Yes.", "Done."], "b": [down]}
    team = scripted(script, [Agent("a", tools=[judge])], recover=True)
    assert team.retry_sync(team.run_sync("go")).answer == "Done."


def exported(**environment):
    command = [sys.executable, "-m", "tests.engine.test_telemetry"]
    return json.loads(
        subprocess.check_output(
            command, cwd=ROOT, env=os.environ | {"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"} | environment
        )
    )


@pytest.fixture(scope="module")
def plain():
    return exported()


def test_spans_nest_under_the_callers_and_a_tools_own_span_under_ours(plain):
    assert {(name, parent) for name, parent, _ in plain["spans"]} == {
        ("request", None),
        ("invoke_workflow team", "request"),
        ("invoke_agent a", "invoke_workflow team"),
        ("invoke_agent b", "invoke_workflow team"),
        ("chat scripted", "invoke_agent a"),
        ("chat scripted", "invoke_agent b"),
        ("execute_tool look", "invoke_agent a"),
        ("query", "execute_tool look"),
    }


def test_transfers_budget_and_tokens_are_attributes_and_metrics(plain):
    spans = {name: attributes for name, _, attributes in plain["spans"]}
    assert (spans["invoke_agent b"]["swarm.transfer.from"], spans["invoke_agent b"]["swarm.used.hops"]) == ("a", 1)
    run = spans["invoke_workflow team"]
    assert (run["swarm.budget.hops"], run["swarm.used.tokens"], run["swarm.status"]) == (
        6,
        plain["tokens"],
        "completed",
    )
    assert spans["chat scripted"]["gen_ai.usage.input_tokens"] > 0
    assert [spans["chat scripted"][f"gen_ai.response.{name}"] for name in ("model", "id")] == ["m-1", "r1"]
    for kind in ("usage", "operation"):
        counts = [plain["metrics"][f"gen_ai.client.inference.{kind}.{side}_tokens"] for side in ("input", "output")]
        assert sum(counts) == plain["tokens"]
    assert (plain["metrics"]["swarm.transfers"], "gen_ai.client.inference.duration" in plain["metrics"]) == (1, True)


def test_a_remote_peers_run_is_in_its_callers_trace(plain):
    assert ["invoke_workflow shop", "invoke_agent billing"] in plain["remote"]


def test_spans_tell_of_a_hand_back_a_retry_and_a_call_from_code(plain):
    def having(key, value):
        return [(name, parent) for name, parent, attributes in plain["recovered"] if attributes.get(key) == value]

    assert having("swarm.transfer.recovery", True) == [("invoke_agent a", "invoke_workflow team")]
    assert ("invoke_agent b", "invoke_workflow team") in having("error.type", "failed")
    assert having("swarm.retried", True) == [("invoke_workflow team", None)]
    assert having("swarm.purpose", "complete") == [("chat scripted", "execute_tool judge")]


def test_content_is_opt_in(plain):
    assert "PRIVATE" not in str(plain)
    opted = exported(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    assert all(f"PRIVATE {part}" in str(opted) for part in ("message", "argument", "result", "reason", "answer"))
    chats = [attributes for name, _, attributes in opted["spans"] + opted["recovered"] if name.startswith("chat")]
    assert all({"gen_ai.input.messages", "gen_ai.system_instructions"} <= chat.keys() for chat in chats)
    assert [each["role"] for each in json.loads(chats[1]["gen_ai.input.messages"])] == ["user", "assistant", "tool"]


if __name__ == "__main__":
    export()
