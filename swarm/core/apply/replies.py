"""Folding in a model call: its charge, what it shows of our bounds, and its reply."""

from zlib import crc32

from msgspec import json

from swarm.core import arguments, limits, prompts, reserve, thread
from swarm.core.apply.knowledge import tell
from swarm.core.events import ModelFinished, ModelStarted
from swarm.core.messages import Call, Message, Reply
from swarm.core.state import Branch, Fan, Hold, Slot, State
from swarm_budgets import NOTHING, Usage
from swarm_contracts import Status
from swarm_contracts.compact import quoted, word


def model_started(state: State, branch: Branch, event: ModelStarted) -> None:
    for ledger in state.ledgers(event.agent):
        ledger.charge(event.reserved)
    if event.purpose == "wrap_up":
        state.wrap_up = ""


def model_finished(state: State, branch: Branch, step: ModelStarted, event: ModelFinished) -> None:
    for ledger in state.ledgers(step.agent):
        ledger.settle(step.reserved, event.charged)
    above: Branch | None = branch
    while above and above.share:
        above.share.charge(event.charged)
        above = above.parent
    hold, reply = branch.hold, event.reply
    if reply is None:
        if step.purpose != "wrap_up" and event.error != prompts.INTERRUPTED:
            _failed(state, hold, step, event)
        return
    hold.attempts = 0
    if reply.usage:
        _measure(state, hold, step, reply.usage)
    if step.purpose == "turn":
        take(state, branch, reply)
    elif step.purpose == "summary":
        hold.carried = quoted(reply.text)
        branch.summary = (len(branch.transcript), reply.text)
    elif step.purpose == "wrap_up":
        state.wrap_up = reply.text.strip() if reply.stop == "end" else ""
    else:
        _intake(state, reply)


def _intake(state: State, reply: Reply) -> None:
    if reply.stop != "end" or any(call.problem for call in reply.calls):
        state.root.hold.doom = (Status.failed, "The intake model's reply could not be read, so no agent acted.")
    state.intake_notes = [call.arguments for call in reply.calls if isinstance(call.arguments, dict)]
    state.opening = state.opening[1:]


def _measure(state: State, hold: Hold, step: ModelStarted, usage: Usage) -> None:
    over = (usage.input_tokens - step.input_bound, usage.output_tokens if usage.output_tokens > step.max_output else 0)
    if over[0] > 0 or over[1]:
        before = state.excess.get(step.model, (0, 0))
        state.excess[step.model] = (before[0] + max(0, over[0]), max(before[1], over[1]))
    if step.purpose == "turn" and usage.input_tokens:
        hold.saved = reserve.byte_bound(hold) - usage.input_tokens
        if len(hold.thread) == 1:
            state.prefixes[reserve.prefix_key(hold)] = (hold.saved, hold.thread[0].text)


def _failed(state: State, hold: Hold, step: ModelStarted, event: ModelFinished) -> None:
    """Try again, fall back, or give up."""
    hold.attempts += 1
    wait = max(event.retry_after or 0, backoff(state, hold.attempts))
    limit = state.ledger.cap.seconds
    in_time = limit is None or state.ledger.seconds + wait < limit
    if (
        event.retry_after is not None
        and in_time
        and hold.attempts <= reserve.card_for(state, hold, step.purpose).retries
    ):
        hold.backoff = wait
    elif step.purpose != "intake" and hold.choice + 1 < len(hold.seat.models):
        hold.choice, hold.attempts, hold.rebrief = hold.choice + 1, 0, "fallback"
    else:
        late = "" if in_time or event.retry_after is None else f" Waiting {wait:.1f} s would pass the deadline."
        hold.doom = (Status.failed, f"The model of {step.agent} failed: {event.error}{late}")


def backoff(state: State, attempts: int) -> float:
    """An exponential wait. Its jitter comes from the run's id, so that runs spread out and folding stays exact."""
    jitter = crc32(f"{state.start.run_id}{state.steps}".encode()) % 1000 / 2000
    return float(min(limits.LONGEST_BACKOFF, 0.25 * 2**attempts) * (1 - jitter))


def take(state: State, branch: Branch, reply: Reply) -> None:
    """Turn the holder's reply into slots. An answer in plain text becomes a call of `finish` without an id."""
    hold = branch.hold
    if reply.stop == "refusal":
        hold.doom = (Status.rejected, f"The model of {hold.agent} declined. {reply.text}".strip())
    elif reply.stop == "length":
        strike(hold, prompts.CUT_OFF)
    elif not reply.calls and not reply.text.strip():
        strike(hold, prompts.EMPTY_REPLY)
    else:
        branch.notices, hold.unreadable = (), False
        calls = tuple(reply.calls) if hold.by_code else _remember(state, hold, reply)
        hold.slots = [
            slot_for(hold, index, call) for index, call in enumerate(calls or [Call("finish", {"answer": reply.text})])
        ]
        if state.roster.carry != "contract":
            _transcribe(state, branch, reply)


def strike(hold: Hold, warning: str) -> None:
    hold.strikes += 1
    hold.warning = hold.trouble = warning


def _remember(state: State, hold: Hold, reply: Reply) -> tuple[Call, ...]:
    """Append the reply to the request, with ids that are unique in it and arguments that a server will take back."""
    used = {message.call_id for message in hold.thread}
    calls, sent = [], []
    for index, call in enumerate(reply.calls):
        if not call.id or call.id in used:
            call = Call(call.name, call.arguments, f"call_{len(state.messages)}_{state.steps}_{index}", call.problem)
        used.add(call.id)
        calls.append(call)
        sent.append(Call(call.name, {}, call.id) if call.problem else call)
    thread.append(hold, Message("assistant", reply.text, tuple(sent), native=reply.native))
    if reply.native and reply.native.reasoning:
        hold.extra += reply.usage.output_tokens if reply.usage else hold.seat.models[hold.choice].max_output
    return tuple(calls)


def slot_for(hold: Hold, index: int, call: Call) -> Slot:
    slot = Slot(index, call, call.arguments if isinstance(call.arguments, dict) else {}, problem=call.problem)
    if call.name in arguments.BUILTINS:
        if call.problem:
            hold.unreadable = hold.unreadable or call.name in ("transfer", "note", "delegate")
        else:
            slot.typed, slot.problem = arguments.read(call.name, slot.arguments)
            slot.unnoted = not arguments.NOTES.keys().isdisjoint(slot.arguments)
        if call.name == "delegate":
            hold.fan = Fan()
    return slot


def _transcribe(state: State, branch: Branch, reply: Reply) -> None:
    agent = branch.hold.agent
    if reply.text and reply.calls:  # an answer is transcribed when it is accepted
        tell(state, branch, agent, prompts.AGENT.format(agent=agent, text=quoted(reply.text)))
    for call in reply.calls:
        if call.name not in ("finish", "ask"):
            line = prompts.CALLED.format(
                agent=agent, tool=word(call.name), arguments=json.encode(call.arguments).decode()
            )
            tell(state, branch, None if call.name in arguments.BUILTINS else agent, line)


def release_aside(state: State) -> None:
    state.ledger.settle(state.aside, NOTHING)
    state.aside = NOTHING
