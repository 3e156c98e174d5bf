"""A Python agent's function at work, in a task that lasts from one of its steps to the next.

Each step plays the legs of the record that this task has not played yet. That is the last one alone, unless the run was
resumed here: then the function is called again and fed all that it was given before. Nothing is made a second time,
and a function that asks for anything else has its agent fail, since the record no longer says what it has done.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace as with_fields
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from swarm.calling.user_call import abandon, call_user
from swarm.core import prompts
from swarm.core.events import CodeFinished
from swarm.core.messages import Call, CallResult, Reply, Request
from swarm.core.state.builtin_calls import canonical
from swarm.core.state.invocation import Leg, ModelCall
from swarm.core.state.state import Branch
from swarm.definitions.context import Send
from swarm.definitions.model import Models
from swarm.engine.perform import model_calls
from swarm.engine.perform.context_reads import Draft
from swarm.engine.perform.environment import Environment
from swarm.engine.perform.relaying import Relay
from swarm.engine.perform.services import Asking, Services, current_step
from swarm.records.replies import checked_reply
from swarm_budgets import SwarmError

_GATHERING_SECONDS = 0.5  # for the other calls of a model's reply, some of which its framework may answer itself
_FEEDING_SECONDS = 3.0  # for the other calls of a recorded leg


async def perform(run: Environment, branch: Branch) -> CodeFinished:
    """The holder's next reply: what its function returns, or the calls that it awaits."""
    try:
        with _at_work(run, branch) as work:
            event = await work.go_on()
    except _Strayed:
        if branch.hold.seat.for_model:  # a model can be briefed afresh, with all that has been done
            return CodeFinished(current_step.get().step, "ok", branch=branch.id)
        raise
    if not event.awaits:
        run.suspended.pop(branch.id).cancel()
    return event


async def still_awaits(run: Environment, branch: Branch) -> bool:
    """Whether the function, if it has to be called again, still asks for the calls in hand.

    A write waits for this. The function may have checks of its own, and what they found may have changed meanwhile.
    """
    try:
        with _at_work(run, branch) as work:
            await work.catch_up()
    except Exception:  # its next step will meet the same
        return False
    return True


@contextmanager
def _at_work(run: Environment, branch: Branch) -> "Iterator[_Work]":
    work = run.suspended.pop(branch.id, None)
    if not (isinstance(work, _Work) and work.follows(branch)):
        if work:
            work.cancel()
        work = _Work(run, branch)
    try:
        yield work
    except BaseException:
        work.cancel()
        raise
    run.suspended[branch.id] = work


class _Strayed(SwarmError):
    """The function has not done what the record says."""


class _Awaited(NamedTuple):
    call: Call
    result: asyncio.Future[CallResult]


