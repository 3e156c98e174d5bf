"""The `recall` tool: reading what has left the prompt."""

from collections.abc import Iterator

from swarm.core import prompts, render
from swarm.core.arguments import Recall
from swarm.core.state import Branch, State, visible

_MATCHES = 10
_AROUND = 120


def recall(state: State, branch: Branch, wanted: Recall) -> str:
    """One page of the result or message with this id, or else the newest entries that hold these words."""
    query = wanted.id.strip()
    for id_, line in _entries(state, branch, query):
        start = max(0, wanted.offset)
        page = render.clip(line[start:], render.largest(state))
        end = start + len(page)
        return page + (prompts.MORE.format(id=id_, offset=end) if end < len(line) else "")
    found = []
    for id_, line in _entries(state, branch, None):
        if query and (at := line.lower().find(query.lower())) >= 0:
            found.append(f"{id_}@{max(0, at - _AROUND)}: {line[max(0, at - _AROUND) : at + _AROUND]}")
            if len(found) == _MATCHES:
                break
    return prompts.FOUND.format(lines="\n".join(found)) if found else prompts.NOT_FOUND.format(query=query)


def _entries(state: State, branch: Branch, only: str | None) -> Iterator[tuple[str, str]]:
    for fact in reversed(branch.facts):
        if only in (None, fact.id) and visible(branch.hold, fact.agent, fact.private):
            yield fact.id, render.fact_line(fact)
    for number in range(len(state.messages), 0, -1):
        if only in (None, f"m{number}"):
            yield f"m{number}", render.said_line(state.messages[number - 1])
