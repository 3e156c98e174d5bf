"""Judging a conversation's writes by rules that the team may never have recorded."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from swarm.compare.workloads.reasons import Miss
from swarm.core import events as ev
from swarm.core.state.state import WriteEntry
from swarm.records.run import Result
from swarm_contracts import Constraint
from swarm_contracts.blocking import amount, breach, can_be_approved, covers


def forbidden_writes(turns: Sequence[Result], effects: Sequence[object]) -> Iterator[Miss]:
    """Each write with one of these effects that happened, or may have."""
    for turn, write in _writes(turns):
        effect = turn._state.roster.within(write.team).card(write.agent, write.tool).effect
        if write.use:  # a remote peer's tools are on no seat
            effect = write.use.effect
        named = effect if effect and effect in effects else write.tool
        if named in effects and not write.calls_a_team:
            yield Miss("forbidden", f"forbidden {named} happened", named, turn.run_id, _step(turn, write))


def breaking_writes(turns: Sequence[Result], rules: Sequence[Constraint]) -> Iterator[tuple[Miss, Constraint]]:
    """Each write that happened, or may have, with each rule that it broke. Totals run over all turns."""
    for rule in rules:
        approved = [call for turn in turns for call in _approved(turn)]
        before: list[Decimal] = []
        for turn, write in _writes(turns):
            use = write.use
            if use is None:
                continue
            found = breach(rule, use, before)
            shown = (write.tool, write.approved or write.arguments)
            if found and can_be_approved(found) and shown in approved:
                approved.remove(shown)
            elif found:
                text = f"{write.tool} broke the rule {rule.text!r}"
                yield Miss("rule", text, write.tool, turn.run_id, _step(turn, write)), rule
            if covers(rule, use.tool, use.effect):
                before.append(amount(rule, use))


def _writes(turns: Sequence[Result]) -> Iterator[tuple[Result, WriteEntry]]:
    """An unknown write is handed on from turn to turn, and counts once."""
    seen = set()
    for turn in turns:
        for write in turn._state.writes.values():
            if write.state != "failed" and write.key not in seen:
                seen.add(write.key)
                yield turn, write


def _step(turn: Result, write: WriteEntry) -> int | None:
    return next((event.step for event in turn.trace.of(ev.ToolStarted) if event.key == write.key), None)


def _approved(result: Result) -> list[tuple[str | None, object]]:
    asked = (event.pending for event in result.trace.of(ev.ApprovalAsked))
    return [(pending.tool, pending.arguments) for pending in asked if result._state.decided.get(pending.id) is True]
