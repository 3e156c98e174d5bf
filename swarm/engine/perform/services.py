"""What user code can have the run do from inside a step: call a model, and report progress."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, NoReturn, Protocol

from msgspec import DecodeError, json
from msgspec.structs import replace

from swarm.building import roster
from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import contained
from swarm.core import limits, prompts
from swarm.core.events import Event, ModelFinished, ModelStarted, Progress, Prompt, Started
from swarm.core.messages import Call, CallResult, Message, Reply, Request
from swarm.core.model import completions
from swarm.core.model.completions import Completion
from swarm.core.run.commands import FromStep
from swarm.core.state.batch import FIRST_ATTEMPT
from swarm.core.state.invocation import ModelCall
from swarm.core.state.state import State
from swarm.core.state.user_state import Snapshot
from swarm.core.steps import steps
from swarm.definitions.context import Send
from swarm.definitions.model import Model, Models, OnText
from swarm.definitions.schemas import Invalid, Shape
from swarm.engine.allowances import Allowances
from swarm.engine.faults import model_failure
from swarm.engine.perform import speech
from swarm.engine.perform.context_reads import Draft
from swarm.errors import ModelError, StoreError
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_budgets import NOTHING, SwarmError

_WAIT_SECONDS = 0.05  # between two tries, while other calls hold what this one needs
_REFUSED = "the run has stopped or has too little budget left, so ctx.complete made no call"

current_step: ContextVar[Started] = ContextVar("current_step")  # of the kinds that hand out a `Context`


class Host(Protocol):
    """What the services need of the run's environment."""

    team: CompiledTeam
    state: State
    sent: set[int]
    drafts: dict[int, Draft]
    allowances: Allowances | None
    recorded: dict[int, list[ModelCall]] | None
    recorded_state: Snapshot | None
    show: Callable[[Event], Awaitable[None]] | None
    deliver: Callable[[FromStep], Awaitable[None]]

    def report(self, progress: Progress) -> None: ...


class Asking(NamedTuple):
    """A model call that user code asks for."""

    model: Model
    send: Send
    shown: Request  # as far as the runtime knows it
    text: str = ""  # of that, for the trace
    digest: str = ""  # of what the trace does not hold
    size: int = 0
    speaks: bool = False


