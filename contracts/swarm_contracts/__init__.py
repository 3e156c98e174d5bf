"""The contract that travels with control: facts, constraints, work, outcomes, and what a transfer lost.

A contract is plain data, and the functions here say what it means: how `constraints` add up, what `lifting` one takes,
and which calls `blocking` stops. They know nothing of events, models or teams, so that a rule reads the same in the
core, at a remote peer and in a report.
"""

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
