"""A Python agent that awaits its steps.

To the core, to await some calls is only to reply with them: the step ends, they pass the checks of any reply, and the
next step brings their results. The function meanwhile waits in the engine, which may be gone by then. So the hold
keeps all that the function was given, leg by leg, and any engine can call it again and feed it that.
"""

from msgspec.structs import replace

from swarm.core.events import CodeFinished, CodeStarted, ModelFinished, ModelStarted
from swarm.core.messages import CallResult
from swarm.core.state.batch import ToolSlot
from swarm.core.state.invocation import Invocation, Leg
from swarm.core.state.state import Branch, Hold, State
from swarm.core.writes import unmade


def goes_on(hold: Hold) -> bool:
    """Whether the next step continues a call of the function. One that gave up gets no result, even on a retry."""
    invocation = hold.invocation
    if invocation is None:
        return False
    return invocation.batch is None or all(slot.result for slot in invocation.batch.slots)


# Applying.


def began(state: State, branch: Branch, step: CodeStarted) -> None:
    hold = branch.hold
    invocation = hold.invocation if goes_on(hold) else None
    leg = Leg(step.step, state.user_state.snapshot())
    if invocation and invocation.batch:
        leg.results = _results(hold, invocation)
        invocation.batch = None
    elif invocation:  # the step before was lost, and what it paid for stands
        lost = invocation.legs.pop()
        leg.results = lost.results
        leg.model_calls = lost.model_calls
    if invocation and invocation.legs:
        invocation.legs.append(leg)
    else:
        hold.invocation = Invocation(state.contract(branch), hold.results, len(hold.request.messages), [leg])


def _results(hold: Hold, invocation: Invocation) -> tuple[CallResult, ...]:
    """For a model, in the words that one would be sent. The last has whatever else the runtime has told it since."""
    assert invocation.batch
    slots = invocation.batch.slots[: len(invocation.legs[-1].awaited or ())]
    results = [slot.result for slot in slots if slot.result]
    if hold.by_code:
        return tuple(results)
    texts = [message.text for message in hold.request.messages[invocation.told :]]
    texts[len(results) - 1 :] = ["\n".join(texts[len(results) - 1 :])]
    return tuple(replace(result, text=text) for result, text in zip(results, texts, strict=True))


def model_called(hold: Hold, step: ModelStarted, event: ModelFinished) -> None:
    """The code never hears of a call that was given up, or that an allowance had no room for."""
    invocation = hold.invocation
    if invocation and invocation.legs[-1].step == step.within and not event.interrupted:
        invocation.legs[-1].model_calls.append((step, event))


def replied(state: State, branch: Branch, event: CodeFinished) -> None:
    """Its reply has just been taken apart. A write that it has kept from the run is a gap, until it is made."""
    hold = branch.hold
    for call in event.kept if hold.batch else ():
        if call.name in hold.seat.tools and isinstance(call.arguments, dict):
            unmade.not_made(state, branch, ToolSlot(0, call, call.arguments), "invalid" if call.problem else "refused")
    invocation = hold.invocation
    if invocation and event.awaits and event.reply:
        invocation.legs[-1].awaited = tuple(event.reply.calls)
        invocation.batch = hold.batch
        invocation.is_partial = event.is_partial
        invocation.told = len(hold.request.messages)
    else:
        hold.invocation = None


def raised(hold: Hold) -> None:
    """A retry goes on from the start of this leg, with new replies, since the old ones may be why it raised."""
    if hold.invocation:
        hold.invocation.legs[-1].model_calls.clear()
