"""What a server leaves in a reply's text when it does not parse its model's output: reasoning."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from swarm.core.messages import Reply, Request

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
_CLOSING = re.compile(f"(?<!`)(?:{'|'.join(map(re.escape, _REASONING_TAGS.values()))})")
_LONGEST_TAG = max(map(len, _REASONING_TAGS.values()))


class Template:
    """Whether a model's chat template opens the reasoning itself, so that a reply has only the closing tag.

    Nothing at the start of such a reply tells it from an answer. So text is held back until one whole reply has shown
    what this model does. A server that is known to split reasoning off needs no such proof.
    """

    def __init__(self, *, is_split: bool) -> None:
        self._is_split = is_split
        self._opens: bool | None = False if is_split else None

    def filter(self) -> "AnswerFilter":
        """For the pieces of one reply."""
        return AnswerFilter(may_be_inside=self._opens is not False)

    @contextmanager
    def holding_nothing(self) -> Iterator[None]:
        """For a probe of how a server streams, whose text no user sees."""
        before = self._is_split, self._opens
        self._is_split, self._opens = True, False
        try:
            yield
        finally:
            self._is_split, self._opens = before

    def answer(self, reply: Reply, request: Request) -> str:
        """A whole reply's text without its reasoning."""
        text = reply.text
        if request.schema and text.lstrip().startswith("{"):  # a schema left no room for reasoning
            return text
        is_finished = reply.stop == "end" and not reply.calls
        if not self._is_split and (end := _end_of_unopened(text)) is not None:
            self._opens = True
            text = text[end:].lstrip()
        elif self._opens and not is_finished:  # it never left its reasoning
            return ""
        elif self._opens is None and is_finished and text.strip() and not request.schema:
            self._opens = False
        return without_reasoning(text)


def _end_of_unopened(text: str) -> int | None:
    """Where reasoning ends that has no opening tag. A tag in backticks is only being talked about."""
    closing = _CLOSING.search(text)
    if closing is None or text.lstrip().startswith(tuple(_REASONING_TAGS)):
        return None
    opening = next(tag for tag, its_end in _REASONING_TAGS.items() if its_end == closing[0])
    if opening in text[: closing.start()].replace(f"`{opening}", ""):
        return None
    return closing.end()


class AnswerFilter:
    """Takes leading reasoning out of a text that arrives in pieces. Tags further on are part of the answer."""

    def __init__(self, *, may_be_inside: bool = False) -> None:
        self._may_be_inside = may_be_inside  # reasoning that has no opening tag
        self._held = ""
        self._closing: str | None = None  # the tag that ends the reasoning that we are inside
        self._reasoned = False
        self._answering = False

    def feed(self, piece: str) -> str:
        """The part of the answer that this piece makes certain."""
        if self._answering:
            return piece
        self._held += piece
        if self._may_be_inside and not self._is_past_doubt(piece):
            return ""
        while self._closing is None or self._leave_reasoning(self._closing):
            start = self._held.lstrip()
            opening = next((tag for tag in _REASONING_TAGS if start.startswith(tag)), None)
            if opening is None:
                if any(tag.startswith(start) for tag in _REASONING_TAGS):
                    return ""  # it may yet become a tag
                return self.rest()
            self._held = start.removeprefix(opening)
            self._closing = _REASONING_TAGS[opening]
            self._reasoned = True
        return ""

    def rest(self) -> str:
        """What was held back and is no reasoning."""
        held = self._held
        self._held = ""
        self._answering = True
        if self._closing is not None:
            return ""
        return held.lstrip() if self._reasoned else held

    def _is_past_doubt(self, piece: str) -> bool:
        """The first closing tag shows what the text before it was."""
        if _CLOSING.search(self._held, max(0, len(self._held) - len(piece) - _LONGEST_TAG)):
            self._may_be_inside = False
            if (end := _end_of_unopened(self._held)) is not None:
                self._held = self._held[end:]
                self._reasoned = True
        return not self._may_be_inside

    def _leave_reasoning(self, closing: str) -> bool:
        _, found, after = self._held.partition(closing)
        if not found:
            self._held = self._held[-len(closing) :]  # the tag may be split between pieces
            return False
        self._held = after
        self._closing = None
        return True


def without_reasoning(text: str) -> str:
    answer = AnswerFilter()
    return answer.feed(text) + answer.rest()
