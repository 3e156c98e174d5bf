"""The contract as the holder is shown it.

Each entry is one line, and what users, tools and models wrote is quoted, so none of it can pass for a field.
What changes at every hop comes last, so that an agent's briefings share a prefix.
"""

import re
from typing import Any

from msgspec import json

from swarm.core import constraints, limits, prompts, transcripts
from swarm.core.state import Branch, Recent, State, TeamState
from swarm_contracts import Attachment, Fact, Said
from swarm_contracts.compact import compact, quoted, unpacked, word

_SENTENCE_END = re.compile(r"(?<=[.!?。？！])\s+|\n+")
_BRIEF_WORDS = 15  # a message this short, like "yes, the second", means little without what it answers
_QUESTION_CHARS = 240
_PREVIEW_CHARS = 1_000
_SPARE_BYTES = 300  # for line breaks, and the line that says what is left out


def briefing(state: State, branch: Branch) -> tuple[str, bool]:
    """The first message of the holder's request, and whether it leaves something to `recall`."""
    hold = branch.hold
    if branch.team.roster.carry == "transcript":
        return "\n".join((*transcripts.visible(branch, branch.transcript), *_task(branch))), False
    if hold.carried is not None:
        return "\n".join((hold.carried, *_task(branch))), False
    said = recent(branch.team)
    contract = terms(state, branch)
    if not branch.facts and not branch.notices:
        return "\n".join((said.text, *contract)), said.cut
    # The contract's own lines and the latest messages are always shown. The rest share what room those leave.
    room = branch.team.roster.room
    left = room - _SPARE_BYTES - len(said.text.encode()) - sum(len(line.encode()) + 1 for line in contract)
    notices, notices_cut = _notices(branch, left // 2)
    left -= sum(len(line.encode()) + 1 for line in notices)
    facts, facts_cut = _facts(state, branch, min(left, room // 2))
    return "\n".join((said.text, *facts, *notices, *contract)), said.cut or facts_cut or notices_cut


def _notices(branch: Branch, room: int) -> tuple[list[str], bool]:
    """Results that are no facts, such as those of a join. Each has an equal part of the room."""
    lines = []
    cut = False
    for notice in branch.notices:
        line = prompts.NOTICE.format(tool=word(notice.call.name), text=quoted(notice.text))
        most = max(0, room) // len(branch.notices)
        if len(line.encode()) > most:
            line = clip(line, max(0, most - len(prompts.CUT_SHORT.encode()) - 1)) + prompts.CUT_SHORT
            cut = True
        lines.append(line)
    return lines, cut


def terms(state: State, branch: Branch) -> list[str]:
    """The contract's own lines."""
    lines = constraints.lines(state) if state.constraints else []
    if branch.done:
        lines.append(prompts.DONE.format(work=prompts.quotes(branch.done[-limits.SHOWN_MESSAGES :])))
    if branch.remaining:
        lines.append(prompts.REMAINING.format(work=prompts.quotes(branch.remaining)))
    if branch.team.roster.done_when:
        lines.append(prompts.DONE_WHEN.format(conditions="; ".join(branch.team.roster.done_when)))
    if branch.payload is not None:
        lines.append(prompts.PAYLOAD.format(payload=compact(branch.payload)))
    lines += _task(branch)
    if branch.reason:
        lines.append(prompts.FROM.format(sender=branch.sender, reason=quoted(branch.reason)))
    elif branch.sender and branch.parent is None:
        lines.append(prompts.FROM_WITHOUT_REASON.format(sender=branch.sender))
    if amounts := prompts.amounts(branch.team.account()):
        lines.append(prompts.LEFT.format(amounts=amounts))
    return lines


def _task(branch: Branch) -> tuple[str, ...]:
    if branch.parent is None:
        return ()
    return (prompts.TASK.format(sender=branch.parent.hold.agent, task=quoted(branch.task or "")),)


def said_line(said: Said, text: str | None = None) -> str:
    shown = quoted(said.text if text is None else text)
    line = prompts.USER.format(text=shown) if said.agent is None else prompts.AGENT.format(agent=said.agent, text=shown)
    if said.attachments:
        line += prompts.ATTACHED.format(names=prompts.quotes([a.name or a.media_type for a in said.attachments]))
    return line


def recent(team: TeamState) -> Recent:
    """The conversation as a briefing shows it. No message is added during a run, so it is rendered once."""
    if team.recent is None:
        lines, cut = _conversation(team)
        team.recent = Recent("\n".join(lines), cut, _attachments(team))
    return team.recent


def _conversation(team: TeamState) -> tuple[list[str], bool]:
    """The goal and the latest messages: the user's verbatim, and of the agents' only what the user answered."""
    messages, room = team.messages, largest(team)
    lines: list[str] = []
    cut, left, index = False, room, len(messages) - 1
    while index >= 0:
        said = messages[index]
        text = clip(said.text, room) if said.agent is None or index >= len(messages) - 2 else _asked(messages, index)
        left -= len(text.encode())
        if index and len(lines) > 1 and (left < 0 or len(messages) - index > limits.SHOWN_MESSAGES):
            lines.append(prompts.OLDER_MESSAGES.format(last=index + 1))
            cut, index = True, 0
            continue
        cut = cut or text != said.text
        if text == said.text:
            lines.append(said_line(said))
        elif text:
            lines.append(said_line(said, text) + prompts.SHORTENED.format(id=f"m{index + 1}"))
        index -= 1
    return lines[::-1], cut


def _asked(messages: list[Said], index: int) -> str:
    """The part of an older answer that the user's next message leans on."""
    text, reply = messages[index].text, messages[index + 1].text
    if len(reply.split(maxsplit=_BRIEF_WORDS)) > _BRIEF_WORDS and reply.lstrip()[:3].casefold() not in (
        "yes",
        "no,",
        "no.",
    ):
        return ""
    if len(text) <= _QUESTION_CHARS:
        return text
    sentences = [sentence for sentence in _SENTENCE_END.split(text[-4_000:]) if sentence.strip()]
    questions = [sentence for sentence in sentences if sentence.endswith(("?", "？"))]
    return " ".join(questions or sentences[-1:])[-_QUESTION_CHARS:]


def _attachments(team: TeamState) -> tuple[Attachment, ...]:
    """The files of the latest messages: all of the newest, and older ones up to the limit."""
    files = [file for said in team.messages[-limits.SHOWN_MESSAGES :] for file in said.attachments]
    return tuple(files[-max(limits.SHOWN_ATTACHMENTS, len(team.messages[-1].attachments)) :]) if files else ()


def _facts(state: State, branch: Branch, room: int) -> tuple[list[str], bool]:
    """The newest facts that fit, each once."""
    hold, facts, rendered = branch.hold, branch.facts, state.lines
    lines: dict[str, None] = {}
    cut, left = False, room
    first = max(0, len(facts) - limits.SHOWN_FACTS)
    for index in range(len(facts) - 1, first - 1, -1):
        fact = facts[index]
        if (fact.private or hold.seat.sees is not None) and not hold.may_see(fact.agent, fact.private):
            continue
        line, size, shortened = rendered.get(fact.id) or shown(state, branch.team, fact)
        if line not in lines:
            left -= size
            if left < 0:
                first = index + 1
                break
            lines[line] = None
            cut = cut or shortened
    if first:
        lines[prompts.OLDER_FACTS.format(count=first, last=facts[first - 1].id)] = None
    return list(reversed(lines)), cut or first > 0


def shown(state: State, team: TeamState, fact: Fact) -> tuple[str, int, bool]:
    """A fact's line in a briefing, its size, and whether it was shortened. Each is rendered once."""
    line = fact_line(fact)
    if shortened := len(line.encode()) > largest(team):
        line = line[: min(_PREVIEW_CHARS, largest(team) // 4)] + prompts.SHORTENED.format(id=fact.id)
    entry = state.lines[fact.id] = (line, len(line.encode()), shortened)
    return entry


def fact_line(fact: Fact) -> str:
    """A fact in full."""
    if not fact.observed:
        return prompts.ASSERTED.format(
            name=quoted(fact.name),
            value=compact(fact.value),
            kind=fact.kind,
            agent=fact.agent,
            confidence=fact.confidence,
            standing=f", {fact.standing}" if fact.standing else "",
        )
    call = f"{word(fact.name)}({','.join(f'{word(key)}:{compact(item)}' for key, item in (fact.scope or {}).items())})"
    if fact.failed:
        return prompts.FAILED.format(call=call, error=compact(fact.value))
    return prompts.RESULT.format(call=call, value=compact(unpacked(fact.value))) + (
        prompts.WROTE if fact.effect else ""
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
