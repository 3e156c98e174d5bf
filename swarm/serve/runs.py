"""Starting, resuming, joining and cancelling a caller's runs, whatever the protocol.

A protocol gets the caller from `gate.caller_of`, and then:

    run = await runs.start(caller, text, conversation=context_id, key=task_id)    # a message
    run = await runs.find(caller, task_id)                                        # to join, read or cancel it
    run = await runs.decide(caller, run, {"a1": True})                            # the answer to an approval
    async for event in run.events():                                              # leaving this stops nothing
        ...

Conversations and runs are named by the caller's own keys; `records.callers.digest` makes a key from longer texts.
Everything here raises `Refusal`, whose text is fit for a client. Pass any other exception through `as_refusal`.

Events and results are whole: they hold private facts, `ctx.state` and the text of exceptions (in `error`, `reason`
and `gaps`). What a client is shown of them is the protocol's decision.
"""

import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec.structs import replace as amended

from swarm.building.rules import callers_constraints
from swarm.calling.user_call import call_user
from swarm.core import events as ev
from swarm.core import limits
from swarm.core.loop import fold
from swarm.core.run.commands import Command, ResumeRun, RetryRun, may_act_again
from swarm.core.state.state import State
from swarm.core.views import has_expired
from swarm.definitions.guards import Deny
from swarm.engine.polling import Polls
from swarm.engine.storage import call
from swarm.errors import RunBusy
from swarm.records import data
from swarm.records.run import Result, Trace
from swarm.serve.attendance import Attendance
from swarm.serve.callers import Caller
from swarm.serve.disclosure import Disclosure
from swarm.serve.driver import Driver, Work
from swarm.serve.feed import Feed
from swarm.serve.names import Names
from swarm.serve.refusal import Refusal, invalid, not_found, shutting_down
from swarm.serve.settings import Settings
from swarm.serve.waiting import Notifier
from swarm.sessions.options import Decision, check_prices, limits_spend, resumption
from swarm.sessions.session import Session
from swarm.stores import StoredRun
from swarm.team import Swarm
from swarm_budgets import Budget
from swarm_contracts import Attachment, Constraint

AT_WORK = ("queued", "running", "interrupted")  # the states of a stored run that will go on by itself
_BUSY_SECONDS = 3.0  # that a decision waits for whoever drives its run


@dataclass(frozen=True)
class Run:
    """A run that a caller may reach. `since` counts the recorded events that came before this request's own."""

    id: str  # as it is stored
    team: Swarm = field(repr=False)
    driver: Driver = field(repr=False)
    since: int = 0
    feed: Feed | None = field(default=None, repr=False)  # of this request's work, which may be over before it is read

    def events(self, since: int = 0) -> AsyncIterator[ev.Event]:
        """Every event after the first `since` recorded ones, until the run ends or waits.

        `TextDelta` and `Progress` come only while this process drives the run. So take the answer
        from the last `Ended` if no text came.
        """
        return self.driver.events(self.id, since, self.feed)

    async def trace(self) -> Trace | None:
        """The events so far. A turn that is still queued has none."""
        return await self.team.trace(self.id)

    async def start(self) -> ev.RunStarted | None:
        """What it was asked, even while it is queued. None if the store has no such run."""
        feed = self.feed or self.driver.feed(self.id)
        if feed and feed.start:
            return feed.start
        store = self.team.storage.shared

        def read() -> ev.RunStarted | None:
            events, state = store.events_since(self.id, 0)
            if events:
                return Trace(events).start
            if state is None:
                return None
            # In this order, since a run goes from queued to begun, and never back.
            queued = store.request(self.id)
            trace = None if queued else store.load(self.id)
            return trace.start if trace else queued

        return await call(read)

    async def state(self) -> State | None:
        """What those events add up to: `ended` is None while it works, and `pending()` is what it waits for."""
        trace = await self.trace()
        return fold(trace) if trace else None

    async def expiry(self) -> float:
        """When the first of the approvals that it waits for expires. Infinite if none does."""
        state = await self.state()
        if state is None or state.start.assignment:  # a visit goes on only under its caller's next terms
            return math.inf
        return min((each.expires_at for each in state.pending() if each.expires_at is not None), default=math.inf)

    def lapse(self, expiry: float) -> None:
        """For whoever waits on it to call. Only a resumed run finds out that its approval has expired."""
        if time.time() > expiry:
            self.driver.take_up(self.id)


