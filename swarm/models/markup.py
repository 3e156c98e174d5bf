"""What a server leaves in a reply's text when it does not parse its model's output: reasoning, and tool calls."""

import re
from collections.abc import Collection

import msgspec

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}

# How the families of open models begin a call: Hermes and Qwen, Mistral, Llama, DeepSeek, Kimi, MiniMax, gpt-oss.
_CALL_MARK = re.compile(
    r"<tool_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|<｜tool▁call|<｜DSML｜|<\|tool_call|<invoke name="
    r"|\bto=functions\."
)
_NAME_WITHIN = 200  # characters after a mark
_FENCED = re.compile(r"```\w*\n((?:(?!```).)*)```", re.DOTALL)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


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


def holds_call(text: str, tools: Collection[str]) -> bool:
    """Whether a text is an attempt to call a tool. One that explains such markup in a code block is not."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if _CALL_MARK.match(text) or _is_json_call(text, tools):
        return True
    prose = _CODE.sub("", text)
    for mark in _CALL_MARK.finditer(prose):
        words = re.findall(r"[\w-]+", prose[mark.end() : mark.end() + _NAME_WITHIN])
        if any(word in tools for word in words):
            return True
    return False


def _is_json_call(text: str, tools: Collection[str]) -> bool:
    if not text.startswith(("{", "[")):
        return False
    try:
        value = msgspec.json.decode(text.encode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        return False
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict):
        return False
    return str(value.get("name")) in tools and ("arguments" in value or "parameters" in value)
