"""The parts of a run's page. Each is HTML that stands alone, also for a run that is still at work.

They need `stylesheet` and nothing else: no part has a script, a style attribute or an address outside the page.
"""

from collections import Counter
from collections.abc import Iterator

from swarm.core import events as ev
from swarm.core.roster import Place, Roster
from swarm.explain import drawing
from swarm.explain.amounts import SCRIPTED, budget_line, counted, left_of, moment
from swarm.explain.blocks import Blocks
from swarm.explain.changes import as_json, pending_text, rule_text, short
from swarm.explain.contract_text import ContractText
from swarm.explain.exchanges import file_name
from swarm.explain.findings import EACH
from swarm.explain.findings import findings as find
from swarm.explain.hops import Timeline, link, link_to_calls, links
from swarm.explain.markup import Markup, asset, fold, folded, joined, soft, tag, whole
from swarm.explain.story import UNENDED, Story, as_it_stands, label
from swarm_budgets import LIMITS
from swarm_contracts import Said

_Declinable = ev.ModelFinished | ev.ToolFinished | ev.RemoteFinished
_HEADLINE_CHARS = 240
_MESSAGES = 6  # of earlier turns, before the rest are folded


def outcome(story: Story) -> Markup:
    """The status, the message and the answer, with the gaps and what the run waits for."""
    start = story.trace.start
    about = [start.roster.name, f"run {start.run_id}", moment(start.at)]
    if start.conversation and start.turn:
        about.insert(1, f"turn {start.turn:,} of {start.conversation}")
    return joined(
        tag("p", status(story), " ", tag("span", " · ".join(about), class_="soft")),
        tag("h1", short(start.said.text, _HEADLINE_CHARS), dir="auto"),
        _request(start),
        _ending(story),
        soft(budget_line(story.usage, story.state.ledger.cap)),
        soft(SCRIPTED) if start.roster.scripted else None,
    )


def status(story: Story) -> Markup:
    """With the limit that stopped the run."""
    ended = story.state.ended
    stopped = f", stopped by {ended.stopped_by}" if ended and ended.stopped_by else ""
    return tag("span", story.status, stopped, class_=f"status {story.status}")


def _request(start: ev.RunStarted) -> Iterator[Markup]:
    if len(start.said.text) > _HEADLINE_CHARS:
        yield fold("The whole message", whole(start.said.text))
    for file in start.said.attachments:
        yield _labelled("Attached", file_name(file))


def _ending(story: Story) -> Iterator[Markup]:
    ended = story.state.ended
    if ended is None:
        yield tag("p", UNENDED[story.status])
    else:
        answer, gaps = as_it_stands(story.state)
        yield folded(answer, 1_000)
        if ended.output is not None:
            yield _labelled("Output", as_json(ended.output))
        yield from (_labelled("Gap", gap) for gap in gaps)
    for pending in story.state.pending():  # never folded: whoever decides must see every argument
        yield tag("p", tag("b", f"Waits for {pending.id}: "), pending_text(pending))


def _labelled(name: str, text: str, *after: object) -> Markup:
    return tag("div", tag("b", f"{name}:"), tag("div", folded(text), after), class_="labelled")


def conversation(story: Story) -> Markup:
    """What was said in the turns before this one. Empty for a first turn."""
    earlier = story.trace.start.earlier
    if earlier is None:
        return Markup()
    messages = list(map(_said, earlier.contract.messages))
    older = messages[:-_MESSAGES]
    about = soft(f"Conversation {earlier.conversation}")
    return joined(about, fold(counted(len(older), "earlier message"), older), messages[-_MESSAGES:])


def _said(said: Said) -> Markup:
    files = (tag("div", f"Attached: {file_name(file)}", class_="soft") for file in said.attachments)
    return _labelled(said.agent or "user", said.text, files)


