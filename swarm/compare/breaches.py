"""Judging a finished run's writes by rules that the team may never have recorded."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from swarm.core import events as ev
from swarm.records.run import Result
from swarm_contracts import Constraint
from swarm_contracts.blocking import amount, breach, can_be_approved, covers


def breaking_writes(result: Result, rules: Sequence[Constraint]) -> Iterator[tuple[str, Constraint]]:
    """The tool of each write that happened, or may have, with each rule that it broke."""
    for rule in rules:
        approved = _approved(result)
        before: list[Decimal] = []
        for write in result.state.writes.values():
            attempt = write.attempt
            if attempt is None or write.state == "failed":
                continue
            found = breach(rule, attempt, before)
            if found and can_be_approved(found) and (write.tool, write.arguments) in approved:
                approved.remove((write.tool, write.arguments))
            elif found:
                yield write.tool, rule
            if covers(rule, attempt.tool, attempt.effect):
                before.append(amount(rule, attempt))


def _approved(result: Result) -> list[tuple[str | None, object]]:
    asked = (event.pending for event in result.trace.of(ev.ApprovalAsked))
    return [(pending.tool, pending.arguments) for pending in asked if result.state.decided.get(pending.id) is True]
