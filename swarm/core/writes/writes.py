"""The life of a write. `LIFE` is all of it: a write changes its state nowhere else.

A write is recorded as `submitted` before it is sent. It is only ever sent again from `failed`, which means that it is
known not to have happened, and then under the same key. identity.py says which calls ask for the same write.
"""

from collections.abc import Sequence
from enum import Enum, auto
from hashlib import sha256
from itertools import takewhile
from typing import Any

from msgspec import json
from msgspec.structs import astuple, replace

from swarm.core import prompts
from swarm.core.briefing import render
from swarm.core.calls import answer, answer_again
from swarm.core.contract import changes, facts
from swarm.core.events import Answered, Event, Origin, ToolFinished, ToolStarted, Write, WriteSettled, WriteState
from swarm.core.roster import ToolCard
from swarm.core.state.batch import ToolSlot
from swarm.core.state.state import Branch, State, TeamState, WriteEntry
from swarm.core.writes import allowances, identity
from swarm.core.writes.identity import Match
from swarm_contracts.blocking import ToolUse

UNDECLARED = "undeclared:"  # begins the identity of a call of such a tool, which has a row only if it was cut off
_SHOWN_BYTES = 4_000


class News(Enum):
    """What can be learnt about a write."""

    SENT = auto()
    HAPPENED = auto()  # `confirm` found it, a person did, or the tool returned and has no `confirm`
    DID_NOT_HAPPEN = auto()  # it never began, the tool raised ToolError, `confirm` found nothing, or a person did
    NO_ANSWER = auto()  # any other exception, a timeout or a crash; or the tool returned, and `confirm` is still to see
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
_LONG_AGO = Origin("", keyed=True)
_NEWS_OF = {"ok": News.HAPPENED, "unknown": News.NO_ANSWER}


def earlier(state: State, branch: Branch, slot: ToolSlot) -> tuple[WriteEntry | None, Match]:
    """The write that this call would repeat, or may."""
    assert slot.checked
    found: tuple[WriteEntry | None, Match] = (None, Match.DIFFERENT)
    for write in reversed(state.alike.get(slot.checked.identity or "") or _alike_as_given(state, slot)):
        match = identity.match(state, branch, slot, write)
        if match is Match.SAME and write.state != "failed":
            return _unless_set_back(state, branch, slot, write)
        if (match is Match.SAME and found[0] is None) or (match is Match.UNDECIDED and write.state != "failed"):
            found = (write, match)
    return found


def _alike_as_given(state: State, slot: ToolSlot) -> list[WriteEntry]:
    if not state.old.identifies_times_by_offset or (slot.checked and slot.checked.keyed):
        return []
    return [
        write for write in state.writes.values() if (write.tool, write.arguments) == (slot.call.name, slot.arguments)
    ]


def _unless_set_back(
    state: State, branch: Branch, slot: ToolSlot, write: WriteEntry
) -> tuple[WriteEntry | None, Match]:
    assert slot.checked
    card = branch.hold.seat.tools[slot.call.name]
    if slot.checked.keyed or card.roster or write.state != "confirmed" or not write.use:
        return write, Match.SAME
    if state.roster.old.ignores_writes_in_between:
        return write, Match.SAME
    since = takewhile(lambda each: each is not write, reversed(state.confirmed.values()))
    verdicts = {identity.after(each.use, write.use, card) for each in since if each.use and each.stands()}
    if Match.DIFFERENT in verdicts:
        return None, Match.DIFFERENT
    return write, Match.UNDECIDED if Match.UNDECIDED in verdicts else Match.SAME


def in_doubt_before(state: State, branch: Branch, slot: ToolSlot) -> WriteEntry | None:
    """An unknown write of the same tool. This call may be that one in other words, unless keys tell them apart."""
    if state.roster.old.ignores_unknown_namesakes:
        return None
    is_keyed = slot.checked is not None and slot.checked.keyed
    for write in state.doubts.values():
        if write.tool != slot.call.name or (is_keyed and write.origin.keyed):
            continue
        if identity.is_same_tool(state, branch, write.team, write.agent, write.tool):
            return write
    return None


