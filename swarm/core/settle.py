"""The finishing event of a step, with what it is charged."""

from swarm.core import prompts
from swarm.core.events import (
    CodeFinished,
    CodeStarted,
    Finished,
    ModelFinished,
    ModelStarted,
    Started,
    ToolFinished,
    ToolStarted,
    WaitFinished,
)
from swarm.core.messages import Reply
from swarm_budgets import NOTHING, Price, Spent
from swarm_budgets.money import ZERO

_A_CALL = Spent(calls=1)


def replied(step: ModelStarted, reply: Reply, price: Price | None) -> ModelFinished:
    """Settle to the reported usage. A reply that reports none is charged its reservation."""
    usage = reply.usage
    if usage is None:
        return ModelFinished(step.step, step.reserved, reply, branch=step.branch)
    charged = Spent(0, 1, usage.input_tokens + usage.output_tokens, price.cost(usage) if price else ZERO)
    overrun = max(0, usage.input_tokens - step.input_bound) + max(0, usage.output_tokens - step.max_output)
    return ModelFinished(step.step, charged, reply, overrun=overrun, branch=step.branch)


def model_failed(step: ModelStarted, error: str, *, billed: bool, retry_after: float | None) -> ModelFinished:
    charged = step.reserved if billed else _A_CALL
    return ModelFinished(step.step, charged, error=error, retry_after=retry_after, branch=step.branch)


def lost(step: Started, why: str = prompts.INTERRUPTED) -> Finished:
    """The end of a step whose outcome will never arrive.

    It may have cost all that it reserved, and may have written.
    """
    if isinstance(step, ModelStarted):
        return model_failed(step, why, billed=True, retry_after=0)
    if isinstance(step, ToolStarted):
        return ToolFinished(step.step, "unknown" if step.key else "broke", None, why, step.reserved, branch=step.branch)
    if isinstance(step, CodeStarted):
        return CodeFinished(step.step, "lost", reason=why, branch=step.branch)
    return WaitFinished(step.step, elapsed=False, branch=step.branch)


def unbegun(step: Started) -> Finished:
    """The end of a step that the run was stopped just short of. It cost nothing and wrote nothing."""
    if isinstance(step, ModelStarted):
        return ModelFinished(step.step, NOTHING, error=prompts.INTERRUPTED, branch=step.branch)
    if isinstance(step, ToolStarted) and step.mode != "confirm":
        return ToolFinished(step.step, "refused", error=prompts.NEVER_BEGAN, branch=step.branch)
    return lost(step)
