"""One module for each framework, run in a process of its own, since the peers live in another environment.

Each has `ring(hops)`, which returns a run of the ring on a model in memory, and `play(scene)`, which runs a team
against a Chat Completions server on loopback and says how the framework reported the end.
"""

import json
import os
import subprocess
import sys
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


def ask(peers_python, name, job, **arguments):
    """Have a contestant do a job of `__main__`, and return its answer."""
    command = [sys.executable if name == OURS else peers_python, "-m", __name__, name, job, json.dumps(arguments)]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | NO_TELEMETRY, capture_output=True)
    if ran.returncode:
        raise RuntimeError(f"{name} failed at {job}:\n{ran.stderr.decode()[-3_000:]}")
    return json.loads(ran.stdout.splitlines()[-1])
