"""Putting an exception from a step into words."""

from swarm.core.events import Started
from swarm.errors import describe


def reported(error: Exception, step: Started) -> str:
    """One line for the trace."""
    try:
        return describe(error)
    except Exception:  # its own __str__ has failed
        return type(error).__name__
