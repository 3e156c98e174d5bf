"""The life of a write. `LIFE` is all of it: a write changes its state nowhere else.

A write is recorded as `submitted` before it is sent. It is only ever sent again from `failed`, which means that it is
known not to have happened, and then under the same key. identity.py says which calls ask for the same write.
"""

from enum import Enum, auto
from hashlib import sha256
from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.core import changes, facts, identity, prompts, render
from swarm.core.batch import ToolSlot
from swarm.core.calls import answer, answer_again
from swarm.core.events import Answered, Event, Origin, ToolFinished, ToolStarted, Write, WriteSettled, WriteState
from swarm.core.identity import Match
from swarm.core.roster import ToolCard
from swarm.core.state import Branch, State, TeamState, WriteEntry
from swarm_contracts.blocking import Attempt

_SHOWN_BYTES = 4_000


class News(Enum):
    """What can be learnt about a write."""

    SENT = auto()
    HAPPENED = auto()  # the tool returned, `confirm` found it, or a person did
    DID_NOT_HAPPEN = auto()  # it never began, the tool raised ToolError, `confirm` found nothing, or a person did
    NO_ANSWER = auto()  # any other exception, a timeout or a crash
    UNDONE = auto()


LIFE: dict[tuple[WriteState, News], WriteState] = {
    ("submitted", News.HAPPENED): "confirmed",
    ("submitted", News.DID_NOT_HAPPEN): "failed",
    ("submitted", News.NO_ANSWER): "unknown",
    ("failed", News.SENT): "submitted",
    ("unknown", News.HAPPENED): "confirmed",
    ("unknown", News.DID_NOT_HAPPEN): "failed",
    ("unknown", News.NO_ANSWER): "unknown",  # from `confirm`
    ("confirmed", News.UNDONE): "undone",
    ("confirmed", News.NO_ANSWER): "unknown",  # from `undo`
}
_NEWS_OF = {"ok": News.HAPPENED, "unknown": News.NO_ANSWER}


def earlier(state: State, branch: Branch, slot: ToolSlot) -> tuple[WriteEntry | None, Match]:
    """The write that this call has made, or else the one that it would repeat, or may."""
    if slot.write:
        return state.writes[slot.write], Match.SAME
    assert slot.checked
    found: tuple[WriteEntry | None, Match] = (None, Match.DIFFERENT)
    for write in reversed(state.alike.get(slot.checked.identity or "", ())):
        match = identity.match(state, branch, slot, write)
        if match is Match.SAME and write.state != "failed":
            return write, match
        if (match is Match.SAME and found[0] is None) or (match is Match.UNDECIDED and write.state != "failed"):
            found = (write, match)
    return found


def is_in_the_way(state: State, slot: ToolSlot, card: ToolCard, write: WriteEntry) -> bool:
    if slot.write:
        return True
    if write.state == "confirmed":
        return not (card.repeatable or (card.presumed and state.last_write is not write))
    return write.state != "failed"


def key_for(state: State, identity: str, repeated: WriteEntry | None) -> str:
    """The idempotency key. A failed write keeps its own, and every other gets a new one."""
    if repeated and repeated.state == "failed":
        return repeated.key
    previous = state.alike[identity][-1].key if identity in state.alike else ""
    return sha256("\0".join((state.start.run_id, identity, previous)).encode()).hexdigest()[:32]


def plan_repeat(state: State, branch: Branch, slot: ToolSlot, write: WriteEntry, match: Match) -> Event | None:
    """A write is not made again while it is in flight, done, or of unknown outcome."""
    if write.state == "submitted" or write.reading_back:
        return None
    if match is Match.UNDECIDED:
        return answer(branch, slot, "undecided", prompts.MAY_BE_A_REPEAT)
    if write.state == "failed":  # another branch or a person found that out, after this call had made it
        return answer(branch, slot, "skipped", prompts.TOOL_FAILED.format(error=prompts.NOT_WRITTEN))
    shown = prompts.WITHHELD
    if may_see(state, branch, write):
        shown = render.clip(render.as_text(write.value), _SHOWN_BYTES)
    event: Event | None
    if write.state == "unknown":
        event = read_back(state, branch, slot, write) or answer(
            branch, slot, "unknown", prompts.UNKNOWN.format(error=shown)
        )
    else:
        told = prompts.DUPLICATE.format(value=shown)
        if slot.checked and slot.checked.keyed and write.arguments != slot.arguments:
            told += prompts.OTHER_ARGUMENTS
        event = answer_again(state, branch, slot, "duplicate", told)
    if isinstance(event, Answered):
        return replace(event, key=write.key)
    return event


def plan_doubted_request(state: State, branch: Branch, slot: ToolSlot) -> Event | None:
    """A request is not put to a team again while a write that the team made for it is unknown."""
    assert slot.checked
    for write in state.writes.values():
        if write.state == "unknown" and slot.checked.identity in write.origin.via:
            told = prompts.UNKNOWN.format(error=prompts.WITHHELD)
            return replace(answer(branch, slot, "unknown", told), key=write.key)
    return None


def read_back(state: State, branch: Branch, slot: ToolSlot, write: WriteEntry) -> ToolStarted | None:
    """The step that asks `confirm` about an unknown write, while that is worth trying."""
    card = card_of(state, write)
    if write.state != "unknown" or write.reading_back or not card.confirms or slot.attempts > card.retries:
        return None
    return ToolStarted(
        step=state.steps + 1,
        agent=write.agent,
        tool=write.tool,
        arguments=write.arguments,
        call=slot.index,
        key=write.key,
        mode="confirm",
        branch=branch.id,
    )


