"""What a server leaves in a reply's text when it does not parse its model's output: reasoning."""

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}


class AnswerFilter:
    """Takes leading reasoning out of a text that arrives in pieces. Tags further on are part of the answer."""

    def __init__(self) -> None:
        self._held = ""
        self._closing: str | None = None  # the tag that ends the reasoning that we are inside
        self._reasoned = False
        self._answering = False

    def feed(self, piece: str) -> str:
        """The part of the answer that this piece makes certain."""
        if self._answering:
            return piece
        self._held += piece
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
