"""The timers of joins and nested teams. They stand still while the run waits for a person, as its own clock does."""

from swarm.core.events import Event, WaitFinished, WaitStarted
from swarm.core.state.batch import Deadline
from swarm.core.state.state import Branch, State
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


def started(state: State, branch: Branch, step: WaitStarted) -> None:
    deadline = _timed_by(state, branch, step)
    assert deadline
    deadline.timer = step.step
    if deadline.since is None:
        deadline.since = state.ledger.seconds


def finished(state: State, branch: Branch, step: WaitStarted, event: WaitFinished) -> None:
    if deadline := _timed_by(state, branch, step):
        deadline.timer = None
        deadline.late = event.elapsed
        state.timers_rest = not state.old.restarts_timers and not event.elapsed and _waits_for_a_person(state)


def _timed_by(state: State, branch: Branch, timer: WaitStarted) -> Deadline | None:
    """None for a join that is over."""
    if timer.why == "join":
        return branch.batch.fan.deadline if branch.hold.batch and branch.batch.fan else None
    calls = (team.call for team in state.calling.values() if team.call)
    return next(call.deadline for call in calls if (call.step.branch, call.step.call) == (timer.branch, timer.call))
