"""The answer of a run that could not finish: made without a model, and fit to show a customer."""

from collections.abc import Iterable

from swarm.core import prompts
from swarm.core.prompts import spoken
from swarm.core.state.state import Branch, State
from swarm_contracts import Status

_ITEMS = 8
_FIRST_WORDS = {Status.rejected: prompts.DECLINED, Status.cancelled: prompts.CANCELLED}


def compose(state: State, branch: Branch) -> str:
    """It names the tools that ran, and no more: results, facts and work were not written for the user."""
    facts = [fact for fact in branch.facts[branch.inherited :] if fact.observed and not (fact.failed or fact.private)]
    sections = [
        (prompts.SO_FAR, [fact.name for fact in facts if fact.effect]),
        (prompts.LOOKED_UP, [fact.name for fact in facts if not fact.effect]),
        (prompts.UNCONFIRMED, [write.tool for write in branch.team.doubted()]),
    ]
    first = prompts.UNFINISHED
    if branch.halt:
        first = _FIRST_WORDS.get(branch.halt.status, first)
    return " ".join([first, *(sentence.format(items=_few(items)) for sentence, items in sections if items)])


def _few(tools: Iterable[str]) -> str:
    return "; ".join(spoken(name[:300]) for name in list(dict.fromkeys(tools))[-_ITEMS:])
