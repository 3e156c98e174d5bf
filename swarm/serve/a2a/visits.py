"""Serving another team's run: the peer's end of the extension. A visit is one run, whose key is the visit's id."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from a2a.types import Message, Part, Role, Task, TaskState, TaskStatus, TaskStatusUpdateEvent

from swarm.core import limits, views
from swarm.core.events import Pending
from swarm.core.loop import Journal
from swarm.core.remote_wire import EXTENSION, Assignment, Letter, Terms
from swarm.core.run.commands import ResumeRun
from swarm.core.state.state import State
from swarm.definitions.schemas import Invalid
from swarm.engine.polling import Polls
from swarm.serve.a2a.reports import Reporter, is_the_callers_own
from swarm.serve.a2a.tasks import state_named
from swarm.serve.callers import Caller
from swarm.serve.refusal import Refusal, invalid, not_found
from swarm.serve.runs import Run, Runs
from swarm.sessions.options import check_prices
from swarm.stores.addresses import MEMORY
from swarm.stores.sqlite import SqliteStore
from swarm_budgets import SwarmError
from swarm_contracts.compact import too_deep

HEARTBEAT_SECONDS = 1.0


def letter_in(message: Message) -> Letter | None:
    """None for a plain message."""
    if EXTENSION not in message.metadata.fields:
        return None
    text = message.metadata.fields[EXTENSION].string_value
    try:
        if not too_deep(msgspec.json.decode(text), 2 * limits.RESULT_DEPTH):
            return msgspec.json.decode(text, type=Letter)
    except (msgspec.DecodeError, RecursionError, SwarmError):
        pass
    raise invalid(f"The metadata of {EXTENSION} is not a letter of that version.")


class Visits:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def updates(
        self, caller: Caller, message: Message, letter: Letter
    ) -> AsyncIterator[Task | TaskStatusUpdateEvent]:
        """The task, a sign of life each second, and last the status that has the report."""
        if not caller.peer:
            advice = "The server needs --peer, app(peer=True) or Caller(peer=True)."
            raise Refusal(403, "forbidden", f"Only a peer may send a contract. {advice}")
        terms = letter.assignment.terms if letter.assignment else letter.terms
        if terms is None or (terms.number == 1) != bool(letter.assignment):
            raise invalid("Send an assignment as exchange 1, and only terms after that.")
        self._check_terms(terms)
        task_id = message.task_id or message.message_id
        if letter.assignment:
            run = await self._begun(caller, message, letter.assignment, again=letter.again)
        else:
            run = await self._runs.find(caller, task_id)
            await self._check_rulings(caller, run, terms)
        working = TaskStatus(state=TaskState.TASK_STATE_WORKING)
        state = await run.state()
        context = self._runs.names.key(state.start.conversation or "") if state else message.context_id
        yield Task(id=task_id, context_id=context, status=working)
        reporting = asyncio.create_task(self._reported(caller, run, terms))
        try:
            while not (await asyncio.wait([reporting], timeout=HEARTBEAT_SECONDS))[0]:
                yield TaskStatusUpdateEvent(task_id=task_id, context_id=context, status=working)
        finally:
            reporting.cancel()
        yield TaskStatusUpdateEvent(task_id=task_id, context_id=context, status=reporting.result())

    def _check_terms(self, terms: Terms) -> None:
        if not all(map(views.is_sound, terms.rules)):
            raise invalid("One of the constraints cannot be enforced as it is given.")
        try:
            check_prices(self._runs.team.compiled, terms.grant.spend is not None)
        except SwarmError:
            raise invalid("The team has a model without a price, so it cannot keep to a grant in dollars.") from None

    async def _begun(self, caller: Caller, message: Message, given: Assignment, *, again: bool) -> Run:
        if message.task_id or not given.messages or given.messages[-1].agent is not None:
            raise invalid("An assignment begins a task, and its last message is the user's.")
        if not all(said.agent is None or said.agent.isprintable() for said in given.messages):
            raise invalid("An agent's name must be printable.")
        self._check_payload(given)
        if again and self._forgets():
            try:
                return await self._runs.find(caller, message.message_id)
            except Refusal:
                lost = "This server has no store, so it cannot tell whether it began this before it was restarted."
                raise Refusal(409, "conflict", lost) from None
        said = given.messages[-1]
        return await self._runs.start(
            caller,
            said.text,
            conversation=message.context_id or message.message_id,
            key=message.message_id,
            attachments=views.unbounded(said.attachments),
            assignment=given,
        )

    def _forgets(self) -> bool:
        store = self._runs.team.storage.store
        return store is None or (isinstance(store, SqliteStore) and store.path == MEMORY)

    def _check_payload(self, given: Assignment) -> None:
        shape = self._runs.team.compiled.agents[0].payload
        if shape and given.payload is not None:
            try:
                shape.read(given.payload)
            except Invalid:
                schema = msgspec.json.encode(shape.schema).decode()
                raise invalid(f"The payload does not fit the schema {schema}.") from None

    async def _check_rulings(self, caller: Caller, run: Run, terms: Terms) -> None:
        state = await run.state()
        if state is None or state.start.assignment is None:
            raise not_found()
        if terms.number not in (state.exchange, state.exchange + 1) and not state.closed:
            raise Refusal(409, "conflict", f"The task is at exchange {state.exchange}.")
        waiting = {pending.id: pending for pending in state.pending()}
        for ruling in terms.rulings:
            pending = waiting.get(ruling.id)
            if pending and not await self._may_decide(caller, state, pending):
                raise Refusal(403, "may_not_approve", "This decision is not yours to make. The run goes on waiting.")

    async def _may_decide(self, caller: Caller, state: State, pending: Pending) -> bool:
        if pending.elsewhere:
            return False
        return is_the_callers_own(state, pending) or await self._runs.may_approve(caller, pending)

    async def _reported(self, caller: Caller, run: Run, terms: Terms) -> TaskStatus:
        async for _ in Polls():  # someone's decision may be on its way to the store, or another replica may have it
            async for _ in run.events():
                pass
            journal = Journal((await run.trace() or ())[:])
            state = journal.state
            if state.ended and (state.closed or state.exchange >= terms.number):
                break
            if state.ended and not self._runs.driver.feed(run.id):
                await self._renew(caller, run, state, terms)
        assert state.ended
        elsewhere = [each.id for each in state.pending() if not await self._may_decide(caller, state, each)]
        parcel = Reporter(journal, self._runs.disclosure).parcel(terms, elsewhere)
        message = Message(
            message_id=f"{self._runs.names.key(run.id)}.report.{terms.number}",
            role=Role.ROLE_AGENT,
            parts=[Part(text=state.ended.answer)],
            extensions=[EXTENSION],
            metadata={EXTENSION: parcel},
        )
        return TaskStatus(state=state_named(state.ended.status.value), message=message)

    async def _renew(self, caller: Caller, run: Run, state: State, terms: Terms) -> None:
        """A decision that has been made here meanwhile stands."""
        waiting = {pending.id for pending in state.pending() if await self._may_decide(caller, state, pending)}
        rulings = [ruling for ruling in terms.rulings if ruling.id in waiting]
        command = ResumeRun(
            decisions={ruling.id: ruling.answer for ruling in rulings},
            reasons={ruling.id: ruling.reason for ruling in rulings},
            by=caller.name,
            terms=terms,
        )
        if self._runs.driver.feed(run.id):
            return
        feed = self._runs.carry_out(caller, state, command)
        await feed.has_begun.wait()
        if isinstance(feed.error, Refusal):
            raise feed.error
