"""The first message of a holder's request: what has happened, then the terms of the contract, within the room.

What changes at every hop comes last, so that an agent's briefings share a prefix.
"""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from swarm.core import limits, prompts
from swarm.core.briefing import render
from swarm.core.contract import transcripts
from swarm.core.messages import Message
from swarm.core.state.chronicle import MARKS_BYTES, Chronicle, Entry
from swarm.core.state.state import Branch, Hold, State, TeamState
from swarm_contracts import Attachment, Fact, Said
from swarm_contracts.compact import quoted, word
from swarm_contracts.facts import reading_of

_PREVIEW_CHARS = 1_000
_SPARE_BYTES = 300  # for the lines that say what is left out
_NUMBER = attrgetter("number")


def of(state: State, branch: Branch) -> tuple[Message, bool]:
    """The briefing, and whether it leaves something to `recall`."""
    chronicle = branch.chronicles.get(transcripts.reader(branch))
    if chronicle is None:
        chronicle = _begin(state, branch)
    elif chronicle.taken < len(branch.facts):  # no message is added during a run
        _add_facts(state, branch, chronicle, _new_facts(branch, chronicle))
    recall = False
    stable = 0
    if branch.team.roster.carry == "transcript":
        text = "\n".join((*transcripts.visible(branch, branch.transcript), *render.task(branch)))
    elif branch.hold.carried is not None:
        text = "\n".join((branch.hold.carried, *render.task(branch)))
    else:
        ending, cut = _ending(state, branch, chronicle)
        text = chronicle.text()
        stable = len(text) + 1
        recall = cut or chronicle.recall
        if ending:
            text = f"{text}\n{ending}"
    if not chronicle.files:
        return Message("user", text, stable=stable), recall
    files, unreadable = _files(branch, chronicle)
    if unreadable:
        text += "\n" + prompts.PDFS_LEFT_OUT.format(count=unreadable)
    return Message("user", text, attachments=files, stable=stable), recall


