"""What a request of a front end asks for.

It carries the whole conversation, a state, tools and context. All that is the browser's word, so only these are read:
the user's messages at the end, the ids of the others, the turn that the page last saw, the answers to interrupts, and
two flags.
"""

import base64
import binascii
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import takewhile

import msgspec
from ag_ui import core as ui
from pydantic import ValidationError

from swarm.definitions.guards import Deny
from swarm.serve.refusal import Refusal, invalid
from swarm.sessions.options import Decision
from swarm_budgets import SwarmError
from swarm_contracts import Attachment, Said
from swarm_contracts.words import MEDIA_TYPES

LATEST_TURN = "latestTurn"  # in the state, which a page sends back as it last got it
_MESSAGE_ID_CHARS = 100
_REASON_CHARS = 2_000


@dataclass(frozen=True)
class Asking:
    thread: str
    run: str  # the client's name for this request, which is only echoed
    users: tuple[str, ...]  # the ids of the user's messages that it has, in order
    last: tuple[ui.UserMessage, ...]  # the user's messages after which there is no other
    final_id: str  # of its very last message
    latest_turn: object
    saw_it_end: bool
    answers: dict[str, dict[str, Decision | None]]  # by run's key and pending's id; None if it gave no answer
    cancel: bool
    wait: bool


def read(body: bytes) -> Asking:
    try:
        given = ui.RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "the body"
        raise invalid(f"This is not an AG-UI RunAgentInput: see {place[:100]}.") from None
    last = list(takewhile(lambda each: each.role == "user", reversed(given.messages)))[::-1]
    if last and (len(last[-1].id) > _MESSAGE_ID_CHARS or not last[-1].id.isprintable()):
        raise invalid(f"A message's id takes up to {_MESSAGE_ID_CHARS} printable characters.")
    answers: dict[str, dict[str, Decision | None]] = {}
    for entry in given.resume or ():
        key, _, pending = entry.interrupt_id.rpartition("/")
        if not key:
            raise invalid("That is not the id of an interrupt. Take it from the outcome of RUN_FINISHED.")
        answers.setdefault(key, {})[pending] = _decision(entry)
    flags = given.forwarded_props if isinstance(given.forwarded_props, dict) else {}
    state = given.state if isinstance(given.state, dict) else {}
    return Asking(
        thread=given.thread_id,
        run=given.run_id,
        users=tuple(message.id for message in given.messages if message.role == "user"),
        last=tuple(message for message in last if isinstance(message, ui.UserMessage)),
        final_id=given.messages[-1].id if given.messages else "",
        latest_turn=state.get(LATEST_TURN),
        saw_it_end=state.get("status", "running") != "running",
        answers=answers,
        cancel=flags.get("cancel") is True,
        wait=flags.get("wait") is True,
    )


def said_in(messages: Sequence[ui.UserMessage]) -> Said:
    """Messages that a page has queued make one turn. One before the last may be there because it was refused."""
    parts = [_said(message, is_strict=message is messages[-1]) for message in messages]
    files = tuple(file for part in parts for file in part.attachments)
    return Said("\n\n".join(filter(None, (part.text for part in parts))), None, files)


def text_of(message: ui.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(part.text for part in message.content if isinstance(part, ui.TextPart))


def _said(message: ui.UserMessage, *, is_strict: bool) -> Said:
    files = []
    for part in () if isinstance(message.content, str) else message.content:
        if not isinstance(part, ui.TextPart):
            with nullcontext() if is_strict else suppress(Refusal):
                files.append(_attachment(part.source, part.metadata))
    return Said(text_of(message), None, tuple(files))


def _attachment(source: object, metadata: object) -> Attachment:
    if not isinstance(source, ui.DataSource):
        raise invalid("Send a file's data in the message. The server fetches no address.")
    name = metadata.get("filename") if isinstance(metadata, dict) else None
    try:
        content = base64.b64decode(source.value, validate=True)
        return Attachment(content, source.mime_type, name if isinstance(name, str) else "").in_utf8()
    except (binascii.Error, ValueError, SwarmError):
        raise invalid(f"A file must be in base64, and be text in UTF-8 or one of {', '.join(MEDIA_TYPES)}.") from None


def _decision(entry: ui.ResumeEntry) -> Decision | None:
    if entry.status == "cancelled":
        return None
    payload = entry.payload
    if isinstance(payload, str):  # CopilotKit sends the result of the page's tool, which is JSON as text
        with suppress(msgspec.DecodeError, RecursionError):
            payload = msgspec.json.decode(payload)
    match payload:
        case {"approved": False, "reason": str(reason)} if reason:
            return Deny(reason[:_REASON_CHARS])
        case {"approved": True, **rest} if rest.keys() - {"reason"}:
            # Such as edited arguments. To run the call as it stands would do what the person did not agree to.
            raise invalid("An approval covers the call as it is. To change it, deny it and give a reason.")
        case bool(approved) | {"approved": bool(approved)}:
            return approved
        case {"choice": str(choice)}:
            return choice
    raise invalid('Answer an interrupt with {"approved": true}, {"approved": false} or {"choice": "..."}.')
