"""Other frameworks' own A2A servers and clients, with scripted models. `make parties` installs them."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from swarm import Agent, Remote, Swarm
from swarm.serve import app
from tests.kit import ROOT, free_port, listening, until
from tests.serve.kit import Shop, serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(180)]
HOME = Path(os.environ.get("SWARM_TEST_PARTIES", ROOT / ".tools/parties"))
QUIET = {
    "PATH": os.environ["PATH"],
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}


def command(party, *arguments):
    python = HOME / party / "bin/python"
    if not python.exists():
        pytest.skip(f"{party} is not installed. Run `make parties`.")
    return [python, ROOT / f"tests/remote/parties/on_{party}.py", *map(str, arguments)]


@pytest.mark.parametrize(("party", "files"), [("adk", " [attached: image/png]"), ("strands", ""), ("fasta2a", "")])
async def test_a_team_holds_a_conversation_with_it(party, files):
    port = free_port()
    with subprocess.Popen(command(party, "serve", port), env=QUIET) as server:
        try:
            await until(lambda: server.poll() is not None or listening(port), seconds=150)
            team = Swarm([Agent("peer", remote=Remote(f"http://127.0.0.1:{port}", effects=[], timeout=90))])
            results = [await team.run(text, conversation="c") for text in ("Hello", "And again")]
        finally:
            server.kill()
    assert [(each.status, each.answer.strip()) for each in results] == [
        ("completed", f"Turn {n}.{files}") for n in (1, 2)
    ]


@pytest.mark.parametrize(("party", "conversations"), [("adk", 1), ("strands", 2)])  # Strands sends no context
async def test_it_calls_a_served_team_and_keeps_each_streamed_answer_once(party, conversations):
    shop = Shop()
    async with serving(app(shop.team)) as url:
        client = await asyncio.create_subprocess_exec(
            *command(party, "call", url, "Say one", "Say two"), stdout=-1, env=QUIET
        )
        printed, _ = await client.communicate()
    assert json.loads(printed) == ["Done with one.", "Done with two."]
    assert len(await shop.team.conversations()) == conversations
