"""Running a team on Temporal (extra `temporal`): a run is a workflow, and its steps are activities.

Temporal replays a workflow's code, so any change to it would break the runs under way. So `workflow` only keeps the
events, and the core runs in an activity, `planner`, where it is free to change. `cluster` is what users call.
"""

from importlib.util import find_spec

from swarm_budgets import SwarmError

if find_spec("temporalio") is None:
    raise SwarmError("Temporal needs the extra `temporal`. In the project's folder: pip install '.[temporal]'")

from swarm.temporal.cluster import Cluster
from swarm.temporal.migration import Migration
from swarm.temporal.workflow import RunWorkflow

__all__ = ["Cluster", "Migration", "RunWorkflow"]
