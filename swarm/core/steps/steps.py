"""Making the events that start a piece of user code or a wait."""

from zlib import crc32

from swarm.core import limits
from swarm.core.events import CodeStarted, Job, WaitStarted
from swarm.core.state.state import Branch, State


def run_code(state: State, branch: Branch, job: Job, call: int | None = None) -> CodeStarted:
    return CodeStarted(state.steps + 1, branch.hold.agent, job, call, branch=branch.id)


def back_off(state: State, branch: Branch, seconds: float, call: int | None = None) -> WaitStarted:
    return WaitStarted(state.steps + 1, branch.hold.agent, seconds, "backoff", call, branch=branch.id)


def backoff_seconds(state: State, attempts: int) -> float:
    """An exponential wait. Its jitter comes from the run's id, so that runs spread out and folding stays exact."""
    jitter = crc32(f"{state.start.run_id}{state.steps}".encode()) % 1000 / 2000
    return float(min(limits.LONGEST_BACKOFF, 0.25 * 2**attempts) * (1 - jitter))
