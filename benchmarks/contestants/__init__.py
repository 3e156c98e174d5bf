"""One module for each framework, run in a process of its own, since the peers live in another environment.

Each has `ring(hops, working)`, which returns a run of the ring on a model in memory, and `play(scene)`, which runs a
team against a Chat Completions server on loopback and says how the framework reported the end.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

OURS = "peer-swarm"
PEERS = ("openai-agents", "langgraph-swarm", "autogen-agentchat", "strands-agents")
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# pip compiles the peers' code. Ours is run from its source, and would otherwise be compiled at every start.
BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def started(peers_python, name):
    """Start a contestant's process. Gives a function that has it do a job of `__main__`, and returns the answer."""
    python = sys.executable if name == OURS else peers_python
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [python, "-m", __name__, name],
            cwd=Path(__file__).parents[2],
            env=os.environ | NO_TELEMETRY | BYTECODE,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):

        def do(job, **arguments):
            print(json.dumps([job, arguments]), file=process.stdin, flush=True)
            answer = process.stdout.readline()
            if not answer:
                process.wait()
                log.seek(0)
                raise RuntimeError(f"{name} failed at {job}:\n{log.read().decode()[-3_000:]}")
            return json.loads(answer)

        yield do


def ask(peers_python, name, job, **arguments):
    """Have a contestant do one job in a new process."""
    with started(peers_python, name) as do:
        return do(job, **arguments)
