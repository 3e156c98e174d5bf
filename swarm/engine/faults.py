"""An exception from a step: one line of it for the trace, and its traceback for the log."""

import logging

from msgspec.structs import replace

from swarm.core.events import ModelFinished, ModelStarted, Started
from swarm.core.steps import steps
from swarm.definitions.downstream import Refused
from swarm.errors import ModelError, ToolError, describe, masked
from swarm_budgets import Price

logger = logging.getLogger("swarm")
logger.addHandler(logging.NullHandler())


class _Masking(logging.Filter):
    """A formatter uses `exc_text` where it is set, so keys stay out of the traceback that it prints."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and not record.exc_text:
            record.exc_text = masked(logging.Formatter().formatException(record.exc_info))
        return True


logger.addFilter(_Masking())


def reported(error: Exception, step: Started) -> str:
    """Log the exception, and return its line."""
    log(error, f"Step {step.step} ({step.type}) of {step.agent!r} failed")
    return _line(error)


def model_failure(error: Exception, step: ModelStarted, price: Price | None) -> ModelFinished:
    """What a failed call is charged, and whether another is worth trying."""
    line = reported(error, step)
    if isinstance(error, Refused):
        return steps.model_failed(step, line, billed=False, retry_after=None)
    if isinstance(error, ModelError) and error.usage is not None:
        return replace(steps.charged_for(step, error.usage, price), error=line, retry_after=error.retry_after)
    if isinstance(error, ModelError):
        return steps.model_failed(step, line, billed=error.billed, retry_after=error.retry_after)
    billed = not isinstance(error, ConnectionRefusedError)
    return steps.model_failed(step, line, billed=billed, retry_after=0 if isinstance(error, OSError) else None)


def log(error: Exception, what: str) -> None:
    if isinstance(error, ToolError):  # a plain no
        logger.info("%s: %r", what, _line(error))
    elif isinstance(error, ModelError | Refused):  # it names its cause, and a traceback would add nothing
        logger.warning("%s: %r", what, _line(error))
    else:
        logger.warning("%s: %r", what, _line(error), exc_info=error)


def _line(error: Exception) -> str:
    try:
        return describe(error)
    except Exception:  # its own __str__ has failed
        return type(error).__name__
