"""Inline SVG: the peer graph, and line charts. Both are drawn narrow enough to be read on a phone."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from swarm.explain.amounts import counted
from swarm.explain.markup import Markup, joined, printable, soft, tag

Point = tuple[float, float]
Edge = tuple[str, str]

_WIDTH = 400
_HEIGHT = 210
_LETTER = 7.6  # the width of an average letter of a name
_LETTERS = 28  # on one line of a name
_LINE = 15
_EVERY_AGENT_UP_TO = 16  # of a larger team, only those that the run touched are drawn
_IDLE_ROUTES = 60  # with more, they would be a grey smear


class _Row(NamedTuple):
    number: int
    y: float
    lines: list[str]


def graph(
    names: Sequence[str],
    routes: Collection[Edge],
    taken: Mapping[Edge, list[int]],
    refused: Collection[Edge],
    last: str,
) -> Markup:
    """One agent to a row, so that no names can meet. Routes go down on the right, and up on the left."""
    held = {last, *(name for edge in taken for name in edge)}
    touched = held | {to for _, to in refused}
    drawn = [name for name in names if name in touched or len(names) <= _EVERY_AGENT_UP_TO]
    rows, height = _rows(drawn)
    half = 14 + _LETTER / 2 * max(_letters(line) for row in rows.values() for line in row.lines)

    idle = [edge for edge in routes if edge not in taken and edge[0] in rows and edge[1] in rows]
    remarks = []
    if len(idle) > _IDLE_ROUTES:
        remarks.append(f"Not drawn: {counted(len(idle), 'route')} that the run did not take.")
        idle = []
    if len(drawn) < len(names):
        remarks.append(f"Never had control: {', '.join(name for name in names if name not in rows)}.")
    kinds = dict.fromkeys(idle, "idle") | dict.fromkeys(refused, "refused") | dict.fromkeys(taken, "taken")
    kinds = {(a, b): kind for (a, b), kind in kinds.items() if a in rows and b in rows and a != b}

    spans = sorted({abs(rows[a].number - rows[b].number) for a, b in kinds})
    room = _WIDTH / 2 - half - 16
    arcs = []
    badges = []
    boxes: list[tuple[float, float, float]] = []  # of the badges so far: the centre, and half the width
    for (sender, to), kind in sorted(kinds.items(), key=lambda entry: entry[1]):
        rank = spans.index(abs(rows[sender].number - rows[to].number))
        reach = 34 + rank * min(30, (room - 34) / max(1, len(spans) - 1))
        path, places = _arc(rows[sender].y, rows[to].y, half, reach)
        arcs.append(tag("path", d=path, class_=f"route {kind}", marker_end=f"url(#head-{kind})"))
        if kind == "taken":
            badges.append(_badge(places, taken[sender, to], boxes))
    standing = dict.fromkeys(held, "held") | {last: "last"}
    nodes = [_node(name, row, half, standing.get(name, "idle")) for name, row in rows.items()]
    heads = tag("defs", map(_arrowhead, ("idle", "taken", "refused")))
    label = "The peer graph, with the path of the run"
    picture = tag("svg", heads, arcs, nodes, badges, viewBox=f"0 0 {_WIDTH} {height:.0f}", aria_label=label)
    return tag("div", picture, _key(set(kinds.values())), map(soft, remarks), class_="plot")


def _letters(text: str) -> float:
    """A text's width, in average letters."""
    width = 0.0
    for letter in text:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MW@":
            width += 1.8
        elif letter.isupper() or letter in "mw":
            width += 1.4
        else:
            width += 1
    return width


def _wrapped(name: str) -> list[str]:
    """A name on as many lines as it takes, broken after a separator where there is one."""
    lines = [""]
    for letter in printable(name):
        if _letters(lines[-1] + letter) > _LETTERS:
            line = lines.pop()
            cut = max(map(line.rfind, " _-/.")) + 1 or len(line)
            lines += [line[:cut], line[cut:]]
        lines[-1] += letter
    return lines


def _rows(names: Sequence[str]) -> tuple[dict[str, _Row], float]:
    rows = {}
    top = 2.0
    for number, name in enumerate(names):
        lines = _wrapped(name)
        height = 12 + _LINE * len(lines)
        rows[name] = _Row(number, top + height / 2, lines)
        top += height + 14
    return rows, top - 12


def _arc(start: float, end: float, half: float, reach: float) -> tuple[str, list[Point]]:
    """It leaves just past the middle of one row and arrives just short of the other's, so that the two stay apart.

    It comes with places along it, from its middle outwards.
    """
    side = 1 if end > start else -1
    edge = _WIDTH / 2 + side * half
    far = edge + side * reach * 4 / 3  # a cubic curve gets three quarters of the way to its control points
    start += side * 5
    end -= side * 5
    path = f"M{edge:.0f} {start:.0f}C{far:.0f} {start:.0f} {far:.0f} {end:.0f} {edge + side * 4:.0f} {end:.0f}"
    along = sorted((step / 40 for step in range(6, 35)), key=lambda t: abs(t - 0.5))
    return path, [(edge + side * reach * 4 * t * (1 - t), start + (end - start) * t * t * (3 - 2 * t)) for t in along]


