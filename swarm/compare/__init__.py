"""Running a workload on a team in several modes, and saying honestly how they differ."""

from swarm.compare.cases import Case, Workload
from swarm.compare.datasets import clinc_cases, tau_cases, tau_conversations
from swarm.compare.gate import Gate
from swarm.compare.reading import read_workload
from swarm.compare.reasons import Miss, StepError
from swarm.compare.report import Comparison
from swarm.compare.runner import compare
from swarm.compare.trials import Trial
from swarm.compare.users import SimulatedUser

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
