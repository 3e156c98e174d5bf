"""A `Context` and a `ctx.state` that note which of their parts are read, since those may be what a write is about."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from msgspec.structs import asdict

from swarm.core import limits
from swarm.core.events import Change
from swarm.core.state import user_state
from swarm.core.writes.identity import AGENT, DEPS, FACT, PAYLOAD, REQUEST, STATE, STATE_KEY, TASK
from swarm.definitions.context import Context
from swarm.records import data
from swarm_contracts import Contract, Fact
from swarm_contracts.log import copied

_OF_CONTEXT = {"payload": PAYLOAD, "agent": AGENT, "deps": DEPS}
_OF_CONTRACT = {"payload": PAYLOAD, "owner": AGENT, "task": TASK, "messages": REQUEST}


def watched(context: Context[Any], read: dict[str, None]) -> Context[Any]:
    """The same context, which adds to `read`."""
    contract = _WatchedContract(**asdict(context.contract))
    vars(contract)["read"] = read
    parts: dict[str, Any] = {field.name: getattr(context, field.name) for field in fields(context)}
    parts["contract"] = contract
    made = _WatchedContext(**parts)
    vars(made)["read"] = read
    return made


def _note(holder: object, part: str) -> None:
    vars(holder).get("read", {})[part] = None  # a copy that the tool made has nowhere to note it


class _WatchedContext(Context[Any]):
    def __getattribute__(self, name: str) -> Any:
        if name in _OF_CONTEXT:
            _note(self, _OF_CONTEXT[name])
        return object.__getattribute__(self, name)


class _WatchedContract(Contract, frozen=True, dict=True):
    def __getattribute__(self, name: str) -> Any:
        if name in _OF_CONTRACT:
            _note(self, _OF_CONTRACT[name])
        return object.__getattribute__(self, name)

    def values(self, name: str) -> list[Any]:
        _note(self, FACT + name)
        return super().values(name)

    def fact(self, name: str, *, fresh: bool = False) -> Fact | None:
        _note(self, FACT + name)
        return super().fact(name, fresh=fresh)


class Draft(dict[str, Any]):
    """A step's own copy of `ctx.state`, from which its change is worked out."""

    def __init__(self, values: user_state.Values, seen: int) -> None:
        super().__init__(copied(values))
        self.read: dict[str, None] = {}
        self._before = values
        self._seen = seen

    def begin_again(self, values: user_state.Values, seen: int) -> None:
        """For the next step of the same function. What has not changed stays the same object, which it may hold."""
        own = dict(super().items())
        self.clear()
        self.update(
            {key: own[key] if key in own and own[key] == value else copied(value) for key, value in values.items()}
        )
        self._before = values
        self._seen = seen

    def change(self) -> Change | None:
        """None if the step left it as it was."""
        try:
            after = data.plain(dict(super().items()), limits.STATE_BYTES, "it")
        except ValueError as error:
            return Change(problem=str(error))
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
