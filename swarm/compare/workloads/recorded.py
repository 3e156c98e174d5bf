"""Making a case of a conversation that really took place."""

from collections.abc import Sequence
from typing import Any

from swarm.compare.workloads.cases import tools_run
from swarm.core.events import ApprovalAsked
from swarm.records.run import Trace
from swarm_budgets import SwarmError
from swarm_contracts import Status


def case_of(name: str, turns: Sequence[Trace]) -> tuple[dict[str, Any], list[str]]:
    """A row for a workload, and a sentence for each thing that a case cannot repeat.

    If the conversation ended well, the row expects the same again. Otherwise it only expects it to complete.
    """
    starts = [turn.start for turn in turns]
    texts = [start.said.text for start in starts if start.said.text.strip()]
    if not texts:
        raise SwarmError(f"{name!r} has no message with words in it, so there is nothing for a case to say.")
    last = turns[-1].result()
    row = {
        "id": name,
        "request": texts[0],
        "replies": texts[1:],
        "context": starts[0].context,
        "state": starts[0].state,
    }
    if last.status in (Status.completed, Status.waiting):
        tools = {tool for seat in last._state.roster.seats.values() for tool in seat.tools}
        ran = [tool for tool in tools_run(last) if tool in tools]
        row |= {"agent": last.path[-1:], "tools": ran, "status": [last.status.value]}
    lost = {
        "Its files are left out.": any(start.said.attachments for start in starts),
        "The caller's constraints are left out.": any(start.constraints for start in starts),
        "What was said before its first turn is left out.": starts[0].earlier is not None,
        "A context or state that a later turn gave is left out.": any(
            start.state or start.context != starts[0].context for start in starts[1:]
        ),
        "It waited for an approval, which nobody gives in a trial.": any(turn.of(ApprovalAsked) for turn in turns),
    }
    given = {key: value for key, value in row.items() if value not in (None, [], {})}
    return given, [sentence for sentence, applies in lost.items() if applies]
