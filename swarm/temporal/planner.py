"""The planner: the local activity that folds a run's news into its journal, and says what the workflow does next.

It is the core's loop, turned inside out: Temporal calls it once for each piece of news. Its results are in the history,
and it is not called on a replay, so everything here and in the core is free to change between releases.

Temporal may call it and then discard the result. So it does no I/O, and it trusts a journal that it has kept only if
the workflow shows the mark that went out with that journal's last plan.
"""

import os
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from temporalio import activity

from swarm.core.events import (
    ROOT,
    Ended,
    Event,
    Finished,
    Halted,
    ModelFinished,
    Resumed,
    Started,
    ToolStarted,
    WaitFinished,
    WaitStarted,
)
from swarm.core.loop import Journal, deadline
from swarm.core.roster import Roster
from swarm.core.run.commands import CancelRun, Command, Completion, FromStep, ResumeRun, RetryRun, UndoRun, events_for
from swarm.core.state.state import State
from swarm.core.steps import steps
from swarm.errors import describe
from swarm.records.run import encode
from swarm.stores import summary
from swarm.temporal import copies, memos, queues, wire
from swarm_budgets import SwarmError
from swarm_contracts import Status

HEARTBEAT_SECONDS = 10.0  # of silence, after which a step's worker counts as dead
GRACE_SECONDS = 10.0  # past the deadline, after which a step that will not stop is given up
LOSSES = 5  # of one step in a row, after which the run fails
_LONGEST_STEP_SECONDS = 7 * 86_400
_GROWTH_BYTES = 8_000_000  # of history, before the run goes on in a new one
_MOST_BYTES = 30_000_000  # of compressed events that a new history can take over, under Temporal's 50 MB
_STAMP_BYTES = 64  # an event's time goes in within this distance of its end, unless its branch has a long id
# Histories hold orders, in which a key tells each kind of command but the one to resume.
_KEYS: dict[type[Any], str] = {
    CancelRun: "cancel", RetryRun: "retry", UndoRun: "undo", Completion: "complete", ModelFinished: "completed",
}  # fmt: skip


class Order(msgspec.Struct):
    """A command, with the team that the caller has, if any."""

    command: Command
    roster: Roster | None = None

    @property
    def cancels(self) -> bool:
        return isinstance(self.command, CancelRun)

    def encoded(self) -> bytes:
        key = _KEYS.get(type(self.command))
        fields: object = self.command
        if isinstance(self.command, FromStep):
            fields = {key: self.command}
        elif key:
            fields = msgspec.structs.asdict(self.command) | {key: True}
        return encode({"command": fields, "roster": self.roster})

    @classmethod
    def read(cls, encoded: bytes) -> "Order":
        given = msgspec.json.decode(encoded, type=_Encoded)
        fields = given.command
        kind, key = next(((kind, key) for kind, key in _KEYS.items() if fields.get(key)), (ResumeRun, ""))
        return cls(msgspec.convert(fields[key] if issubclass(kind, FromStep) else fields, kind), given.roster)


class _Encoded(msgspec.Struct):
    command: dict[str, Any]
    roster: Roster | None = None


@dataclass
class _Copy:
    """A run's journal, and its first line as the workflow has it."""

    journal: Journal
    first: bytes


class Planner:
    """Plans the runs whose workflows are on this worker."""

    def __init__(self) -> None:
        self._copies: copies.Recent[_Copy] = copies.Recent()  # by mark

    @activity.defn(name=wire.PLAN)
    async def plan(self, packed: bytes) -> bytes:
        question = msgspec.msgpack.decode(packed, type=wire.Question)
        copy = self._copies.take(question.mark)
        if copy is None and question.lines is None:
            return wire.pack(wire.Plan(then="resend"))
        try:
            copy = copy or _unfold(question)
        except Exception as error:
            if question.news.kind != "order" or question.running or Order.read(question.news.order).cancels:
                raise
            # A run at rest loses nothing by waiting for a worker that can read it.
            return wire.pack(wire.Plan(then="rest", refusal=f"The worker cannot read this run: {describe(error)}"))
        known = 0 if question.news.kind == "start" else len(copy.journal.events)
        try:
            refusal = _hear(copy, question)
            return self._answer(copy, known, question, refusal)
        except (Exception, SystemExit) as error:
            activity.logger.exception("Planning failed, so the run ends.")
            reason = f"The run could not be planned: {describe(error)}"
            copy.journal = _failed(copy.journal.events, max(known, 1), reason, question)
            return self._answer(copy, known, question, "")

    def _answer(self, copy: _Copy, known: int, question: wire.Question, refusal: str) -> bytes:
        lines = [_line(event, question.news) for event in copy.journal.events[known:]]
        plan = _next_moves(copy.journal.state, question)
        plan = replace(plan, mark=os.urandom(8).hex(), lines=lines, refusal=refusal)
        packed = wire.pack(plan)
        if len(packed) > wire.PAYLOAD_BYTES:
            return _cut_short(lines)
        if plan.then not in ("close", "leave"):
            self._copies.put(plan.mark, copy)
        return packed


