"""The answer of a run that could not finish: made without a model, and fit to show a customer."""

from collections.abc import Iterable

from swarm.core.roster import Roster
from swarm.core.state.state import Branch
from swarm_contracts import Fact, Status

_ITEMS = 8
_FIRST_WORDS = {Status.rejected: "declined", Status.cancelled: "cancelled"}


def compose(branch: Branch) -> str:
    """It gives what delegates wrote for the user, and names the tools that ran.

    Results, facts and work were not written for the user, so they stay out.
    """
    facts = results(branch)
    sections = [
        ("so_far", [fact.name for fact in facts if fact.effect]),
        ("looked_up", [fact.name for fact in facts if not fact.effect]),
        ("unconfirmed", [write.tool for write in branch.team.doubted()]),
    ]
    roster = branch.team.roster
    status = branch.halt.status if branch.halt else Status.partial
    first = roster.says(_FIRST_WORDS.get(status, "unfinished"))
    if status is Status.rejected:
        first = branch.team.guards_answer or first
    rest = (roster.says(name, items=_few(roster, items)) for name, items in sections if items)
    told = " ".join(filter(None, [first, *rest]))
    if status is Status.rejected or roster.checks_answer:  # a guard or a condition might have sent their answers back
        return told
    return "\n\n".join([*dict(branch.hold.for_user).values(), told])


def results(branch: Branch) -> list[Fact]:
    """Those of this run's calls that succeeded, and are not private."""
    return [fact for fact in branch.facts[branch.inherited :] if fact.observed and not (fact.failed or fact.private)]


def _few(roster: Roster, tools: Iterable[str]) -> str:
    return "; ".join(roster.in_words(name[:300]) for name in list(dict.fromkeys(tools))[-_ITEMS:])
