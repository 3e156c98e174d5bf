"""A step's own copy of `ctx.state`, from which its change is worked out."""

from collections.abc import Iterator
from typing import Any

from swarm.core import limits
from swarm.core.events import Change
from swarm.core.state import user_state
from swarm.core.writes.identity import STATE, STATE_KEY
from swarm.records import data
from swarm_contracts.log import copied


class Draft(dict[str, Any]):
    """A dict that notes which keys are read, since those may be what a write is about."""

    def __init__(self, values: user_state.Values, seen: int) -> None:
        super().__init__(copied(values))
        self.read: dict[str, None] = {}
        self._before = values
        self._seen = seen

    def change(self) -> Change | None:
        """None if the step left it as it was."""
        try:
            after = data.plain(dict(super().items()), limits.STATE_BYTES)
        except ValueError as error:
            return Change(problem=str(error).replace("the result", "it"))
        change = user_state.difference(self._before, after, self._seen)
        if change.put or change.added or change.removed:
            return change
        return None

    def _note(self, key: object) -> None:
        self.read[f"{STATE_KEY}{key}"] = None

    def __getitem__(self, key: str) -> Any:
        self._note(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._note(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._note(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self._note(key)
        return super().pop(key, *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self._note(key)
        return super().setdefault(key, default)

    def __iter__(self) -> Iterator[str]:
        self.read[STATE] = None
        return super().__iter__()

    def items(self) -> Any:
        self.read[STATE] = None
        return super().items()

    def values(self) -> Any:
        self.read[STATE] = None
        return super().values()
