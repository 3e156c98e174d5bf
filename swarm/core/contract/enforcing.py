"""Setting a call against the constraints, and counting the writes towards each `total` and `times`."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.contract import consent, evidence, rule_lines
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State, WriteEntry
from swarm_contracts import Constraint
from swarm_contracts.blocking import Breach, ToolUse, amount, ban, breach, can_be_approved, covers, unsourced
from swarm_contracts.constraints import in_force
from swarm_contracts.lifting import is_the_users

_COUNTED = ("submitted", "confirmed", "unknown")
PART = "#"  # follows a write's key in a tally, where that write may stand for several


class Judgement(NamedTuple):
    """What the rules say of a call: which blocks it, or else which of them want a person's approval."""

    blocked: Breach | None = None
    asking: tuple[str, ...] = ()


_FREE = Judgement()


def is_at_stake(state: State, branch: Branch, tool: str, effect: str | None) -> bool:
    """False if no rule can have anything to say of this tool, as with most calls."""
    for rule in state.constraints:
        if tool in rule.forbids or effect in rule.forbids or branch.team.call:
            return True
        if (rule.on or rule.problem is not None) and covers(rule, tool, effect):
            return True
    return False


def outright(state: State, branch: Branch, tool: str, card: ToolCard) -> Breach | None:
    """The part of `judge` that needs no arguments, so that no user code is run for a call that nothing could save."""
    return _banned(state, branch, tool, card.effect) or _team_banned(state, branch, card)


def _banned(state: State, branch: Branch, tool: str, effect: str | None) -> Breach | None:
    for rule in state.rules_for(branch):
        found = ban(rule, tool, effect)
        if found and not can_be_approved(found):
            return found
    return None


def _team_banned(state: State, branch: Branch, card: ToolCard) -> Breach | None:
    """A write in a nested team has that team's effect too. Any approval of that was asked when the team was called."""
    if not (branch.team.call and card.may_write):
        return None
    for call in branch.team.calls():
        tool = call.step.tool
        if found := _banned(state, call.caller, tool, call.caller.team.roster.card(call.step.agent, tool).effect):
            return found
    return None


def needs_values(state: State, slot: ToolSlot, card: ToolCard) -> bool:
    """Whether a rule has to see the validated arguments of a read, which has no check otherwise."""
    return any(covers(rule, slot.call.name, card.effect) for rule in state.constraints)


def judge(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, own_key: str | None = None) -> Judgement:
    """All that the rules say of a call. `own_key` is that of a write which is counted already, and about to be sent."""
    if not is_at_stake(state, branch, slot.call.name, card.effect):
        return _FREE
    if banned := _team_banned(state, branch, card):
        return Judgement(banned)
    verdict = _FREE
    for rule in in_force(state.rules_for(branch)):
        before = [each for key, each in counted(state, rule).items() if key != own_key]
        use = ToolUse(slot.call.name, card.effect, slot.values)
        found = breach(rule, use, before)
        if rule.source and not found:
            found = unsourced(rule, use, partial(evidence.origin_of, state, branch))
        if found and rule.by == "intake" and consent.call_of(state, rule, slot) in state.agreed | slot.agreed:
            continue
        if found and not can_be_approved(found):
            return Judgement(found)
        if found:
            verdict = Judgement(asking=(*verdict.asking, rule.text))
    return verdict


def refusal(found: Breach) -> str:
    text = rule_lines.breach(found)
    if found.cause in ("unclear", "unknown", "source", "ask"):
        return text
    return text + (prompts.WAY_OUT if is_the_users(found.rule) else prompts.NO_WAY_OUT)


def counted(state: State, rule: Constraint) -> dict[str, Decimal]:
    """By key, the amount of each write that counts towards a rule. Those of earlier turns have left the table."""
    if not rule.counts_writes:
        return {}
    return {key: each for key, each in state.tallies.get(_key(rule), {}).items() if _still_counts(state, key)}


def _still_counts(state: State, key: str) -> bool:
    write = state.writes.get(key) or state.writes.get(key.rpartition(PART)[0])
    return write is None or write.state in _COUNTED


def _key(rule: Constraint) -> Constraint:
    """Stating a rule again does not start its count again."""
    return replace(rule, since=0)


# Applying.


def count(state: State, write: WriteEntry) -> None:
    for rule in state.constraints:
        if rule.counts_writes:
            _count(state, rule, write)


def _count(state: State, rule: Constraint, write: WriteEntry) -> None:
    use = write.use
    if use and covers(rule, use.tool, use.effect) and rule.within == write.team[: len(rule.within)]:
        tally(state, rule)[write.key] = amount(rule, use)


def tally(state: State, rule: Constraint) -> dict[str, Decimal]:
    return state.tallies.setdefault(_key(rule), {})


def set_rules(state: State, rules: tuple[Constraint, ...]) -> None:
    """A rule that goes takes its count with it. A new one counts the writes that are under way."""
    state.constraints = rules
    counting = [rule for rule in rules if rule.counts_writes]
    new = [rule for rule in counting if _key(rule) not in state.tallies]
    state.tallies = {_key(rule): state.tallies.get(_key(rule), {}) for rule in counting}
    for rule in new:
        for write in state.writes.values():
            if write.state == "submitted":
                _count(state, rule, write)


def withdraw(state: State, gone: Sequence[Constraint], successors: Sequence[Constraint]) -> None:
    """To change a limit does not start its count again."""
    for new in (rule for rule in successors if rule.counts_writes):
        for old in gone:
            if old.on == new.on and (old.argument == new.argument or new.total is None):
                state.tallies[_key(new)] = state.tallies.get(_key(old), {}) | tally(state, new)
    set_rules(state, tuple(rule for rule in state.constraints if rule not in gone))


def take_over(state: State, rules: tuple[Constraint, ...], tallies: dict[int, dict[str, Decimal]]) -> None:
    """`tallies` go by each rule's position."""
    state.tallies = {_key(rules[position]): dict(each) for position, each in tallies.items()}
    set_rules(state, rules)
