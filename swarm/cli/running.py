"""`swarm run`, `swarm worker` and `swarm mcp`."""

import asyncio
import json as jsonlib
import signal
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from swarm.cli import live, loading
from swarm.cli.options import Address, Json, Limits, Rules, StoreAt
from swarm.cli.terminal import say, say_result
from swarm.records.run import Result
from swarm.sessions.options import RunOptions
from swarm_budgets import SwarmError
from swarm_contracts import Attachment, Constraint
from swarm_contracts.notation import read_rule


def run(
    team: str,
    message: str,
    /,
    *,
    trace: Path | None = None,
    forbid: list[str] | None = None,
    rule: Rules = None,
    attach: list[Path] | None = None,
    context: str | None = None,
    store: StoreAt = None,
    conversation: str | None = None,
    caller: str | None = None,
    run_id: str | None = None,
    after: str | None = None,
    temporal: Address = None,
    namespace: str | None = None,
    task_queue: str | None = None,
    json: Json = False,
    limits: Limits | None = None,
) -> int:
    """Run a team on one message.

    Exit codes: 0 completed, 2 a mistake, 3 partial, 4 failed, 5 rejected, 6 stale, 7 unknown, 8 waiting, 9 cancelled.

    Args:
        trace: Save the trace to this file.
        forbid: An effect that no tool may have.
        attach: An image, PDF or text file.
        context: JSON for the team's deps.
        conversation: The id of the stored conversation that this message is the next turn of.
        caller: Whom it is for, so that their runs can be added up, found and erased.
        run_id: The run's id. A known one goes on where it stopped.
        after: The id of the stored run that this message follows.
    """
    members = loading.team(team, store)
    if conversation and not members.store:
        raise SwarmError("--conversation needs a store to keep it in. Add --store FILE.")
    if trace and not trace.parent.is_dir():  # found out before anything is spent
        raise SwarmError(f"--trace: there is no folder {trace.parent}.")
    bans = [Constraint(f"No {effect}", [effect]) for effect in forbid or ()]
    options: RunOptions = {
        "budget": (limits or Limits()).budget(),
        "constraints": [*bans, *map(read_rule, rule or ())],
        "attachments": [Attachment.read(file) for file in attach or ()],
        "run_id": run_id,
        "after": after,
        "conversation": conversation,
        "caller": caller,
    }
    if context:
        try:
            options["context"] = jsonlib.loads(context)
        except ValueError as error:
            raise SwarmError(f"--context is not JSON: {error}.") from None

    async def start() -> Result:
        if temporal:
            from swarm.temporal import Cluster

            cluster = await Cluster.connect(temporal, namespace=namespace, task_queue=task_queue)
            return await cluster.run(members, message, **options)
        if json:
            return await members.run(message, **options)
        return await live.watch(members, message, **options)

    result = asyncio.run(start())
    code = say_result(result, as_json=json)
    if not json and (temporal or members.store):
        say((f"run {result.run_id}", "dim"), indent=2)
    if trace:
        result.trace.save(trace)
    return code


def worker(
    team: str,
    /,
    *,
    temporal: Address = None,
    namespace: str | None = None,
    task_queue: str | None = None,
    queue: Annotated[list[str] | None, Parameter(help="Serve only these queues, such as a pinned agent's.")] = None,
    drain: Annotated[float, Parameter(help="Seconds that steps in flight get to finish after SIGTERM.")] = 60,
    concurrency: Annotated[int, Parameter(help="Steps at once.")] = 100,
) -> None:
    """Work on a team's runs for Temporal, until SIGTERM or Ctrl-C."""
    from swarm.temporal import Cluster

    members = loading.team(team)

    async def work() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        cluster = await Cluster.connect(temporal, namespace=namespace, task_queue=task_queue)
        say(f"Working on {', '.join(queue or [cluster.queue_of(members)])} in namespace {cluster.client.namespace}.")
        await cluster.work(members, stop, queues=queue or (), drain=drain, concurrency=concurrency)
        say("Drained.")

    asyncio.run(work())


def mcp(team: str, /, *, port: int | None = None, limits: Limits | None = None) -> None:
    """Serve a team as an MCP tool: over stdio, or with --port over HTTP on 127.0.0.1."""
    from swarm.mcp import server

    served = server(loading.team(team), budget=(limits or Limits()).budget())
    if port is None:
        served.run()
    else:
        served.run("streamable-http", host="127.0.0.1", port=port)
