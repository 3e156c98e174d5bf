"""Telling from a server's own count that it did not read the whole request.

Ollama drops messages from the front of a request that is too long, and the contract is the first of them. It says
nothing, but its count of the input is of what it kept. Two things bound that count from below: the words of the
request, and what the server counted for an earlier request that this one only extends.
"""

import re
from collections.abc import Sequence

from msgspec import json

from swarm.core.messages import Message, Request

# Tokenizers split a text into such pieces before they merge anything, so none makes much fewer tokens of it.
_LETTER = r"A-Za-z'\x80-\U0010ffff"
_PIECE = re.compile(rf"[^\s0-9{_LETTER}]?[{_LETTER}]+|[0-9]{{1,3}}|[^\s0-9{_LETTER}]+")
_SURE_SHARE = 0.9
SMALLEST_CONTEXT = 1_500  # in tokens; no server is set to less, so a shorter request is never judged


def fewest_tokens(request: Request, counts: Sequence[tuple[int, int] | None]) -> int:
    """The least that a server can count for the whole request.

    `counts` has an entry for each message. For a reply of this model it holds the input that the server counted then,
    and the size of the reasoning that is sent back with it.
    """
    messages = request.messages
    sizes = [_fewest_in(message) for message in messages]
    fewest = _pieces(request.instructions) + sum(sizes)
    reasoning = 0
    for index, entry in enumerate(counts):
        if entry is None or index == 0:
            continue
        counted, own_reasoning = entry
        # Templates leave out earlier reasoning once the user has spoken again,
        if any(message.role == "user" for message in messages[index:]):
            counted -= reasoning
        # and some show the tools only while the user's message is the last.
        if messages[index - 1].role == "user" and messages[-1].role == "tool":
            counted -= len(json.encode(request.tools))
        fewest = max(fewest, counted + sum(sizes[index:]))
        reasoning += own_reasoning
    return fewest


def _fewest_in(message: Message) -> int:
    # Some templates render a reply's calls in place of its text, and they render arguments in forms of their own.
    return 0 if message.calls else _pieces(message.text)


def _pieces(text: str) -> int:
    return int(len(_PIECE.findall(text)) * _SURE_SHARE)
