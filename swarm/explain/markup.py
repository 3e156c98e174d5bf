"""Building pages in which every string is text unless it is marked as markup."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files

# Control characters, and those that reorder the text round them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN = re.compile(r"[ !#-%(-;=?-~]*")  # printable ASCII with nothing to escape
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_CELL = re.compile(r"""("(?:[^"\\]|\\.)*"|[^\s"|:=,()\[\]{}]+)""")  # of a compact value: quoted, or one bare word
_HAS_RIGHT_TO_LEFT = re.compile(f"[{_RIGHT_TO_LEFT}]").search
_IS_DATA = re.compile(r"[|\[{]|=|\w:\S").search
_FOLDED_LINES = 6


class Markup(str):
    """HTML that is safe as it is."""


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that they cannot act on a terminal or a page."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def escaped(text: str) -> str:
    """Text as HTML."""
    if _PLAIN.fullmatch(text):
        return text
    return html.escape(printable(text))


def in_order(line: str) -> Markup:
    """A line that may hold values. Two right-to-left cells side by side would swap places, and the numbers between."""
    if line.isascii() or not (_HAS_RIGHT_TO_LEFT(line) and (_IS_DATA(line) or line.startswith(" "))):
        return Markup(escaped(line))
    pieces = (tag("bdi", each) if _HAS_RIGHT_TO_LEFT(each) else each for each in _CELL.split(line))
    return tag("bdi", pieces, dir="ltr")


def _inner(content: Iterable[object]) -> str:
    pieces: list[str] = []
    for each in content:
        if isinstance(each, Markup):
            pieces.append(each)
        elif isinstance(each, str):
            pieces.append(escaped(each))
        elif isinstance(each, Iterable):
            pieces.append(_inner(each))
        elif each is not None:
            pieces.append(escaped(str(each)))
    return "".join(pieces)


@cache
def _attribute(keyword: str) -> str:
    return keyword.rstrip("_").replace("_", "-")


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """An element. `class_` stands for class, and other underscores for hyphens."""
    given = ""
    for key, value in attributes.items():
        if value is not None:
            given += f' {_attribute(key)}="{escaped(str(value))}"'
    return Markup(f"<{name}{given}>{_inner(content)}</{name}>")


def joined(*content: object) -> Markup:
    """Several pieces as one, with no element round them."""
    return Markup(_inner(content))


def soft(*content: object) -> Markup:
    """A paragraph that steps back."""
    return tag("p", content, class_="soft")


def fold(title: object, *content: object, kind: str = "part") -> Markup:
    """Content that opens under its title. Empty if there is none."""
    inner = joined(content)
    return tag("details", tag("summary", title), inner, class_=kind) if inner else inner


def whole(text: str, *, is_data: bool = False) -> Markup:
    """Someone's text, in its own direction."""
    return tag("div", in_order(text) if is_data else text, class_="text", dir="auto")


def folded(text: str, most: int = 300, *, is_data: bool = False) -> Markup:
    """Like `whole`, but a long text shows its start, and opens to the whole."""
    start = "\n".join(text[:most].split("\n")[:_FOLDED_LINES])
    if len(text) <= most * 1.5 and text.count("\n") <= _FOLDED_LINES:
        return whole(text, is_data=is_data)
    beginning = tag("span", in_order(start) if is_data else start, "… ", dir="auto")
    return fold((beginning, tag("u", f"all {len(text):,} characters")), whole(text, is_data=is_data), kind="more")


def asset(name: str, package: str = "swarm.explain") -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def allowed(inline: str) -> str:
    """How a page's policy names the one script or style that it allows."""
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


def document(title: str, *body: object, style: str = "", script: str = "") -> str:
    """A whole page. Its policy lets it load nothing, and run no script but this one."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        policy += f"; script-src {allowed(script)}"
        script = f"<script>{script}</script>"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">{tag("title", title)}'
        f"<style>{asset('page.css')}{style}</style></head><body>{tag('main', *body)}{script}</body></html>"
    )
