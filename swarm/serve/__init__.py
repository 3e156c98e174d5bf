"""A team as an ASGI app. It needs the extra `serve`.

A request passes the `gate`, which finds its `Caller`. A protocol then turns it into a call of `Runs`, which checks the
caller's rights and has the `Driver` work on the run in a task of its own.
"""

from importlib.util import find_spec

from swarm_budgets import SwarmError

if not all(map(find_spec, ("a2a", "ag_ui", "starlette", "uvicorn"))):
    raise SwarmError("swarm.serve needs the extra `serve`. In the project's folder: pip install '.[serve]'")

from swarm.serve.application import App, app
from swarm.serve.callers import Caller, bearer
from swarm.serve.settings import Limits

__all__ = ["App", "Caller", "Limits", "app", "bearer"]
