"""What a served turn costs on PostgreSQL, in this tree and in the release before it.

Each has a `swarm serve` and a database of its own, and they take turns. PostgreSQL itself counts the transactions, so
the figure has all of them: renewing leases, looking for interrupted runs, and starting up too.
"""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from uuid import uuid4

import httpx2
import psutil

from benchmarks.rounds import ratio
from benchmarks.tables import table
from tests.kit import ROOT, free_port, listening, wait_for
from tests.servers.postgres import postgres
from tests.servers.processes import started
from tests.servers.releases import SECOND, installed

ROUNDS = 15
CONVERSATIONS = 8  # at once, in each round
TURNS = 5  # of each
THIS_TREE = os.pathsep.join(str(ROOT / part) for part in ("", "contracts", "budgets", "routing"))
TEXT = "It is about my order."


async def over_ag_ui(client):
    thread = uuid4().hex
    messages = []
    for _ in range(TURNS):
        messages.append({"id": uuid4().hex, "role": "user", "content": TEXT})
        events = await streamed(client, "/ag-ui", {"threadId": thread, "runId": uuid4().hex, "messages": messages})
        assert events[-1]["result"]["status"] == "completed", events
        pieces = [event for event in events if event["type"] == "TEXT_MESSAGE_CONTENT"]
        answer = "".join(piece["delta"] for piece in pieces)
        messages.append({"id": pieces[0]["messageId"], "role": "assistant", "content": answer})


async def over_a2a(client):
    context = {}
    for _ in range(TURNS):
        message = {"role": "ROLE_USER", "messageId": uuid4().hex, "parts": [{"text": TEXT}], **context}
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
        last = (await streamed(client, "/", request))[-1]["result"]["statusUpdate"]
        assert last["status"]["state"] == "TASK_STATE_COMPLETED", last
        context = {"contextId": last["contextId"]}


async def streamed(client, path, body):
    response = await client.post(path, json=body, headers={"A2A-Version": "1.0"})
    response.raise_for_status()
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]


class Server:
    """One release at work."""

    def __init__(self, stack, database_server, path, tool):
        url = stack.enter_context(database_server.database())
        self._sql = database_server.sql
        self._own = f"datname = '{url.rpartition('/')[2]}'"
        self._port = free_port()
        command = [sys.executable, "-m", "swarm", "serve", "desk:team", "--port", self._port]
        environment = os.environ | {"PYTHONPATH": path, "STORE": url, "TOOL": tool}
        options = {"cwd": Path(__file__).parent, "env": environment, "stdout": subprocess.DEVNULL}
        self._process = stack.enter_context(started(command, **options))
        self._turns = 0
        wait_for(lambda: listening(self._port))

    async def round(self, converse):
        """Milliseconds of CPU for a turn: the server's, and PostgreSQL's."""
        async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{self._port}", trust_env=False, timeout=60) as client:
            before = self._cpu()
            await asyncio.gather(*(converse(client) for _ in range(CONVERSATIONS)))
        spent = {pid: seconds - before.get(pid, 0) for pid, seconds in self._cpu().items()}
        self._turns += CONVERSATIONS * TURNS
        own = spent.pop(self._process.pid)
        return [seconds * 1000 / (CONVERSATIONS * TURNS) for seconds in (own, sum(spent.values()))]

    def _backends(self):
        return [pid for (pid,) in self._sql(f"SELECT pid FROM pg_stat_activity WHERE {self._own} AND client_port > 0")]

    def _cpu(self):
        return {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in (self._process.pid, *self._backends())}

    def transactions(self):
        """For a turn. This ends the server, since only a connection that has closed is sure to have been counted."""
        self._process.terminate()
        self._process.wait()
        wait_for(lambda: not self._backends())
        [(count,)] = self._sql(f"SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE {self._own}")
        return count / self._turns


def compare(database_server, converse, tool, rounds):
    with ExitStack() as stack:
        servers = [Server(stack, database_server, path, tool) for path in (THIS_TREE, installed(SECOND))]
        measured = [[asyncio.run(server.round(converse)) for server in servers] for _ in range(1 + rounds)][1:]
        now, then = (server.transactions() for server in servers)
    row = [f"{now:.1f} / {then:.1f} = {now / then:.2f}"]
    for part in (0, 1):
        now, then = ([each[which][part] for each in measured] for which in (0, 1))
        row += [f"{median(now):.1f} / {median(then):.1f} ms", ratio(now, then, "{:.2f}")]
    return row


def main(rounds=ROUNDS):
    protocols = {"AG-UI": over_ag_ui, "A2A": over_a2a}
    tools = {"a look-up": "look_up", "a write": "refund"}
    with postgres() as database_server:
        rows = [
            [f"{protocol}, {kind}", *compare(database_server, converse, tool, rounds)]
            for protocol, converse in protocols.items()
            for kind, tool in tools.items()
        ]
    header = ["Turn", "Transactions", "Server's CPU", "Ratio, with quartiles", "PostgreSQL's CPU", "Ratio"]
    table(f"A served turn on PostgreSQL: this tree / {SECOND} (scripted model)", header, rows)
