"""The console's page of costs. Each figure is a link that narrows the page, and its list of runs, to what it counts."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal

from swarm.explain.amounts import counted
from swarm.explain.costs import cautions, money, name_of, share
from swarm.explain.markup import Markup, joined, soft, tag
from swarm.serve.console import panels
from swarm.serve.console.address import Address
from swarm.stores.finding import AT_WORK, By, Cost, Costs, FoundRun

TABLES: dict[By, str] = {"caller": "By caller", "agent": "By agent", "status": "By outcome", "model": "By model"}
_DAYS = 366  # that the chart has room for
_TICKS = 4


def page(days: Costs, tables: Mapping[By, Costs], costliest: Sequence[FoundRun], address: Address) -> Markup:
    if not days.total.runs:
        return tag("section", soft("No stored run matches. Remove a filter, or choose other days."))
    more = tag("a", "All of them, costliest first", href=address.link(view=None, order="cost"))
    runs = tag("div", panels.listing(costliest, None), class_="list", id="costliest")
    sections = [_table(costs, address) for costs in tables.values()]
    at = 1 if "caller" in tables else 0  # beside the callers, and first once one is chosen
    sections.insert(at, tag("section", tag("h2", "Costliest runs"), runs, tag("p", more)))
    return joined(
        tag("div", _totals(days.total, address), class_="totals"),
        (soft(caution) for caution in cautions(days)),
        _chart(days, address),
        tag("div", sections, class_="pair"),
    )


def _totals(total: Cost, address: Address) -> Iterator[Markup]:
    def tile(name: str, figure: str, about: str, href: str) -> Markup:
        return tag("a", tag("h2", name), tag("b", figure), tag("small", about), href=href)

    runs = address.link(view=None, order="cost")
    yield tile("Spent", money(total.spend), f"{total.tokens:,} tokens", runs)
    yield tile("Runs", f"{total.runs:,}", f"{money(total.spend / total.runs)} each", runs)
    for name, part, flag in (("On cycles", total.on_cycles, "cycles"), ("Unfinished", total.unfinished, "unfinished")):
        yield tile(name, money(part), f"{share(part, total.spend)} of the dollars", address.link(**{flag: "1"}))


def _chart(days: Costs, address: Address) -> Markup:
    """Its lengths are percentages, so that its words keep their size on a phone. With no dollars it shows tokens."""
    by_day = {date.fromisoformat(row.name): row for row in days.rows}
    last = max(by_day)
    count = min((last - min(by_day)).days + 1, _DAYS)
    shown = [last - timedelta(days=back) for back in reversed(range(count))]
    in_dollars = bool(days.total.spend)

    def size(row: Cost) -> Decimal:
        return row.spend if in_dollars else Decimal(row.tokens)

    most = max(size(by_day[day]) for day in shown if day in by_day) or Decimal(1)
    slot = 1 / max(count, 7)
    stride = -(-max(count, 7) // _TICKS) if count > 1 else 1
    shapes = []
    for at, day in enumerate(shown):
        if at % stride == stride // 2:  # none at the very edge, where its words would not fit
            shapes.append(tag("text", f"{day.day} {day:%b}", x=f"{(at + 0.5) * slot:.2%}", y="98%", class_="tick"))
        if row := by_day.get(day):
            heights = {"reach": most, "spent": size(row), "lost": row.unfinished}
            bars = (_bar(at, slot, float(height / most), kind) for kind, height in heights.items())
            words = f"{row.name}: {money(row.spend)} in {counted(row.runs, 'run')}, {money(row.unfinished)} unfinished"
            link = address.link(since=row.name, until=row.name)
            shapes.append(tag("a", tag("title", words), bars, href=link, aria_label=words))
    top = money(most) if in_dollars else f"{most:,} tokens"
    lines = (tag("line", x1=0, x2="100%", y1=y, y2=y, class_="axis") for y in ("12%", "86%"))
    picture = tag("svg", lines, tag("text", top, x=0, y="8%", class_="tick start"), shapes, aria_label="Costs by day")
    keys = {"spent": "runs that completed, wait or are at work", "lost": "unfinished runs"}
    legend = [tag("span", tag("i", class_=f"key {kind}"), words) for kind, words in keys.items() if in_dollars]
    if shown[0] > min(by_day):
        legend.append(tag("span", f"Only the last {_DAYS} days are drawn."))
    return tag("section", tag("h2", "By day (UTC)"), picture, tag("div", legend, class_="legend"), class_="days")


def _bar(at: int, slot: float, height: float, kind: str) -> Markup:
    place = {"x": (at + 0.1) * slot, "width": 0.8 * slot, "y": 0.86 - 0.74 * height, "height": 0.74 * height}
    return tag("rect", class_=kind, **{name: f"{value:.2%}" for name, value in place.items()})


def _table(costs: Costs, address: Address) -> Markup:
    header = (tag("th", name, scope="col") for name in ("", "runs", "spent", "on cycles", "unfinished"))
    rows = (_row(row, costs, address) for row in costs.rows)
    more = None
    if costs.left_out:
        more = tag(
            "p", tag("a", f"{costs.left_out:,} more", href=address.link(all=costs.by, rows=str(len(costs.rows))))
        )
    return tag("section", tag("h2", TABLES[costs.by]), tag("table", tag("tr", header), rows), more, id=f"by-{costs.by}")


def _row(row: Cost, costs: Costs, address: Address) -> Markup:
    narrowed: dict[str, str] = {costs.by: row.name}

    def cell(words: str, **more: str) -> Markup:
        is_link = row.name != AT_WORK and words != "–"
        return tag("a", words, href=address.link(**narrowed, **more), dir="auto") if is_link else joined(words)

    part = tag("rect", width=f"{row.spend / (costs.total.spend or 1):.1%}", height="100%")
    return tag(
        "tr",
        tag("th", cell(name_of(row)), tag("svg", part, class_="track", aria_hidden="true"), scope="row"),
        tag("td", cell(f"{row.runs:,}" if row.runs else "–")),
        tag("td", cell(money(row.spend))),
        tag("td", cell(money(row.on_cycles) if row.on_cycles else "–", cycles="1")),
        tag("td", cell(money(row.unfinished) if row.unfinished else "–", unfinished="1")),
    )
