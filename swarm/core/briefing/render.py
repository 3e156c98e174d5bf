"""Each part of a contract as a line that a model reads.

What users, tools and models wrote is quoted and stays on its line, so none of it can pass for a field.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec import json

from swarm.core import limits, prompts
from swarm.core.contract import constraints
from swarm.core.state.state import Branch, State, TeamState
from swarm_contracts import Attachment, Fact, Said
from swarm_contracts.compact import compact, in_rows, pairs, quoted, unpacked, word

_name = lru_cache(maxsize=1024)(word)  # a team's tools are few, and come up again and again


def terms(state: State, branch: Branch) -> list[str]:
    """The contract's own lines, but for its budget."""
    lines = constraints.lines(state, branch) if state.constraints else []
    if state.awaited:
        lines += _awaited(state, branch)
    if branch.done:
        lines.append(prompts.DONE.format(work=prompts.quotes(branch.done[-limits.SHOWN_MESSAGES :])))
    if branch.remaining:
        lines += open_work(branch)
    if branch.team.roster.done_when:
        lines.append(prompts.DONE_WHEN.format(conditions="; ".join(branch.team.roster.done_when)))
    if branch.payload is not None:
        lines.append(prompts.PAYLOAD.format(payload=compact(branch.payload)))
    if branch.task is not None:
        lines += task(branch)
    if branch.team.exits and branch.parent is None:
        lines.append(prompts.EXITS.format(peers=pairs(branch.team.exits)))
    if branch.reason or (branch.sender and branch.parent is None):
        lines.append(prompts.handed_over(branch.sender, branch.reason))
    return lines


def _awaited(state: State, branch: Branch) -> list[str]:
    """The calls of earlier turns that wait for approval. A nested team's calls are its own affair."""
    calls = []
    for each in state.awaited:
        if each.team or branch.team.call:
            continue
        if branch.hold.may_see(each.agent, state.roster.card(each.agent, each.tool).private):
            calls.append(f"{word(each.tool)}({pairs(each.arguments)})")
        else:
            calls.append(word(each.tool))
    if not calls:
        return []
    return [prompts.AWAITED.format(calls="; ".join(calls))]


def open_work(branch: Branch) -> list[str]:
    numbered = ((branch.numbers.get(item, at), item) for at, item in enumerate(branch.remaining, 1))
    items = [prompts.NUMBERED.format(number=number, text=quoted(item)) for number, item in numbered]
    return [prompts.REMAINING.format(work=" ".join(items))] if items else []


def task(branch: Branch) -> tuple[str, ...]:
    if branch.task is None:
        return ()
    sender = branch.parent.hold.agent if branch.parent else branch.sender  # or else it came with an assignment
    return (prompts.TASK.format(sender=sender, task=quoted(branch.task)),)


def said_line(said: Said, text: str | None = None) -> str:
    shown = quoted(said.text if text is None else text)
    line = prompts.USER.format(text=shown) if said.agent is None else prompts.AGENT.format(agent=said.agent, text=shown)
    if said.attachments:
        line += attached(said.attachments)
    return line


def attached(files: Sequence[Attachment]) -> str:
    return prompts.ATTACHED.format(names=prompts.quotes([file.name or file.media_type for file in files]))


def fact_line(fact: Fact) -> str:
    """A fact in full."""
    if fact.kind != "observed":
        return _asserted(fact)
    call = f"{_name(fact.name)}({pairs(fact.scope or {})})"
    if fact.failed and fact.effect:  # it may have happened all the same, or have been undone
        return prompts.NOT_CONFIRMED.format(call=call, error=compact(fact.value))
    if fact.failed:
        return prompts.FAILED.format(call=call, error=compact(fact.value))
    line = call + prompts.EQUALS + in_rows(compact(unpacked(fact.value)))
    if fact.attachments:
        line += attached(fact.attachments)
    if fact.effect:
        line += prompts.WROTE
    return line


def _asserted(fact: Fact) -> str:
    name = quoted(fact.name)
    if fact.scope:
        name += f"({pairs(fact.scope)})"
    return prompts.ASSERTED.format(
        name=name,
        value=compact(fact.value),
        kind=fact.kind,
        agent=fact.agent,
        confidence=fact.confidence,
        standing=prompts.STANDINGS[fact.standing],
    )


def largest(team: TeamState) -> int:
    """The most bytes of one result or message that a request shows."""
    return team.roster.room // 4


def clip(text: str, size: int) -> str:
    """At most `size` bytes of a text."""
    return text if len(text) * 4 <= size else text[:size].encode()[:size].decode(errors="ignore")


def as_text(value: Any) -> str:
    """A tool's result as its caller is told it."""
    if isinstance(value, str) and value:
        return value
    return json.encode(value).decode()
