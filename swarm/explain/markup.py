"""Building pages in which every string is text unless it is marked as markup."""

import html
import re
from collections.abc import Iterable
from importlib.resources import files

# Control characters, and those that reorder the text round them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Markup(str):
    """HTML that is safe as it is."""


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that they cannot act on a terminal or a page."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _inner(content: object) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, Iterable) and not isinstance(content, str):
        return "".join(map(_inner, content))
    return "" if content is None else html.escape(printable(str(content)))


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """An element. `class_` stands for class, and other underscores for hyphens."""
    given = "".join(f' {k.rstrip("_").replace("_", "-")}="{_inner(v)}"' for k, v in attributes.items() if v is not None)
    return Markup(f"<{name}{given}>{_inner(content)}</{name}>")


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("tr", (tag("th", cell) for cell in header))
    return tag("table", head, (tag("tr", (tag("td", cell) for cell in row)) for row in rows))


def document(title: str, *body: object) -> str:
    """A whole page. Its policy lets it load nothing and run no script."""
    style = files("swarm.explain").joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"{tag('title', title)}<style>{style}</style></head>{tag('body', tag('main', *body))}</html>"
    )
