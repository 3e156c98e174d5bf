"""τ-bench's retail tasks, live: its own tools, database, policy and scoring, on a team of four.

None of τ-bench is copied here. `checkout` imports it from the user's clone, and each trial gets a `Shop` of its own, so
a run is scored on the database that it really left.
"""

from swarm.compare.tau.checkout import Checkout
from swarm.compare.tau.tasks import retail_workload
from swarm.compare.tau.team import retail_team

__all__ = ["Checkout", "retail_team", "retail_workload"]
