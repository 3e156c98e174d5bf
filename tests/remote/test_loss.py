"""Scoring what a remote peer was sent."""

from a2a.types import Part

from swarm import Agent, Swarm, call, delegate, tool, transfer
from swarm.core import limits
from swarm.explain import loss
from tests.remote.kit import AT_MOST_100, front
from tests.remote.stubs import Plain, Stub, served

TOOLS = [
    tool(lambda: {"id": 1042, "note": 'a "red" kettle'}, name="order"),
    tool(lambda: "4111", name="card", private=True),
    tool(lambda: "x" * 500, name="manual"),
]


def looks_first(ctx):
    if ctx.results:
        return transfer("billing", remaining=["Refund the kettle"])
    return [call("order"), call("card"), call("manual")]


def has_answered(ctx):
    """The user has an answer."""
    return True


async def test_a_transfer_loses_only_what_was_too_large_to_send(monkeypatch):
    stub = Stub(lambda letter: {"answer": "Done."})
    async with served(stub) as url:
        team = front(url, triage=looks_first, tools=TOOLS, done_when=[has_answered], billing={"sees": ["triage"]})
        result = await team.run("My kettle is broken.", constraints=[AT_MOST_100])
    report = loss(result.trace)
    assert (list(report.by_edge), report.worst) == ([("triage", "billing")], 0)
    assert [report.by_field[name].shown for name in ("results", "constraints", "stop")] == [3, 2, 1]
    assert report.by_field["results"].withheld == 1
    monkeypatch.setattr(limits, "PEER_RECORD_BYTES", 450)
    results = loss(result.trace).by_field["results"]
    assert (results.shown, results.lost) == (2, 1) and results.examples[0].startswith("manual")


async def test_a_delegation_to_a_plain_agent_is_scored_on_its_words():
    def desk(ctx):
        if not ctx.results:
            return call("order")
        if ctx.results[-1].call.name == "order":
            return delegate("billing", "Refund it")
        return "Done."

    plain = Plain(lambda text, task: task.complete(task.new_agent_message([Part(text="Refunded.")])))
    async with plain.served() as url:
        team = Swarm(
            [Agent("desk", run=desk, tools=TOOLS, delegates=["billing"]), Agent("billing", remote=url, sees=["desk"])]
        )
        result = await team.run("My kettle is broken.")
    (scored,) = loss(result.trace).transfers
    assert scored.shown == "\n".join(part.text for part in plain.heard[0].message.parts)
    assert (scored.fields["results"].shown, loss(result.trace).worst) == (2, 0)
