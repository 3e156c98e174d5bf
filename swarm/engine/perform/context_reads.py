"""A `Context` that notes which of its parts a write reads, since those may be what the write is about."""

from dataclasses import fields
from typing import Any

from msgspec.structs import asdict

from swarm.core.writes.identity import AGENT, DEPS, FACT, PAYLOAD, REQUEST, TASK
from swarm.definitions.context import Context
from swarm_contracts import Contract, Fact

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

    def fact(self, name: str) -> Fact | None:
        _note(self, FACT + name)
        return super().fact(name)
