"""The ids under which a caller's conversations and runs are stored: `team:caller:key`.

A client only ever gives the key. So it cannot name what is someone else's, and two callers may use the same key.
"""

import hashlib
from urllib.parse import quote, unquote

from swarm.serve.callers import Caller
from swarm.serve.refusal import Refusal

KEY_CHARS = 120
_TEAM_CHARS = 28  # with the others and two colons, the 200 that a store allows
_CALLER_CHARS = 50


def digest(*parts: str) -> str:
    """A short key that stands for these texts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


class Names:
    """The ids of one team."""

    def __init__(self, team: str) -> None:
        self.prefix = f"{_escaped(team, _TEAM_CHARS)}:"

    def prefix_of(self, caller: Caller) -> str:
        return f"{self.prefix}{_escaped(caller.name, _CALLER_CHARS)}:"

    def stored(self, caller: Caller, key: str) -> str:
        """The id of the conversation or run that this caller knows as `key`."""
        if not (0 < len(key) <= KEY_CHARS and key.isprintable()):
            raise Refusal(400, "invalid", f"An id takes 1 to {KEY_CHARS} printable characters.")
        return self.prefix_of(caller) + key

    def caller(self, stored: str) -> str:
        """The name in a stored id, for showing. It is empty for a run that no server began."""
        if not stored.startswith(self.prefix):
            return ""
        return unquote(stored.split(":")[1])

    def key(self, stored: str) -> str:
        """What the caller knows a stored id as."""
        return stored.split(":", 2)[-1]


def _escaped(name: str, most: int) -> str:
    escaped = quote(name, safe="@")
    if len(escaped) > most:
        return f"#{digest(name)}"  # no escaped name has a "#"
    return escaped
