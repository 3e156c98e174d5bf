"""The answer of a run that could not finish: made without a model, and fit to show a customer."""

from collections.abc import Iterable

from swarm.core import prompts
from swarm.core.state import Branch, State
from swarm_contracts import Status

_ITEMS = 8
_FIRST_WORDS = {Status.rejected: prompts.DECLINED, Status.cancelled: prompts.CANCELLED}


def compose(state: State, branch: Branch) -> str:
    """Say what was done, checked and found, and what is open. It quotes no tool result."""
    facts = [fact for fact in branch.facts[branch.inherited :] if not (fact.failed or fact.private or fact.standing)]
    done = [spoken(fact.name) for fact in facts if fact.effect]
    found: dict[str, object] = {}
    still_open: tuple[str, ...] = ()
    roster = branch.team.roster
    # What agents wrote stays out where a guard would have to read it, or where it may stem from withheld facts.
    if not (roster.guards_output or roster.withholds):
        sure = (fact for fact in facts if fact.kind == "inferred" and fact.confidence >= 0.5)
        found = {fact.name: fact.value for fact in sure if not isinstance(fact.value, dict | list)}
        done += [work for work in branch.done if work not in found]
        still_open = branch.remaining
    sections = [
        (prompts.SO_FAR, done),
        (prompts.LOOKED_UP, [spoken(fact.name) for fact in facts if fact.observed and not (fact.effect or found)]),
        (prompts.FOUND_OUT, [_finding(branch, name, value) for name, value in found.items()]),
        (prompts.UNCONFIRMED, [spoken(write.tool) for write in branch.team.doubted()]),
        (prompts.STILL_OPEN, list(still_open)),
    ]
    first = prompts.UNFINISHED
    if branch.halt:
        first = _FIRST_WORDS.get(branch.halt.status, first)
    return " ".join([first, *(sentence.format(items=_few(items)) for sentence, items in sections if items)])


def _finding(branch: Branch, name: str, value: object) -> str:
    if name in branch.done:  # a fact named after a piece of work is its report
        return str(value)
    return f"{spoken(name)}: {value}"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def _few(items: Iterable[str]) -> str:
    return "; ".join(item[:300].rstrip(".") for item in list(dict.fromkeys(items))[-_ITEMS:])