def _ending(state: State, branch: Branch, chronicle: Chronicle) -> tuple[str, bool]:
    """The lines after the chronicle, and whether any was cut.

    They, the goal and the latest message are always shown. The chronicle is fitted into what room those leave.
    """
    whole = branch.team.roster.room
    lines = render.terms(state, branch)
    if amounts := prompts.amounts(branch.team.account()):
        lines.append(prompts.LEFT + amounts)
    ending = "\n".join(lines)
    room = whole - _SPARE_BYTES - len(ending.encode())
    cut = False
    if branch.notices:
        notices, cut = _notices(branch, (room - min(chronicle.size, whole // 2)) * 2 // 3)
        room -= sum(len(line.encode()) + 1 for line in notices)
        ending = "\n".join((*notices, *lines))
    most = whole * 3 // 4  # the holder's own calls need room too
    chronicle.fit(room if room < most else most)
    return ending, cut


def _files(branch: Branch, chronicle: Chronicle) -> tuple[tuple[Attachment, ...], int]:
    """All those of the newest message, and the latest others up to the limit; and how many are unreadable.

    The user is asking about those of the newest message, so a call had better fail than be made without them.
    """
    asked_about = branch.team.messages[-1].attachments
    every = [file for files in chronicle.files.values() for file in files]
    readable = [file for file in every if can_read(branch.hold, file) or _is_among(file, asked_about)]
    latest = latest_files(readable)
    newest = [file for file in asked_about if not _is_among(file, latest)]
    return (*newest, *latest), len(every) - len(readable)


def _is_among(file: Attachment, files: Sequence[Attachment]) -> bool:
    return any(file is each for each in files)


def can_read(hold: Hold, file: Attachment) -> bool:
    """Whether the holder's model takes this file, or a fallback does, which the failed call will then go to."""
    return file.media_type != "application/pdf" or any(card.takes_pdf for card in hold.seat.models[hold.choice :])


def latest_files(every: Sequence[Attachment]) -> tuple[Attachment, ...]:
    """As many as one message may carry."""
    kept = list(every[-limits.SHOWN_ATTACHMENTS :])
    while sum(len(file.data) for file in kept) > limits.ATTACHMENT_BYTES:
        del kept[0]
    return tuple(kept)


def _notices(branch: Branch, room: int) -> tuple[list[str], bool]:
    """Results that are no facts, such as those of a join. Each has an equal part of the room."""
    lines = []
    cut = False
    most = max(0, room) // len(branch.notices)
    for notice in branch.notices:
        line = prompts.NOTICE.format(tool=word(notice.call.name), text=quoted(notice.text))
        if len(line.encode()) > most:
            cut = True
            if most <= len(prompts.CUT_SHORT.encode()):
                return [prompts.CUT_SHORT], cut
            line = render.clip(line, most - len(prompts.CUT_SHORT.encode()) - 1) + prompts.CUT_SHORT
        lines.append(line)
    return lines, cut


def _begin(state: State, branch: Branch) -> Chronicle:
    """Each message, after the facts that were there when it was written."""
    chronicle = branch.chronicles[transcripts.reader(branch)] = Chronicle()
    team = branch.team
    facts = _new_facts(branch, chronicle)
    last = len(team.messages) - 1
    largest = render.largest(team)
    numbers = [fact.number for fact in facts]
    start = 0
    oldest = _oldest_that_may_fit(team)
    for index in (0, *range(oldest, last + 1)):
        said = team.messages[index]
        if start < len(facts) and numbers[start] <= team.facts_before[index]:
            end = bisect_right(numbers, team.facts_before[index], lo=start)
            _add_facts(state, branch, chronicle, facts[start:end])
            start = end
        line = render.said_line(said)
        if len(line) * 4 > largest and len(line.encode()) > largest:
            line = _shortened(team, said, index + 1)
            chronicle.recall = True
        files = said.attachments if last - index < limits.SHOWN_MESSAGES else ()
        chronicle.add_message(index + 1, line, files, stays=index in (0, last))
    _add_facts(state, branch, chronicle, facts[start:])
    if oldest > 1:
        chronicle.leave_out_messages(oldest)
    return chronicle


def _oldest_that_may_fit(team: TeamState) -> int:
    """The position of a message after the first. Those between are never rendered, however long the conversation."""
    position = max(1, len(team.messages) - limits.SHOWN_MESSAGES)
    room = team.roster.room
    least_if_cut = render.largest(team) // 8
    while position > 1 and room > 0:
        position -= 1
        room -= min(len(team.messages[position].text), least_if_cut)
    return position


def _shortened(team: TeamState, said: Said, number: int) -> str:
    """A message's start and its end, which is where a question stands."""
    mark = prompts.SHORTENED.format(id=f"m{number}")
    keep = min(len(said.text), render.largest(team)) // 2
    while True:  # quoting makes some characters six times as long
        line = render.said_line(said, said.text[:keep] + mark + said.text[len(said.text) - keep :])
        if len(line.encode()) <= render.largest(team):
            return line
        if not keep:  # the names of its files are too long
            return render.said_line(Said(mark, said.agent))
        keep = keep * 3 // 4


def _new_facts(branch: Branch, chronicle: Chronicle) -> list[Fact]:
    """Those that the chronicle has not seen, in order. Any that are too old to be shown are never rendered."""
    facts = branch.facts[chronicle.taken :]
    chronicle.taken = len(branch.facts)
    if len(facts) > 1:
        facts.sort(key=_NUMBER)  # a join brings them branch by branch
    if len(facts) <= limits.SHOWN_FACTS:
        return facts
    hold = branch.hold
    sees_all = hold.seat.sees is None
    visible = [fact for fact in facts if (sees_all and not fact.private) or hold.may_see(fact.agent, fact.private)]
    too_old = visible[: -limits.SHOWN_FACTS]
    if not too_old:
        return facts
    chronicle.drop_facts()
    chronicle.leave_out_facts(too_old)
    return facts[bisect_right(facts, too_old[-1].number, key=_NUMBER) :]


def _add_facts(state: State, branch: Branch, chronicle: Chronicle, facts: Sequence[Fact]) -> None:
    hold = branch.hold
    for fact in facts:
        is_hidden = (fact.private or hold.seat.sees is not None) and not hold.may_see(fact.agent, fact.private)
        if fact.effect:  # also one whose outcome is not known
            chronicle.outdate(None if is_hidden else fact)
        if not is_hidden:
            chronicle.add_fact(state.lines.get(fact.id) or _entry(state, branch.team, fact))


def _entry(state: State, team: TeamState, fact: Fact) -> Entry:
    """Each fact is rendered once, whatever the number of branches and readers."""
    line = render.fact_line(fact)
    size = len(line.encode())
    largest = render.largest(team)
    shortened = size > largest
    if shortened:
        line = line[: min(_PREVIEW_CHARS, largest // 5)] + prompts.SHORTENED.format(id=fact.id)
        if fact.effect and not fact.failed:
            line += prompts.WROTE
        size = len(line.encode())
    call = None
    if fact.kind == "observed" and not fact.effect:
        call = reading_of(fact.name, fact.scope)
        size += MARKS_BYTES
    entry = state.lines[fact.id] = Entry(fact, line, size + 1, shortened, call)
    return entry
