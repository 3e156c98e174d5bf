"""Real servers on loopback, each ended through the process that was started here."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import httpx2

from tests.kit import ROOT, free_port, listening, required, wait_for

TOOLS = ROOT / ".tools"


@contextmanager
def started(command, **options):
    process = subprocess.Popen([str(part) for part in command], **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def temporal_program():
    own = TOOLS / "temporal/bin/temporal"
    return own if own.exists() else shutil.which("temporal")


@contextmanager
def temporal(folder):
    """Temporal's dev server, with its queue polled faster than by default. Yields its address."""
    port = free_port()
    command = [
        required(temporal_program(), "temporalio-cli"), "server", "start-dev", "--ip", "127.0.0.1", "--port", port,
        "--headless", "--disable-config-file", "--disable-config-env", "--db-filename", folder / "temporal.db",
        "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL",
        "--dynamic-config-value", "frontend.enableServerVersionCheck=false",
        "--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000",
    ]  # fmt: skip
    environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with (folder / "temporal.log").open("wb") as log, started(command, stdout=log, stderr=log, env=environment):
        wait_for(lambda: b"Server:" in (folder / "temporal.log").read_bytes())
        yield f"127.0.0.1:{port}"


@contextmanager
def llama(folder):
    """llama.cpp with SmolLM2-360M-Instruct. Yields its URL."""
    port = free_port()
    command = [
        required(TOOLS / "llama/bin/llama-server", "llama.cpp"), "--model", required(TOOLS / "smollm2.gguf", "SmolLM2"),
        "--chat-template-file", ROOT / "tests/servers/chat_template.jinja", "--host", "127.0.0.1", "--port", port,
        "--offline", "--no-ui", "--metrics", "--ctx-size", 4096, "--parallel", 1, "--temp", 0,
        "--threads", 1,  # several spin while they wait for each other, which on a busy machine is far slower
    ]  # fmt: skip
    url = f"http://127.0.0.1:{port}"
    with (folder / "llama.log").open("wb") as log, started(command, stdout=log, stderr=log):
        wait_for(lambda: listening(port) and httpx2.get(f"{url}/health").status_code == 200)
        yield url
