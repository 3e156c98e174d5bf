"""One run in the terminal: its timeline, or one hop with all that its model read and said."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from swarm.cli.terminal import abridged, say, say_change, say_ending, say_json, say_usage
from swarm.explain import Stay, Story, findings
from swarm.explain.amounts import counted, moment
from swarm.explain.changes import as_json, pending_text
from swarm.explain.contract_text import ContractText
from swarm.explain.exchanges import Passage, told
from swarm.explain.findings import EACH
from swarm.explain.story import UNENDED, as_it_stands

_ENDS = 15  # stays shown at each end of a long timeline
_MESSAGES = 6  # of earlier turns
_HOPS = 6  # named after a finding
_IN_JSON = ("number", "agent", "branch", "start", "how", "reason", "repeat", "offered", "by", "seconds", "changes")


def tell(story: Story, *, why: str | None = None, hop: int | None = None, full: bool, json: bool) -> None:
    """One `hop`, or else the timeline, the outcome and the findings; with `why`, the hops that led to that agent."""
    stays = story.why(why) if why else story.stays
    if hop is not None and json:
        stay = story.hop(hop)
        say_json(_row(stay) | msgspec.json.decode(as_json({"contract": stay.contract, "calls": stay.exchanges})))
    elif hop is not None:
        _say_hop(story, story.hop(hop))
    elif json:
        fields = story.result.to_dict()
        if not story.state.ended:  # the result is only what the run would come to
            fields |= {"status": story.status, "answer": "", "gaps": [], "usage": asdict(story.usage)}
        say_json(fields | {"timeline": list(map(_row, stays)), "findings": [] if why else findings(story)})
    else:
        _say_story(story, stays, why, full)


def _row(stay: Stay) -> dict[str, Any]:
    fields = {name: getattr(stay, name) for name in _IN_JSON}
    return fields | {"team": stay.team, "cause": stay.cause and stay.cause.number, "spent": asdict(stay.spent)}


def _say_story(story: Story, stays: Sequence[Stay], why: str | None, full: bool) -> None:
    _say_opening(story, full)
    for index, stay in enumerate(stays):
        if full or not _ENDS <= index < len(stays) - _ENDS:
            _say_stay(stay, options=why is not None, full=full)
        elif index == _ENDS:
            say((f"… {len(stays) - 2 * _ENDS:,} more; --full shows them", "dim"))
    if not why:
        say()
        _say_outcome(story)
        for finding in findings(story, each=None if full else EACH):
            say((f"{finding.kind}: ", "yellow"), abridged(finding.text, full), (_where(finding.hops, full), "dim"))
    say(("--hop N shows what a hop's model was sent, its replies and the contract. --full cuts nothing.", "dim"))


def _say_opening(story: Story, full: bool) -> None:
    start = story.trace.start
    if start.earlier:
        messages = start.earlier.contract.messages
        say((f"conversation {start.earlier.conversation}", "dim"))
        if len(messages) > _MESSAGES and not full:
            say((f"… {counted(len(messages) - _MESSAGES, 'earlier message')}; --full shows them", "dim"), indent=4)
            messages = messages[-_MESSAGES:]
        for said in messages:
            say((f"{said.agent or 'user'}: ", "cyan"), abridged(said.text, full), indent=4)
    say((f"run {start.run_id} · {moment(start.at)}  ", "dim"), (abridged(start.said.text, full), "bold"))


def _say_stay(stay: Stay, *, options: bool, full: bool) -> None:
    indent = 2 * stay.branch.count(".")
    sender = f"{stay.sender} → " if stay.sender else ""
    who = (sender, "cyan"), (stay.label, "bold cyan")
    say((f"#{stay.number} ", "dim"), *who, (f"  {stay.cost}", "dim"), indent=indent)
    if stay.how == "recovery":
        say(("handed back: ", "yellow"), abridged(stay.reason, full), indent=indent + 4)
    elif stay.sender:
        say(("because ", "dim"), abridged(stay.reason, full) or "(no reason given)", indent=indent + 4)
        if options and stay.cause and stay.cause.offered and stay.how != "team":
            say(("on offer ", "dim"), ", ".join(stay.cause.offered), indent=indent + 4)
    for change in stay.changes:
        say_change(change, indent + 4, full=full)


def _say_outcome(story: Story) -> None:
    if story.state.ended:
        answer, gaps = as_it_stands(story.state)
        waits = (f"Waiting for {each.id}: {pending_text(each)}" for each in story.state.pending())
        say_ending(story.result, answer, gaps or waits)
    else:
        say((story.status, "bold yellow"), "  ", UNENDED[story.status])
        say_usage(f"{story.last.label} has control", story.usage, story.state)


def _where(hops: Sequence[int], full: bool) -> str:
    names = [f"#{hop}" for hop in hops]
    if len(names) > _HOPS and not full:
        names[_HOPS - 1 : -1] = ["…"]
    return f"  at {' '.join(names)}"


def _say_hop(story: Story, stay: Stay) -> None:
    """With nothing cut."""
    assert stay.contract
    _say_stay(stay, options=True, full=True)
    say()
    say(("The contract as the hop began", "bold"))
    _say_passages(ContractText(story.trace.start).passages(stay.contract, stay.sees))
    for call in told(stay.exchanges):
        say()
        about = f"{call.exchange.title} · {call.exchange.charged.tokens:,} tokens"
        say((f"Call {call.number}", "bold"), (f"  {about}", "dim"))
        if call.remark:
            say((call.remark, "dim"), indent=2)
        _say_passages((*call.instructions, *call.tools, *call.messages, *call.reply))


def _say_passages(passages: Iterable[Passage]) -> None:
    for passage in passages:
        say((passage.title, "cyan"), indent=2)
        for line in passage.lines:
            say(line, indent=4)
