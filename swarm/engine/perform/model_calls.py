"""Performing a model call."""

from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from swarm.building import roster
from swarm.building.compiled import CompiledTeam
from swarm.calling.user_call import contained
from swarm.core import limits
from swarm.core.events import Finished, Inquiry, ModelStarted, Preamble, TextDelta
from swarm.core.messages import Call, Message, Purpose, Reply, Request
from swarm.core.model import intake_requests, model_calls, summaries
from swarm.core.state.state import Branch, State
from swarm.core.steps import steps
from swarm.definitions.model import Model
from swarm.engine.faults import model_failure
from swarm.engine.perform import stray_calls
from swarm.engine.perform.environment import Environment
from swarm.records import data
from swarm.records.replies import checked_reply
from swarm_contracts.log import copied


def request(
    run: Environment, branch: Branch, max_output: int, purpose: Purpose = "turn", inquiry: Inquiry | None = None
) -> Request:
    hold = branch.hold
    team = run.team_of(branch)
    limited = run.state.is_limited(branch, "spend")
    if inquiry:
        instructions, text, schema = intake_requests.form(run.state, branch, inquiry)
        return Request(hold.agent, instructions, (Message("user", text),), (), max_output, purpose, limited, schema)
    if purpose != "turn":
        instructions, text = summaries.request(run.state, branch, purpose)
        return Request(hold.agent, instructions, (Message("user", text),), (), max_output, purpose, limited)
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


def model_for(team: CompiledTeam, state: State, step: ModelStarted) -> Model:
    branch = state.live[step.branch]
    if step.inquiry is None:
        return team.within(branch.team.place).models[step.agent][step.choice]
    reading = state.team_on(step.inquiry.team)
    return team.within(reading.place).intake_for(model_calls.agent_in(branch, reading))[step.choice]


async def perform(run: Environment, branch: Branch, step: ModelStarted) -> Finished:
    price = model_calls.card_for(run.state, branch, step).price
    preamble = None
    try:
        model: Any = model_for(run.team, run.state, step)
        asked = request(run, branch, step.max_output, step.purpose, step.inquiry)
        if model_calls.preamble_key(run.state, branch, step) not in run.state.preambles:
            preamble = _preamble(asked)
        if downstream := getattr(model, "downstream", None):
            async with downstream.admit():
                reply = await contained(_send(run, branch, step, model, asked))
        else:
            reply = await _send(run, branch, step, model, asked)
        event = steps.replied(step, reply, price)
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


async def _send(run: Environment, branch: Branch, step: ModelStarted, model: Any, asked: Request) -> Reply:
    run.sent.add(step.step)
    show = run.show
    # An output guard has to read all the text first, and a delegate or a nested team does not speak to the user.
    if show is None or step.purpose != "turn" or run.state.roster.guards_output or branch is not run.state.root:
        return _with_stray_calls(checked_reply(await model.complete(asked)), asked)
    prose = stray_calls.Prose(asked)

    async def pass_on(text: str) -> None:
        if text and step.step in run.state.open:
            await show(TextDelta(step.step, step.agent, data.clean(text), at=run.state.now, branch=step.branch))

    async def on_text(text: str) -> None:
        await pass_on(prose.feed(text or ""))

    if hasattr(model, "stream"):
        written = checked_reply(await model.stream(asked, on_text))
    else:
        written = checked_reply(await model.complete(asked))
        await on_text(written.text)
    reply = _with_stray_calls(written, asked)
    if reply is written:
        await pass_on(prose.rest())
    return reply


def _with_stray_calls(written: Reply, asked: Request) -> Reply:
    reply = stray_calls.taken_in(written, asked)
    return written if reply is written else checked_reply(reply)