def is_being_confirmed(state: State, write: WriteEntry) -> bool:
    """Whether the call that made an unknown write, or another that reads it back, may yet find out."""
    slots = (slot for branch in state.live.values() if branch.hold.batch for slot in branch.batch.tools)
    return write.reading_back or any(slot.write == write.key and slot.returned for slot in slots)


def lasting(state: State) -> tuple[Write, ...]:
    """The keyed writes that stand, for later turns. A long result is left to the facts."""
    kept = []
    for write in (state.past | state.writes).values():
        if write.origin.keyed and write.state == "confirmed" and not card_of(state, write).repeatable:
            kept.append(in_brief(write))
    return tuple(kept)


def in_brief(write: WriteEntry) -> Write:
    is_shown = not write.withheld and len(json.encode(write.value)) <= _SHOWN_BYTES
    return replace(write.public(), value=write.value if is_shown else prompts.MADE_BEFORE)


def made_by_a_replaced_turn(state: State, branch: Branch, slot: ToolSlot) -> WriteEntry | None:
    """Even a tool that may be repeated is not. For the same message, a model only words that write anew."""
    before = state.start.earlier
    if before is None or not before.taken_back:
        return None
    for key in (each.key for each in reversed(before.taken_back) if each.tool == slot.call.name):
        write = state.past.get(key) or state.writes[key]
        if not identity.is_same_tool(state, branch, write.team, write.agent, write.tool):
            continue
        if write.arguments == slot.arguments or (slot.checked and slot.checked.identity == write.identity):
            if not slot.checked or identity.match(state, branch, slot, write) is not Match.DIFFERENT:
                return write
        elif key in before.same_request and not (slot.checked and slot.checked.keyed):
            ids = filter(identity.names_an_id, write.arguments.keys() & slot.arguments.keys())
            if all(write.arguments[name] == slot.arguments[name] for name in ids):
                return write
    return None


def is_in_the_way(state: State, card: ToolCard, write: WriteEntry) -> bool:
    if write.state == "confirmed":
        return not (card.repeatable or (card.presumed and state.last_write is not write))
    return write.state != "failed"


def key_for(state: State, identity: str, repeated: WriteEntry | None) -> str:
    """The idempotency key. A failed write keeps its own, and every other gets a new one."""
    if repeated and repeated.state == "failed":
        return repeated.key
    previous = state.alike[identity][-1].key if state.alike.get(identity) else ""
    return sha256("\0".join((state.start.run_id, identity, previous)).encode()).hexdigest()[:32]


def plan_repeat(state: State, branch: Branch, slot: ToolSlot, write: WriteEntry, match: Match) -> Event | None:
    """A write is not made again while it is in flight, done, or of unknown outcome."""
    if write.state == "submitted" or write.reading_back or (not slot.write and is_being_confirmed(state, write)):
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
        is_loose = write.key in state.past or (slot.checked and slot.checked.keyed)
        if is_loose and write.arguments != slot.arguments:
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
    if write.state != "unknown" or write.reading_back or not card.confirms or slot.attempts.failed > card.retries:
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
    if write.origin.unseen and not write.doubted:
        write.origin = replace(write.origin, unseen=False)
    _index(state, write)
    is_void = write.state in ("failed", "undone")
    if is_void and allowances.covering(state, write.tool, card_of(state, write).effect):
        state.to_give_back.append(write.key)
    if write.state == "confirmed":
        state.confirmed.setdefault(write.key, write)


def enter(state: State, write: Write, origin: Origin) -> WriteEntry:
    """Add a row to the table."""
    entry = WriteEntry(origin, *astuple(write))
    entry.withheld = write.state == "unknown" and state.roster.within(write.team).guards_results
    state.writes[write.key] = entry
    state.alike.setdefault(write.identity, []).append(entry)
    _index(state, entry)
    return entry


def _index(state: State, write: WriteEntry) -> None:
    if write.state == "unknown":
        state.doubts[write.key] = write
    else:
        state.doubts.pop(write.key, None)