def _arrowhead(kind: str) -> Markup:
    shape = tag("path", d="M0 0L8 4L0 8z", class_=f"head {kind}")
    size = {"markerWidth": 8, "markerHeight": 8, "refX": 5, "refY": 4}
    return tag("marker", shape, id=f"head-{kind}", markerUnits="userSpaceOnUse", orient="auto", **size)


def _pill(centre: Point, half_width: float, half_height: float, lines: Sequence[str]) -> Markup:
    x, y = centre
    corner = {"x": round(x - half_width), "y": round(y - half_height)}
    box = tag("rect", **corner, width=round(2 * half_width), height=2 * half_height, rx=min(half_height, 13))
    first = y + 4 - _LINE * (len(lines) - 1) / 2
    texts = (tag("text", line, x=round(x), y=round(first + _LINE * at)) for at, line in enumerate(lines))
    return joined(box, texts)


def _node(name: str, row: _Row, half_width: float, kind: str) -> Markup:
    pill = _pill((_WIDTH / 2, row.y), half_width, 6 + _LINE * len(row.lines) / 2, row.lines)
    return tag("g", tag("title", name), pill, class_=f"node {kind}")


def _badge(places: Sequence[Point], hops: list[int], boxes: list[tuple[float, float, float]]) -> Markup:
    """At the first place where it covers the fewest others."""
    text = ",".join(map(str, hops))
    if len(hops) > 1 and len(text) > 4:
        text = f"{len(hops)}×"
    half = 5 + 3.3 * len(text)
    place = min(
        places, key=lambda at: sum(abs(at[0] - x) < half + wide + 1 and abs(at[1] - y) < 17 for x, y, wide in boxes)
    )
    boxes.append((*place, half))
    return tag("a", _pill(place, half, 8, [text]), href=f"#in{hops[0]}", class_="badge")


def _key(kinds: Collection[str]) -> Markup:
    meanings = {"taken": "taken, at that hop or so many times", "refused": "refused", "idle": "not taken"}
    entries = [tag("span", tag("i", class_=f"key {kind}"), words) for kind, words in meanings.items() if kind in kinds]
    return tag("div", entries, tag("span", tag("i", class_="key last"), "had control last"), class_="legend")


class Series(NamedTuple):
    """Points whose y is a share from 0 to 1. `spans` has an interval for each, which makes them dots."""

    name: str
    points: Sequence[Point]
    stressed: bool = False
    spans: Sequence[tuple[float, float]] = ()


def chart(lines: Sequence[Series], x_title: str, x_label: Callable[[float], str]) -> Markup:
    """Lines with a legend."""
    left = 38
    right = _WIDTH - 30
    top = 8
    bottom = _HEIGHT - 36
    least = min(x for line in lines for x, _ in line.points)
    span = max(x for line in lines for x, _ in line.points) - least or least or 1

    def place(x: float, y: float) -> Point:
        return round(left + (right - left) * (x - least) / span, 1), round(bottom - (bottom - top) * max(0, y), 1)

    parts = [tag("text", x_title, x=(left + right) / 2, y=bottom + 31, class_="tick")]
    for share in (0, 0.5, 1):
        y = place(least, share)[1]
        parts.append(tag("line", x1=left, x2=right, y1=y, y2=y, class_="axis"))
        parts.append(tag("text", f"{share:.0%}", x=left - 6, y=y + 4, class_="tick end"))
    ticks = [least + span * quarter / 4 for quarter in range(5)]
    for x in dict.fromkeys(map(round, ticks)) if isinstance(span, int) else ticks:
        parts.append(tag("text", x_label(x), x=place(x, 0)[0], y=bottom + 16, class_="tick"))
    legend = []
    for index, line in enumerate(lines):
        kind = f"series c{index % 6}"
        if line.stressed:
            kind += " stressed"
        few = (*line.points[: -1 : max(1, len(line.points) // 400)], line.points[-1])
        shapes = [tag("polyline", points=" ".join("{},{}".format(*place(*point)) for point in few))]
        for (x, y), (low, high) in zip(line.points, line.spans, strict=False):
            across, up = place(x, y)
            shapes.append(tag("line", x1=across, x2=across, y1=place(x, low)[1], y2=place(x, high)[1]))
            shapes.append(tag("circle", cx=across, cy=up, r=3.5))
        parts.append(tag("g", shapes, class_=kind))
        legend.append(tag("span", f"● {line.name}", class_=kind))
    picture = tag("svg", parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=x_title)
    return tag("div", picture, tag("div", legend, class_="legend"), class_="plot")
