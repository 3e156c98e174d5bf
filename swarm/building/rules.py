"""The mistakes in a rule that the application states, for a team or for one run."""

from collections.abc import Sequence

from swarm.core.contract import subjects
from swarm.core.roster import Roster
from swarm_budgets import Allowance, SwarmError
from swarm_contracts import Constraint
from swarm_contracts.sources import USER
from swarm_routing import did_you_mean


def callers_constraints(roster: Roster, constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    if not isinstance(constraints, list | tuple) or not all(isinstance(each, Constraint) for each in constraints):
        raise SwarmError(
            f"constraints={constraints!r}: give a list such as [Constraint('No email', forbids=['email'])]."
        )
    for constraint in constraints:
        _check_limits(roster, constraint)
        for name in constraint.forbids:
            if name not in roster.effects and name not in subjects.names(roster) and not subjects.is_open(roster):
                raise SwarmError(
                    f"Constraint {constraint.text!r} forbids {name!r}, which is no effect or tool of this team. "
                    + did_you_mean(name, subjects.names(roster))
                )
    return tuple(Constraint(**constraint.terms) for constraint in constraints)


def _check_limits(roster: Roster, rule: Constraint) -> None:
    what = f"Constraint {rule.text!r}"
    if mistake := rule.mistake():
        raise SwarmError(f"{what}: {mistake}.")
    if rule.on is None or subjects.is_open(roster):
        return
    if rule.on not in (names := subjects.names(roster)):
        raise SwarmError(f"{what}: on={rule.on!r} is no effect or tool of this team. {did_you_mean(rule.on, names)}")
    if rule.argument and not subjects.has_argument(roster, rule.on, rule.argument):
        advice = did_you_mean(rule.argument, subjects.arguments(roster, rule.on))
        raise SwarmError(f"{what}: no tool of {rule.on!r} has or derives the argument {rule.argument!r}. {advice}")
    tools = [USER, *(name for name, card in subjects.tools(roster) if not card.roster)]
    for source in rule.source:
        if (name := source.partition(".")[0].rpartition("/")[2]) not in tools:
            raise SwarmError(f"{what}: source={source!r} is neither 'user' nor a tool. {did_you_mean(name, tools)}")
    if subjects.counts_reads(roster, rule):
        raise SwarmError(f"{what}: total and times count writes, and {rule.on!r} has no effect. Give it effect=.")


def check_allowance(roster: Roster, allowance: Allowance) -> None:
    """One on writes must name writes that this process sends itself."""
    if allowance.on is None:
        return
    what = f"Allowance({allowance.name!r})"
    writes = [(name, card) for name, card in subjects.tools(roster) if card.effect and not card.roster]
    if allowance.on not in (names := [each for name, card in writes for each in (name, card.effect or "")]):
        advice = did_you_mean(allowance.on, names)
        raise SwarmError(f"{what}: on={allowance.on!r} is no effect of this team, and no tool that has one. {advice}")
    if allowance.argument and not subjects.has_argument(roster, allowance.on, allowance.argument):
        advice = did_you_mean(allowance.argument, subjects.arguments(roster, allowance.on))
        raise SwarmError(f"{what}: no tool of {allowance.on!r} has the argument {allowance.argument!r}. {advice}")
