import os

import pytest

from swarm.events import TextDelta
from tests.servers.provider import WIRES

_AMBIENT = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUD_ML_", "OPENAI_", "ANTHROPIC_", "SSL_CERT_")


@pytest.fixture(autouse=True)
def no_ambient_identity(monkeypatch, tmp_path, no_backoff):
    """No SDK finds the developer's credentials or proxy, or asks a metadata address for any."""
    for name in list(os.environ):
        if name not in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL") and (
            name.startswith(_AMBIENT) or name.upper().endswith("_PROXY")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


class Runner:
    """Runs a team in one of the two ways. `shown` is the text that was streamed."""

    def __init__(self, streamed):
        self.streamed = streamed
        self.shown = ""

    async def __call__(self, team, text="go", **options):
        if not self.streamed:
            return await team.run(text, **options)
        async with team.stream(text, **options) as stream:
            async for event in stream:
                if isinstance(event, TextDelta):
                    self.shown += event.text
        return stream.result


@pytest.fixture(params=["whole", "streamed"])
def run(request):
    return Runner(request.param == "streamed")
