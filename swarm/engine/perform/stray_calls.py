"""Tool calls that a model left in the text of its reply, where its server did not look for them.

Small models put a call in the wrong tag, or in none. Taken as an answer, it would show the user markup and leave the
work undone. So one that can be read joins the reply's calls, under all the same checks, and one that cannot is sent
back. A call in a code block that explains it, or one that is only quoted from the request, is no call.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from swarm.core import limits, prompts
from swarm.core.messages import Call, Reply, Request
from swarm.core.state.builtin_calls import BUILTINS
from swarm.records.replies import checked_reply

_OPENS = re.compile(r"[<\[{`]|\bto=")
_TAG = r"(?:</?[|｜]?[\w:|｜▁-]{1,40}>|\[/?[A-Z_]{4,20}\])"
_JSON = r"""(?P<json>\{\s*(?:"(?:type|id)"\s*:\s*"[\w-]*"\s*,\s*)*(?:"function"\s*:\s*\{\s*)?["']name["']\s*:)"""
_JSON_HEAD = re.compile(r"""name["']\s*:\s*["']([\w-]+)["']\s*,\s*["'](?:arguments|parameters)""")
# Those of Hermes and Qwen, Mistral, Llama, DeepSeek, Kimi, MiniMax and gpt-oss.
_MARKS = (
    r"<tool_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|<｜tool▁call|<｜DSML｜|<\|tool_call|<invoke name="
    r"|\bto=functions\."
)
_TAGS_AT_END = re.compile(rf"(?:{_TAG}|[\s\[,]|```\w*)+\Z")
_TAGS = re.compile(rf"(?:{_TAG}|[\s\],]|```)*")
_FENCED = re.compile(r"\s*```\w*\n(?:(?!```).)*```\s*", re.DOTALL)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_SPACING = re.compile(r"\\[nrt]|[\s\\]")
_REACH = 200  # characters, within which a mark is followed by the name of a tool
_decoder = json.JSONDecoder()


class _Found(NamedTuple):
    start: int
    end: int
    call: Call


@lru_cache(maxsize=256)
def _beginning(tools: tuple[str, ...]) -> re.Pattern[str]:
    """How a call begins: as JSON, as a tool's name in or after any tag, or with the mark of a family of open models."""
    name = rf"(?:{'|'.join(map(re.escape, sorted({*tools, *BUILTINS}, key=len, reverse=True)))})(?![\w-])"
    return re.compile(
        rf"{_JSON}|<(?P<tag>{name})(?:>\s*(?=[{{<])|\s+\w+=)|{_TAG}\s*(?P<tagged>{name})\s*(?=[({{]|{_TAG}\s*\{{)"
        rf"|(?:{_MARKS})[^{{]{{0,{_REACH}}}?(?<![\w-])(?P<marked>{name})"
    )


def taken_in(reply: Reply, request: Request) -> Reply:
    """The reply, with the calls in its text among its calls."""
    if reply.stop != "end" or not request.tools or not _OPENS.search(reply.text):
        return reply
    text = reply.text
    found = list(_calls(text, tuple(tool.name for tool in request.tools)))
    if found:
        shown = _SPACING.sub("", "".join(each.text for each in request.messages if each.role != "assistant"))
        found = [each for each in found if _SPACING.sub("", text[each.start : each.end]) not in shown]
    if not found:
        return reply
    prose, position = [], 0
    for each in found:
        before = text[position : each.start]
        prose.append(before[:-_REACH] + _TAGS_AT_END.sub("", before[-_REACH:]))
        position = tags.end() if (tags := _TAGS.match(text, each.end)) else each.end
    made = [(call.name, call.arguments) for call in reply.calls]
    calls = [each.call for each in found if (each.call.name, each.call.arguments) not in made]
    rest = " ".join(filter(None, (*prose, text[position:])))
    return checked_reply(replace(reply, text=rest.strip(), calls=(*calls, *reply.calls), native=None))


def _calls(text: str, tools: tuple[str, ...]) -> Iterator[_Found]:
    prose = text if _FENCED.fullmatch(text) else _CODE.sub(lambda code: " " * len(code[0]), text)
    position = 0
    for _ in range(limits.CALLS_PER_REPLY):
        match = _beginning(tools).search(prose, position)
        if match is None:
            return
        found = _as_json(text, match.start(), tools) if match["json"] else _named(text, match)
        position = found.end if found else match.end()
        if found:
            yield found


def _as_json(text: str, start: int, tools: tuple[str, ...]) -> _Found | None:
    value, end = _value_at(text, start)
    if value is None:
        head = _JSON_HEAD.search(text, start, start + _REACH)
        return _unreadable(head[1], text, start) if head else None
    value = value["function"] if isinstance(value.get("function"), dict) else value
    name, arguments = str(value.get("name")), value.get("arguments", value.get("parameters"))
    is_tagged = re.search(r"(?:tool|function|call)\w*\W{0,2}[>\]]\s*\[?\s*\Z", text[:start][-_REACH:], re.IGNORECASE)
    if not is_tagged and (arguments is None or not (name in tools or name in BUILTINS)):
        return None
    if arguments is None:  # they stand beside the name
        arguments = {key: item for key, item in value.items() if key != "name"}
    return _Found(start, end, Call(name, arguments if isinstance(arguments, dict | str) else json.dumps(arguments)))


def _named(text: str, match: re.Match[str]) -> _Found:
    name = match["tag"] or match["tagged"] or match["marked"]
    tags = _TAGS.match(text, match.end())
    arguments, end = _value_at(text, tags.end() if tags else match.end())
    if arguments is None:
        return _unreadable(name, text, match.start())
    return _Found(match.start(), end, Call(name, arguments))


def _unreadable(name: str, text: str, start: int) -> _Found:
    """Nobody can tell where it ends."""
    return _Found(start, len(text), Call(name, {}, problem=prompts.LEFT_IN_TEXT))


def _value_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    try:
        value, end = _decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    return (value if isinstance(value, dict) else None), end


class Prose:
    """Passes on a text that arrives in pieces, up to what may be a call."""

    def __init__(self, request: Request) -> None:
        self._beginning = _beginning(tuple(tool.name for tool in request.tools))
        self._held = ""
        self._after: list[str] | None = None  # the pieces since one began

    def feed(self, piece: str) -> str:
        if self._after is not None:
            self._after.append(piece)
            return ""
        held = self._held + piece
        call = self._beginning.search(held)
        undecided = _OPENS.search(held, max(0, (call.start() if call else len(held)) - _REACH))
        end = undecided.start() if undecided else len(held)
        self._held = held[end:]
        if call:
            self._after = []
        return held[:end]

    def rest(self) -> str:
        """What was held back."""
        return self._held + "".join(self._after or ())
