"""Bringing the events of an older format up to this one, as they are read."""

from msgspec.structs import replace

from swarm.core.events import Event, ModelFinished, ToolFinished

_INTERRUPTED = "it was interrupted"  # format 1 had only these words to say so


def from_format_1(event: Event) -> Event:
    """A run that began in format 1 may have gone on in a later one, so this leaves newer events as they are."""
    if isinstance(event, ModelFinished | ToolFinished) and event.error == _INTERRUPTED:
        return replace(event, interrupted=True)
    return event
