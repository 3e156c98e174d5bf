"""The life of a write. `LIFE` is all of it: a write changes its state nowhere else.

A write is recorded as `submitted` before it is sent. It is only ever sent again from `failed`, which means that it is
known not to have happened, and then under the same key.
"""

from enum import Enum, auto
from hashlib import sha256
from typing import Any

from msgspec import json

from swarm.core import facts, prompts, render
from swarm.core.batch import ToolSlot
from swarm.core.calls import answer, answer_again
from swarm.core.events import Event, ToolFinished, ToolStarted, Write, WriteSettled, WriteState
from swarm.core.roster import ToolCard
from swarm.core.state import Branch, State, WriteEntry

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


def in_the_way(state: State, slot: ToolSlot, card: ToolCard) -> WriteEntry | None:
    """The earlier write that keeps this call from being sent."""
    write = _same_write(state, slot)
    if write is None or slot.write:
        return write
    if write.state == "failed" or (write.state == "confirmed" and card.repeatable):
        return None
    return write


def _same_write(state: State, slot: ToolSlot) -> WriteEntry | None:
    if slot.checked and slot.checked.identity in state.alike:
        return state.alike[slot.checked.identity][-1]
    return None


def key_for(state: State, identity: str) -> str:
    """The idempotency key. A failed write keeps its own, and a repeatable one gets another each time."""
    previous = ""
    if identity in state.alike:
        latest = state.alike[identity][-1]
        if latest.state == "failed":
            return latest.key
        previous = latest.key
    return sha256("\0".join((state.start.run_id, identity, previous)).encode()).hexdigest()[:32]


def plan_repeat(state: State, branch: Branch, slot: ToolSlot, card: ToolCard, write: WriteEntry) -> Event | None:
    """A write is not made again while it is in flight, done, or of unknown outcome."""
    if any(isinstance(step, ToolStarted) and step.key == write.key for step in state.open.values()):
        return None
    if write.state == "unknown":
        told = prompts.UNKNOWN.format(error=write.value)
        return read_back(state, branch, slot) or answer(branch, slot, "unknown", told)
    if write.state == "failed":  # another branch or a person found that out, after this call had made it
        return answer(branch, slot, "skipped", prompts.TOOL_FAILED.format(error=prompts.NOT_WRITTEN))
    value = prompts.WITHHELD
    if branch.hold.may_see(write.agent, card.private):
        value = render.clip(render.as_text(write.value), _SHOWN_BYTES)
    return answer_again(state, branch, slot, "duplicate", prompts.DUPLICATE.format(value=value))


def read_back(state: State, branch: Branch, slot: ToolSlot) -> ToolStarted | None:
    """The step that asks `confirm` about this call's unknown write, while that is worth trying."""
    write = _same_write(state, slot)
    if write is None or write.state != "unknown":
        return None
    card = state.roster.card(write.agent, write.tool)
    if not card.confirms or slot.attempts > card.retries:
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


def describe(write: WriteEntry) -> str:
    return f"{write.tool}({json.encode(write.arguments).decode()[:500]})"


# Applying.


def learn(state: State, write: WriteEntry, news: News) -> None:
    write.state = LIFE[write.state, news]
    write.doubted = write.state == "unknown"
    if write.state == "confirmed":
        state.confirmed.setdefault(write.key, write)


def enter(state: State, write: Write) -> WriteEntry:
    """Add a row to the table."""
    entry = WriteEntry(write.key, write.identity, write.agent, write.tool, write.arguments, write.state, write.value)
    state.writes[write.key] = entry
    state.alike.setdefault(write.identity, []).append(entry)
    return entry


def submitted(state: State, step: ToolStarted) -> None:
    assert step.key and step.identity
    write = state.writes.get(step.key)
    if write is None:
        enter(state, Write(step.key, step.identity, step.agent, step.tool, step.arguments, "submitted"))
        return
    learn(state, write, News.SENT)
    write.agent = step.agent
    write.arguments = step.arguments
    write.value = None


def finished(state: State, branch: Branch, slot: ToolSlot, step: ToolStarted, event: ToolFinished) -> None:
    """The tool, or its `confirm`, has come back."""
    write = state.writes[step.key or ""]
    slot.write = write.key
    learn(state, write, _NEWS_OF.get(event.outcome, News.DID_NOT_HAPPEN))
    card = state.roster.card(step.agent, step.tool)
    if event.outcome == "ok":
        write.value = event.value
    elif event.outcome != "unknown":
        write.value = event.error
    elif step.mode == "run":
        write.value = event.error
        slot.attempts = 0
        facts.observe(state, branch, step, card, prompts.UNKNOWN.format(error=event.error), failed=True)
    else:
        slot.attempts = card.retries + 1  # `confirm` is not asked again for this call


def asked_again(state: State, branch: Branch, slot: ToolSlot) -> Any:
    """A call was answered from the table. Returns the write's value, if the holder may see it."""
    write = _same_write(state, slot)
    if write is None:
        return None
    write.doubted = write.state == "unknown"
    if write.doubted or branch.hold.may_see(write.agent, branch.hold.seat.tools[write.tool].private):
        return write.value
    return None


def settled(state: State, event: WriteSettled) -> None:
    learn(state, state.writes[event.key], News.HAPPENED if event.happened else News.DID_NOT_HAPPEN)
    state.last_ruling = event.at
    if state.closed:  # its outcome is named again
        state.ended = None
