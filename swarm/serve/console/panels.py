"""The HTML of the console's panels. A button says what it does in `data-` attributes, which console.js reads."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from swarm.core.events import Pending
from swarm.core.state.state import State, WriteEntry
from swarm.core.views import has_expired
from swarm.explain import parts
from swarm.explain.amounts import SCRIPTED, budget_line, counted, moment
from swarm.explain.changes import as_json, call_text, pending_text, short
from swarm.explain.costs import NEEDS, money
from swarm.explain.markup import Markup, folded, in_order, joined, soft, tag, whole
from swarm.explain.story import Story, as_it_stands
from swarm.records.run import Trace
from swarm.serve.runs import AT_WORK
from swarm.stores import FoundRun, StoredRun


@dataclass(frozen=True)
class Turn:
    """One run of the conversation that is open."""

    stored: StoredRun
    state: State | None  # None while it is queued
    draft: str  # what its model has written so far
    decidable: frozenset[str]  # the ids of the decisions that this operator may make
    is_last: bool

    def seconds_to_expire(self) -> list[float]:
        """For each approval that is still open. Its card changes then, though its run does not."""
        now = time.time()
        expiries = (each.expires_at for each in (self.state.pending() if self.state else ()))
        return [min(at, 2**37) - now for at in expiries if at is not None and at >= now]


def listing(runs: Sequence[FoundRun], selected: str | None) -> Markup:
    """Runs, each with its caller, its cost, and why it did not complete."""
    return joined(_row(run, run.run_id == selected) for run in runs)


def waiting(runs: Sequence[FoundRun], selected: str | None, more: str | None) -> Markup:
    return joined(listing(runs, selected), more and tag("a", "There are more", href=more))


def pager(number: int, before: str | None, after: str | None) -> Markup:
    if not (before or after):
        return Markup()
    links = (before and tag("a", "Previous", href=before), after and tag("a", "Next", href=after))
    return joined(links[0], tag("span", f"Page {number:,}", class_="soft"), links[1])


def _row(run: FoundRun, is_selected: bool) -> Markup:
    about = (_age(run.started), run.caller and (" · ", tag("bdi", run.caller)))
    state = tag("b", NEEDS[run.needs] if run.needs else run.state, class_=f"dot {run.state}")
    return tag(
        "button",
        tag("span", short(run.text, 90) or "(a file)", class_="words", dir="auto"),
        tag("span", money(run.spend) if run.spend else None, class_="price"),
        tag("small", state, " ", about),
        tag("small", run.reason, dir="auto") if run.reason else None,
        data_open=run.run_id,
        title=f"{moment(run.started)}\n{run.reason}".strip(),
        aria_current="true" if is_selected else None,
    )


def more_turns(count: int, side: str, nearest: str) -> Markup:
    return tag("button", f"Show {counted(count, f'{side} turn')}", data_open=nearest, class_="further")


def _age(at: float) -> str:
    seconds = time.time() - at
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def turn(shown: Turn, *, is_selected: bool) -> Markup:
    stored = shown.stored
    text = shown.state.start.said.text if shown.state else stored.text
    actions = [tag("button", "Show this run", data_open=stored.run_id)] if not is_selected else []
    if stored.state == "interrupted" or (shown.state and _may_move(shown.state)):
        actions.append(tag("button", "Resume", data_resume=stored.run_id))
    if stored.state in (*AT_WORK, "waiting") and not (shown.state and shown.state.closed):
        actions.append(tag("button", "Cancel", data_cancel=stored.run_id))
    state = stored.state
    if state == "waiting" and shown.state and shown.state.closed and not shown.is_last:
        state = "answered"
    return tag(
        "article",
        tag("div", folded(text, 600), class_="said"),
        _reply(shown),
        tag("footer", tag("b", state, class_=f"dot {state}"), actions),
        tabindex=-1,
        aria_current="true" if is_selected else None,
    )


def _may_move(state: State) -> bool:
    """It waits, but for a decision that has lapsed, is recorded already, or may have been made at a remote peer."""
    if not (state.ended and state.ended.paused):
        return False
    waiting = state.pending()
    return not waiting or any(each.elsewhere or has_expired(each, time.time()) for each in waiting)


def _reply(shown: Turn) -> Iterator[Markup]:
    state = shown.state
    if state is None:
        return
    words = whole(shown.draft or "…")
    if state.ended:
        words = folded(as_it_stands(state)[0], 1_500)
    yield tag("div", tag("small", state.root.hold.agent), words, class_="reply")
    if state.ended:  # a decision can only be taken once the other branches rest too
        for pending in state.pending():
            yield _decision(shown.stored.run_id, pending, pending.id in shown.decidable)
        for write in state.to_settle():
            yield _unknown_write(shown.stored.run_id, write)


def _unknown_write(run_id: str, write: WriteEntry) -> Markup:
    buttons = [
        tag("button", "It happened", data_happened="true"),
        tag("button", "It did not happen", data_happened="false"),
    ]
    return tag(
        "div",
        tag("b", f"Did this write of {write.agent} happen?"),
        tag("div", in_order(call_text(write.tool, write.arguments)), class_="block"),
        soft(f"Look for the key {write.key}. If it did not happen, a later turn may make it."),
        tag("div", buttons, class_="buttons"),
        class_="decision",
        data_run=run_id,
        data_write=write.key,
    )


def _decision(run_id: str, pending: Pending, may_decide: bool) -> Markup:
    """Nothing in it is folded or cut: whoever decides must see every argument."""
    buttons = [tag("button", "Approve", data_answer="true", class_="primary")]
    if pending.tool is None:
        buttons = [tag("button", f"Choose {option}", data_answer=as_json(option)) for option in pending.options]
    controls = joined(
        tag("input", name="reason", placeholder="If you deny it, tell the agent why", aria_label="Reason"),
        tag("div", buttons, tag("button", "Deny", data_answer="false"), class_="buttons"),
    )
    if not may_decide:
        controls = soft("The application does not let you decide this.")
    if has_expired(pending, time.time()):
        controls = soft("It has expired, and the call will not be made. Resume the run to go on.")
    if pending.elsewhere:
        controls = soft("Someone at that peer's server decides. Resume the run to ask again.")
    return tag(
        "div",
        tag("b", f"{pending.agent} waits for a decision"),
        tag("div", in_order(pending_text(pending)), class_="block"),
        soft(f"Expires {moment(min(pending.expires_at, 2**37))}") if pending.expires_at else None,
        controls,
        class_="decision",
        data_run=run_id,
        data_pending=pending.id,
    )


def run(trace: Trace, *, running: bool) -> dict[str, Markup]:
    """The panels of one run, by the id of the element that each goes in."""
    story = Story(trace, running=running)
    ended = story.state.ended
    gaps = ended.gaps if ended and not ended.paused else ()
    outcome = joined(
        parts.status(story),
        tag("span", budget_line(story.usage, story.state.ledger.cap)),
        soft(f"Run {story.run_id}"),
        (tag("div", tag("b", "Gap:"), folded(gap), class_="labelled") for gap in gaps),
        soft(SCRIPTED) if story.trace.start.roster.scripted else None,
    )
    return {
        "outcome": outcome,
        "rules": parts.rules(story),
        "route": parts.route(story),
        "budget": parts.budget(story),
        "contract": parts.contract(story),
        "findings": parts.findings(story),
        "hops": parts.hops(story),
    }
