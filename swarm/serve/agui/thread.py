"""One response: the runs of a thread that a request began, resumed or joined, told as one AG-UI run."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from ag_ui import core as ui

from swarm.core import events as ev
from swarm.serve.agui.asking import LATEST_TURN, Asking
from swarm.serve.agui.interrupts import interrupt
from swarm.serve.agui.keys import Listing
from swarm.serve.agui.turn import Told, Turn
from swarm.serve.callers import Caller
from swarm.serve.runs import Run, Runs
from swarm_contracts import Status

SNAPSHOT_TURNS = 100
_CHANGES_OVERVIEW = (ev.RunStarted, ev.Resumed, ev.Finished, ev.Transferred, ev.Forked, ev.Ended)


class Thread:
    """It keeps the messages that the client should have, so that it can send them all whenever the two may differ."""

    def __init__(self, runs: Runs, caller: Caller, asking: Asking, latest: str | None) -> None:
        self._latest = latest  # the key of the thread's last turn
        self._runs = runs
        self._disclosure = runs.disclosure
        self._caller = caller
        self._asking = asking
        self._turns: dict[str, Turn] = {}  # by run id, oldest first
        self._told: list[Turn] = []
        self._has_history = False
        self._overview: dict[str, Any] = {}
        self._step: str | None = None  # the holder, as the AG-UI step that is open

    async def tell(self, run: Run, *, snapshot: bool) -> AsyncIterator[ui.BaseEvent]:
        """A run's events after its first `since`, until it rests. `snapshot` first sends all that came before."""
        turn = Turn(self._runs.names.key(run.id), self._disclosure)
        self._turns[run.id] = turn
        self._told = [*(each for each in self._told if each.key != turn.key), turn]
        events = run.events()
        async for event in events:  # what came before this request is only taken in, and the user's message always did
            await self._see(turn, event)
            if turn.position >= max(run.since, 1):
                break
        turn.has_retracted = False
        if snapshot:
            yield await self._snapshot()
        for each in self._changes(turn):
            yield each
        async for event in events:
            for each in await self._see(turn, event):
                yield each
            if turn.has_retracted:
                turn.has_retracted = False
                yield await self._snapshot()
            if isinstance(event, _CHANGES_OVERVIEW):
                for each in self._changes(turn):
                    yield each

    @property
    def was_cancelled(self) -> bool:
        state = self._told[-1].state if self._told else None
        return bool(state and state.ended and state.ended.status is Status.cancelled)

    async def _see(self, turn: Turn, event: ev.Event) -> list[ui.BaseEvent]:
        if isinstance(event, ev.ApprovalAsked) and await self._runs.may_approve(self._caller, event.pending):
            turn.own.add(event.pending.id)
        return list(turn.see(event))

    def _changes(self, turn: Turn) -> Told:
        overview = turn.overview() | {LATEST_TURN: self._latest}
        holder = overview["holder"] if overview["status"] == "running" else None
        if holder != self._step:
            if self._step:
                yield ui.StepFinishedEvent(step_name=self._step)
            if holder:
                yield ui.StepStartedEvent(step_name=holder)
            self._step = holder
        if overview != self._overview:
            self._overview = overview
            yield ui.StateSnapshotEvent(snapshot=overview)

    async def _snapshot(self) -> ui.MessagesSnapshotEvent:
        if not self._has_history:
            self._has_history = True
            await self._read_history()
        turns = self._turns.values()
        return ui.MessagesSnapshotEvent(messages=[each for turn in turns for each in turn.messages.values()])

    async def _read_history(self) -> None:
        turns = {}
        listing = Listing(await self._runs.turns(self._caller, self._asking.thread), self._runs.names)
        for stored in listing.standing[-SNAPSHOT_TURNS:]:
            if stored.run_id in self._turns:
                turns[stored.run_id] = self._turns.pop(stored.run_id)
            elif trace := await self._runs.stored(stored.run_id).trace():
                turn = Turn(self._runs.names.key(stored.run_id), self._disclosure)
                for event in trace:
                    await self._see(turn, event)
                turns[stored.run_id] = turn
        self._turns |= turns

    async def end(self, *, joined: bool) -> ui.BaseEvent:
        """The last event. A page that joins learns of every open decision, and of no failure as if it were new."""
        ids: dict[str, Any] = {"thread_id": self._asking.thread, "run_id": self._asking.run}
        if not self._told:
            return ui.RunFinishedEvent(**ids)
        state = self._told[-1].state
        assert state and state.ended
        ended = state.ended
        given = {"output": ended.output, "stoppedBy": ended.stopped_by}
        result = {"status": ended.status.value, "answer": ended.answer}
        result |= {name: value for name, value in given.items() if value is not None}
        outcome: ui.RunFinishedOutcome = ui.RunFinishedSuccessOutcome()
        if interrupts := await self._interrupts(list(self._turns.values()) if joined else self._told):
            outcome = ui.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif ended.status is Status.failed and not joined:
            return ui.RunErrorEvent(code="failed", message=ended.answer)
        elif ended.status is Status.cancelled:
            outcome = ui.RunFinishedCancelledOutcome()
        return ui.RunFinishedEvent(**ids, result=result, outcome=outcome)

    async def _interrupts(self, turns: Sequence[Turn]) -> list[ui.Interrupt]:
        found = []
        for turn in turns:
            assert turn.state
            for pending in turn.state.pending():
                may_approve = await self._runs.may_approve(self._caller, pending)
                found.append(interrupt(turn, pending, self._disclosure, may_approve=may_approve))
        return found
