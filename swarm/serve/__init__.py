"""A team as an ASGI app. It needs the extra `serve`.

A request passes the `gate`, which finds its `Caller`. A protocol then turns it into a call of `Runs`, which checks the
caller's rights and has the `Driver` work on the run in a task of its own.
"""

from importlib.util import find_spec

from swarm.engine.perform.remote import a2a_import
from swarm_budgets import SwarmError

if not all(map(find_spec, ("a2a", "ag_ui", "starlette", "uvicorn"))):
    raise SwarmError("swarm.serve needs the extra `serve`. In the project's folder: pip install '.[serve]'")
a2a_import.load_quietly()

from swarm.serve.application import App, app  # noqa: E402
from swarm.serve.callers import Caller, bearer  # noqa: E402
from swarm.serve.settings import Limits  # noqa: E402

__all__ = ["App", "Caller", "Limits", "app", "bearer"]
