"""The answer of a run that could not finish: made without a model, and fit to show a customer."""

from collections.abc import Iterable

from swarm.core import prompts
from swarm.core.state import Branch, State
from swarm_contracts import Status

_ITEMS = 8
_OPENINGS = {Status.rejected: prompts.DECLINED, Status.cancelled: prompts.CANCELLED}


def compose(state: State, branch: Branch) -> str:
    """Say what was done, checked and found, and what is open. It quotes no tool result."""
    parts = [_OPENINGS.get(branch.halt.status, prompts.UNFINISHED) if branch.halt else prompts.UNFINISHED]
    facts = [fact for fact in branch.facts[branch.inherited :] if not (fact.failed or fact.private or fact.standing)]
    done = [spoken(fact.name) for fact in facts if fact.effect]
    found: dict[str, object] = {}
    still_open: tuple[str, ...] = ()
    if _may_quote_agents(state):
        sure = (fact for fact in facts if fact.kind == "inferred" and fact.confidence >= 0.5)
        found = {fact.name: fact.value for fact in sure if not isinstance(fact.value, dict | list)}
        done += [work for work in branch.done if work not in found]
        still_open = branch.remaining
    sections = [
        (prompts.SO_FAR, done),
        (prompts.LOOKED_UP, [spoken(fact.name) for fact in facts if fact.observed and not (fact.effect or found)]),
        (prompts.FOUND_OUT, [str(v) if name in branch.done else f"{spoken(name)}: {v}" for name, v in found.items()]),
        (prompts.UNCONFIRMED, [spoken(write.tool) for write in state.writes.values() if write.key in state.doubted]),
        (prompts.STILL_OPEN, list(still_open)),
    ]
    return " ".join(parts + [sentence.format(items=_few(items)) for sentence, items in sections if items])


def _may_quote_agents(state: State) -> bool:
    """What agents wrote stays out where a guard would have to read it, or where it may stem from withheld facts."""
    withholds = state.has_secrets() or any(seat.sees is not None for seat in state.roster.seats.values())
    return not (state.roster.guards_output or withholds)


def spoken(name: str) -> str:
    return name.replace("_", " ")


def _few(items: Iterable[str]) -> str:
    return "; ".join(item[:300].rstrip(".") for item in list(dict.fromkeys(items))[-_ITEMS:])