def _unfold(question: wire.Question) -> _Copy:
    if question.news.kind == "start":  # the client's clock is not the server's, so the run's time starts here
        first = replace(copies.decode(question.news.events)[0], at=question.now)
        return _Copy(Journal([first]), encode(first))
    assert question.lines
    return _Copy(Journal(copies.decode(question.lines)), question.lines[0])


# Taking in the news.


def _hear(copy: _Copy, question: wire.Question) -> str:
    """Record the news and all that follows from it. Returns why a command is refused, if it is."""
    journal = copy.journal
    news = question.news
    if news.kind in ("order", "cancel"):
        try:
            order = Order.read(news.order) if news.kind == "order" else Order(CancelRun())
            running = not journal.state.ended
            events = events_for(journal.state, order.command, order.roster, question.now, running=running)
        except (SwarmError, msgspec.DecodeError) as error:
            return str(error)
        from_a_step = isinstance(order.command, FromStep)  # whose time is not free
        for event in events:
            _record(journal, event, question.now, worked=None if from_a_step else 0)
        if order.cancels:
            journal.give_up(lambda: question.now, _last_begun(question))
    elif news.kind == "takeover":
        if question.history_bytes > _MOST_BYTES and not (journal.state.ended or journal.state.closed):
            reason = f"The run's events pass {_MOST_BYTES:,} bytes, the most that Temporal can carry."
            _record(journal, failure(reason), question.now, worked=0)
            journal.give_up(lambda: question.now, 0)
    elif news.step in journal.state.open:  # otherwise the run gave the step up while its outcome was on the way
        _close_step(journal, copies.decode_later(copy.first, news.events), question)
    journal.advance(lambda: question.now)
    return ""


def _close_step(journal: Journal, events: Sequence[Event], question: wire.Question) -> None:
    news = question.news
    step = journal.state.open[news.step]
    turned_down = news.kind == "outcome" and not events  # by a worker that could not follow the run
    if turned_down and isinstance(step, ToolStarted) and step.key:  # any other step is tried again, as a lost one
        events = [steps.unbegun(step)]
    for event in events:
        if not (isinstance(event, Halted) and journal.state.closed):  # an undo has no run left to halt
            _record(journal, event, question.now, news.seconds)
    if news.step in journal.state.open:  # it must not stay open, or it would be begun again
        _record(journal, steps.lost(step), question.now, news.seconds)
    is_lost = turned_down or news.kind == "loss"
    if is_lost and not journal.state.closed and _losses(journal.events, step) >= LOSSES:
        reason = f"A step was lost with its worker {LOSSES} times in a row: {_subject(step)}."
        journal.record(failure(reason), question.now)


def _record(journal: Journal, event: Event, now: float, worked: float | None) -> None:
    """Record an event that took `worked` seconds. The rest of the time went on waiting for a worker, and is free."""
    if worked is not None:
        event = replace(event, idle=max(0.0, now - journal.state.now - worked))
    journal.record(event, now)


def _losses(events: Sequence[Event], step: Started) -> int:
    """How many attempts at this step have been lost since one last had an outcome."""
    attempts: dict[int, Started] = {}
    count = 0
    for event in events:
        if isinstance(event, Started) and _identity(event) == _identity(step):
            attempts[event.step] = event
        elif isinstance(event, Finished) and event.step in attempts:
            count += 1
            attempt = attempts[event.step]
            if replace(event, at=0.0, idle=0.0) not in (steps.lost(attempt), steps.unbegun(attempt)):
                count = 0
    return count


def _identity(step: Started) -> tuple[object, ...]:
    """What another attempt at the same step has in common with it."""
    fields = asdict(step)
    return (step.branch, _subject(step), fields.get("call"), fields.get("mode"))


def _subject(step: Started) -> str:
    fields = asdict(step)
    return f"{step.type} {step.agent} {fields.get('tool') or fields.get('job') or ''}".strip()


def _last_begun(question: wire.Question) -> int:
    """Steps begin in the order of their numbers, so an open one above this has not begun."""
    return max([question.news.step, *question.running])


