"""The holder's request as it grows, with a running bound on its size."""

from msgspec import json

from swarm.core import limits, prompts, render
from swarm.core.messages import Message
from swarm.core.state import Branch, Hold, State
from swarm_contracts import Attachment
from swarm_contracts.compact import quoted

FRAME = 16  # a message's role and delimiters, in any chat template
_CALL_FRAME = 48
_IMAGE_TOKENS = 25_000
_PDF_TOKENS = 200_000


def text_size(text: str) -> int:
    """No byte-level tokenizer makes more tokens of a text than it has bytes."""
    return len(json.encode(text)) + FRAME


def append(hold: Hold, message: Message) -> None:
    hold.thread.append(message)
    hold.size += text_size(message.text) + len(message.call_id or "")
    for call in message.calls:  # chat templates render arguments again, with a space after each comma and colon
        wire = json.encode((call.name, call.id, call.arguments))
        hold.size += len(wire) + wire.count(b",") + wire.count(b":") + _CALL_FRAME
    if message.attachments:
        hold.extra += sum(map(_attachment_tokens, message.attachments))


def _attachment_tokens(file: Attachment) -> int:
    if file.tokens is not None:
        return file.tokens
    if file.media_type.startswith("text/"):
        return len(quoted(file.data.decode(errors="replace")).encode()) + text_size(file.name)
    return _IMAGE_TOKENS if file.media_type.startswith("image/") else _PDF_TOKENS


def restart(state: State, branch: Branch) -> None:
    """Replace the request by a fresh rendering of the contract."""
    hold = branch.hold
    text, hold.recall = render.briefing(state, branch)
    hold.thread, hold.size, hold.extra, hold.saved, hold.counted = [], 0, 0, None, -1
    append(hold, Message("user", text, attachments=render.recent(state).attachments))


def add_result(state: State, hold: Hold, call_id: str | None, text: str, failed: bool, fact_id: str | None) -> None:
    """Append a call's result, or the start of one that is too large to show."""
    if fact_id and state.roster.carry == "contract" and len(text.encode()) > render.largest(state):
        text = render.clip(text, render.largest(state) // 8) + prompts.SHORTENED.format(id=fact_id)
        if not hold.recall:  # offering one more tool changes the prefix
            hold.rebrief = "room"
    append(hold, Message("tool" if call_id else "user", text, call_id=call_id, failed=failed))


def is_full(state: State, hold: Hold) -> bool:
    crowded = hold.size > state.roster.room or len(hold.thread) > limits.THREAD_MESSAGES
    return crowded and len(hold.thread) > 2 and state.roster.carry == "contract"
