"""Performing a model call."""

from collections.abc import Awaitable

from msgspec.structs import replace

from swarm.building import roster
from swarm.building.compiled import CompiledTeam, preamble_of
from swarm.calling.user_call import contained
from swarm.core.events import Finished, Inquiry, ModelStarted, Preamble
from swarm.core.messages import Call, Message, Purpose, Reply, Request
from swarm.core.model import intake_requests, model_calls, summaries
from swarm.core.state.state import Branch, State
from swarm.core.steps import steps
from swarm.definitions.model import Model
from swarm.engine import spans
from swarm.engine.faults import model_failure
from swarm.engine.perform import speech
from swarm.engine.perform.environment import Environment
from swarm_contracts.log import copied


def request(
    run: Environment, branch: Branch, max_output: int, purpose: Purpose = "turn", inquiry: Inquiry | None = None
) -> Request:
    hold = branch.hold
    team = run.team_of(branch)
    limited = run.state.limits_spend(branch)
    if inquiry:
        instructions, text, schema = intake_requests.form(run.state, branch, inquiry)
        return Request(hold.agent, instructions, (Message("user", text),), (), max_output, purpose, limited, schema)
    if purpose != "turn":
        instructions, text = summaries.request(run.state, branch, purpose)
        return Request(hold.agent, instructions, (Message("user", text),), (), max_output, purpose, limited)
    instructions, specs, _ = team.prefix(hold.agent, hold.peers, hold.request.recall, branch.speaks_to_user)
    if hold.hidden:
        specs = tuple(spec for spec in specs if spec.name not in hold.hidden)
    if hold.instructions:
        instructions = roster.instructions(team, team.members[hold.agent], hold.instructions)
    messages = tuple(hold.request.messages)
    if len(messages) > 1:  # a briefing has no calls
        messages = tuple([_detached(each) if each.calls or each.native else each for each in messages])
    return Request(hold.agent, instructions, messages, specs, max_output, purpose, limited)


def _detached(message: Message) -> Message:
    """A model may be the user's own, and must not be able to change the calls in the record."""
    calls: tuple[Call, ...] = ()
    for call in message.calls:
        calls += (Call(call.name, copied(call.arguments), call.id),)
    native = message.native and replace(message.native, data=copied(message.native.data))
    return replace(message, calls=calls, native=native)


def model_for(team: CompiledTeam, state: State, step: ModelStarted) -> Model:
    branch = state.live[step.branch]
    if step.inquiry is None:
        place = branch.team.place
        return (team.within(place) if place else team).models[step.agent][step.choice]
    reading = state.team_on(step.inquiry.team)
    return team.within(reading.place).intake_for(model_calls.agent_in(branch, reading))[step.choice]


async def perform(run: Environment, branch: Branch, step: ModelStarted) -> Finished:
    state = run.state
    price = model_calls.card_for(state, branch, step).price
    preamble = None
    try:
        model = model_for(run.team, state, step)
        asked = request(run, branch, step.max_output, step.purpose, step.inquiry)
        if model_calls.preamble_key(state, branch, step) not in state.preambles:
            preamble = _preamble(run.team_of(branch), branch, asked)
        if model.downstream:
            async with model.downstream.admit():
                reply = await contained(_send(run, step, model, asked))
        else:
            reply = await _send(run, step, model, asked)
        event = steps.replied(step, reply, price)
    except Exception as error:
        event = model_failure(error, step, price)
    if preamble:
        return replace(event, preamble=preamble)
    return event


def _preamble(team: CompiledTeam, branch: Branch, asked: Request) -> Preamble | None:
    hold = branch.hold
    if asked.purpose == "turn" and not (hold.hidden or hold.instructions):
        return team.prefix(hold.agent, hold.peers, hold.request.recall, branch.speaks_to_user).preamble
    return preamble_of(asked.instructions, asked.tools)


def _send(run: Environment, step: ModelStarted, model: Model, asked: Request) -> Awaitable[Reply]:
    spans.asked(asked)
    run.sent.add(step.step)
    return speech.reply_to(asked, model.complete, model.stream, run.state, step, run.show)
