"""Tools: functions that agents may call, with what the runtime must know to call them safely."""

import inspect
import math
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, Protocol, Self, TypedDict, Unpack, cast, overload

from typing_extensions import ParamSpec, TypeVar

from swarm.core.roster import Fresh, Roster
from swarm.core.state.builtin_calls import BUILTINS
from swarm.definitions import schemas
from swarm.definitions.callables import Callee, Function, enclosing_frames, name_of, unbound_method
from swarm.definitions.context import Context
from swarm.definitions.downstream import Downstream
from swarm.definitions.hooks import Hook
from swarm_budgets import Cap, SwarmError, dollars
from swarm_routing import did_you_mean

# The defaults let a bare `Tool` stand for any tool. Python's own TypeVar takes one from 3.13.
P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any, covariant=True)
Q = ParamSpec("Q")
T = TypeVar("T")
Instance = TypeVar("Instance")

_HOOKS = ("confirm", "undo", "key", "approval")
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # the strictest provider's rule


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool` and `Tool.from_schema`. docs/tools.md describes each."""

    read_only: bool
    approval: bool | Function
    expires: float
    timeout: float
    confirm: Function
    undo: Function
    key: str | Function
    repeatable: bool | Literal["after_another_write"]
    cost: Decimal | str | float
    private: bool
    requires: Sequence[Fresh]
    retries: int
    downstream: Downstream
    derives: Mapping[str, Function]
    when: Callable[[Context], object]
    final: bool


class NestedTeam(Protocol):
    """The team behind a tool that `as_tool` made, and the most that one call of it may use."""

    @property
    def team(self) -> object:
        """A compiled team, which only the layers above this one can look into."""

    @property
    def roster(self) -> Roster: ...

    @property
    def cap(self) -> Cap: ...


@dataclass(frozen=True, eq=False)
class Tool(Generic[P, R]):
    """Make one with `@tool` or `Tool.from_schema`. Calling it calls the function, with no checks."""

    name: str
    description: str
    schema: dict[str, Any]
    fn: Callable[P, R]
    validate: schemas.Validator = field(repr=False)
    effect: str | None = None
    options: ToolOptions = field(default_factory=lambda: ToolOptions())
    nested: NestedTeam | None = field(default=None, repr=False)
    stands_for: object = field(default=None, repr=False)  # the function that `fn` has another framework call
    hooks: dict[str, Hook] = field(init=False, repr=False)
    derived: dict[str, Hook] = field(init=False, repr=False)
    # The keywords that a partial binds. `validate` returns them too, but they may be secrets, so are never shown.
    bound: frozenset[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.effect is None and self.options.get("approval") and not self.options.get("read_only"):
            object.__setattr__(self, "effect", self.name)
        self._check()
        what = f"Tool {self.name!r}"
        known = list(self.schema["properties"]) if "properties" in self.schema else None
        bound = Callee(_function(self.fn), what).bound
        hooks = {"run": Hook(_function(self.fn), known, bound, what)}
        for name in _HOOKS:
            given: Any = self.options.get(name)
            if name == "key" and isinstance(given, str):
                if known and given not in known and given not in bound:
                    raise SwarmError(f"{what}: key={given!r} is not an argument. {did_you_mean(given, known)}")
            elif given is not None and not isinstance(given, bool):
                hooks[name] = Hook(_function(given), known, bound, f"{what}: {name}")
        derived = {}
        for name, fn in self.options.get("derives", {}).items():
            if not isinstance(name, str) or name in (known or ()) or "." in name:
                raise SwarmError(f"{what}: derives names {name!r}. Give a name without dots that is no argument's.")
            derived[name] = Hook(_function(fn), known, bound, f"{what}: derives[{name!r}]")
        object.__setattr__(self, "derived", derived)
        object.__setattr__(self, "hooks", hooks)
        object.__setattr__(self, "bound", frozenset(bound))

    def _check(self) -> None:
        what = f"Tool {self.name!r}"
        options = dict(self.options)
        if not _NAME.fullmatch(self.name) or self.name in BUILTINS:
            raise SwarmError(
                f"{what}: pass name= with up to 64 letters, digits, _ or -, and none of {', '.join(BUILTINS)}."
            )
        if self.effect is not None and not (isinstance(self.effect, str) and self.effect):
            raise SwarmError(f"{what}: effect={self.effect!r}. Name what it changes, such as effect='email'.")
        for name, value in options.items():
            if name not in ToolOptions.__annotations__:
                advice = did_you_mean(name, ToolOptions.__annotations__)
                raise SwarmError(f"{what}: there is no option {name!r}. {advice}")
            if name in ("confirm", "undo", "key", "repeatable") and value and not self.effect:
                raise SwarmError(f"{what}: {name}= is for writes. Add effect=, or remove it.")
            is_seconds = isinstance(value, int | float) and 0 < value < math.inf
            if name in ("timeout", "expires") and value is not None and not is_seconds:
                raise SwarmError(f"{what}: {name}={value!r}. Give seconds, above zero.")
        if options.get("read_only") and self.effect:
            raise SwarmError(f"{what}: it is read_only, and has effect={self.effect!r}. Remove one of them.")
        if options.get("retries") and not (options.get("read_only") or self.effect):
            raise SwarmError(f"{what}: retries= would send it again. Add read_only=True if that is safe, or remove it.")
        repeatable = options.get("repeatable")
        if isinstance(repeatable, str) and repeatable != "after_another_write":
            raise SwarmError(f"{what}: repeatable={repeatable!r}. Give True, False or 'after_another_write'.")
        if not isinstance(self.options.get("derives", {}), Mapping):
            raise SwarmError(f"{what}: derives= takes a dict from names to functions of the arguments.")
        if "when" in options and not callable(options["when"]):
            raise SwarmError(f"{what}: when={options['when']!r}. Give a function of the Context.")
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
        bound = Callee(fn, f"Tool {name!r}").bound
        schema = schemas.without(schema, bound)
        validate = schemas.from_json_schema(schema, name, list(bound))
        return cls(name, description, {"type": "object", **schema}, fn, validate, effect, options)

    def asked_for(self, given: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        """The validated arguments, without the ids and times that a `default_factory` has made up."""
        described = self.schema.get("properties", {})
        return {
            name: value
            for name, value in arguments.items()
            if given.get(name) is not None
            or name not in described
            or name in self.schema.get("required", ())
            or not isinstance(described[name], dict)
            or "default" in described[name]
            or isinstance(value, list | dict | None)
        }

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.fn(*args, **kwargs)

    if TYPE_CHECKING:
        # To a type checker, `@tool` on a method gives a `Tool` too. At run time it gives a `MethodTool`.
        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self: "Tool[Concatenate[Instance, Q], T]", instance: Instance, owner: type) -> "Tool[Q, T]": ...
        @overload
        def __get__(self, instance: object, owner: type) -> Self: ...
        def __get__(self, instance: object, owner: type) -> Any: ...


def _function(fn: Function) -> Function:
    """A tool may serve as another's hook, as a read does for `confirm`."""
    return fn.fn if isinstance(fn, Tool) else fn


class MethodTool:
    """What `@tool` makes of a method. Each instance gets a `Tool` of its own from it, as it gets a bound method."""

    def __init__(self, method: Any, name: str, effect: str | None, options: ToolOptions) -> None:
        self.__wrapped__ = method
        self._name = name
        self._effect = effect
        self._options = options
        self._described: schemas.Described | None = None
        # A tool keeps its instance alive, so no other object can have that id while the entry lasts.
        self._tools: weakref.WeakValueDictionary[int, Tool] = weakref.WeakValueDictionary()

    def __get__(self, instance: object, owner: type | None = None) -> "Tool | Self":
        if isinstance(self.__wrapped__, classmethod):
            instance = owner or type(instance)
        if instance is None:
            return self
        made = self._tools.get(id(instance))
        if made is None:
            made = self._tools[id(instance)] = self._tool_of(instance)
        return made

    def _tool_of(self, instance: object) -> Tool:
        options: dict[str, Any] = dict(self._options)
        for name in (*_HOOKS, "when"):
            if name in options:
                options[name] = _bound(options[name], instance)
        if "derives" in options:
            options["derives"] = {name: _bound(fn, instance) for name, fn in options["derives"].items()}
        method = _bound(self.__wrapped__, instance)
        self._described = self._described or schemas.from_signature(method, self._name)
        description, schema, validate = self._described
        return Tool(self._name, description, schema, method, validate, self._effect, cast(ToolOptions, options))

    def __call__(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        return _bound(self.__wrapped__, instance)(*args, **kwargs)


def _bound(method: Any, instance: object) -> Any:
    """With its instance or class, if it is a method that lacks one."""
    if not unbound_method(method):
        return method
    if isinstance(method, MethodTool):
        method = method.__wrapped__
    if isinstance(method, classmethod):
        return MethodType(method.__func__, instance if inspect.isclass(instance) else type(instance))
    return MethodType(method, instance)


class _Decorator(Protocol):
    def __call__(self, fn: Callable[Q, T], /) -> Tool[Q, T]: ...


@overload
def tool(
    fn: Callable[Q, T], /, *, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]
) -> Tool[Q, T]: ...
@overload
def tool(*, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(
    fn: Function | None = None, /, *, name: str | None = None, effect: str | None = None, **options: Unpack[ToolOptions]
) -> Any:
    """Make a tool of a sync or async function, described by its signature and docstring.

    A tool with an `effect` changes the world: constraints can forbid it, and the same write runs once. One that is
    `read_only` changes nothing. One that declares neither may do either.
    """

    def wrap(function: Function) -> Tool | MethodTool:
        if method := unbound_method(function):
            _check_in_its_class(function, method)
            return MethodTool(function, name or name_of(function), effect, options)
        if not callable(function):
            raise SwarmError(f"{function!r} is not a tool. Give a function, or a Tool.")
        called = name or name_of(function)
        for layer in Callee(function, f"Tool {called!r}").layers:
            if isinstance(layer, Tool | MethodTool):  # its effect and approval would be lost
                raise SwarmError(
                    f"Tool {called!r} is made from what is already a tool. Put @tool above every other decorator, "
                    "and give functools.partial the plain function."
                )
        description, schema, validate = schemas.from_signature(function, called)
        return Tool(called, description, schema, function, validate, effect, options)

    return wrap if fn is None else wrap(fn)


def _check_in_its_class(given: Function, method: Any) -> None:
    """Anywhere but in the body of its class, nothing will come to give a method its instance."""
    owner, _, name = method.__qualname__.rpartition(".")
    in_body = any(frame.f_code.co_qualname == owner for frame in enclosing_frames(method))
    if isinstance(given, MethodTool) or not in_body:
        kind = owner.rpartition(".")[2]
        raise SwarmError(f"{kind}.{name} is a method, and needs its instance. Give it as {kind}(...).{name}.")
