"""python -m tests.formats.record: add a sample of each format whose version has none yet. Samples never change."""

import asyncio
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from temporalio.client import Client

from swarm import (
    Agent,
    Allowance,
    Attachment,
    Budget,
    Constraint,
    Context,
    Join,
    ModelError,
    Price,
    Reply,
    Veto,
    call,
    delegate,
    finish,
    tool,
    transfer,
)
from swarm.compare import Case, compare, trials
from swarm.core import events
from swarm.stores.sql import schema
from swarm.temporal import Cluster, wire
from swarm_contracts import contract
from tests.kit import recorder, scripted
from tests.remote.kit import AT_MOST_100, front
from tests.remote.stubs import Stub, served, write
from tests.servers import processes

HERE = Path(__file__).parent


def team(*, past_approval=False):
    """Its run has every kind of event."""
    tools = [recorder("pay", "money", approval=True, undo=lambda: None)[0], recorder("wire", "money", OSError())[0]]
    before = [
        ModelError("overloaded", billed=False, retry_after=0),
        Reply(""),
        transfer("nobody", constraints=[Constraint("Be brief")], remaining=["pay"]),
        [delegate("policy", "decide"), delegate("fraud", "review")],
        call("pay"),
    ]
    script = {
        "a": [*([] if past_approval else before), call("wire"), transfer("b", "tell them", done=["pay"])],
        "b": ["Paid."],
        "policy": [ModelError("gone"), finish("Pay.", facts={"amount": 40}), finish("Pay less.", facts={"amount": 30})],
        "fraud": [finish("Too much.", status="rejected"), "Fine."],
    }
    lead = Agent("a", tools=tools, delegates=["policy", "fraud"], join=Join(retries=1, conflict=Veto("fraud")))
    return scripted(script, [lead], {"a": ["b"]}, Price(1, 4))


async def story(runner, *subject):
    """`runner` is a team, or a Cluster with the team as its subject."""
    options = {"budget": Budget(spend=1), "attachments": [Attachment(b"40", "text/plain")], "run_id": "sample"}
    await runner.run(*subject, "Pay Ada.", **options)
    result = await runner.resume(*subject, "sample", {"a1": True}, by="finance")
    return await runner.resume(*subject, "sample", settled={result.writes[-1].key: False}, by="finance")


async def retried():
    down = ModelError("gone")
    members = scripted({"a": [transfer("b"), down, "Done."], "b": [down]}, recover=True)
    return await members.retry(await members.run("Go.", run_id="sample"), Budget(calls=9))


def awaiting(replies):
    """Its function asks a model, and then waits for an approval."""

    async def run(ctx):
        item = await ctx.complete("Whom?")
        return f"{item}: {(await ctx.call('pay', item=item)).text}"

    return scripted(replies, [Agent("a", tools=[recorder("pay", "money", approval=True)[0]], run=run)])


async def conversation(store):
    """The first turn is approved after the second. A third waits."""

    @tool
    def remember(ctx: Context):
        ctx.state.setdefault("seen", []).append("photo")

    script = [call("pay"), call("remember"), "Noted.", "Paid.", call("pay")]
    tools = [recorder("pay", "money", approval=True)[0], remember]
    members = scripted(script, [Agent("a", tools=tools)], price=Price(1, 4), store=store)
    photo = [Attachment(b"40", "text/plain")]
    await members.run("Pay.", conversation="c", run_id="c1", allowances=[Allowance("all", spend=1)], state={"n": 1})
    await members.run("Look.", conversation="c", run_id="c2", attachments=photo)
    result = await members.resume("c1", {"a1": True})
    await members.run("Again.", conversation="c", run_id="c3")
    return result


async def remote():
    """The peer's first reply is lost, its second waits for an approval, and its third ends the run."""
    asking = {"status": "waiting", "questions": [{"id": "a1", "tool": "refund", "arguments": {"amount": 40}}]}
    done = {"number": 2, "answer": "Done.", "used": {"spend": "0.01"}, "writes": [write("refund", amount=40)]}
    answers = iter(["", asking, done])
    async with served(Stub(lambda letter: next(answers))) as url:
        members = front(url)
        lost = await members.run("Refund me.", run_id="sample", budget=Budget(spend=1), constraints=[AT_MOST_100])
        return await members.resume(await members.retry(lost), {"a1": True})


async def history(address):
    cluster, stop, members = Cluster(await Client.connect(address, identity="sample")), asyncio.Event(), team()
    working = asyncio.create_task(cluster.work(members, stop))
    await story(cluster, members)
    handle = cluster.client.get_workflow_handle("swarm-sample")
    await handle.result()
    stop.set()
    await working
    return (await handle.fetch_history()).to_json()


async def main(folder):
    stored = team().replace(store=folder / "runs.db")
    await story(stored)
    result = await stored.undo("sample")
    result.trace.save(folder / "trace.jsonl")
    (await remote()).trace.save(folder / "remote.jsonl")
    (await conversation(folder / "runs.db")).trace.save(folder / "overtaken.jsonl")
    (await retried()).trace.save(folder / "retried.jsonl")
    (await awaiting(["Ada"]).run("Pay.", run_id="sample")).trace.save(folder / "awaiting.jsonl")
    await team().replace(store=folder / "runs.db").run("Pay Ada.", run_id="waiting")
    with closing(sqlite3.connect(folder / "runs.db", isolation_level=None)) as db:
        db.execute("UPDATE runs SET host = 'sample', pid = 0")
        db.execute("VACUUM INTO ?", [os.fspath(folder / "copy")])
    await compare(scripted(["Hi."]), [Case("Hello.")], modes=["swarm"], out=folder)
    with processes.temporal(folder) as address:
        recorded = await history(address)
    samples = {
        f"trace-{events.FORMAT}.jsonl": (folder / "trace.jsonl").read_bytes(),
        f"remote-{events.FORMAT}.jsonl": (folder / "remote.jsonl").read_bytes(),
        f"overtaken-{events.FORMAT}.jsonl": (folder / "overtaken.jsonl").read_bytes(),
        f"retried-{events.FORMAT}.jsonl": (folder / "retried.jsonl").read_bytes(),
        f"awaiting-{events.FORMAT}.jsonl": (folder / "awaiting.jsonl").read_bytes(),
        f"result-{events.FORMAT}.json": result.to_json().encode(),
        f"contract-{contract.FORMAT}.json": result.contract.to_json().encode(),
        f"store-{schema.VERSION}.sqlite": (folder / "copy").read_bytes(),
        f"trials-{trials.FORMAT}.jsonl": (folder / "trials.jsonl").read_bytes(),
        f"history-{wire.VERSION}.json": " ".join(recorded.split()).encode(),
    }
    for name, content in samples.items():
        if not (HERE / name).exists():
            (HERE / name).write_bytes(content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
