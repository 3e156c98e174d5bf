"""The summary of a run that its workflow keeps in a memo, where it can be read without a worker."""

import msgspec
from temporalio.client import WorkflowExecution

from swarm.core.state.state import State
from swarm.stores import summary
from swarm.temporal import wire

UNREADABLE = "unreadable"


class Memo(msgspec.Struct):
    """`moving` is set until a migrated run's events have all arrived."""

    team: str = ""
    text: str = ""
    state: str = UNREADABLE
    updated: float = 0.0
    moving: bool = False


def of(state: State) -> wire.Memo:
    """Its fields are named here, since histories store them and a store's summary may grow."""
    shown = summary(state)
    return {name: getattr(shown, name) for name in ("team", "text", "state", "updated", "must_keep")}


async def read(execution: WorkflowExecution) -> Memo:
    try:
        return msgspec.convert(await execution.memo_value(wire.MEMO), Memo)
    except KeyError:  # a namespace may also hold runs of clients with another payload codec
        return Memo(updated=execution.start_time.timestamp())
