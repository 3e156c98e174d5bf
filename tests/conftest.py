import os

import pytest

from swarm.core import limits
from tests.kit import free_port
from tests.servers import postgres as postgresql
from tests.servers import processes, releases
from tests.servers.provider import provider

# No test may reach a provider, whatever keys and profiles the developer's shell holds.
for _name in [
    name
    for name in os.environ
    if name.endswith("_API_KEY")
    or name.startswith(("TEMPORAL_", "OTEL_", "PG", "LANGSMITH_", "LANGCHAIN_", "LOGFIRE_"))
]:
    del os.environ[_name]
os.environ["OPENAI_BASE_URL"] = os.environ["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{free_port()}"
os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

# What a test needs follows from its fixtures, and from the engine or store that it is given.
NEEDS = {
    "postgres": "postgres",
    "postgres_server": "postgres",
    "temporal": "temporal",
    "temporal_address": "temporal",
    "llama": "llama",
    "browser": "browser",
    "old_python": "release",
    "second_python": "release",
}
# Their tests start processes or servers of their own, or go through much data.
SLOW = (
    "adapters/", "cli/", "compare/", "conformance/test_adopted", "conformance/test_queued_writes",
    "core/test_long_conversations", "demo/", "docs/", "engine/test_soak", "engine/test_telemetry", "models/",
    "properties/", "remote/", "routing/", "serve/", "stores/", "test_benchmarks", "test_mcp", "test_packaging",
    "test_run_sync", "test_types",
)  # fmt: skip
SET_UP = {*NEEDS.values(), "node"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        for name in (*item.fixturenames, *(value for value in given if isinstance(value, str))):
            if name in NEEDS:
                item.add_marker(NEEDS[name])
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")
        if any(mark.name in SET_UP for mark in item.iter_markers()):
            item.add_marker("external")


@pytest.fixture(scope="session")
def temporal_address(tmp_path_factory):
    with processes.temporal(tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture(scope="session")
def postgres_server():
    with postgresql.postgres() as running:
        yield running


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    with postgres_server.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """What `store=` takes, for each kind of store."""
    return request.getfixturevalue("postgres") if request.param == "postgres" else str(tmp_path / "runs.db")


@pytest.fixture(scope="session")
def old_python():
    return releases.python_of(releases.FIRST)


@pytest.fixture(scope="session")
def second_python():
    return releases.python_of(releases.SECOND)


@pytest.fixture
def server():
    with provider() as running:
        yield running


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_BACKOFF", 0)
