"""An exception from a step: one line of it for the trace, and its traceback for the log."""

import logging

from swarm.core.events import Started
from swarm.errors import ToolError, describe, masked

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


def log(error: Exception, what: str) -> None:
    if isinstance(error, ToolError):  # a plain no
        logger.info("%s: %r", what, _line(error))
    else:
        logger.warning("%s: %r", what, _line(error), exc_info=error)


def _line(error: Exception) -> str:
    try:
        return describe(error)
    except Exception:  # its own __str__ has failed
        return type(error).__name__
