"""Whom a run was for, and how a server writes that name into the ids that it stores: `team:caller:key`."""

import hashlib
from functools import lru_cache
from urllib.parse import quote, unquote

from swarm.core.events import RunStarted

_TEAM_CHARS = 28  # with the caller, a key and two colons, the 200 that a store allows
_CALLER_CHARS = 50


def digest(*parts: str) -> str:
    """A short key that stands for these texts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def team_prefix(team: str) -> str:
    return f"{_escaped(team, _TEAM_CHARS)}:"


def caller_prefix(team: str, caller: str) -> str:
    return f"{team_prefix(team)}{_escaped(caller, _CALLER_CHARS)}:"


def caller_of(start: RunStarted) -> str | None:
    """Earlier releases did not record it, but their servers began the ids of a run and its conversation with it."""
    if start.caller is not None:
        return start.caller
    parts = start.run_id.split(":", 2)
    if len(parts) < 3 or f"{parts[0]}:" != team_prefix(start.roster.name):
        return None
    if not (start.conversation or "").startswith(f"{parts[0]}:{parts[1]}:"):
        return None
    return unquote(parts[1])


def as_in_an_id(caller: str) -> str:
    """The name as it is read back from an id, which holds only a digest of a long one."""
    return unquote(_escaped(caller, _CALLER_CHARS))


@lru_cache(maxsize=1024)
def _escaped(name: str, most: int) -> str:
    escaped = quote(name, safe="@")
    if len(escaped) > most:
        return f"#{digest(name)}"  # no escaped name has a "#"
    return escaped