class Runs:
    """A team's runs, as each caller may use them."""

    def __init__(self, team: Swarm, settings: Settings) -> None:
        self.team = team
        self.settings = settings
        _ = team.storage.shared  # a store that cannot keep conversations raises here, not in the first request
        check_prices(team.compiled, limits_spend([settings.budget, settings.conversation_budget], ()))
        self.session = Session(team.compiled, team.storage)
        self.names = Names(team.name)
        self.disclosure = Disclosure(team.compiled.roster, settings.reveal, settings.reveal_state)
        self.attendance = Attendance()
        self.driver = Driver(team, self.names, settings.limits, Notifier(settings.on_waiting), self.attendance)

    def stored(self, run_id: str) -> Run:
        """A run by its stored id, with no check of whose it is."""
        return Run(run_id, self.team, self.driver)

    async def find(self, caller: Caller, key: str) -> Run:
        """The caller's run of this key."""
        run = self.stored(self.names.stored(caller, key))
        if not (self.driver.feed(run.id) or await run.start()):
            raise not_found()
        return run

    async def cancel(self, caller: Caller, run_id: str, *, withdraw: bool = False) -> None:
        """Cancel a run in the caller's name, in whichever process it is. `withdraw` also ends one that has asked."""
        await self.session.cancel(run_id, withdraw=withdraw, by=caller.name)

    async def turns(self, caller: Caller, conversation: str) -> Sequence[StoredRun]:
        """The runs of the caller's conversation, oldest first. None have been stored for a new one."""
        return await self.stored_turns(self.names.stored(caller, conversation))

    async def delete(self, caller: Caller, conversation: str) -> None:
        """Delete the caller's conversation, unless it is the only record of a write that may have happened."""
        name = self.names.stored(caller, conversation)
        if not (turns := await self.stored_turns(name)):
            raise not_found()
        busy = Refusal(409, "busy", "The conversation is at work. Cancel it, or let it finish, and then delete it.")
        if any(turn.state in AT_WORK for turn in turns):
            raise busy
        for turn in turns:
            state = None if turn.state == "completed" else await self.stored(turn.run_id).state()
            if state and state.to_settle():
                raise Refusal(
                    409, "unsettled", "Something in this conversation is still being checked. Try again later."
                )
        try:
            for turn in turns:
                if turn.state == "waiting":  # a remote peer may be waiting with it
                    await self.cancel(caller, turn.run_id)
            await self.team.delete_conversation(name)
        except RunBusy:
            raise busy from None

    async def stored_turns(self, conversation: str) -> Sequence[StoredRun]:
        """The same by a stored id, with no check of whose it is."""
        return await call(lambda: self.team.storage.shared.turns(conversation))

    async def first_decided(self, waiting: Sequence[Run], seconds: float) -> Run | None:
        """The first of these runs to be decided or to lapse, from where it goes on. None if none has in time."""
        paused = [replace(run, since=_last_pause(await run.trace() or ())) for run in waiting]
        expiries = {run.id: await run.expiry() for run in waiting}
        async for _ in Polls(seconds, unless=lambda: not paused or self.driver.is_closing):
            for run in paused:
                later, _ = await call(partial(self.team.storage.shared.events_since, run.id, run.since))
                if any(isinstance(event, ev.Decided | ev.Resumed) for event in later):
                    return run
                run.lapse(expiries[run.id])
        return None

    def _budget_of(self, caller: Caller) -> Budget:
        """The server's, with the limits that the caller's own names."""
        budget = Budget()
        for given in filter(None, (self.settings.budget, caller.budget)):
            budget = given.over(budget)
        return budget

    async def start(
        self,
        caller: Caller,
        text: str,
        *,
        conversation: str,
        key: str,
        attachments: Sequence[Attachment] = (),
        constraints: Sequence[Constraint] = (),
        continues: bool = False,
        turns: Sequence[StoredRun] | None = None,
        **options: Any,
    ) -> Run:
        """Begin the next turn of a conversation, and return once it is stored. The same `key` again is the same run.

        `constraints` only add to the caller's, and `options` go to `team.run` as they are.
        Check both first: what `team.run` raises is logged, and the client is told nothing of it.
        `continues` says that the client knows of earlier turns. `turns` are the conversation's, from a protocol whose
        keys are digests of the conversation's name, so that a run which is not among them is known to be new.
        """
        _check_message(text, attachments)
        run = self.stored(self.names.stored(caller, key))
        conversation_id = self.names.stored(caller, conversation)
        is_new = turns is not None and all(turn.run_id != run.id for turn in turns)
        if not is_new and (known := await run.start()):
            if known.conversation != conversation_id or known.said.text != data.clean(text):
                raise Refusal(409, "conflict", "That id was used for another message. Give each message its own.")
            return run
        needs_turns = continues or self.driver.may_have_pruned(conversation_id)
        if needs_turns and not (turns or await self.stored_turns(conversation_id)):
            lost = "The server does not have this conversation's earlier messages, or their rules. Begin a new one."
            raise Refusal(409, "unknown_thread", lost)
        arguments: Any = {
            "run_id": run.id,
            "conversation": conversation_id,
            "caller": caller.name,
            "attachments": attachments,
            "budget": self._budget_of(caller),
            "conversation_budget": self.settings.conversation_budget,
            "allowances": caller.allowances,
            "constraints": [*caller.constraints, *constraints],
            "context": caller.context,
            "afresh": True,
            **options,
        }

        async def work(feed: Feed) -> Result:
            return await (await self.session.prepare(text, arguments))(feed)

        feed = self.driver.feed(run.id) or self._drive(caller, run.id, work)
        await self._until_stored(run, conversation_id, feed)
        if isinstance(feed.error, RunBusy) and await self._state_of(run, conversation_id) is None:
            raise Refusal(429, "too_many_turns", "Too many messages wait in this conversation. Try again later.")
        return replace(run, feed=feed)

    async def _until_stored(self, run: Run, conversation: str | None, feed: Feed) -> None:
        """Wait until the run has gone on, or has its place in its conversation's queue."""
        async for _ in Polls(until=feed.has_begun):
            if conversation and await self._state_of(run, conversation):
                return
        if isinstance(feed.error, Refusal):
            raise feed.error

    async def _state_of(self, run: Run, conversation: str) -> str | None:
        return next((turn.state for turn in await self.stored_turns(conversation) if turn.run_id == run.id), None)

    async def may_approve(self, caller: Caller, pending: ev.Pending) -> bool:
        """Whether the application lets this caller make this decision, either way."""
        if pending.elsewhere:
            return False
        return await call_user(self.settings.may_approve, caller, deepcopy(pending)) is True

    async def decide(
        self, caller: Caller, run: Run, decisions: Mapping[str, Decision], settled: Mapping[str, bool] | None = None
    ) -> Run:
        """Record decisions in the caller's name, and go on. Sending the same ones again only joins the run.

        It returns only once they are stored, so it waits for any later turn that is at work. The run that it returns
        has `since` at the first of them.
        """
        # A run is seen to wait a moment before its driver lets go of it, and a double click meets its own first half.
        async for _ in Polls(_BUSY_SECONDS):
            if decided := await self._decide_if_free(caller, run, decisions, settled):
                return decided
        raise Refusal(409, "busy", "The run is at work. Send the decision again when it waits.")

    async def settle(self, caller: Caller, run: Run, key: str, *, happened: bool) -> None:
        """Record, in the caller's name, what became of one of the run's unknown writes."""
        state = await run.state()
        if state is None or all(write.key != key for write in state.to_settle()):
            raise Refusal(409, "conflict", "The run has no such unknown write. Someone may have settled it.")
        await self.decide(caller, run, {}, settled={key: happened})

    async def _decide_if_free(
        self, caller: Caller, run: Run, decisions: Mapping[str, Decision], settled: Mapping[str, bool] | None
    ) -> Run | None:
        trace = await run.trace()
        if trace is None:
            raise not_found()
        state = fold(trace)
        new = await self._undecided(caller, run, state, decisions)
        if decisions and not new:
            made = (at for at, event in enumerate(trace) if isinstance(event, ev.Decided) and event.id in decisions)
            return replace(run, since=next(made), feed=None)
        if self.driver.feed(run.id):
            return None
        feed = self.carry_out(caller, state, resumption(self.team.compiled, new, caller.name, (), settled))
        is_ruling = bool(new or settled)
        # A place in the conversation's line is not enough for a ruling, which is only in memory until its turn comes.
        await self._until_stored(run, None if is_ruling else trace.start.conversation, feed)
        if isinstance(feed.error, RunBusy):
            return None
        if is_ruling and not _has_rulings((await run.trace() or trace)[len(trace) :]):
            if self.driver.is_closing:
                raise shutting_down()
            return None  # it was cancelled, or someone else was first, as another look will show
        return replace(run, since=len(trace), feed=feed)

    def carry_out(self, caller: Caller, state: State, command: Command) -> Feed:
        """Go on with a run that is not driven here. A customer's own run takes their rules as they are now."""
        run_id = state.start.run_id
        is_own = run_id.startswith(self.names.prefix_of(caller)) and not caller.operator
        if is_own and isinstance(command, ResumeRun) and not state.closed:
            rules = callers_constraints(self.team.compiled.roster, caller.constraints)
            command = amended(command, constraints=rules, afresh=True)
        return self._drive(caller, run_id, partial(self.session.command, run_id, command))

    def _drive(self, caller: Caller, run_id: str, work: Work) -> Feed:
        return self.driver.drive(run_id, caller.name, work, self.attendance.for_new_work(run_id))

    async def retry(self, caller: Caller, run: Run) -> Run:
        """Go on with a conversation's latest turn from where it stopped, or join whoever has just done so."""
        async for _ in Polls(_BUSY_SECONDS):
            trace = await run.trace()
            if trace is None:
                raise not_found()
            state = fold(trace)
            if not (state.closed and may_act_again(state)):
                return replace(run, since=len(trace), feed=None)
            if not self.driver.feed(run.id):
                feed = self.carry_out(caller, state, RetryRun())
                await self._until_stored(run, None, feed)
                if not isinstance(feed.error, RunBusy):
                    return replace(run, since=len(trace), feed=feed)
        raise Refusal(409, "busy", "The run is at work. Send the request again shortly.")

    async def _undecided(
        self, caller: Caller, run: Run, state: State, decisions: Mapping[str, Decision]
    ) -> dict[str, Decision]:
        waiting = {pending.id: pending for pending in state.pending()}
        new = {}
        for id_, decision in decisions.items():
            answer = False if isinstance(decision, Deny) else decision
            if id_ in state.decided:
                if state.decided[id_] != answer:
                    raise Refusal(409, "conflict", "That was already decided otherwise, and cannot be changed.")
                continue
            pending = waiting.get(id_)
            if pending is None:
                raise Refusal(409, "conflict", "The run does not wait for that decision.")
            if not await self.may_approve(caller, pending):
                raise Refusal(403, "may_not_approve", "This decision is not yours to make. The run goes on waiting.")
            if not _is_an_answer(pending, answer):
                raise invalid("Answer an approval with true or false, and a choice with an option.")
            if answer is not False and has_expired(pending, time.time()):
                run.lapse(await run.expiry())
                raise Refusal(409, "expired", "That approval had expired, so the call was not made.")
            new[id_] = decision
        return new


def _has_rulings(events: Sequence[ev.Event]) -> bool:
    return any(isinstance(event, ev.Decided | ev.WriteSettled) for event in events)


def _last_pause(events: Sequence[ev.Event]) -> int:
    """How many events a run had when it last came to wait."""
    pauses = (at for at, event in enumerate(events, 1) if isinstance(event, ev.Ended) and event.paused)
    return max(pauses, default=0)


def _is_an_answer(pending: ev.Pending, answer: object) -> bool:
    if pending.tool:
        return isinstance(answer, bool)
    return answer is False or (isinstance(answer, str) and answer in pending.options)


def _check_message(text: str, attachments: Sequence[Attachment]) -> None:
    if not (text.strip() or attachments):
        raise invalid("The message is empty.")
    if len(text.encode(errors="replace")) > limits.MESSAGE_BYTES:
        raise Refusal(413, "too_large", f"A message may have {limits.MESSAGE_BYTES:,} bytes.")
    if sum(len(each.data) for each in attachments) > limits.ATTACHMENT_BYTES:
        raise Refusal(413, "too_large", f"A message's files may have {limits.ATTACHMENT_BYTES:,} bytes together.")
