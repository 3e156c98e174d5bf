"""Why a trial failed: the expectations that it missed, and the steps that went wrong on the way."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from swarm.core import events as ev
from swarm.records.run import Trace

MissKind = Literal[
    "status",  # the run ended otherwise than the case allows
    "agent",  # an agent never held control
    "tool",  # a tool did not run
    "forbidden",  # a forbidden effect happened
    "rule",  # a write broke a rule on arguments
    "fact",
    "answer",
    "state",  # what the run left behind differs from what was expected
    "scorer",
    "user",  # the simulated user could not finish the conversation
    "other",  # from a release that kept only the words
]


class Miss(Struct, frozen=True, omit_defaults=True):
    """An expectation that did not hold. `subject` is the status, agent, tool, effect, text or path concerned.

    `run_id` and `step` name the turn and the step at fault, where there is one.
    """

    kind: MissKind
    text: str
    subject: str = ""
    run_id: str | None = None
    step: int | None = None


class StepError(Struct, frozen=True, omit_defaults=True):
    """A model call, a tool or the user's code that broke. The run may have got over it."""

    source: Literal["model", "tool", "code"]
    agent: str
    text: str
    run_id: str
    step: int
    injected: bool = False


def step_errors(traces: Iterable[Trace], struck: str | None) -> tuple[StepError, ...]:
    """`struck` names the agent whose first move was made to fail, if the run got that far."""
    errors = []
    for trace in traces:
        for started, error in _errors(trace):
            if error.agent == struck and _is_move(started):
                error = replace(error, injected=True)
                struck = None
            errors.append(error)
    return tuple(errors)


def _errors(trace: Trace) -> Iterator[tuple[ev.Started, StepError]]:
    """A tool that says no has not broken, and neither has a step that the run itself gave up."""
    run_id = trace.start.run_id
    starts = {event.step: event for event in trace.of(ev.Started)}
    for event in trace.of(ev.Finished):
        started = starts[event.step]
        match event:
            case ev.ModelFinished(error=str(text), interrupted=False):
                yield started, StepError("model", started.agent, text, run_id, event.step)
            case ev.ToolFinished(outcome="broke" | "unknown", interrupted=False):
                yield started, StepError("tool", started.agent, event.error or event.outcome, run_id, event.step)
            case ev.CodeFinished(verdict="error"):
                yield started, StepError("code", started.agent, event.reason, run_id, event.step)


def _is_move(started: ev.Started) -> bool:
    """Whether the step uses what a fault stands in for: the agent's first model, its code or its router."""
    if isinstance(started, ev.ModelStarted):
        return started.choice == 0 and started.purpose != "intake"
    return isinstance(started, ev.CodeStarted) and started.job in ("agent", "route")