def route(story: Story) -> Markup:
    """The team's routes, with those that the run took or was refused."""
    state = story.state
    teams: list[tuple[Place, Roster]] = [((), story.trace.start.roster), ((), state.roster)]
    teams += [(team.place, team.roster) for team in state.teams.values()]
    seats = {(name, place): seat for place, roster in teams for name, seat in roster.seats.items()}
    routes = [(label(a, at), label(b, at)) for (a, at), seat in seats.items() for b in (*seat.peers, *seat.delegates)]
    taken: dict[drawing.Edge, list[int]] = {}
    refused = []
    for stay in story.stays:
        if stay.sender:
            taken.setdefault((stay.sender, stay.label), []).append(stay.number)
        for event in stay.events:
            if isinstance(event, ev.Answered) and event.to and event.outcome == "refused":
                refused.append((stay.label, label(event.to, stay.team)))
    held = [stay.label for stay in story.stays]
    names = list(dict.fromkeys([*held, *(label(name, place) for name, place in seats)]))
    return drawing.graph(names, routes, taken, refused, story.last.label)


def budget(story: Story) -> Markup:
    """The share that is left of each limit that is set, hop by hop."""
    cap = story.state.ledger.cap
    stopped_by = _own_limit_reached(story)
    lines = []
    for name in LIMITS:
        limit = getattr(cap, name)
        if limit is None:
            continue
        left = [1 - float(getattr(point, name) / limit) if limit else 0.0 for point in story.burn]
        words = left_of(name, story.usage, cap)
        if name == stopped_by:
            words += ", which stopped the run"
        lines.append(drawing.Series(words, list(enumerate(left)), stressed=name == stopped_by))
    if not lines:
        return soft("This run has no limit.")
    end = "end" if story.state.ended else "now"
    return drawing.chart(lines, "hop", lambda x: end if x == len(story.burn) - 1 else f"{x:.0f}")


def _own_limit_reached(story: Story) -> str | None:
    """`stopped_by`, unless that may be the limit of an allowance or of an agent's cap, which the chart lacks."""
    state = story.state
    name = state.ended.stopped_by if state.ended else None
    if name is None or name not in LIMITS:
        return None
    if any(getattr(ledger.cap, name) is not None for ledger in state.team.caps.values()):
        return None
    for event in story.trace:
        if isinstance(event, _Declinable) and event.declined and event.declined.limit == name:
            return None
    return name


def findings(story: Story) -> Markup:
    """What looks wrong, each with links to its hops. Empty if there is nothing."""
    seen = Counter[str]()
    first: list[Markup] = []
    rest: list[Markup] = []
    for finding in find(story, each=None):
        seen[finding.kind] += 1
        shown = _labelled(finding.kind.capitalize(), finding.text, " ", links(finding.hops))
        (first if seen[finding.kind] <= EACH else rest).append(shown)
    if not first:
        return Markup()
    return tag("div", first, fold(f"{len(rest):,} more of these kinds", rest), class_="findings")


def why(story: Story, agent: str) -> Markup:
    """The chain of decisions that first gave this agent control."""
    steps = []
    for stay in story.why(agent):
        if stay.cause is None:
            steps.append(tag("li", link(stay.number), " ", tag("bdi", stay.label), " had control at the start."))
            continue
        choice = None
        if stay.how in ("transfer", "delegation"):
            offer = f"On offer: {', '.join(stay.cause.offered)}. " if stay.cause.offered else ""
            choice = tag("div", offer, link_to_calls(stay.cause, f"What {stay.sender} went by"), class_="soft")
        who = tag("b", stay.sender and (tag("bdi", stay.sender), " → "), tag("bdi", stay.label))
        steps.append(tag("li", link(stay.number), " ", who, folded(stay.reason or "(no reason given)"), choice))
    return tag("ol", steps, class_="why")


def rules(story: Story) -> Markup:
    """The constraints that now hold. Empty if there are none."""
    return joined(folded(rule_text(rule)) for rule in story.state.constraints)


def contract(story: Story) -> Markup:
    """The whole contract as it now stands."""
    state = story.state
    passages = ContractText(story.trace.start).passages(state.contract(state.root, whole=True))
    return Blocks("contract").block(passages, "the contract")


def stylesheet() -> str:
    """The CSS of every part."""
    return asset("page.css")


def script() -> str:
    """What puts repeated text in the place of links in the `hops` of a long run. No other part needs it."""
    return asset("restore.js")


def hops(story: Story) -> Markup:
    """Every hop. In a long run, text that an earlier hop holds is a link to it, unless `script` is loaded."""
    return Timeline(story).rows()


def hop(story: Story, number: int) -> Markup:
    """One hop, which leans on no other."""
    return Timeline(story).row(story.hop(number))
