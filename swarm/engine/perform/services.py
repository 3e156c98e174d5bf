"""What user code can have the run do from inside a step: call a model, and report progress."""

import asyncio
import math
import os
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Protocol

from msgspec import DecodeError, json

from swarm.building import roster
from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import contained
from swarm.core import limits, prompts
from swarm.core.events import ModelFinished, ModelStarted, Progress, Prompt, Started
from swarm.core.messages import Message, Reply, Request
from swarm.core.model import completions
from swarm.core.model.completions import Completion
from swarm.core.run.commands import Command
from swarm.core.state.batch import FIRST_ATTEMPT
from swarm.core.state.state import State
from swarm.core.state.user_state import Snapshot
from swarm.core.steps import steps
from swarm.definitions.model import Model, Models
from swarm.definitions.schemas import Invalid, Shape
from swarm.engine.allowances import Allowances
from swarm.engine.faults import model_failure
from swarm.engine.perform.context_reads import Draft
from swarm.errors import ModelError, StoreError
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_budgets import NOTHING, SwarmError

_WAIT_SECONDS = 0.05  # between two tries, while other calls hold what this one needs
_REFUSED = "the run has stopped or has too little budget left, so ctx.complete made no call"

current_step: ContextVar[Started] = ContextVar("current_step")


class Host(Protocol):
    """What the services need of the run's environment."""

    team: CompiledTeam
    state: State
    sent: set[int]
    drafts: dict[int, Draft]
    allowances: Allowances | None
    recorded: dict[int, deque[ModelFinished]] | None
    deliver: Callable[[Command], Awaitable[None]]

    def report(self, progress: Progress) -> None: ...


class Services:
    """Those of one step, as its `Context` offers them."""

    def __init__(self, host: Host, step: Started, snapshot: Snapshot) -> None:
        self._host = host
        self._step = step
        self._snapshot = snapshot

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
            return (await self._reply(models, prompts.COMPLETE, data.clean(text))).text
        shape = Shape(output, "ctx.complete: output")
        instructions = prompts.COMPLETE_AS.format(schema=json.encode(shape.schema).decode())
        try:
            return read_output(shape, await self._reply(models, instructions, data.clean(text)))
        except Invalid as error:
            instructions += prompts.COMPLETE_AGAIN.format(problem=error)
        try:
            return read_output(shape, await self._reply(models, instructions, data.clean(text)))
        except Invalid as error:
            raise ModelError(f"twice the model's reply did not fit the output type: {error}") from None

    def _models(self, given: Models | None) -> tuple[Model, ...]:
        team = self._host.team.within(self._host.state.place_of(self._step))
        models = team.models_for(self._step.agent, given)
        if not models:
            raise SwarmError("ctx.complete needs a model. Pass model= to it, to the agent or to the Swarm.")
        return models

    async def _reply(self, models: tuple[Model, ...], instructions: str, text: str) -> Reply:
        """Retries and fallbacks are those of any call."""
        error = ""
        state = self._host.state
        for model in models:
            attempts = FIRST_ATTEMPT
            while attempts is FIRST_ATTEMPT or attempts.wait is not None:
                if attempts.wait and self._host.recorded is None:
                    await asyncio.sleep(attempts.wait)
                event = await self._attempt(model, Prompt(self._step.step, os.urandom(8).hex(), instructions, text))
                if event.reply and event.reply.stop == "end":
                    return event.reply
                retries = roster.model_card(model).retries
                attempts = steps.after_failure(state, attempts, retries, event.retry_after, math.inf)
                error = event.error or f"its reply ended by {event.reply and event.reply.stop}"
        raise ModelError(f"ctx.complete failed: {error}")

    async def _attempt(self, model: Model, prompt: Prompt) -> ModelFinished:
        host = self._host
        if host.recorded is not None:  # a replay
            if not host.recorded.get(prompt.within):
                raise ModelError(_REFUSED, billed=False)
            return host.recorded[prompt.within].popleft()
        card = roster.model_card(model)
        branch = completions.branch_of(host.state, prompt.within)
        limited = branch is not None and host.state.is_limited(branch, "spend")
        if limited and card.price is None:
            raise SwarmError(f"A spend limit needs the price of {card.name!r}. Give it price=Price(input, output).")
        step = await self._reserved(Completion(prompt, card))
        while host.allowances and (unsent := await self._draw(host.allowances, step)):
            await host.deliver(Command(completed=unsent))
            if unsent.declined is None:
                return unsent
            step = await self._reserved(Completion(prompt, card))  # within what is left, if that will do
        messages = (Message("user", prompt.text),)
        request = Request(step.agent, prompt.instructions, messages, (), step.max_output, "complete", limited)
        host.sent.add(step.step)
        try:
            event = steps.replied(step, checked_reply(await contained(_send(model, request))), card.price)
        except Exception as error:
            event = model_failure(error, step, card.price)
        if host.allowances:
            host.allowances.settle(step.step, event.charged)
        await host.deliver(Command(completed=event))
        return event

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
            await host.deliver(Command(complete=wish))
            if step := completions.step_of(host.state, wish.prompt):
                return step
            if host.state.closed:  # an undo, which nothing in flight will leave more to
                break
            await asyncio.sleep(_WAIT_SECONDS)
        raise ModelError(_REFUSED, billed=False)


async def _send(model: Model, request: Request) -> Reply:
    if downstream := getattr(model, "downstream", None):
        async with downstream.admit():
            return await model.complete(request)
    return await model.complete(request)


def read_output(shape: Shape, reply: Reply) -> Any:
    """Models wrap JSON in a code fence, and give a plain string without its quotes."""
    text = reply.text.strip().removeprefix("```json").strip("`\n ")
    with suppress(DecodeError, RecursionError, Invalid):
        return shape.read(json.decode(text))
    return shape.read(text)
