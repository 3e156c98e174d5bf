"""`ctx.complete` and `ctx.model_call`: a model call that user code makes in the middle of a step.

It is a step of its own, reserved and charged like any other. But the code that asked for it performs it, so its two
events reach the run as commands, on every engine.
"""

from msgspec import Struct
from msgspec.structs import replace

from swarm.core.events import Event, ModelStarted, Prompt
from swarm.core.model import bounds, model_calls
from swarm.core.roster import ModelCard
from swarm.core.state.state import Branch, State
from swarm.core.steps import spending


class Completion(Struct, frozen=True):
    """The wish for such a call."""

    prompt: Prompt
    card: ModelCard
    size: int = 0  # a bound on the tokens of its request that the prompt does not hold
    speaks: bool = False  # its reply is the agent's own, which the user may be shown


def events_for(state: State, wish: Completion) -> list[Event]:
    """Its step, or the halt at the limit that it would pass. Nothing if it must wait, or can never be made."""
    branch = branch_of(state, wish.prompt.within)
    if branch is None or step_of(state, wish.prompt):
        return []
    bound = bounds.of_texts(state, wish.card, wish.prompt.instructions, wish.prompt.text) + wish.size
    step = model_calls.fit(state, branch, wish.card, bound, "turn" if wish.speaks else "complete")
    if isinstance(step, ModelStarted):
        return [replace(step, choice=0, prompt=wish.prompt)]
    # Only model calls are worth waiting for. A paid tool keeps its cost, and may itself be waiting for this call.
    if not state.closed and (halt := spending.out_of(state, branch, step, waits_for=ModelStarted)):
        return [halt]
    return []


def branch_of(state: State, within: int) -> Branch | None:
    """That of the step that asks, while it may still spend."""
    if within not in state.open:
        return None
    branch = state.live[state.open[within].branch]
    if branch.halt and not state.closed:
        return None
    return branch


def step_of(state: State, prompt: Prompt) -> ModelStarted | None:
    for step in state.open.values():
        if isinstance(step, ModelStarted) and step.prompt and step.prompt.id == prompt.id:
            return step
    return None


# Applying.


def orphan(state: State, finished: int) -> None:
    """A step is over, so nobody waits for the calls that it made."""
    for number, step in state.open.items():
        if step.within == finished and number not in state.lost:
            state.lost.append(number)
