"""SmolLM3-3B on loopback. `make bench ONLY=real` builds the server and converts the model."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from swarm import model
from tests.kit import free_port, listening
from tests.servers.processes import TOOLS, started

NAME = "SmolLM3-3B"
OUTPUT_CAP = 400
MOST_SERVERS = 4  # each takes about 3 GB


@contextmanager
def serving():
    """Yields the API's address. It has one thread, which never has to wait for another on a busy machine."""
    port = free_port()
    command = [
        TOOLS / "llama-native/llama-server", "--model", TOOLS / "smollm3.gguf", "--host", "127.0.0.1", "--port", port,
        "--chat-template-file", Path(__file__).with_name("chat_template.jinja"), "--offline", "--no-ui",
        "--ctx-size", 8192, "--parallel", 1, "--temp", 0, "--threads", 1, "--flash-attn", "off",
    ]  # fmt: skip
    url = f"http://127.0.0.1:{port}"
    with started(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (listening(port) and httpx2.get(f"{url}/health").status_code == 200):
            assert process.poll() is None, f"This did not start: {' '.join(map(str, command))}"
            time.sleep(0.2)
        yield f"{url}/v1"


def smollm3(url):
    return model(f"llamacpp:{NAME}", base_url=url, max_output_tokens=OUTPUT_CAP)
