"""The events that start a step, and those that finish it with what it is charged."""

from zlib import crc32

from msgspec.structs import replace

from swarm.core import limits, prompts
from swarm.core.events import (
    CodeFinished,
    CodeStarted,
    Finished,
    Job,
    ModelFinished,
    ModelStarted,
    RemoteFinished,
    RemoteStarted,
    Shortage,
    Started,
    ToolFinished,
    ToolOutcome,
    ToolStarted,
    WaitFinished,
    WaitStarted,
)
from swarm.core.messages import Reply
from swarm.core.state.batch import Attempts
from swarm.core.state.state import Branch, State
from swarm_budgets import NOTHING, Price, Spent, Usage
from swarm_budgets.money import ZERO

_A_CALL = Spent(calls=1)


# Starting.


def run_code(state: State, branch: Branch, job: Job, call: int | None = None) -> CodeStarted:
    return CodeStarted(state.steps + 1, branch.hold.agent, job, call, branch=branch.id)


def back_off(state: State, branch: Branch, seconds: float, call: int | None = None) -> WaitStarted:
    return WaitStarted(state.steps + 1, branch.hold.agent, seconds, "backoff", call, branch=branch.id)


def after_failure(state: State, before: Attempts, retries: int, least: float | None, within: float) -> Attempts:
    """With a wait, if another attempt is due. `least` is what the provider asked for, or None if one is pointless.

    The wait is exponential. Its jitter comes from the run's id, so that runs spread out and folding stays exact.
    """
    failed = before.failed + 1
    if least is None:
        return Attempts(failed)
    jitter = crc32(f"{state.start.run_id}{state.steps}".encode()) % 1000 / 2000
    wait = max(least, min(limits.LONGEST_BACKOFF, 0.25 * 2**failed) * (1 - jitter))
    if wait >= within:
        return Attempts(failed, why_not=f" Waiting {wait:.1f} s would pass the deadline.")
    return Attempts(failed, wait if failed <= retries else None)


# Finishing.


def replied(step: ModelStarted, reply: Reply, price: Price | None) -> ModelFinished:
    """A reply that reports no usage is charged its reservation."""
    if reply.usage is None:
        return ModelFinished(step.step, step.reserved, reply, branch=step.branch)
    return charged_for(step, reply.usage, price, reply)


def charged_for(step: ModelStarted, usage: Usage, price: Price | None, reply: Reply | None = None) -> ModelFinished:
    spend = price.cost(usage) if price else usage.billed or ZERO
    charged = Spent(0, 1, usage.input_tokens + usage.output_tokens, spend)
    event = ModelFinished(step.step, charged, reply, branch=step.branch)
    if usage.input_tokens > step.input_bound or usage.output_tokens > step.max_output:
        overrun = max(0, usage.input_tokens - step.input_bound) + max(0, usage.output_tokens - step.max_output)
        return replace(event, overrun=overrun)
    if price and spend > step.reserved.spend:
        return replace(event, overspent=spend - step.reserved.spend)
    return event


def model_failed(step: ModelStarted, error: str, *, billed: bool, retry_after: float | None) -> ModelFinished:
    charged = step.reserved if billed else _A_CALL
    return ModelFinished(step.step, charged, error=error, retry_after=retry_after, branch=step.branch)


def lost(step: Started) -> Finished:
    """The end of a step whose outcome will never arrive. It may have cost all it reserved, and may have written."""
    why = prompts.INTERRUPTED
    if isinstance(step, ModelStarted):
        return ModelFinished(step.step, step.reserved, error=why, retry_after=0, interrupted=True, branch=step.branch)
    if isinstance(step, ToolStarted):
        outcome: ToolOutcome = "unknown" if step.key else "broke"
        return ToolFinished(step.step, outcome, None, why, step.reserved, interrupted=True, branch=step.branch)
    if isinstance(step, RemoteStarted):
        return RemoteFinished(step.step, step.reserved, error=why, interrupted=True, branch=step.branch)
    if isinstance(step, CodeStarted):
        return CodeFinished(step.step, "lost", reason=why, branch=step.branch)
    return WaitFinished(step.step, elapsed=False, branch=step.branch)


def unbegun(step: Started) -> Finished:
    """The end of a step that the run was stopped just short of. It cost nothing and wrote nothing."""
    if isinstance(step, ModelStarted) and step.within is None:  # one that code performs begins at once
        return ModelFinished(step.step, NOTHING, error=prompts.INTERRUPTED, interrupted=True, branch=step.branch)
    if isinstance(step, ToolStarted) and step.mode != "confirm":
        return not_sent(step, "refused", prompts.NEVER_BEGAN)
    if isinstance(step, RemoteStarted):
        return replace(unreported(step, prompts.NEVER_BEGAN, sent=False), interrupted=True)
    return lost(step)


def unreported(step: RemoteStarted, error: str, *, sent: bool) -> RemoteFinished:
    """A peer that may have begun, and has not said what it used, is charged its grant."""
    charged = step.reserved if sent else NOTHING
    return RemoteFinished(step.step, charged, error=error, sent=sent, branch=step.branch)


def put_off(step: Started) -> Finished:
    """The end of a step that never began, in a run that will go on. It is planned again, and no agent hears of it."""
    event = unbegun(step)
    if isinstance(event, ToolFinished):
        return replace(event, interrupted=True)
    return event


def declined(step: Started, shortage: Shortage) -> Finished:
    """The end of a step that an allowance has no room for."""
    event = put_off(step)
    assert isinstance(event, ModelFinished | ToolFinished | RemoteFinished)
    why = f"there is no room in {shortage.allowance.describe(shortage.limit)}"
    return replace(event, charged=NOTHING, error=why, declined=shortage)


def not_sent(step: ToolStarted, outcome: ToolOutcome, why: str) -> ToolFinished:
    return ToolFinished(step.step, outcome, error=why, branch=step.branch)


def broke(step: Started, error: str, *, sent: bool) -> Finished:
    """The end of a step that failed in a way that nothing foresaw. It is not tried again."""
    if isinstance(step, ModelStarted):
        return model_failed(step, error, billed=sent, retry_after=None)
    if isinstance(step, CodeStarted):
        return CodeFinished(step.step, "error", reason=f"A step of {step.agent} failed: {error}", branch=step.branch)
    if isinstance(step, RemoteStarted):
        return unreported(step, error, sent=sent)
    if not isinstance(step, ToolStarted):
        return lost(step)
    if not sent and step.mode != "confirm":
        return not_sent(step, "refused", error)
    return ToolFinished(step.step, "unknown" if step.key else "failed", None, error, step.reserved, branch=step.branch)
