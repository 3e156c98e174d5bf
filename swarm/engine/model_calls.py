"""Performing a model call."""

from contextlib import nullcontext
from typing import Any

from swarm.building import roster, runtime_tools
from swarm.core import errands, model_calls, settle
from swarm.core.events import Finished, ModelStarted, TextDelta
from swarm.core.messages import Message, Purpose, Request
from swarm.core.state import Branch
from swarm.definitions.downstream import Refused
from swarm.engine.environment import Environment
from swarm.errors import ModelError, describe
from swarm.records import data
from swarm.records.replies import checked_reply


def request(run: Environment, branch: Branch, max_output: int, purpose: Purpose = "turn") -> Request:
    hold = branch.hold
    if purpose != "turn":
        instructions, text = errands.request(run.state, branch, purpose)
        tools = (runtime_tools.note(run.team.effects, facts=False),) if purpose == "intake" else ()
        return Request(hold.agent, instructions, (Message("user", text),), tools, max_output, purpose)
    instructions, specs = run.team.prefix(hold.agent, hold.peers, hold.request.recall)
    if hold.instructions:
        instructions = roster.instructions(run.team.members[hold.agent], hold.instructions)
    return Request(hold.agent, instructions, tuple(hold.request.messages), specs, max_output)


async def perform(run: Environment, branch: Branch, step: ModelStarted) -> Finished:
    try:
        model: Any = run.team.intake_model if step.purpose == "intake" else run.team.models[step.agent][step.choice]
        asked = request(run, branch, step.max_output, step.purpose)
        # Text is not streamed past an output guard, which has to read all of it first.
        streams = run.show is not None and step.purpose == "turn" and not run.state.roster.guards_output
        downstream = getattr(model, "downstream", None)
        async with downstream.admit() if downstream else nullcontext():
            reply = await (_stream(run, step, model, asked) if streams else model.complete(asked))
        price = model_calls.card_for(branch, step.purpose).price
        return settle.replied(step, checked_reply(reply), price)
    except Refused as error:
        return settle.model_failed(step, describe(error), billed=False, retry_after=None)
    except ModelError as error:
        return settle.model_failed(step, describe(error), billed=error.billed, retry_after=error.retry_after)
    except Exception as error:
        billed = not isinstance(error, ConnectionRefusedError)
        return settle.model_failed(
            step, describe(error), billed=billed, retry_after=0 if isinstance(error, OSError) else None
        )


async def _stream(run: Environment, step: ModelStarted, model: Any, asked: Request) -> Any:
    async def on_text(text: str) -> None:
        if text and run.show:
            await run.show(TextDelta(step.step, step.agent, data.clean(text), at=run.state.now, branch=step.branch))

    if hasattr(model, "stream"):
        return await model.stream(asked, on_text)
    reply = await model.complete(asked)
    await on_text(getattr(reply, "text", ""))
    return reply
