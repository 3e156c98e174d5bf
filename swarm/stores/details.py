"""What a store may keep beside a run's events, so that runs can be found and added up without reading them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from swarm.core.events import Ended, Event
from swarm.core.state.state import State
from swarm.records.callers import caller_of
from swarm.records.charges import Charge, charges
from swarm_budgets import Spent
from swarm_contracts import Status

DECIDED = "It has its decisions, and has yet to be resumed."
SEARCHED_CHARS = 2_000  # of a message, and as many of its answer
_REASON_CHARS = 200

Need = Literal["decision", "finding", "resume"]


class AtRest(Struct, frozen=True):
    """What takes a pass over the events, and so is worked out only when the run rests."""

    charges: list[Charge]
    words: str
    allowances: list[str]
    team: str
    started: float
    unfinished: bool


class Details(Struct, frozen=True):
    """`used` leaves out steps in flight. `reason` says why the run did not complete."""

    started: float
    caller: str | None
    scripted: bool
    used: Spent
    needs: Need | None
    reason: str
    at_rest: AtRest | None


def details(state: State, events: Sequence[Event]) -> Details:
    start = state.start
    used = state.used_so_far()
    ended = state.ended
    reason = _reason(state, ended)[:_REASON_CHARS] if ended else ""
    rest = at_rest(state, events) if ended else None
    return Details(start.at, caller_of(start), state.roster.scripted, used, needs(state), reason, rest)


def at_rest(state: State, events: Sequence[Event]) -> AtRest:
    ended = state.ended
    texts = (state.start.said.text, *((ended.answer, _reason(state, ended)) if ended else ()))
    words = "\n".join(text[:SEARCHED_CHARS] for text in texts).casefold()
    names = dict.fromkeys(each.name for each in (*state.start.allowances, *state.allowances))
    unfinished = ended is None or ended.status not in (Status.completed, Status.waiting)
    return AtRest(charges(events), words, list(names), state.roster.name, state.start.at, unfinished)


def needs(state: State) -> Need | None:
    """What a person has to do for a run: make a decision, find out about an unknown write, or resume it.

    A question is for the user, and a remote peer's approval for someone at that peer's server.
    """
    ended = state.ended
    if ended is None:
        return None
    pending = state.pending()
    if any(not each.elsewhere for each in pending):
        return "decision"
    if state.to_settle():
        return "finding"
    if ended.paused and not pending and not state.start.assignment:
        return "resume"
    return None


def _reason(state: State, ended: Ended) -> str:
    if ended.paused and not state.pending():
        return DECIDED
    if ended.status is Status.completed:
        return ""
    if state.root.halt and ended.status is not Status.unknown:
        return state.root.halt.reason
    if ended.status is Status.unknown:
        return ended.gaps[-1] if ended.gaps else ""
    return ended.gaps[0] if ended.gaps else ended.answer
