"""The record of one call of a Python agent's function, from which a new process can bring it to where it stood."""

from dataclasses import dataclass, field

from swarm.core.events import ModelFinished, ModelStarted
from swarm.core.messages import Call, CallResult
from swarm.core.state.batch import Batch
from swarm.core.state.user_state import Snapshot
from swarm_contracts import Contract

ModelCall = tuple[ModelStarted, ModelFinished]


@dataclass(slots=True, eq=False)
class Leg:
    """What one step makes of the function: from its start, or from the results that it awaited, to its next wait."""

    step: int
    state: Snapshot
    results: tuple[CallResult, ...] = ()
    model_calls: list[ModelCall] = field(default_factory=list)
    awaited: tuple[Call, ...] | None = None  # None until it has ended


@dataclass(slots=True, eq=False)
class Invocation:
    """What the function was given when it was called, and its legs so far."""

    contract: Contract
    results: tuple[CallResult, ...]
    shown: int  # how many messages the holder's request had
    legs: list[Leg]
    batch: Batch | None = None  # of the calls that it awaits
    is_partial: bool = False  # they are not all that its model asked for in that reply
    told: int = 0  # how many messages the request had before their results
