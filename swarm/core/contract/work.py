"""Remaining work: what is listed, what is done, and what is owed to one agent."""

from collections.abc import Iterable, Iterator, Sequence

from swarm.core import prompts
from swarm.core.state.state import Branch
from swarm_contracts.words import folded


def in_words(branch: Branch, done: Sequence[int | str], problems: list[str]) -> list[str]:
    """The work that a call marks done. A model goes by the numbers that it was shown, and code counts what is open."""
    by_number = {str(number): item for item, number in branch.numbers.items()}
    if branch.hold.by_code or branch.team.roster.old.numbers_open_work_afresh:
        by_number = {str(number): item for number, item in enumerate(branch.remaining, 1)}
    items = []
    for item in done:
        number = str(item).strip().removeprefix("#").removesuffix(".")
        if isinstance(item, str) and (item in branch.remaining or number not in by_number):
            items.append(item)
        elif number in by_number:
            items.append(by_number[number])
        else:
            problems.append(prompts.NO_SUCH_WORK.format(number=number))
    return items


def newly_listed(branch: Branch, given: Sequence[str], done: Sequence[str]) -> Iterator[str]:
    """The items that are neither remaining already, in any spelling, nor done by the same call."""
    known = {"", *map(folded, done), *map(folded, branch.remaining)}
    for item in given:
        if folded(item) not in known:
            known.add(folded(item))
            yield item


def newly_done(branch: Branch, done: Sequence[str]) -> Iterator[str]:
    """The work as `remaining` spells it; work that was never listed is recorded too."""
    spelled = {folded(item): item for item in branch.remaining}
    for item in dict.fromkeys(spelled.get(folded(item), item) for item in done if item.strip()):
        if item in branch.remaining or item not in branch.done:
            yield item


# Applying.


def begin_with(branch: Branch, remaining: tuple[str, ...], owed: dict[str, str]) -> None:
    branch.remaining = remaining
    branch.owed = dict(owed)


def number(branch: Branch) -> None:
    """The open work is about to be shown."""
    for item in branch.remaining:
        branch.numbers.setdefault(item, len(branch.numbers) + 1)


def mark_done(branch: Branch, done: Sequence[str]) -> None:
    if done:
        branch.remaining = tuple(work for work in branch.remaining if work not in done)
        branch.owed = {work: agent for work, agent in branch.owed.items() if work not in done}
        branch.done.extend(done)


def add(branch: Branch, items: Iterable[str]) -> None:
    branch.remaining += tuple(items)


def owe(branch: Branch, owed: dict[str, str]) -> None:
    """Add work that only counts as done once its agent has had control, or it is marked so."""
    add(branch, (work for work in owed if work not in branch.remaining))
    branch.owed |= owed


def hand_to(branch: Branch, agent: str) -> None:
    """An agent gets control, and with it the work that was meant for it."""
    branch.team.path.append(agent)
    if branch.owed:
        branch.owed = {work: owner for work, owner in branch.owed.items() if owner != agent}
