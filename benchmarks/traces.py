"""The CPU that the trace tools take on a trace of 10,000 events, as whole commands."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.contestants.peer_swarm import ring_team
from benchmarks.contestants.workload import NEXT
from benchmarks.tables import table
from swarm import Budget, Trace, call, transfer
from swarm.testing import FunctionModel, estimated


def cpu():
    """That of this process and of the commands that it has run."""
    return sum(os.times()[:4])


def seconds(job):
    def once():
        start = cpu()
        job()
        return cpu() - start

    return median(once() for _ in range(3))


def main():
    keys = itertools.count()

    async def reply(request):
        return estimated(request, [call("lookup", key=str(next(keys))), transfer(NEXT[request.agent], "Go on.")])

    trace = ring_team(FunctionModel(reply)).run_sync("go", budget=Budget(hops=1_666, calls=None, tokens=None)).trace
    with tempfile.TemporaryDirectory() as folder:
        trace.save(file := Path(folder, "run.jsonl"))

        def command(*arguments):
            return seconds(lambda: subprocess.check_output([sys.executable, "-m", "swarm", *arguments]))

        times = {
            "`Trace.load(file).result()`": seconds(lambda: Trace.load(file).result()),
            "`swarm --version`, for comparison": command("--version"),
            "`swarm trace`": command("trace", file),
            "`swarm trace --html`": command("trace", file, "--html", file.with_suffix(".html")),
            "`swarm loss`": command("loss", file),
        }
        title = f"A trace of {len(trace):,} events, {file.stat().st_size / 1e6:.1f} MB (scripted model)"
    table(title, ["", "Seconds of CPU"], [[name, f"{value:.2f}"] for name, value in times.items()])
