"""The timeline of a page: a row for each hop, which opens to its changes, its model calls and its contract."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from swarm.core import events as ev
from swarm.explain.amounts import counted, moment
from swarm.explain.blocks import Blocks
from swarm.explain.changes import NEVER_CUT, Change, short
from swarm.explain.contract_text import ContractText
from swarm.explain.exchanges import Told, told
from swarm.explain.markup import Markup, fold, folded, joined, soft, tag, whole
from swarm.explain.story import Stay, Story

_MARKS = {
    "+": ("added", "added to the contract"),
    "-": ("removed", "lifted"),
    "✓": ("done", "done"),
    "✗": ("refused", "did not happen"),
    "!": ("alert", "needs a look"),
    "·": ("remark", "remark"),
}
_OPEN_UP_TO = 20  # a longer timeline starts folded
_REASON_CHARS = 200
_LINKS = 6


def link(hop: int) -> Markup:
    """It leads into the hop's row, which a browser then opens."""
    return tag("a", f"#{hop}", href=f"#in{hop}")


def links(hops: Sequence[int]) -> Markup:
    """To the first few of these hops and the last."""
    shown: list[object] = list(map(link, hops[:_LINKS]))
    if len(hops) > _LINKS + 1:
        shown.append("…")
    if len(hops) > _LINKS:
        shown.append(link(hops[-1]))
    return tag("span", ((each, " ") for each in shown), class_="links")


def link_to_calls(stay: Stay, words: str, page: str = "") -> Markup:
    """To what the hop's model was sent, or to the hop if no model spoke in it."""
    return tag("a", words, href=f"{page}#{'sent' if stay.exchanges else 'in'}{stay.number}")


class Timeline:
    """Rows are made from the top down, as a later one may lean on an earlier one's text."""

    def __init__(self, story: Story) -> None:
        self.blocks = Blocks()
        self._story = story
        self._contracts = ContractText(story.trace.start)
        self._seconds = max(stay.start + stay.seconds for stay in story.stays) or 1

    def rows(self, opened: Collection[int] = ()) -> Markup:
        """All hops under a legend. Those that are `opened` start open in a long run too."""
        stays = self._story.stays
        legend = (tag("span", tag("b", mark), f" {meaning}", class_=kind) for mark, (kind, meaning) in _MARKS.items())
        rows = [
            self.row(stay, is_open=len(stays) <= _OPEN_UP_TO or stay is stays[-1] or stay.number in opened)
            for stay in stays
        ]
        return joined(tag("div", legend, tag("span", "Bars show when each hop ran."), class_="legend"), rows)

    def row(self, stay: Stay, *, is_open: bool = True) -> Markup:
        lines = list(stay.changes)
        if len(stay.reason) > _REASON_CHARS:
            lines.insert(0, Change("·", "reason", stay.reason))
        if stay.offered:
            lines.append(Change("·", "on offer", ", ".join(stay.offered)))
        diff = tag("div", map(_change, lines), class_="diff")
        body = tag("div", diff, self._calls(stay), self._contract(stay), id=f"in{stay.number}", class_="inside")
        number = tag("span", f"#{stay.number}", class_="number")
        summary = tag("summary", number, _who(stay), self._track(stay), _cost(stay))
        return tag("details", summary, body, id=f"hop{stay.number}", class_="hop", open="" if is_open else None)

    def _track(self, stay: Stay) -> Markup:
        start = min(stay.start / self._seconds, 0.98)
        bar = tag("rect", x=f"{start:.1%}", width=f"{max(stay.seconds / self._seconds, 0.02):.1%}", height="100%")
        return tag("svg", bar, class_="track", aria_hidden="true")

    def _calls(self, stay: Stay) -> Markup | None:
        if not stay.exchanges:
            return None
        title = f"What the model was sent, and its replies ({counted(len(stay.exchanges), 'call')})"
        calls = [self._call(stay, call) for call in told(stay.exchanges)]
        return fold(title, tag("div", calls, id=f"sent{stay.number}"), kind="part sent")

    def _call(self, stay: Stay, call: Told) -> Iterator[Markup]:
        place = f"#{stay.number}, call {call.number}"
        exchange = call.exchange
        about = f"{exchange.title} · {exchange.charged.tokens:,} tokens · output cap {exchange.max_output:,}"
        yield tag("h3", f"Call {call.number} ", tag("span", about, class_="soft"))
        if call.remark:
            yield soft(call.remark)
        if call.instructions:
            yield self.blocks.block(call.instructions, place)
        if call.tools:
            names = ", ".join(each.title.removeprefix("tool ") for each in call.tools)
            block = self.blocks.block(call.tools, place)
            yield fold(f"{counted(len(call.tools), 'tool')}: {short(names)}", block, kind="tools")
        if call.messages:
            yield self.blocks.block(call.messages, place)
        yield self.blocks.block(call.reply, place, "reply")

    def _contract(self, stay: Stay) -> Markup:
        assert stay.contract
        held = f"{counted(len(stay.contract.constraints), 'rule')}, {counted(len(stay.contract.facts), 'fact')}"
        if stay.contract.payload is not None:
            held += ", a payload"
        block = self.blocks.block(self._contracts.passages(stay.contract, stay.sees), f"#{stay.number}")
        return fold(f"The contract as the hop began ({held})", block, kind="part contract")


def _who(stay: Stay) -> Markup:
    sender = stay.sender and tag("span", tag("bdi", stay.sender), " → ", class_="soft")
    reason = short(stay.reason, _REASON_CHARS)
    if stay.how == "recovery":
        reason = f"handed back: {reason}"
    return tag(
        "span",
        "↳ " * stay.branch.count("."),
        sender,
        tag("b", tag("bdi", stay.label)),
        reason and (": ", tag("bdi", reason)),
        tag("span", _signs(stay), class_="signs"),
        class_="who",
    )


def _signs(stay: Stay) -> Iterator[object]:
    """What a folded row shows of its hop: each tool that ran, and each kind of trouble, by class and name."""
    found = Counter(("tool", event.tool) for event in stay.events if isinstance(event, ev.ToolStarted))
    for change in stay.changes:
        if change.mark in "✗!":
            found[_MARKS[change.mark][0], f"{change.mark} {change.kind}"] += 1
    if stay.repeat or any(isinstance(event, ev.ToolStarted | ev.Answered) and event.repeat for event in stay.events):
        found["alert", "! repeat"] += 1
    for (kind, name), times in found.items():
        yield " ", tag("i", name, f" ×{times}" if times > 1 else "", class_=kind)


def _cost(stay: Stay) -> Markup:
    began = moment(stay.events[0].at) if stay.events else None
    return tag("span", stay.cost, class_="cost", title=began)


def _change(change: Change) -> Markup:
    kind = _MARKS[change.mark][0]
    if change.kind in NEVER_CUT:
        words = whole(change.text, is_data=True)
    else:
        words = folded(change.text, is_data=change.kind in ("observed", "wrote", "fact"))
    return tag("div", tag("b", change.mark), tag("b", change.kind), words, class_=kind)