class _Work(Services):
    """One call of the function, and the services of its `Context`."""

    def __init__(self, run: Environment, branch: Branch) -> None:
        hold = branch.hold
        agent = run.team_of(branch).members[hold.agent]
        assert hold.invocation and agent.run
        super().__init__(run, current_step.get(), hold.invocation.legs[0].state)
        self._branch = branch
        self._record = hold.invocation
        self._last_ruling = run.state.last_ruling
        self._played: list[int] = []  # the step of each leg
        self._leg: Leg | None = None  # that it is playing
        self._draft: Draft | None = None
        self._asked: list[_Awaited] = []
        self._sent: list[_Awaited] = []
        self._model_calls = 0  # under way
        self._early: list[asyncio.Future[None]] = []  # those of them that belong to a later leg
        self._cut_short: CodeFinished | None = None
        self._news = asyncio.Event()
        self._is_over = False
        self._request: Request | None = None
        if hold.seat.for_model:
            whole = model_calls.request(run, branch, hold.model.max_output)
            self._request = replace(whole, messages=whole.messages[: self._record.shown])
        self._relay = Relay(self._request, agent.toolbox)
        context = with_fields(
            run.context(branch, as_asked=self._record.contract),
            results=self._record.results,
            request=self._request,
            services=self,
        )
        self._task = asyncio.create_task(call_user(agent.run, context))
        self._task.add_done_callback(lambda _: self._news.set())
        run.functions.add(self._task)
        self._task.add_done_callback(run.functions.discard)

    def is_wanted(self) -> bool:
        """Whether the run may yet have a step for it."""
        return self._branch.id in self._host.state.live and self._branch.hold.invocation is self._record

    def follows(self, branch: Branch) -> bool:
        """Whether the run has kept what it has done so far. Another process may have played a leg in its place."""
        legs = self._record.legs
        is_kept = len(self._played) <= len(legs) and legs[len(self._played) - 1].step == self._played[-1]
        has_waited = self._last_ruling != self._host.state.last_ruling
        return branch.hold.invocation is self._record and is_kept and not (self._is_over or has_waited)

    def cancel(self) -> None:
        self._is_over = True
        abandon(self._task)
        for each in (*self._asked, *self._sent):
            each.result.cancel()
        for future in self._early:
            future.cancel()

    async def catch_up(self) -> None:
        for leg in self._record.legs[len(self._played) :]:
            await self._play(leg)
            if leg.awaited is not None:
                self._take(leg.awaited)

    async def go_on(self) -> CodeFinished:
        self._step = current_step.get()
        await self.catch_up()
        if self._cut_short:
            return self._cut_short
        if self._task.done():
            return self._replied(self._returned())
        order = {call.id: position for position, call in enumerate(self._relay.reply.calls)}
        self._sent = sorted(self._asked, key=lambda each: order.get(each.call.id, len(order)))
        self._asked = []
        reply = Reply(self._relay.reply.text, [each.call for each in self._sent])
        return replace(self._replied(reply), awaits=True, is_partial=self._relay.is_partial)

    async def _play(self, leg: Leg) -> None:
        """Let the function run until it returns, or until all that it waits for is calls."""
        self._begin(leg)
        patience = _GATHERING_SECONDS if leg.awaited is None else _FEEDING_SECONDS
        while not (self._task.done() or self._cut_short):
            self._asked = [each for each in self._asked if not each.result.cancelled()]
            is_idle = self._model_calls == len(self._early) and bool(self._asked or self._early)
            if is_idle and len(self._asked) >= len(leg.awaited or self._relay.reply.calls):
                break
            self._news.clear()
            try:
                async with asyncio.timeout(patience if is_idle else None):
                    await self._news.wait()
            except TimeoutError:
                break
        self._leg = None

    def _begin(self, leg: Leg) -> None:
        self._leg = leg
        self._played.append(leg.step)
        self._relay.begin_leg()
        self._recorded = sorted(leg.model_calls, key=lambda call: call[0].step)
        self._snapshot = leg.state
        if leg.awaited is None:
            self._snapshot = self._host.recorded_state or leg.state
        if self._draft is not None:
            self._draft.begin_again(*self._snapshot)
            self.state()
        for each, result in zip(self._sent, leg.results, strict=True):
            if each.result.cancelled() and not self._has_raised():
                raise _Strayed(
                    f"an error: it gave up waiting for {each.call.name!r}, which went on. Use @tool(timeout=) instead."
                )
            if not each.result.done():
                each.result.set_result(deepcopy(result))
        for future in self._early:
            if not future.done():
                future.set_result(None)
        self._sent = []
        self._early = []

    def _has_raised(self) -> bool:
        return self._task.done() and not self._task.cancelled() and self._task.exception() is not None

    def _take(self, recorded: Sequence[Call]) -> None:
        """Those of the calls that it awaits now which it awaited then."""
        for call in recorded:
            then = canonical(call.name, call.arguments)
            same = next((each for each in self._asked if canonical(each.call.name, each.call.arguments) == then), None)
            if same is None:
                if self._has_raised():
                    self._returned()  # its own error says more
                raise _Strayed(
                    f"an error on resuming: it no longer calls {call.name!r} as it did. An agent that awaits its steps "
                    "must take the same ones from the same results, so read the time and make ids in tools."
                )
            self._asked.remove(same)
            self._sent.append(same)

    def _returned(self) -> Reply | None:
        if self._task.cancelled():
            raise RuntimeError("its task was cancelled")
        move = self._task.result()
        if move is None:
            return Reply() if self._request else None
        if isinstance(move, Reply):
            return move
        if isinstance(move, str):
            return Reply(move)
        moves = list(move) if isinstance(move, list | tuple) else [move]
        if not all(isinstance(each, Call) for each in moves):
            raise TypeError(f"it returned {move!r:.80}. Return text, or calls made by call, transfer, ask or finish.")
        return Reply(calls=moves)

    def _replied(self, reply: Reply | None) -> CodeFinished:
        step = self._step
        reply = reply and checked_reply(reply)
        return CodeFinished(step.step, "ok", reply=reply, kept=self._relay.kept(), branch=step.branch)

    async def _stop(self, event: CodeFinished) -> NoReturn:
        """End the step here. The function is cancelled, so no framework can take this for an error to get round."""
        self._cut_short = self._cut_short or event
        self._news.set()
        self._early.append(asyncio.get_running_loop().create_future())
        await self._early[-1]
        raise asyncio.CancelledError

    # What its `Context` offers.

    def state(self) -> Draft:
        """One dict throughout, since the function may hold on to it."""
        if self._draft is None:
            self._draft = Draft(*self._snapshot)
        if self._leg and self._leg.awaited is None:
            self._host.drafts[self._step.step] = self._draft
        return self._draft

    async def call(self, move: Call) -> CallResult:
        if self._is_over:
            raise asyncio.CancelledError
        awaited = _Awaited(checked_reply(Reply(calls=[move])).calls[0], asyncio.get_running_loop().create_future())
        self._asked.append(awaited)
        self._relay.passed_on(move)
        self._news.set()
        return await awaited.result

    async def model_call(self, send: Send, request: object, model: Models | None, speaks: bool) -> Reply:
        if self._request is None:
            return await super().model_call(send, request, model, speaks)
        asking = self._own_call(send, request, model, speaks)
        extra = self._branch.hold.request.extra
        reply = await self._ask(asking._replace(text="", digest="", size=asking.size + extra, shown=self._request))
        unreadable = [call for call in reply.calls if call.problem]
        if reply.stop != "end" or unreadable:  # none of it is run, and the model is told why, as any other is
            await self._stop(self._replied(Reply(reply.text, unreadable, stop=reply.stop)))
        return self._relay.heard(reply, speaks=speaks)

    async def _ask(self, asking: Asking) -> Reply:
        self._model_calls += 1
        try:
            return await super()._ask(asking)
        finally:
            self._model_calls -= 1
            self._news.set()

    async def _recall(self, asking: Asking) -> ModelCall | None:
        while not self._is_over:
            leg = self._leg
            is_settled = self._host.recorded is not None or (leg is not None and leg.awaited is not None)
            if leg and (found := self._take_recorded(asking, any_will_do=is_settled)):
                return found
            if leg and leg.awaited is None:
                return await super()._recall(asking)
            self._early.append(asyncio.get_running_loop().create_future())
            self._news.set()
            await self._early[-1]
        raise asyncio.CancelledError

    async def _refused(self) -> NoReturn:
        await self._stop(CodeFinished(self._step.step, "lost", reason=prompts.INTERRUPTED, branch=self._step.branch))
