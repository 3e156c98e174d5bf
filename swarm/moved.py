"""The import paths under which public classes were released, each of which leads to where they are now."""

import importlib
import sys

MOVED = {
    "swarm.agent": "swarm.definitions.agent",
    "swarm.context": "swarm.definitions.context",
    "swarm.downstream": "swarm.definitions.downstream",
    "swarm.guards": "swarm.definitions.guards",
    "swarm.join": "swarm.definitions.join",
    "swarm.models.protocol": "swarm.definitions.model",
    "swarm.moves": "swarm.definitions.moves",
    "swarm.opening": "swarm.sessions.options",
    "swarm.result": "swarm.records.run",
    "swarm.schemas": "swarm.definitions.schemas",
    "swarm.tools": "swarm.definitions.tools",
    "swarm.trace": "swarm.records.run",
}


def keep_old_paths() -> None:
    """Register each module under its old name too, for imports, attribute access and pickles."""
    for old, new in MOVED.items():
        package, _, name = old.rpartition(".")
        sys.modules[old] = importlib.import_module(new)
        setattr(sys.modules[package], name, sys.modules[old])
