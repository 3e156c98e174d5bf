"""Taking apart what a tool returned: data, files for the model to look at, and moves."""

from typing import Any, NamedTuple

from swarm.core import limits, prompts
from swarm.core.messages import Call, Reply
from swarm.errors import ModelError
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_budgets import SwarmError
from swarm_contracts import Attachment

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"%PDF-": "application/pdf",
}  # fmt: skip
_SCALARS = frozenset((str, int, float, bool, type(None)))
_DEEPEST = 3  # a file is looked for in a result, in its lists and dicts, and in theirs


class Returned(NamedTuple):
    value: Any
    attachments: tuple[Attachment, ...] = ()
    moves: tuple[Call, ...] = ()


def returned(result: Any) -> Returned:
    """Raises ValueError, saying why, if it cannot be recorded."""
    if type(result) is str:
        return Returned(data.plain(result))
    moves = list(result) if type(result) in (list, tuple) else [result]
    if moves and type(moves[0]) is Call and all(type(each) is Call for each in moves):
        try:
            return Returned(prompts.MOVED, moves=tuple(checked_reply(Reply(calls=moves)).calls))
        except ModelError as error:
            raise ValueError(str(error)) from None
    files: list[Attachment] = []
    value = data.plain(_without_files(result, files, _DEEPEST))
    if files and (size := sum(len(file.data) for file in files)) > limits.ATTACHMENT_BYTES:
        raise ValueError(prompts.TOO_LARGE.format(what=prompts.THE_RESULT, size=size, limit=limits.ATTACHMENT_BYTES))
    return Returned(value, tuple(files))


def _without_files(value: Any, files: list[Attachment], depth: int) -> Any:
    """Each file goes to `files`, and leaves its name in its place."""
    kind = type(value)
    if kind is dict and depth:
        return {
            key: item if type(item) in _SCALARS else _without_files(item, files, depth - 1)
            for key, item in value.items()
        }
    if kind in (list, tuple) and depth:
        return [_without_files(item, files, depth - 1) for item in value]
    if kind is bytes and (media_type := media_type_of(value)):
        value = Attachment(value, media_type)
    if type(value) is Attachment:
        try:
            files.append(value.in_utf8())
        except SwarmError as error:
            raise ValueError(str(error)) from None
        return prompts.FILE_RETURNED.format(name=value.name or value.media_type)
    return value


def media_type_of(content: bytes) -> str | None:
    """As text, a picture would cost thousands of tokens and show nothing."""
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if content.startswith(start)), None)
