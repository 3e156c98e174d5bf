"""Performing a model call."""

from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.building import roster, runtime_tools
from swarm.calling.user_call import contained
from swarm.core import errands, limits, model_calls, settle
from swarm.core.events import Finished, ModelStarted, Preamble, TextDelta
from swarm.core.messages import Call, Message, Purpose, Request
from swarm.core.state import Branch
from swarm.engine.environment import Environment
from swarm.engine.faults import model_failure
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_contracts.log import copied


def request(run: Environment, branch: Branch, max_output: int, purpose: Purpose = "turn") -> Request:
    hold = branch.hold
    team = run.team_of(branch)
    limited = run.state.is_limited(branch, "spend")
    if purpose != "turn":
        instructions, text = errands.request(run.state, branch, purpose)
        tools = (runtime_tools.note(team, facts=False),) if purpose == "intake" else ()
        return Request(
            hold.agent, instructions, (Message("user", text),), tools, max_output, purpose, spend_limited=limited
        )
    instructions, specs = team.prefix(hold.agent, hold.peers, hold.request.recall, branch.speaks_to_user)
    if hold.hidden:
        specs = tuple(spec for spec in specs if spec.name not in hold.hidden)
    if hold.instructions:
        instructions = roster.instructions(team, team.members[hold.agent], hold.instructions)
    messages = tuple(map(_detached, hold.request.messages))
    return Request(hold.agent, instructions, messages, specs, max_output, spend_limited=limited)


def _detached(message: Message) -> Message:
    """A model may be the user's own, and must not be able to change the calls in the record."""
    if not message.calls and not message.native:
        return message
    calls = tuple([Call(call.name, copied(call.arguments), call.id) for call in message.calls])
    native = message.native and replace(message.native, data=copied(message.native.data))
    return replace(message, calls=calls, native=native)


async def perform(run: Environment, branch: Branch, step: ModelStarted) -> Finished:
    team = run.team_of(branch)
    price = model_calls.card_for(branch, step.purpose).price
    preamble = None
    try:
        model: Any = team.intake_model if step.purpose == "intake" else team.models[step.agent][step.choice]
        asked = request(run, branch, step.max_output, step.purpose)
        if model_calls.preamble_key(branch, step.purpose) not in run.state.preambles:
            preamble = _preamble(asked)
        if downstream := getattr(model, "downstream", None):
            async with downstream.admit():
                reply = await contained(_send(run, branch, step, model, asked))
        else:
            reply = await _send(run, branch, step, model, asked)
        event = settle.replied(step, checked_reply(reply), price)
    except Exception as error:
        event = model_failure(error, step, price)
    if preamble:
        return replace(event, preamble=preamble)
    return event


def _preamble(asked: Request) -> Preamble | None:
    """A copy that any store can keep."""
    encoded = data.encoded(Preamble(asked.instructions, asked.tools))
    if len(encoded) > limits.PREAMBLE_BYTES:
        return None
    return _shared(encoded)


@lru_cache(maxsize=256)
def _shared(encoded: bytes) -> Preamble:
    """All the runs of a team hold the same copy."""
    return json.decode(encoded, type=Preamble)


async def _send(run: Environment, branch: Branch, step: ModelStarted, model: Any, asked: Request) -> Any:
    run.sent.add(step.step)
    show = run.show
    # An output guard has to read all the text first, and a nested team does not speak to the user.
    if show is None or step.purpose != "turn" or run.state.roster.guards_output or branch.team.call:
        return await model.complete(asked)

    async def on_text(text: str) -> None:
        if text and step.step in run.state.open:
            await show(TextDelta(step.step, step.agent, data.clean(text), at=run.state.now, branch=step.branch))

    if hasattr(model, "stream"):
        return await model.stream(asked, on_text)
    reply = await model.complete(asked)
    await on_text(getattr(reply, "text", ""))
    return reply
