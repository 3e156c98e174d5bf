"""The keys of a front end's runs, from which a listing alone says which messages a thread has.

A key is a digest of the message's text, a dot and the message's id, so the same message again finds its run. A turn
that takes the place of others also has, before the dot, the position of the first of them.
"""

import re
from collections.abc import Sequence

from swarm.records import data
from swarm.records.callers import digest
from swarm.serve.names import Names
from swarm.stores import StoredRun

_KEY = re.compile(r"[0-9a-f]{12}(?:-(\d+))?\.")


def key_for(thread: str, text: str, id_: str) -> str:
    return f"{digest(thread, data.clean(text))[:12]}.{id_}"


def replacing(key: str, position: int) -> str:
    """That of a turn with the same message, which takes the place of the turns from this position on."""
    return f"{key[:12]}-{position}.{message_id(key)}"


def has_text(key: str, thread: str, text: str) -> bool:
    return key[:12] == key_for(thread, text, "")[:12]


def message_id(key: str) -> str:
    """The id of the message that began the run of this key."""
    found = _KEY.match(key)
    return key[found.end() :] if found else key


def is_from_a_page(key: str) -> bool:
    return _KEY.match(key) is not None


class Listing:
    """A thread's turns, oldest first. Those that are `standing` have not been edited away or regenerated."""

    def __init__(self, turns: Sequence[StoredRun], names: Names) -> None:
        self.turns = turns
        self.keys = [names.key(turn.run_id) for turn in turns]
        self._standing = _standing(self.keys)
        self.standing = [turns[position] for position in self._standing]
        self.positions = {message_id(self.keys[position]): position for position in self._standing}

    def after(self, position: int) -> int | None:
        """The position of the next turn that stands."""
        return next((each for each in self._standing if each > position), None)

    def was_taken_back(self, id_: str) -> bool:
        return id_ not in self.positions and any(message_id(key) == id_ for key in self.keys)

    def with_new(self, key: str) -> list[str]:
        """The ids of the user's messages that stand before a new turn of this key."""
        return [message_id(self.keys[position]) for position in _standing([*self.keys, key])[:-1]]


def _standing(keys: Sequence[str]) -> list[int]:
    positions: list[int] = []
    for position, key in enumerate(keys):
        found = _KEY.match(key)
        while found and found[1] and positions and positions[-1] >= int(found[1]):
            positions.pop()
        positions.append(position)
    return positions
