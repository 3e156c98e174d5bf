"""Starting a run in this process, or taking up one that exists. A turn of a conversation waits in its line first."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from swarm.building.compiled import CompiledTeam
from swarm.calling import threads
from swarm.core.events import Event, RunStarted
from swarm.core.loop import Journal, breakdown, cancellation, fold
from swarm.core.run.commands import (
    CancelRun,
    Command,
    ResumeRun,
    RetryRun,
    check_owner,
    check_same_request,
    check_same_run,
    events_for,
)
from swarm.core.state.state import State
from swarm.engine import driving
from swarm.engine.perform.remote import remote_calls, remote_cards
from swarm.engine.run_writer import RunWriter
from swarm.engine.showing import Watcher
from swarm.engine.storage import Storage, call
from swarm.errors import RunBusy, StoreError
from swarm.records.run import Result
from swarm.sessions import conversation, queueing, records
from swarm.sessions.options import (
    RunOptions,
    as_next_turn,
    check_lifts,
    check_prices,
    check_prices_to_go_on,
    check_prices_to_start,
    first_event,
    limits_spend,
)
from swarm.stores import Line, Store, is_shared, rulings
from swarm.stores.sharing import Opening
from swarm_budgets import SwarmError


class Session:
    """A team at work on its storage. `taken_up` gets the result of each interrupted run that it finishes."""

    def __init__(self, team: CompiledTeam, storage: Storage, taken_up: list[Result] | None = None) -> None:
        self.team = team
        self.name = team.settings.name
        self.storage = storage
        self._taken_up = taken_up

    # Starting.

    async def prepare(self, text: str, options: RunOptions) -> Callable[[Watcher], Awaitable[Result]]:
        """Raises for the caller's mistakes, or returns what begins the run."""
        previous = await conversation.previous_turn(options.get("after"), self.storage.load, self.name)
        first = first_event(await remote_cards.informed(self.team), text, options, previous)
        self.storage.check_can_count(first.allowances)
        if first.conversation is not None:
            _ = self.storage.shared  # raises for a store that cannot keep it
        return partial(self._start_after, previous, first)

    async def _start_after(self, previous: conversation.Previous | None, first: RunStarted, watcher: Watcher) -> Result:
        await conversation.close(previous, self.rule)
        result = await self.start(first, watcher)
        if previous and previous.origins:
            result._latest.origins = previous.origins
        return result

    async def start(self, first: RunStarted, watcher: Watcher) -> Result:
        """Run from the first event; or, if the store knows this run, from where it stopped."""
        store = self.storage.store if first.conversation is None else self.storage.shared
        if store is None:
            return await self._begin(first, (), watcher, None)
        if not (first.conversation is not None and (first.earlier or first.lifted)):  # those are checked first
            async with self._writing(store, first.run_id, watcher) as writer:
                opening = await writer.open_run(first)
                if opening and first.conversation is None:
                    return await self._begin(first, (), watcher, writer)
                if opening:
                    return await self._take_new_turn(first, watcher, writer, opening)
        return await self._start_step_by_step(store, first, watcher)

    async def _start_step_by_step(self, store: Store, first: RunStarted, watcher: Watcher) -> Result:
        watcher.can_be_resumed = self.storage.store is not None
        if known := await self.storage.load(first.run_id):
            check_same_request(known.start, first)
            if (journal := Journal(known.events)).state.closed and journal.state.ended:
                return self.team.result(journal)
        async with self._writing(store, first.run_id, watcher) as writer:
            if stored := await writer.take_over():
                check_same_request(stored.state.start, first)
                return await self._go_on(stored, ResumeRun(), watcher, writer)
            if queued := await writer.request():
                check_same_request(queued, first)
                return await self._take_turn(queued, watcher, writer)
            if first.conversation is None:
                return await self._begin(first, (), watcher, writer)
            await self._check_fits_conversation(first, first.conversation)
            return await self._take_new_turn(first, watcher, writer)

    @asynccontextmanager
    async def _writing(self, store: Store, run_id: str, watcher: Watcher) -> AsyncIterator[RunWriter]:
        """A lease that the writer takes lasts for this block."""
        watcher.can_be_resumed = self.storage.store is not None
        writer = RunWriter(store, run_id, watcher.cancel)
        with self.storage.at_work.of(watcher):
            try:
                yield writer
            except asyncio.CancelledError:
                watcher.task_cancelled()
                if not watcher.is_leaving:
                    with anyio.CancelScope(shield=True), suppress(StoreError, RunBusy):
                        await self._call_off(store, writer)
                raise
            finally:
                await writer.release()

    async def _call_off(self, store: Store, writer: RunWriter) -> None:
        """Its task may be cancelled before any engine has the run, as in a line or while `deps` are built."""
        journal = await writer.load()
        if journal is None:
            if is_shared(store):
                await writer.withdraw(store)
            return
        if not writer.has_acquired:  # the run is somebody else's
            return
        if not journal.state.ended:
            rulings.record(journal, CancelRun())
            await writer.keep(journal)
        await remote_calls.let_go(self.team, journal.state)

    async def _begin(
        self, first: RunStarted, then: Sequence[Event], watcher: Watcher, writer: RunWriter | None
    ) -> Result:
        return await driving.drive(self.team, self.storage, Journal([first]), then, watcher, writer, is_new=True)

    # Going on.

    async def command(self, run: str | Result, asked: Command, watcher: Watcher | None = None) -> Result:
        """Carry out a command on a stored run, or on a result if it is kept nowhere else."""
        watcher = watcher or Watcher()
        if isinstance(run, Result) and self.storage.store is None and run.conversation is None:
            return await self._in_memory(run, asked, watcher)
        run_id = run if isinstance(run, str) else run.run_id
        store = self._store_of(run_id)
        async with self._writing(store, run_id, watcher) as writer:
            journal = await writer.take_over()
            start = journal.state.start if journal else await writer.request()
            if start is None:
                raise self._unknown(run_id)
            if isinstance(run, Result):
                check_same_run(start, run._state.start)
            if journal:
                return await self._go_on(journal, asked, watcher, writer)
            if asked != ResumeRun():
                raise SwarmError(f"Run {run_id!r} has not begun. Resume it with nothing else, or cancel it.")
            return await self._take_turn(start, watcher, writer)

    def _store_of(self, run_id: str) -> Store:
        store = self.storage.in_use
        if store is None:
            raise self._unknown(run_id)
        return store

    def _unknown(self, run_id: str) -> SwarmError:
        if self.storage.store is not None:
            return rulings.no_such_run(run_id)
        return SwarmError(
            f"Run {run_id!r} cannot be found, because the team has no store. Pass the Result, or set store=. "
            "Without a store, a conversation is known only to the Swarm object that ran it."
        )

    async def _in_memory(self, run: Result, asked: Command, watcher: Watcher) -> Result:
        latest = run._latest
        with conversation.driven(latest):
            journal = Journal(latest.events)
            latest.events = journal.events
            result = await self._go_on(journal, asked, watcher, None)
        result._latest = latest
        return result

    async def _go_on(self, journal: Journal, asked: Command, watcher: Watcher, writer: RunWriter | None) -> Result:
        state = journal.state
        team = await remote_cards.informed(self.team, state.roster)
        events = events_for(state, asked, team.roster, time.time())
        if state.ended and not events:
            return self.team.result(journal)
        check_prices_to_go_on(self.team, state, asked)
        if isinstance(asked, RetryRun):
            self.storage.check_can_count(asked.allowances)
        name = state.start.conversation
        if writer and name is not None and conversation.needs_its_turn(state, asked):
            line = await self._wait_in_line(name, None, watcher, writer)
            if line is None:
                return driving.result_so_far(self.team, journal)
            if line.latest != state.start.run_id:
                latest = await self._latest(line)
                events = await conversation.catching_up(state, asked, events, latest, self.storage)
                if latest and not state.closed:
                    standing = latest.standing()
                    check_prices(self.team, limits_spend([standing.conversation_budget], standing.allowances))
            if not (state.ended or state.closed):
                events += await self._bound_by_queue([*journal.events, *events])
        return await driving.drive(self.team, self.storage, journal, events, watcher, writer, is_new=False)

    async def cancel(self, run_id: str, *, withdraw: bool = False, by: str | None = None) -> Result:
        store = self._store_of(run_id)
        await call(lambda: records.check_run(store, run_id, self.name))
        return await self.rule(run_id, CancelRun(withdraw=withdraw, by=by))

    async def rule(self, run_id: str, asked: CancelRun) -> Result:
        """It may have to wait for the run's owner, so it takes none of the threads that are kept for stores."""
        store = self._store_of(run_id)
        journal = await threads.outcome(threads.start(lambda: rulings.rule(store, run_id, asked), None))
        await remote_calls.let_go(self.team, journal.state)
        return self.team.result(journal)

    async def take_up(self, run_id: str) -> None:
        """Finish a run that was interrupted, unless another process has it or has done so."""
        store = self._store_of(run_id)
        watcher = Watcher()
        watcher.is_background = True
        async with self._writing(store, run_id, watcher) as writer:
            journal = await writer.take_over()
            if journal and not journal.state.ended:
                result = await self._go_on(journal, ResumeRun(), watcher, writer)
            elif queued := await writer.request():
                result = await self._take_turn(queued, watcher, writer)
            else:  # giving up its lease takes it out of any line
                return
        if self._taken_up is not None:
            self._taken_up.append(result)

    # Conversations.

    async def _check_fits_conversation(self, first: RunStarted, name: str) -> None:
        """The caller's mistakes, while there is still a caller to tell."""
        await call(lambda: records.check_conversation(self.storage.shared, name, self.name))
        if not (first.earlier or first.lifted):
            return
        latest = await self._latest(await call(lambda: self.storage.shared.line(name)))
        if latest and first.earlier:
            raise SwarmError(f"Conversation {name!r} has begun. after= and history= are only for its first turn.")
        if not first.earlier:
            check_lifts(first.lifted, latest.constraints if latest else ())

    async def _take_new_turn(
        self, request: RunStarted, watcher: Watcher, writer: RunWriter, opening: Opening | None = None
    ) -> Result:
        """A caller who is told of their mistake will send the message again, so this request must not run later."""
        try:
            return await self._take_turn(request, watcher, writer, opening, is_new=True)
        except SwarmError as error:
            if not isinstance(error, StoreError):
                await writer.withdraw(self.storage.shared)
            raise

    async def _take_turn(
        self,
        request: RunStarted,
        watcher: Watcher,
        writer: RunWriter,
        opening: Opening | None = None,
        *,
        is_new: bool = False,
    ) -> Result:
        """A request that is not new was left in the line by a shutdown or a crash."""
        assert request.conversation is not None
        check_owner(request, self.name)
        line = opening.line if opening else None
        if not (line and line.first == request.run_id):
            line = await self._wait_in_line(request.conversation, request, watcher, writer)
        if line is None and watcher.is_leaving:
            return driving.result_so_far(self.team, Journal([request]))
        if line is None:
            return await self._begin(request, [cancellation()], watcher, writer)
        latest = fold(opening.latest) if opening and opening.latest else await self._latest(line)
        if latest and latest.roster.name != self.name:  # two teams may have begun it at the same moment
            await call(partial(records.check_conversation, self.storage.shared, request.conversation, self.name))
        storage = self.storage
        previous = await conversation.following(latest, storage.load, store=storage.shared) if latest else None
        if request.instead_of:
            replaced = await call(partial(conversation.replaced_by, request, self.storage.shared))
            previous = previous and conversation.without(previous, replaced, request)
        team = await remote_cards.informed(self.team, request.roster)
        first = as_next_turn(request, previous, team.roster, time.time())
        try:  # it may have inherited a limit in dollars
            check_prices_to_start(self.team, first)
        except SwarmError as error:
            return await self._begin(first, [breakdown(str(error))], watcher, writer)
        return await self._begin(first, () if is_new else await self._bound_by_queue([first]), watcher, writer)

    async def _bound_by_queue(self, events: Sequence[Event]) -> list[Event]:
        return await call(lambda: conversation.bound_by_queue(self.storage.shared, events))

    async def _latest(self, line: Line) -> State | None:
        trace = await self.storage.load(line.latest) if line.latest else None
        return fold(trace) if trace else None

    async def _wait_in_line(
        self, name: str, request: RunStarted | None, watcher: Watcher, writer: RunWriter
    ) -> Line | None:
        """Returns the line once this run is at its front, or None if the watcher has stopped it before then."""
        store = self.storage.shared
        await writer.join_line(store, name, request)
        return await queueing.until_first(store, name, writer.run_id, watcher, self)
