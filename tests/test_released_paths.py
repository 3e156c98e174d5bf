import importlib
import pickle

import pytest

import swarm

RELEASED = {
    "agent": "Agent", "context": "Context", "core.events": "Pending Write",
    "core.messages": "Call CallResult Message Reply Request ToolSpec", "core.roster": "Fresh",
    "downstream": "Downstream",
    "engine.replay": "Diverged", "errors": "ModelError RunBusy StoreError ToolError", "guards": "Guards",
    "join": "Join Veto", "models.anthropic": "AnthropicModel", "models.openai": "OpenAIModel",
    "models.protocol": "Model", "moves": "ask call delegate finish note transfer", "opening": "RunOptions",
    "result": "Result", "stream": "Stream", "team": "Swarm", "tools": "Tool ToolOptions tool", "trace": "Trace",
    "stores.sqlite": "SqliteStore", "stores.protocol": "Lease Store StoredRun Summary", "mcp": "McpTools server",
    "temporal.cluster": "Cluster", "temporal.workflow": "RunWorkflow",
}  # fmt: skip


@pytest.mark.parametrize("module", RELEASED)
def test_public_name_is_still_in_the_module_that_it_was_released_in(module):
    for name in RELEASED[module].split():
        found = getattr(importlib.import_module(f"swarm.{module}"), name)
        assert found is getattr(swarm, name, found)


def test_class_pickled_under_its_old_path_loads():
    assert pickle.loads(b"cswarm.agent\nAgent\n.") is swarm.agent.Agent is swarm.Agent