def remember(state: State, keyed: Sequence[Write]) -> None:
    """Other turns made these. They are no rows of this run's table, and only stand in the way of their repeats."""
    for old in state.past.values():
        state.alike[old.identity].remove(old)
    state.past = {}
    before = state.start.earlier
    replaced = [(write, before.origins[write.key]) for write in before.taken_back] if before else []
    for write, origin in (*((write, _LONG_AGO) for write in keyed), *replaced):
        if write.key not in state.writes and write.key not in state.past:
            state.past[write.key] = WriteEntry(origin, *astuple(write))
            state.alike.setdefault(write.identity, []).append(state.past[write.key])


def cut_off(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    """A tool that declares nothing gave no answer. It may have written, so from now on it is taken for a write."""
    what = UNDECLARED + identity.identity(step.tool, step.arguments, None)
    made = Write(key_for(state, what, None), what, step.agent, step.tool, step.arguments, "submitted")
    origin = Origin(state.start.run_id, branch.payload, via=_via(branch.team))
    write = enter(state, replace(made, team=branch.team.place), origin)
    write.use = ToolUse(step.tool, None, slot.values)
    answer_for(branch.team, write, None)
    finished(state, branch, slot, replace(step, key=write.key), replace(event, outcome="unknown", changed=None))


def submitted(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted) -> WriteEntry:
    assert step.key and step.identity
    card = branch.hold.seat.tools[step.tool]
    if slot.checked is None:  # redaction has put a text where a plain number stood
        slot.checked = identity.of_plain(step.tool, step.arguments, card)
    read: dict[str, str] | None = None if card.takes_context else {}
    origin = Origin(state.start.run_id, branch.payload, branch.task, read, _via(branch.team), slot.checked.keyed)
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
    write.approved = slot.approved.arguments if slot.approved and not state.old.approves_raw_arguments else None
    write.team = branch.team.place
    write.calls_a_team = step.child is not None
    write.contract = state.contract(branch) if card.confirms or card.undoes else None
    write.use = ToolUse(step.tool, card.effect, slot.values)
    state.last_write = write
    answer_for(branch.team, write, card.effect)
    return write


def _via(team: TeamState) -> tuple[str, ...]:
    return tuple(call.step.identity for call in team.calls() if call.step.identity) if team.call else ()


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
    card = card_of(state, write)
    reads_back = card.confirms and not state.roster.old.trusts_what_a_write_returns
    is_unseen = reads_back and step.mode == "run" and event.outcome == "ok"
    if write.state in ("submitted", "unknown"):  # a person may have settled it while `confirm` was at work
        learn(state, write, News.NO_ANSWER if is_unseen else _NEWS_OF.get(event.outcome, News.DID_NOT_HAPPEN))
    before = identity.digests(state, branch, event.read) if event.read else {}
    if event.changed:
        changes.keep_of_write(state, event.changed)
    if step.mode == "run" and event.read is not None:
        after = identity.digests(state, branch, event.read)
        read = identity.subject(before, after, bare=bool(slot.checked and slot.checked.bare))
        write.origin = replace(write.origin, read=read)
    if is_unseen:
        slot.returned = (step, event)
        write.origin = replace(write.origin, unseen=write.state == "unknown")
        write.value = prompts.NOT_SEEN
    elif event.outcome == "ok":
        write.value = slot.returned[1].value if slot.returned else event.value
    elif event.outcome != "unknown":
        write.value = event.error
    elif step.mode == "run":
        write.value = event.error
        write.withheld = branch.team.roster.guards_results  # no guard is asked about an error that is no result
        shown = prompts.WITHHELD if write.withheld else event.error
        facts.observe(state, branch, step, card, prompts.UNKNOWN.format(error=shown), failed=True)
    elif slot.returned:
        facts.observe(state, branch, slot.returned[0], card, prompts.UNKNOWN.format(error=write.value), failed=True)


def asked_again(state: State, branch: Branch, slot: ToolSlot, event: Answered) -> Any:
    """A call was answered from the table. Returns the write's value, if the holder may see it."""
    if event.key:
        write = state.writes.get(event.key) or state.past[event.key]
    else:  # in format 1 the event names no write, and it is the latest of that identity
        assert slot.checked and slot.checked.identity
        write = state.alike[slot.checked.identity][-1]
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
    if state.closed:
        state.revise()