def card_of(state: State, write: WriteEntry) -> ToolCard:
    return state.roster.within(write.team).card(write.agent, write.tool)


def may_see(state: State, branch: Branch, write: WriteEntry) -> bool:
    """Whether the holder may be told what a write returned. An agent of another team is nobody that it knows."""
    if write.withheld:
        return False
    private = card_of(state, write).private
    if write.team != branch.team.place:
        return not (private or branch.team.roster.guards_results) and branch.hold.seat.sees is None
    return branch.hold.may_see(write.agent, private)


def describe(write: WriteEntry) -> str:
    return f"{write.tool}({json.encode(write.arguments).decode()[:500]})"


# Applying.


def learn(state: State, write: WriteEntry, news: News) -> None:
    write.state = LIFE[write.state, news]
    write.doubted = write.state == "unknown"
    if write.state == "confirmed":
        state.confirmed.setdefault(write.key, write)


def enter(state: State, write: Write, origin: Origin) -> WriteEntry:
    """Add a row to the table."""
    entry = WriteEntry(write.key, write.identity, write.agent, write.tool, write.arguments, write.state, origin)
    entry.value = write.value
    entry.team = write.team
    entry.withheld = write.state == "unknown" and state.roster.within(write.team).guards_results
    state.writes[write.key] = entry
    state.alike.setdefault(write.identity, []).append(entry)
    return entry


def submitted(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted) -> WriteEntry:
    assert step.key and step.identity and slot.checked
    card = branch.hold.seat.tools[step.tool]
    via = tuple(call.step.identity for call in branch.team.calls() if call.step.identity)
    origin = Origin(state.start.run_id, branch.payload, branch.task, None if card.takes_context else {}, via)
    write = state.writes.get(step.key)
    if write is None:
        write = enter(state, Write(step.key, step.identity, step.agent, step.tool, {}, "submitted"), origin)
    else:
        learn(state, write, News.SENT)
    write.agent = step.agent
    write.arguments = step.arguments
    write.value = None
    write.withheld = False
    write.origin = origin
    write.team = branch.team.place
    write.calls_a_team = step.child is not None
    write.contract = state.contract(branch) if card.confirms or card.undoes else None
    write.attempt = Attempt(step.tool, card.effect, slot.checked.values)
    state.last_write = write
    answer_for(branch.team, write, card.effect)
    return write


def answer_for(team: TeamState, write: WriteEntry, effect: str | None) -> None:
    """A team answers for the writes that it makes or asks for, and so do the teams that called it."""
    team.writes.setdefault(effect or "", {})[write.key] = write
    if team.call:
        answer_for(team.call.caller.team, write, effect)


def reading_back(state: State, branch: Branch, step: ToolStarted) -> None:
    write = state.writes[step.key or ""]
    write.reading_back = True
    write.doubted = True  # the run may be stopped before `confirm` has had its last try
    answer_for(branch.team, write, card_of(state, write).effect)


def finished(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    """The tool, or its `confirm`, has come back."""
    write = state.writes[step.key or ""]
    slot.write = write.key
    if write.state in ("submitted", "unknown"):  # a person may have settled it while `confirm` was at work
        learn(state, write, _NEWS_OF.get(event.outcome, News.DID_NOT_HAPPEN))
    before = identity.digests(state, branch, event.read or ())
    if event.changed:
        changes.keep_of_write(state, event.changed, on_own=slot.as_asked is not None and step.mode == "run")
    if step.mode == "run" and event.read is not None:
        after = identity.digests(state, branch, event.read)
        read = identity.subject(before, after, bare=bool(slot.checked and slot.checked.bare))
        write.origin = replace(write.origin, read=read)
    card = card_of(state, write)
    if event.outcome == "ok":
        write.value = event.value
    elif event.outcome != "unknown":
        write.value = event.error
    elif step.mode == "run":
        write.value = event.error
        slot.attempts = 0
        write.withheld = branch.team.roster.guards_results  # no guard is asked about an error that is no result
        shown = prompts.WITHHELD if write.withheld else event.error
        facts.observe(state, branch, step, card, prompts.UNKNOWN.format(error=shown), failed=True)
    else:
        slot.attempts = card.retries + 1  # `confirm` is not asked again for this call


def asked_again(state: State, branch: Branch, slot: ToolSlot, event: Answered) -> Any:
    """A call was answered from the table. Returns the write's value, if the holder may see it."""
    assert slot.checked and slot.checked.identity
    # In format 1 the event names no write, and it is the latest of that identity.
    write = state.writes[event.key] if event.key else state.alike[slot.checked.identity][-1]
    write.doubted = write.state == "unknown"
    answer_for(branch.team, write, card_of(state, write).effect)
    if may_see(state, branch, write):
        return write.value
    return None


def settled(state: State, event: WriteSettled) -> None:
    write = state.writes[event.key]
    learn(state, write, News.HAPPENED if event.happened else News.DID_NOT_HAPPEN)
    write.settled_late = state.closed is not None
    state.last_ruling = event.at
    if state.closed:  # its outcome is named again
        state.ended = None
