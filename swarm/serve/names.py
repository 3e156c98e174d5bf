"""The ids under which a caller's conversations and runs are stored: `team:caller:key`.

A client only ever gives the key. So it cannot name what is someone else's, and two callers may use the same key.
"""

from urllib.parse import unquote

from swarm.records.callers import caller_prefix, team_prefix
from swarm.serve.callers import Caller
from swarm.serve.refusal import invalid

KEY_CHARS = 120


class Names:
    """The ids of one team."""

    def __init__(self, team: str) -> None:
        self.prefix = team_prefix(team)
        self._team = team

    def prefix_of(self, caller: Caller) -> str:
        return caller_prefix(self._team, caller.name)

    def stored(self, caller: Caller, key: str) -> str:
        """The id of the conversation or run that this caller knows as `key`."""
        if not (0 < len(key) <= KEY_CHARS and key.isprintable()):
            raise invalid(f"An id takes 1 to {KEY_CHARS} printable characters.")
        return self.prefix_of(caller) + key

    def caller(self, stored: str) -> str:
        """The name in a stored id, for showing. It is empty for a run that no server began."""
        if not stored.startswith(self.prefix):
            return ""
        return unquote(stored.split(":")[1])

    def key(self, stored: str) -> str:
        """What the caller knows a stored id as."""
        return stored.split(":", 2)[-1]