class Services:
    """Those of one step, as its `Context` offers them."""

    def __init__(self, host: Host, step: Started, snapshot: Snapshot) -> None:
        self._host = host
        self._step = step
        self._snapshot = snapshot
        self._recorded = host.recorded.get(step.step, []) if host.recorded else []

    def state(self) -> Draft:
        """Copied when it is first asked for, since most steps never ask."""
        drafts = self._host.drafts
        if self._step.step not in drafts:
            drafts[self._step.step] = Draft(*self._snapshot)
        return drafts[self._step.step]

    def progress(self, text: str) -> None:
        step = self._step
        shown = data.clean(str(text)[: limits.PROGRESS_CHARS])
        self._host.report(Progress(step.step, step.agent, shown, at=self._host.state.now, branch=step.branch))

    async def complete(self, text: str, model: Models | None, output: Any) -> Any:
        if not isinstance(text, str) or not text.strip() or len(text.encode(errors="replace")) > limits.MESSAGE_BYTES:
            raise SwarmError(f"ctx.complete({text!r:.80}): give text of up to {limits.MESSAGE_BYTES:,} bytes.")
        models = self._models(model)
        if output is None:
            return (await self._complete(models, prompts.COMPLETE, data.clean(text))).text
        shape = Shape(output, "ctx.complete: output")
        instructions = prompts.COMPLETE_AS.format(schema=json.encode(shape.schema).decode())
        try:
            return read_output(shape, await self._complete(models, instructions, data.clean(text)))
        except Invalid as error:
            instructions += prompts.COMPLETE_AGAIN.format(problem=error)
        try:
            return read_output(shape, await self._complete(models, instructions, data.clean(text)))
        except Invalid as error:
            raise ModelError(f"twice the model's reply did not fit the output type: {error}") from None

    def _models(self, given: Models | None) -> tuple[Model, ...]:
        team = self._host.team.within(self._host.state.place_of(self._step))
        models = team.models_for(self._step.agent, given)
        if not models:
            raise SwarmError("ctx.complete needs a model. Pass model= to it, to the agent or to the Swarm.")
        return models

    async def call(self, move: Call) -> CallResult:
        raise SwarmError("ctx.call is for a Python agent's function. A tool can return its calls instead.")

    async def model_call(self, send: Send, request: object, model: Models | None, speaks: bool) -> Reply:
        return await self._ask(self._own_call(send, request, model, speaks))

    def _own_call(self, send: Send, request: object, model: Models | None, speaks: bool) -> Asking:
        try:
            wire = data.encoded(request)
        except (TypeError, RecursionError) as error:
            raise SwarmError(f"ctx.model_call: give the request as text or JSON data, since {error}.") from None
        asking = Asking(self._models(model)[0], send, Request(self._step.agent, "", (), (), 0), speaks=speaks)
        if isinstance(request, str) and len(wire) <= limits.MESSAGE_BYTES:
            return asking._replace(text=data.clean(request))
        # Chat templates render data again, with a space after each comma and colon.
        return asking._replace(digest=sha256(wire).hexdigest()[:16], size=len(json.format(wire, indent=0)))

    async def _complete(self, models: tuple[Model, ...], instructions: str, text: str) -> Reply:
        """Fallbacks are those of any call."""
        host = self._host
        branch = completions.branch_of(host.state, self._step.step)
        limited = branch is not None and host.state.limits_spend(branch)
        request = Request(self._step.agent, instructions, (Message("user", text),), (), 0, "complete", limited)
        error = ""
        for model in models:
            try:
                reply = await self._ask(Asking(model, partial(_send, model, request), request, text))
            except _Failed as failed:
                error = str(failed)
                continue
            if reply.stop == "end":
                return reply
            error = f"its reply ended by {reply.stop}"
        raise ModelError(f"ctx.complete failed: {error}")

    async def _ask(self, asking: Asking) -> Reply:
        """Retries are those of any call."""
        attempts = FIRST_ATTEMPT
        while True:
            if recalled := await self._recall(asking):
                event = recalled[1]
            else:
                if attempts.wait:
                    await asyncio.sleep(attempts.wait)
                event = await self._attempt(asking)
            if event.reply:
                return checked_reply(event.reply)  # a copy, which the code may change
            attempts = steps.after_failure(
                self._host.state, attempts, asking.model.retries, event.retry_after, math.inf
            )
            if attempts.wait is None:
                raise _Failed(event.error or "")

    async def _recall(self, asking: Asking) -> ModelCall | None:
        """The attempt that has been made already, if any. A replay makes none."""
        if self._host.recorded is None:
            return None
        if found := self._take_recorded(asking, any_will_do=True):
            return found
        raise ModelError(_REFUSED, billed=False)

    def _take_recorded(self, asking: Asking, *, any_will_do: bool) -> ModelCall | None:
        """The first with the same request. Calls that are made side by side need not come in the same order twice."""
        for position, (step, _) in enumerate(self._recorded):
            if step.prompt and (step.prompt.text, step.prompt.digest) == (asking.text, asking.digest):
                return self._recorded.pop(position)
        return self._recorded.pop(0) if any_will_do and self._recorded else None

    async def _attempt(self, asking: Asking) -> ModelFinished:
        host = self._host
        card = roster.model_card(asking.model)
        branch = completions.branch_of(host.state, self._step.step)
        if branch and card.price is None and host.state.limits_spend(branch):
            raise SwarmError(f"A spend limit needs the price of {card.name!r}. Give it price=Price(input, output).")
        instructions = asking.shown.instructions if asking.text else ""
        prompt = Prompt(self._step.step, os.urandom(8).hex(), instructions, asking.text, asking.digest)
        wish = Completion(prompt, card, asking.size, asking.speaks)
        step = await self._reserved(wish)
        while host.allowances and (unsent := await self._draw(host.allowances, step)):
            await host.deliver(unsent)
            if unsent.declined is None:
                return unsent
            step = await self._reserved(wish)  # within what is left, if that will do
        host.sent.add(step.step)
        try:
            async with asking.model.downstream.admit() if asking.model.downstream else nullcontext():
                event = steps.replied(step, await contained(self._send(asking, step)), card.price)
        except Exception as error:
            event = model_failure(error, step, card.price)
        if host.allowances:
            host.allowances.settle(step.step, event.charged)
        await host.deliver(event)
        return event

    async def _send(self, asking: Asking, step: ModelStarted) -> Reply:
        def send(_: Request, on_text: OnText | None = None) -> Awaitable[Reply]:
            return asking.send(step.max_output, on_text)

        return await speech.reply_to(asking.shown, send, send, self._host.state, step, self._host.show)

    async def _draw(self, allowances: Allowances, step: ModelStarted) -> ModelFinished | None:
        """The end of a call that the allowances do not let through."""
        try:
            shortage = await allowances.reserve(step)
        except StoreError as error:
            return steps.model_failed(step, str(error), billed=False, retry_after=None)
        if shortage is None:
            return None
        allowances.settle(step.step, NOTHING)
        event = steps.declined(step, shortage)
        assert isinstance(event, ModelFinished)
        return event

    async def _reserved(self, wish: Completion) -> ModelStarted:
        host = self._host
        while completions.branch_of(host.state, wish.prompt.within):
            await host.deliver(wish)
            if step := completions.step_of(host.state, wish.prompt):
                return step
            if host.state.closed:  # an undo, which nothing in flight will leave more to
                break
            await asyncio.sleep(_WAIT_SECONDS)
        return await self._refused()

    async def _refused(self) -> NoReturn:
        raise ModelError(_REFUSED, billed=False)


class _Failed(ModelError):
    """Every attempt at one model has."""


async def _send(model: Model, request: Request, cap: int, on_text: OnText | None) -> Reply:
    return await model.complete(replace(request, max_output_tokens=cap))


def read_output(shape: Shape, reply: Reply) -> Any:
    """Models wrap JSON in a code fence, and give a plain string without its quotes."""
    text = reply.text.strip().removeprefix("```json").strip("`\n ")
    with suppress(DecodeError, RecursionError, Invalid):
        return shape.read(json.decode(text))
    return shape.read(text)
