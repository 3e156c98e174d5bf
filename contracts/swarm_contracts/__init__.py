"""The contract that travels with control: facts, constraints, work, outcomes, and what a transfer lost."""

from swarm_contracts.claims import Claim
from swarm_contracts.constraints import Constraint
from swarm_contracts.contract import Contract, confirmed, no_work_left
from swarm_contracts.facts import Fact
from swarm_contracts.log import Log
from swarm_contracts.outcomes import Status
from swarm_contracts.words import Attachment, Said

__all__ = [
    "Attachment", "Claim", "Constraint", "Contract", "Fact", "Log", "Said", "Status", "confirmed", "no_work_left",
]  # fmt: skip
