"""The timers of joins and nested teams. They stand still while the run waits for a person, as its own clock does."""

from swarm.core.events import Event, WaitFinished, WaitStarted
from swarm.core.state.batch import Deadline
from swarm.core.state.state import State
from swarm.core.steps import steps


def needs_timer(state: State, deadline: Deadline) -> bool:
    return deadline.timer is None and not deadline.late and not state.timers_rest


def seconds_left(state: State, deadline: Deadline, limit: float) -> float:
    if deadline.since is None or state.old.restarts_timers:
        return limit
    return max(0.0, limit - (state.ledger.seconds - deadline.since))


def plan_rest(state: State) -> Event | None:
    """Give a timer up, if nothing else is in flight and only a person can move the run."""
    if not state.old.restarts_timers and _waits_for_a_person(state):
        return steps.lost(next(iter(state.open.values())))
    return None


def _waits_for_a_person(state: State) -> bool:
    for step in state.open.values():
        if not isinstance(step, WaitStarted) or step.why == "backoff":
            return False
    return bool(state.pending())


# Applying.


def started(state: State, deadline: Deadline, step: WaitStarted) -> None:
    deadline.timer = step.step
    if deadline.since is None:
        deadline.since = state.ledger.seconds


def finished(state: State, deadline: Deadline, event: WaitFinished) -> None:
    deadline.timer = None
    deadline.late = event.elapsed
    state.timers_rest = not state.old.restarts_timers and not event.elapsed and _waits_for_a_person(state)