def failure(reason: str) -> Halted:
    """Fail the run, once its writes in flight have finished."""
    return Halted(Status.failed, reason, cut="reads", branch=ROOT)


def _failed(events: Sequence[Event], known: int, reason: str, question: wire.Question) -> Journal:
    """End a run that the core raised on. The first `known` events are sound; the others are kept if they can be."""
    for sound in (events, events[:known]):
        for end in (_halt, _write_ending):
            with suppress(Exception, SystemExit):
                journal = Journal(sound)
                end(journal, reason, question)
                if all(_fits([_line(event, question.news)]) for event in journal.events[known:]):
                    return journal
    raise SwarmError(reason)


def _halt(journal: Journal, reason: str, question: wire.Question) -> None:
    """End the run as the core would, with what it has."""
    if not journal.state.closed:
        journal.record(Resumed(branch=ROOT), question.now)
        journal.record(replace(failure(reason), cut="all"), question.now)
    journal.give_up(lambda: question.now, _last_begun(question))


def _write_ending(journal: Journal, reason: str, question: wire.Question) -> None:
    """End the run without planning anything."""
    for number, step in list(journal.state.open.items()):
        if number > _last_begun(question):
            journal.record(steps.unbegun(step), question.now)
        else:
            journal.record(steps.lost(step), question.now)
    agent = journal.state.roster.entry
    journal.record(Ended(agent, Status.failed, reason, gaps=(reason,), branch=ROOT), question.now)


# Saying what comes next.


def _next_moves(state: State, question: wire.Question) -> wire.Plan:
    plan = wire.Plan(then="work", stop=[number for number in question.running if number not in state.open])
    news = question.news
    if state.ended or news.kind in ("takeover", "order", "more"):
        plan.memo = memos.of(state)
    is_full = question.events_left < 0 or question.grown_bytes > _GROWTH_BYTES
    is_full = is_full and news.kind not in ("start", "takeover")
    if state.ended and not summary(state).must_keep:
        plan.then = "close"
    elif state.ended and is_full:
        plan.then = "leave"
    elif state.ended:
        plan.then = "rest"
    elif is_full:  # let the activities in flight finish, and leave the steps that have not begun to the next history
        in_flight = [step for number, step in state.open.items() if number in question.running]
        if all(isinstance(step, WaitStarted) for step in in_flight):
            plan.then = "leave"
    else:
        unbegun = [step for number, step in state.open.items() if number not in question.running]
        plan.begin = [_begin(state, step, question.now) for step in unbegun if step.within is None]
    return plan


def _begin(state: State, step: Started, now: float) -> wire.Activity | wire.Timer:
    left = state.seconds_left()
    if isinstance(step, WaitStarted):
        seconds = step.at + step.seconds - now
        if seconds < left:
            return wire.Timer(step.step, max(0.001, seconds), encode(WaitFinished(step.step, branch=step.branch)))
        return wire.Timer(step.step, max(0.001, left), encode(deadline(state)))
    timeout = min(max(0.0, left) + GRACE_SECONDS, _LONGEST_STEP_SECONDS)
    label = f"{step.step} {_subject(step)}"
    return wire.Activity(step.step, label, _queue_of(state, step), timeout, HEARTBEAT_SECONDS)


def _queue_of(state: State, step: Started) -> str | None:
    """The task queue of a step, unless it is the workflow's own."""
    place = state.place_of(step)
    seat = state.roster.seats.get((*place, step.agent)[0])  # a nested team works where the agent that called it does
    if seat is None or seat.queue is None:
        return None
    return queues.on_server(seat.queue)


def _line(event: Event, news: wire.News) -> wire.NewEvent:
    encoded = encode(event)
    if news.events:
        start = news.events[0][:-_STAMP_BYTES]
        if encoded.startswith(start):
            return wire.NewEvent(encoded[len(start) :], len(start))
    return wire.NewEvent(encoded)


def _fits(lines: list[wire.NewEvent]) -> bool:
    return len(wire.pack(wire.Plan(then="more", lines=lines))) <= wire.PAYLOAD_BYTES


def _cut_short(lines: list[wire.NewEvent]) -> bytes:
    """A plan of the first lines alone. A run can stop and go on at any event, so the rest is planned again."""
    count = bisect(range(1, len(lines) + 1), False, key=lambda size: not _fits(lines[:size]))
    if not count:
        raise SwarmError(f"an event passes {wire.PAYLOAD_BYTES:,} bytes compressed, the most that Temporal takes")
    return wire.pack(wire.Plan(then="more", lines=lines[:count]))
