"""The `recall` tool: reading what has left the prompt."""

from collections.abc import Iterator

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.state.builtin_calls import Recall
from swarm.core.state.state import Branch
from swarm_contracts import Fact
from swarm_contracts.facts import may_outdate

_MATCHES = 10
_AROUND = 120


def recall(branch: Branch, wanted: Recall) -> str:
    """One page of the result or message with this id, or else the newest entries that hold these words."""
    query = wanted.id.strip()
    for id_, line in _entries(branch, query):
        start = max(0, wanted.offset)
        page = render.clip(line[start:], render.largest(branch.team))
        if start + len(page) < len(line):
            return page + prompts.MORE.format(id=id_, offset=start + len(page))
        return page
    found = []
    for id_, line in _entries(branch, None):
        if query and (at := line.lower().find(query.lower())) >= 0:
            start = max(0, at - _AROUND)
            found.append(f"{id_}@{start}: {line[start : at + _AROUND]}")
            if len(found) == _MATCHES:
                break
    if found:
        return prompts.FOUND.format(lines="\n".join(found))
    return prompts.NOT_FOUND.format(query=query)


def _entries(branch: Branch, only: str | None) -> Iterator[tuple[str, str]]:
    writes = [fact for fact in branch.facts if fact.effect]
    for fact in reversed(branch.facts):
        if only in (None, fact.id) and branch.hold.may_see(fact.agent, fact.private):
            line = render.fact_line(fact)
            if fact.observed and not fact.effect and _is_outdated(branch, fact, writes):
                line += prompts.OUTDATED
            yield fact.id, line
    messages = branch.team.messages
    for number in range(len(messages), 0, -1):
        if only in (None, f"m{number}"):
            yield f"m{number}", render.said_line(messages[number - 1])


def _is_outdated(branch: Branch, read: Fact, writes: list[Fact]) -> bool:
    later = (write for write in writes if write.number > read.number)
    return any(not branch.hold.may_see(write.agent, write.private) or may_outdate(write, read) for write in later)
