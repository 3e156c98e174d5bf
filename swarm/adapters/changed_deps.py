"""Keeping what an adopted agent's tools do to its deps.

In other frameworks a tool may set a field of the context for a later tool to read, such as the account to pay from.
Deps are built afresh when a run is resumed, and a finished tool does not run again, so the later one would read the
field as it was built. Each change to a small field of data is therefore kept in `ctx.state`, and made again where it
is missing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, get_type_hints

import msgspec
from pydantic import BaseModel, TypeAdapter

from swarm.definitions.context import Context
from swarm.errors import ToolError

KEY = "_deps"
_FIELD_BYTES = 8_000
_MOST_ITEMS = 1_000


@contextmanager
def kept(ctx: Context) -> Iterator[None]:
    """Around a tool."""
    restore(ctx)
    before = _as_data(ctx.deps)
    yield
    for name, value in _as_data(ctx.deps).items():
        if value != before.get(name):
            record = _record(ctx) or {"run_id": ctx.run_id, "fields": {}}
            record["fields"].setdefault(name, [before.get(name)]).append(value)
            record["fields"][name][1:-8] = []  # its first value, and the latest ones
            ctx.state[KEY] = record


def restore(ctx: Context) -> None:
    """A field that has any value but an earlier one was set by someone else, and is left alone."""
    record = _record(ctx)
    if not record:
        return
    now = _as_data(ctx.deps)
    for name, (*earlier, latest) in record["fields"].items():
        if now.get(name) != latest and now.get(name) in earlier:
            try:
                kind = get_type_hints(type(ctx.deps)).get(name, Any)
                _fields(ctx.deps)[name] = TypeAdapter(kind).validate_python(latest)
            except Exception:
                raise ToolError(f"a change that an earlier tool made to {name!r} could not be restored.") from None


def _record(ctx: Context) -> Any:
    """This run's. It is read past the watch on `ctx.state`, since a write is not about all that is in it."""
    record = dict.get(ctx.state, KEY)
    return record if record and record["run_id"] == ctx.run_id else None


def _fields(deps: Any) -> dict[str, Any]:
    return deps if isinstance(deps, dict) else getattr(deps, "__dict__", {})


def _as_data(deps: object) -> dict[str, Any]:
    """Without clients, connections and large tables."""
    found = {}
    for name, value in list(_fields(deps).items()):
        if isinstance(name, str) and not (isinstance(value, dict | list | set) and len(value) > _MOST_ITEMS):
            with suppress(TypeError, ValueError, RecursionError):
                text = msgspec.json.encode(value, enc_hook=_dumped)
                if len(text) <= _FIELD_BYTES:
                    found[name] = msgspec.json.decode(text)
    return found


def _dumped(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError
