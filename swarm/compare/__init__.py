"""Running a workload on a team in several modes, and saying honestly how they differ.

`runner` has each case of `workloads` played in each mode, by `play`. Each try becomes a `Trial`, which `trials` writes
down as it ends, so that an interrupted comparison goes on and pays for nothing twice. `reports` works from those
records alone. `formats` writes its files, and `gate` rules on it for CI.
"""

from swarm.compare.gate import Gate
from swarm.compare.play.users import SimulatedUser
from swarm.compare.reports.report import Comparison
from swarm.compare.runner import compare
from swarm.compare.trials import Trial
from swarm.compare.workloads.cases import Case, Workload
from swarm.compare.workloads.datasets import clinc_cases, tau_cases, tau_conversations
from swarm.compare.workloads.reading import read_workload
from swarm.compare.workloads.reasons import Miss, StepError

__all__ = [
    "Case",
    "Comparison",
    "Gate",
    "Miss",
    "SimulatedUser",
    "StepError",
    "Trial",
    "Workload",
    "clinc_cases",
    "compare",
    "read_workload",
    "tau_cases",
    "tau_conversations",
]
