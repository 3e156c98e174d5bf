"""Inline SVG: the peer graph, and line charts."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

from swarm.explain.changes import short
from swarm.explain.markup import Markup, tag

Point = tuple[float, float]
Edge = tuple[str, str]
_WIDTH, _HEIGHT = 520, 250


def graph(
    names: Sequence[str],
    routes: Collection[Edge],
    taken: Mapping[Edge, list[int]],
    refused: Collection[Edge],
    last: str,
) -> Markup:
    """Agents on an ellipse, with the routes that were taken numbered by hop."""
    grown = max(1.0, len(names) / 8)
    width, height = _WIDTH * grown, _HEIGHT * grown**1.3
    angles = {name: math.pi + 2 * math.pi * index / len(names) for index, name in enumerate(names)}
    reach = (width / 2 - 80, height / 2 - 24) if len(names) > 1 else (0, 0)
    places = {n: (width / 2 + reach[0] * math.cos(a), height / 2 + reach[1] * math.sin(a)) for n, a in angles.items()}
    halves = {name: 14 + 3.8 * sum(1 if c.isascii() else 1.8 for c in short(name, 18)) for name in names}
    idle = [edge for edge in routes if edge not in taken] if len(routes) <= 400 else []
    kinds = dict.fromkeys(idle, "") | dict.fromkeys(refused, "refused") | dict.fromkeys(taken, "taken")
    lines, badges = [], []
    for (sender, to), kind in sorted(kinds.items(), key=lambda entry: entry[1]):
        if sender in places and to in places and sender != to:
            path, middle = _curve(places[sender], places[to], halves[to])
            lines.append(tag("path", d=path, class_=f"route {kind}", marker_end=f"url(#head{kind})"))
            badges += [_badge(middle, taken[sender, to])] if kind == "taken" else []
    held = {last, *(name for edge in taken for name in edge)}
    nodes = [_node(n, places[n], halves[n], "last" if n == last else "held" if n in held else "") for n in names]
    heads = [_arrowhead(kind) for kind in ("", "taken", "refused")]
    label = "The peer graph, with the path of the run"
    return tag(
        "svg",
        tag("defs", heads),
        lines,
        badges,
        nodes,
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        role="img",
        aria_label=label,
    )


def _arrowhead(kind: str) -> Markup:
    shape = tag("path", d="M0 0L10 5L0 10z", class_=f"head {kind}")
    return tag(
        "marker",
        shape,
        id=f"head{kind}",
        markerUnits="userSpaceOnUse",
        markerWidth=10,
        markerHeight=10,
        refX=7,
        refY=5,
        orient="auto",
    )


def _curve(start: Point, end: Point, half_width: float) -> tuple[str, Point]:
    """A curve that bends to its left, so that a route and its way back stay apart, and ends at the receiver's edge."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    bend = 40 / math.hypot(dx, dy)
    control = (start[0] + dx / 2 + dy * bend, start[1] + dy / 2 - dx * bend)
    back = (control[0] - end[0], control[1] - end[1])
    part = min((half_width + 5) / max(abs(back[0]), 1), 19 / max(abs(back[1]), 1), 1)
    tip = (end[0] + back[0] * part, end[1] + back[1] * part)
    middle = ((start[0] + 2 * control[0] + end[0]) / 4, (start[1] + 2 * control[1] + end[1]) / 4)
    return f"M{start[0]:.0f} {start[1]:.0f}Q{control[0]:.0f} {control[1]:.0f} {tip[0]:.0f} {tip[1]:.0f}", middle


def _pill(centre: Point, half_width: float, half_height: float, text: str) -> list[Markup]:
    x, y = centre
    box = tag(
        "rect",
        x=round(x - half_width),
        y=round(y - half_height),
        width=round(2 * half_width),
        height=2 * half_height,
        rx=half_height,
    )
    return [box, tag("text", text, x=round(x), y=round(y + 4), text_anchor="middle")]


def _node(name: str, place: Point, half_width: float, kind: str) -> Markup:
    return tag("g", tag("title", name), _pill(place, half_width, 14, short(name, 18)), class_=f"node {kind}")


def _badge(place: Point, hops: list[int]) -> Markup:
    text = ", ".join(map(str, hops)) if len(hops) <= 3 else f"{len(hops)}×"
    return tag("a", _pill(place, 6 + 3.2 * len(text), 9, text), href=f"#hop{hops[0]}", class_="badge")


def chart(
    series: Mapping[str, Sequence[Point]], x_title: str, x_label: Callable[[float], str], *, dots: bool = False
) -> Markup:
    """Lines whose y is a share from 0 to 1, with a legend."""
    left, right, top, bottom = 40, _WIDTH - 26, 10, _HEIGHT - 62
    widest = max((x for points in series.values() for x, _ in points), default=0) or 1

    def place(point: Point) -> Point:
        return round(left + (right - left) * point[0] / widest, 1), round(bottom - (bottom - top) * max(0, point[1]), 1)

    parts = [tag("text", x_title, x=(left + right) / 2, y=bottom + 31, text_anchor="middle", class_="tick")]
    for share in (0, 0.5, 1):
        y = place((0, share))[1]
        parts.append(tag("line", x1=left, x2=right, y1=y, y2=y, class_="axis"))
        parts.append(tag("text", f"{share:.0%}", x=left - 6, y=y + 4, text_anchor="end", class_="tick"))
    ticks = [widest * quarter / 4 for quarter in range(5)]
    for x in dict.fromkeys(map(round, ticks)) if isinstance(widest, int) else ticks:
        parts.append(tag("text", x_label(x), x=place((x, 0))[0], y=bottom + 16, text_anchor="middle", class_="tick"))
    legend = []
    for index, (name, points) in enumerate(series.items()):
        colour = f"var(--c{index % 5})"
        placed = [place(point) for point in (*points[: -1 : max(1, len(points) // 400)], points[-1])]
        line = " ".join(f"{x},{y}" for x, y in placed)
        parts.append(
            tag("polyline", points=line, style=f"fill:none;stroke:{colour};stroke-width:2;stroke-linejoin:round")
        )
        parts += [tag("circle", cx=x, cy=y, r=3.5, style=f"fill:{colour}") for x, y in placed if dots]
        legend.append(tag("span", f"● {name}", style=f"color:{colour}"))
    picture = tag("svg", parts, viewBox=f"0 0 {_WIDTH} {bottom + 36}", role="img", aria_label=x_title)
    return tag("div", picture, tag("div", legend, class_="legend"))
