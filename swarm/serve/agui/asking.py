"""What a request of a front end asks for.

It carries the whole conversation, a state, tools and context. All that is the browser's word, so only three things
are read: the last message if it is the user's, the answers to interrupts, and two flags.
"""

import base64
import binascii
import re
from dataclasses import dataclass

from ag_ui import core as ui
from pydantic import ValidationError

from swarm.definitions.guards import Deny
from swarm.records import data
from swarm.serve.names import digest
from swarm.serve.refusal import Refusal
from swarm.sessions.options import Decision
from swarm_budgets import SwarmError
from swarm_contracts import Attachment, Said
from swarm_contracts.words import MEDIA_TYPES

_MESSAGE_ID_CHARS = 100
_REASON_CHARS = 2_000


@dataclass(frozen=True)
class Asking:
    thread: str
    run: str  # the client's name for this request, which is only echoed
    held: frozenset[str]  # the ids of the messages that it has
    continues: bool  # the user wrote one of those before the last
    said: Said | None
    said_id: str
    answers: dict[str, dict[str, Decision | None]]  # by run's key and pending's id; None if it gave no answer
    cancel: bool
    wait: bool

    @property
    def key(self) -> str:
        """That of the run for its message. A page that sends the message again thereby joins the run."""
        assert self.said
        return f"{digest(self.thread, data.clean(self.said.text))[:12]}.{self.said_id}"


def message_id(key: str) -> str:
    """The id of the message that began the run of this key."""
    return re.sub(r"^[0-9a-f]{12}\.", "", key)


def interrupt_id(key: str, pending: str) -> str:
    return f"{key}/{pending}"


def read(body: bytes) -> Asking:
    try:
        given = ui.RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "the body"
        raise _invalid(f"This is not an AG-UI RunAgentInput: see {place[:100]}.") from None
    said = None
    said_id = ""
    if given.messages and isinstance(last := given.messages[-1], ui.UserMessage):
        if len(last.id) > _MESSAGE_ID_CHARS or not last.id.isprintable():
            raise _invalid(f"A message's id takes up to {_MESSAGE_ID_CHARS} printable characters.")
        said = _said(last)
        said_id = last.id
    answers: dict[str, dict[str, Decision | None]] = {}
    for entry in given.resume or ():
        key, _, pending = entry.interrupt_id.rpartition("/")
        if not key:
            raise _invalid("That is not the id of an interrupt. Take it from the outcome of RUN_FINISHED.")
        answers.setdefault(key, {})[pending] = _decision(entry)
    flags = given.forwarded_props if isinstance(given.forwarded_props, dict) else {}
    return Asking(
        thread=given.thread_id,
        run=given.run_id,
        held=frozenset(message.id for message in given.messages),
        continues=any(isinstance(message, ui.UserMessage) for message in given.messages[:-1]),
        said=said,
        said_id=said_id,
        answers=answers,
        cancel=flags.get("cancel") is True,
        wait=flags.get("wait") is True,
    )


def _said(message: ui.UserMessage) -> Said:
    if isinstance(message.content, str):
        return Said(message.content)
    texts = []
    files = []
    for part in message.content:
        if isinstance(part, ui.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, ui.DataSource):
            files.append(_attachment(part.source))
        else:
            raise _invalid("Send a file's data in the message. The server fetches no address.")
    return Said("\n".join(texts), None, tuple(files))


def _attachment(source: ui.DataSource) -> Attachment:
    try:
        return Attachment(base64.b64decode(source.value, validate=True), source.mime_type)
    except (binascii.Error, ValueError, SwarmError):
        raise _invalid(f"A file must be in base64, and be text or one of {', '.join(MEDIA_TYPES)}.") from None


def _decision(entry: ui.ResumeEntry) -> Decision | None:
    if entry.status == "cancelled":
        return None
    match entry.payload:
        case {"approved": False, "reason": str(reason)} if reason:
            return Deny(reason[:_REASON_CHARS])
        case {"approved": True, **rest} if rest.keys() - {"reason"}:
            # Such as edited arguments. To run the call as it stands would do what the person did not agree to.
            raise _invalid("An approval covers the call as it is. To change it, deny it and give a reason.")
        case bool(approved) | {"approved": bool(approved)}:
            return approved
        case {"choice": str(choice)}:
            return choice
    raise _invalid('Answer an interrupt with {"approved": true}, {"approved": false} or {"choice": "..."}.')


def _invalid(message: str) -> Refusal:
    return Refusal(400, "invalid", message)
