"""Reading from a run's events what one agent did with each request, for a router to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from swarm.core import events as ev
from swarm.core import views
from swarm.core.loop import apply, begin
from swarm.core.roster import Seat
from swarm.core.state.state import Branch
from swarm_budgets import NOTHING, Spent
from swarm_contracts import Status
from swarm_routing.history import LeftOut, Routing


@dataclass
class _Visit:
    """An agent's time in control of a branch of the run's own team."""

    agent: str
    seat: Seat
    texts: tuple[str, ...]
    last_call: Spent | None = None  # of its model, if that made its last move
    used_tools: bool = False
    delegated: bool = False
    found: bool = False  # it recorded a fact, or marked work as done
    noted: bool = False  # it recorded or lifted a constraint, or listed work
    exit: ev.Transferred | ev.Ended | None = None
    next: "_Visit | None" = None


def routings(events: Sequence[ev.Event], agent: str, status: Status) -> Iterator[Routing]:
    """`status` is how the run ended."""
    settled: set[tuple[str, ...]] = set()  # an agent that gets a request back after the work is not routing it
    for visit in _visits(events):
        if visit.agent != agent or visit.texts in settled or not visit.texts[-1].strip() or _failed(visit):
            continue
        routing = _routing(visit, status)
        if routing.left_out != "bounced" or _failed(visit.next):
            settled.add(visit.texts)
        yield routing


def _routing(visit: _Visit, status: Status) -> Routing:
    event = visit.exit
    if visit.delegated or not isinstance(event, ev.Transferred):
        return _kept(visit, status)
    left_out: LeftOut | None = None
    if status is not Status.completed:
        left_out = "unfinished"
    elif _bounced(visit):
        left_out = "bounced"
    call = visit.last_call or NOTHING
    return Routing(
        texts=visit.texts,
        to=event.to,
        left_out=left_out,
        by_model=visit.last_call is not None,
        tokens=call.tokens,
        spend=call.spend,
        did_more=visit.used_tools or visit.found or visit.noted or bool(event.owed),
        needs_more=event.to in visit.seat.gated and (event.payload is not None or visit.used_tools),
    )


def _kept(visit: _Visit, status: Status) -> Routing:
    """A model's question shows that the request was too vague to route. A router's shows only that it was unsure."""
    model_asked = visit.last_call is not None and isinstance(visit.exit, ev.Ended) and not visit.exit.paused
    if status is Status.completed or (status is Status.waiting and model_asked):
        return Routing(texts=visit.texts, to=None)
    return Routing(texts=visit.texts, to=None, left_out="unfinished")


def _bounced(visit: _Visit) -> bool:
    """The receiver failed, or did nothing but send it back, or on to a peer that the sender could have chosen."""
    receiver = visit.next
    if receiver is None or not isinstance(receiver.exit, ev.Transferred):
        return False
    if _failed(receiver):
        return True
    worked = receiver.used_tools or receiver.delegated or receiver.found
    return not worked and receiver.exit.to in (visit.agent, *visit.seat.peers)


def _failed(visit: _Visit | None) -> bool:
    return visit is not None and isinstance(visit.exit, ev.Transferred) and visit.exit.recovery


def _visits(events: Sequence[ev.Event]) -> list[_Visit]:
    """Folding gives the very texts that a router would have been asked."""
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    if start.roster.supervised:  # nobody transfers there
        return []
    state = begin(start)
    visits = [_begin(state.root)]
    current = {ev.ROOT: visits[0]}
    for event in events[1:]:
        visit = current.get(event.branch)
        if visit:
            step = state.open.get(event.step) if isinstance(event, ev.Finished) else None
            _read(visit, event, step)
        apply(state, event)
        if visit and isinstance(event, ev.Transferred):
            visit.next = current[event.branch] = _begin(state.live[event.branch])
            visits.append(visit.next)
        elif visit and isinstance(event, ev.Forked):
            current[event.child] = _begin(state.live[event.child])
            visits.append(current[event.child])
    return visits


def _begin(branch: Branch) -> _Visit:
    return _Visit(branch.hold.agent, branch.hold.seat, tuple(views.texts_to_route(branch)))


def _read(visit: _Visit, event: ev.Event, step: ev.Started | None) -> None:
    match event:
        case ev.ModelFinished() if event.reply and isinstance(step, ev.ModelStarted) and step.purpose == "turn":
            visit.last_call = event.charged
        case ev.ToolFinished(outcome="ok"):
            visit.used_tools = True
        case ev.Forked():
            visit.delegated = True
        case ev.Noted() if event.call is not None:  # else it is from intake, which runs before a router too
            visit.found |= bool(event.facts or event.done)
            visit.noted |= bool(event.constraints or event.lifted or event.remaining)
        case ev.Transferred() | ev.Ended():
            visit.exit = event
