"""τ-bench's retail tasks, live: its own tools, database, policy and scoring, on a team of four."""

from swarm.compare.tau.checkout import Checkout
from swarm.compare.tau.tasks import retail_workload
from swarm.compare.tau.team import retail_team

__all__ = ["Checkout", "retail_team", "retail_workload"]
