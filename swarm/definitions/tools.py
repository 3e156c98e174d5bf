"""Tools: functions that agents may call, with what the runtime must know to call them safely."""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol, Self, TypedDict, Unpack, overload

from swarm.core.arguments import BUILTINS
from swarm.core.roster import Fresh, Roster
from swarm.definitions import schemas
from swarm.definitions.context import Context
from swarm.definitions.downstream import Downstream
from swarm_budgets import Cap, SwarmError, dollars
from swarm_routing import did_you_mean

Function = Callable[..., Any]
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # the strictest provider's rule


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool` and `Tool.from_schema`. docs/tools.md describes each."""

    approval: bool | Function
    expires: float
    timeout: float
    confirm: Function
    undo: Function
    key: str | Function
    repeatable: bool
    cost: Decimal | str | float
    private: bool
    requires: Sequence[Fresh]
    retries: int
    downstream: Downstream


class NestedTeam(Protocol):
    """The team behind a tool that `as_tool` made, and the most that one call of it may use."""

    @property
    def roster(self) -> Roster: ...

    @property
    def cap(self) -> Cap: ...


class Hook:
    """A function that takes whichever of a tool's arguments it names, and the `Context` if it asks for it."""

    def __init__(self, fn: Function, known: Sequence[str] | None, what: str) -> None:
        if not callable(fn):
            raise SwarmError(f"{what}: {fn!r} is not a function.")
        parameters, types = inspect.signature(fn).parameters, schemas.hints(fn)
        self.fn = fn
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self._names = [name for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        others = [name for name in self._names if name not in (known or ())]
        self._context = next(
            (n for n in self._names if schemas.is_context(types.get(n)) or (n == "ctx" and n in others)), None
        )
        for name in others if known is not None else ():
            if name != self._context and parameters[name].default is inspect.Parameter.empty:
                raise SwarmError(
                    f"{what} takes {name!r}, which is not an argument of the tool. {did_you_mean(name, known or ())}"
                )

    def keywords(self, arguments: dict[str, Any], context: Callable[[], Context[Any]]) -> dict[str, Any]:
        chosen = dict(arguments) if self._takes_all else {n: arguments[n] for n in self._names if n in arguments}
        return chosen | {self._context: context()} if self._context else chosen


@dataclass(frozen=True, eq=False)
class Tool:
    """Make one with `@tool` or `Tool.from_schema`. Calling it calls the function, with no checks."""

    name: str
    description: str
    schema: dict[str, Any]
    fn: Function
    validate: Callable[[dict[str, Any]], dict[str, Any]] = field(repr=False)
    effect: str | None = None
    options: ToolOptions = field(default_factory=lambda: ToolOptions())
    nested: NestedTeam | None = field(default=None, repr=False)
    hooks: dict[str, Hook] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check()
        known = list(self.schema["properties"]) if "properties" in self.schema else None
        hooks = {"run": Hook(self.fn, known, f"Tool {self.name!r}")}
        for name in ("confirm", "undo", "key", "approval"):
            given: Any = self.options.get(name)
            if name == "key" and isinstance(given, str):
                if given not in (known or [given]):
                    raise SwarmError(
                        f"Tool {self.name!r}: key={given!r} is not an argument. {did_you_mean(given, known or ())}"
                    )
            elif given is not None and not isinstance(given, bool):
                hooks[name] = Hook(given, known, f"Tool {self.name!r}: {name}")
        object.__setattr__(self, "hooks", hooks)

    def _check(self) -> None:
        what, options = f"Tool {self.name!r}", dict(self.options)
        if not _NAME.fullmatch(self.name) or self.name in BUILTINS:
            raise SwarmError(
                f"{what}: pass name= with up to 64 letters, digits, _ or -, and none of {', '.join(BUILTINS)}."
            )
        if self.effect is not None and not (isinstance(self.effect, str) and self.effect):
            raise SwarmError(f"{what}: effect={self.effect!r}. Name what it changes, such as effect='email'.")
        for name, value in options.items():
            if name not in ToolOptions.__annotations__:
                raise SwarmError(
                    f"{what}: there is no option {name!r}. {did_you_mean(name, ToolOptions.__annotations__)}"
                )
            if name in ("confirm", "undo", "key", "repeatable") and value and not self.effect:
                raise SwarmError(f"{what}: {name}= is for writes. Add effect=, or remove it.")
            if (
                name in ("timeout", "expires")
                and value is not None
                and not (isinstance(value, int | float) and 0 < value < math.inf)
            ):
                raise SwarmError(f"{what}: {name}={value!r}. Give seconds, above zero.")
        if not all(isinstance(need, Fresh) for need in self.options.get("requires", ())):
            raise SwarmError(f"{what}: requires= takes a list such as [Fresh('get_balance', seconds=30)].")
        dollars(self.options.get("cost") or 0, f"{what}: cost")

    @classmethod
    def from_schema(
        cls,
        name: str,
        description: str,
        schema: dict[str, Any],
        fn: Function,
        effect: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Self:
        """A tool described by JSON Schema. `fn` takes the arguments as keywords."""
        return cls(
            name, description, {"type": "object", **schema}, fn, schemas.from_json_schema(schema, name), effect, options
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)


@overload
def tool(
    fn: Function, /, *, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]
) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Function], Tool]: ...
def tool(
    fn: Function | None = None, /, *, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a sync or async function, described by its signature and docstring.

    A tool with an `effect` changes the world: constraints can forbid it, and the same write runs once.
    """

    def wrap(function: Function) -> Tool:
        if not callable(function):
            raise SwarmError(f"{function!r} is not a tool. Give a function, or a Tool.")
        called = name or str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))
        description, schema, validate = schemas.from_signature(function, called)
        return Tool(called, description, schema, function, validate, effect, options)

    return wrap if fn is None else wrap(fn)
