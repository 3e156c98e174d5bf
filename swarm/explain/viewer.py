"""One run as a page that works offline."""

from swarm.core import events as ev
from swarm.explain import drawing
from swarm.explain.amounts import SCRIPTED, budget_line, cost_line, of_limit
from swarm.explain.changes import Change, short
from swarm.explain.findings import findings
from swarm.explain.markup import Markup, document, tag
from swarm.explain.story import Stay, Story, label
from swarm.records.run import Trace

_CLASSES = {"+": "added", "-": "removed", "✓": "done", "✗": "refused", "!": "alert", "·": "remark"}
_OPEN_UP_TO = 20  # a longer timeline starts folded


def page(trace: Trace) -> str:
    """The peer graph with the path on it, the budget's burn-down, findings, and each hop's change to the contract."""
    story = Story(trace)
    result, request = story.result, trace.start.said.text
    about = f"{trace.start.roster.name} · run {result.run_id} · {budget_line(result.usage, result.state.ledger.cap)}"
    head = tag(
        "section",
        tag("p", tag("span", result.status, class_=f"status {result.status}"), tag("span", about, class_="soft")),
        tag("h1", short(request, 400)),
        tag("p", short(result.answer, 4_000)),
        (tag("p", tag("b", "Gap: "), short(gap, 600)) for gap in result.gaps),
        tag("p", SCRIPTED, class_="soft") if trace.start.roster.scripted else None,
    )
    pictures = tag(
        "div",
        tag("section", tag("h2", "Route"), _route(story)),
        tag("section", tag("h2", "Budget left"), _burn_down(story)),
        class_="pair",
    )
    found = [tag("p", tag("b", f"{each.kind.capitalize()}: "), each.text) for each in findings(story)]
    timeline = tag(
        "section",
        tag("h2", "Timeline, with each agent's changes to the contract"),
        (_stay(story, s) for s in story.stays),
    )
    return document(
        f"Run {result.run_id}",
        head,
        pictures,
        tag("section", tag("h2", "Findings"), found) if found else None,
        timeline,
    )


def _route(story: Story) -> Markup:
    state = story.result.state
    rosters = [((), story.trace.start.roster), ((), state.roster)]
    teams = [*rosters, *((team.place, team.roster) for team in state.teams.values())]
    seats = {(name, place): seat for place, roster in teams for name, seat in roster.seats.items()}
    routes = [
        (label(name, place), label(to, place))
        for (name, place), seat in seats.items()
        for to in (*seat.peers, *seat.delegates)
    ]
    taken: dict[drawing.Edge, list[int]] = {}
    for stay in story.stays:
        if stay.sender:
            taken.setdefault((stay.sender, stay.label), []).append(stay.number)
    refused = []
    for each in story.trace.of(ev.Answered):
        if each.to and each.outcome == "refused":
            place = state.team_on(each.branch).place
            refused.append((label(each.agent, place), label(each.to, place)))
    names = [label(name, place) for name, place in seats]
    return drawing.graph(names, routes, taken, refused, story.result.contract.owner)


def _burn_down(story: Story) -> Markup:
    """The share that is left of each limit that is set."""
    cap, used = story.result.state.ledger.cap, story.result.usage
    series = {}
    for name in ("hops", "calls", "tokens", "spend", "seconds"):
        if whole := getattr(cap, name):
            left = (1 - float(getattr(point, name) / whole) for point in story.burn)
            series[of_limit(name, used, cap)] = list(enumerate(left))
    return drawing.chart(series, "hop", lambda x: "end" if x == len(story.burn) - 1 else f"{x:.0f}")


def _stay(story: Story, stay: Stay) -> Markup:
    whole = story.result.usage.seconds or 1
    came = [tag("span", f"{stay.sender} → ", class_="soft")] if stay.sender else []
    reason = f"handed back: {stay.reason}" if stay.how == "recovery" else stay.reason
    depth = stay.branch.count(".")
    summary = tag(
        "summary",
        tag("span", f"#{stay.number}", class_="soft"),
        tag(
            "span",
            "↳ " * depth,
            came,
            tag("b", stay.label),
            reason and f": {short(reason, 300)}",
            class_="who",
        ),
        tag(
            "span",
            tag("i", style=f"margin-left:{min(stay.start / whole, 0.98):.1%};width:{stay.seconds / whole:.1%}"),
            class_="track",
        ),
        tag("span", f"{stay.by} · " if stay.by else "", cost_line(stay.spent, stay.seconds), class_="soft"),
    )
    lines = stay.changes + ([Change("·", "on offer", ", ".join(stay.offered))] if stay.offered else [])
    diff = (
        tag("p", tag("b", c.mark), tag("b", c.kind), tag("span", short(c.text, 2_000)), class_=_CLASSES[c.mark])
        for c in lines
    )
    is_open = len(story.stays) <= _OPEN_UP_TO or stay is story.stays[-1]
    return tag(
        "details", summary, tag("div", diff, class_="diff"), id=f"hop{stay.number}", open="" if is_open else None
    )
