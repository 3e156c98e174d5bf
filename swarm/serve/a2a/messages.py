"""Reading what a plain A2A client sent: words, files, or decisions."""

import re
from dataclasses import dataclass

import msgspec
from a2a.types import Message, Part
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError

from swarm.definitions.guards import Deny
from swarm.engine.perform.remote import a2a_data
from swarm.records.callers import digest
from swarm.sessions.options import Decision
from swarm_budgets import SwarmError
from swarm_contracts import Attachment

HOW_TO_DECIDE = 'Send the data {"decisions": {"ID": true}}, or the words "approve ID" or "deny ID".'
_IN_WORDS = re.compile(r"(approve|deny) (a\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Words:
    """A message for the team. `key` is the same only for the same message, sent again."""

    text: str
    attachments: tuple[Attachment, ...]
    key: str


class _Decisions(msgspec.Struct):
    decisions: dict[str, bool | str]
    reason: str = ""  # for denials


def words(message: Message) -> Words:
    texts = []
    files = []
    for part in message.parts:
        if part.HasField("text"):
            texts.append(part.text)
        elif part.HasField("data"):
            texts.append(msgspec.json.encode(a2a_data.value_of(part)).decode())
        else:
            files.append(_attachment(part))
    text = "\n\n".join(texts)
    key = digest(message.message_id, message.context_id, text, *(file.data.hex() for file in files))
    return Words(text, tuple(files), key)


def _attachment(part: Part) -> Attachment:
    if part.WhichOneof("content") is None:
        raise InvalidParamsError("A part needs text, data or a file's bytes.")
    if not part.HasField("raw"):
        raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes.")
    try:
        return Attachment(part.raw, part.media_type, part.filename).in_utf8()
    except SwarmError:
        raise ContentTypeNotSupportedError(
            "The team cannot read a file of that type or encoding. Its card lists the types."
        ) from None


def decisions(message: Message) -> dict[str, Decision]:
    """Each names its decision, so that a message which is sent again cannot answer a later one."""
    found: dict[str, Decision] = {}
    for part in message.parts:
        if said := _IN_WORDS.fullmatch(part.text.strip()):
            found[said[2].lower()] = said[1].lower() == "approve"
        elif part.HasField("data") and isinstance(value := a2a_data.value_of(part), dict) and "decisions" in value:
            try:
                given = msgspec.convert(value, _Decisions)
            except msgspec.ValidationError:
                raise InvalidParamsError(HOW_TO_DECIDE) from None
            for id_, answer in given.decisions.items():
                found[id_] = Deny(given.reason) if answer is False and given.reason else answer
    return found
