"""Reading a callable as its author meant it, through partials, decorators, wrappers and postponed annotations."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin, get_type_hints

from swarm.definitions.context import Context
from swarm_budgets import SwarmError

Function = Callable[..., Any]

_MOST_LAYERS = 100  # a proxy may have every attribute, so that its layers never end
# Python's own words, which a wrapper copies or a method inherits.
_STOCK_DOCSTRINGS = (inspect.getdoc(functools.partial), inspect.getdoc(type.__call__))
# In an annotation's text, the name of the type itself: `Context` in `Optional[Context[Deps]]`.
_HEAD = re.compile(r"""(?:(?:\w+\.)?(?:Optional|Annotated|Union)\[|None\s*[|,]|["'\s])*([\w.]+)""")


class Callee:
    """A callable, with the parameters that are left to fill and the keywords that its author has bound."""

    def __init__(self, fn: Function, what: str) -> None:
        if not callable(fn):
            raise SwarmError(f"{what}: {fn!r} is not a function.")
        try:
            parameters = inspect.signature(fn).parameters
        except (NameError, TypeError, ValueError) as error:
            # The error's own text may show what a partial binds, such as a key.
            raise SwarmError(
                f"{what}: its signature cannot be read ({type(error).__name__}). "
                "Check what a partial binds, or call it from a function with named parameters."
            ) from None
        self._what = what
        self.layers = _layers(fn)
        self.bound: dict[str, Any] = {}
        for layer in reversed(self.layers):
            if isinstance(layer, functools.partial):
                self.bound.update(layer.keywords)
        self.all_parameters = list(parameters.values())
        self.parameters = [each for each in self.all_parameters if each.name not in self.bound]

    @property
    def is_async(self) -> bool:
        """Whether calling it only makes a coroutine or an async generator, so that it needs no thread."""
        for layer in self.layers:
            if inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer):
                return True
            if inspect.isfunction(layer) or inspect.isclass(layer):
                return False  # a sync decorator may block, whatever it wraps
            if not isinstance(layer, functools.partial | staticmethod) and not inspect.ismethod(layer):
                call = type(layer).__call__
                return inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call)
        return False

    @property
    def docstring(self) -> str:
        """The outermost docstring. For a callable object, that of its class and that of its `__call__`."""
        for layer in self.layers:
            if inspect.isroutine(layer):
                text = inspect.getdoc(layer)
            elif inspect.isclass(layer):
                return _class_docstring(layer, "__init__")
            elif own := getattr(layer, "__dict__", {}).get("__doc__"):
                text = inspect.cleandoc(own)
            elif isinstance(layer, functools.partial) or hasattr(layer, "__wrapped__"):
                continue
            else:
                text = _class_docstring(type(layer), "__call__")
                if not text and inspect.isroutine(inner := getattr(layer, "func", None)):
                    text = inspect.getdoc(inner)
                return text or ""
            if text and text not in _STOCK_DOCSTRINGS:
                return text
        return ""

    @property
    def documented_names(self) -> set[str]:
        """The parameters that its docstring may describe, including those that were bound by position."""
        names = {parameter.name for parameter in self.all_parameters}
        if inspect.isfunction(self.layers[-1]):
            names.update(inspect.getargs(self.layers[-1].__code__).args)
        return names

    def type_of(self, parameter: inspect.Parameter) -> Any:
        """Only the annotations that are asked for are resolved, so others may name what only type checkers import."""
        try:
            return self._resolved(self._annotation(parameter))
        except Exception as error:
            raise SwarmError(
                f"{self._what}: the type of {parameter.name!r} cannot be read: {error}. "
                "Define or import it at the top of the module, outside TYPE_CHECKING."
            ) from None

    def is_context(self, parameter: inspect.Parameter) -> bool:
        annotation = self._annotation(parameter)
        if _is_context(annotation):
            return True
        try:
            return _is_context(self._resolved(annotation))
        except Exception:
            return self._names_context(annotation)

    def _names_context(self, annotation: Any) -> bool:
        """For an annotation such as `Context[Deps]`, of which either name may be unknown at run time."""
        if get_origin(annotation) in (Union, Annotated):
            return any(self._names_context(each) for each in get_args(annotation)[:1])
        if isinstance(annotation, ForwardRef):
            annotation = annotation.__forward_arg__
        head = _HEAD.match(annotation) if isinstance(annotation, str) else None
        if head is None:
            return False
        try:
            return _is_context(self._resolved(head[1]))
        except Exception:
            return head[1] in ("Context", "swarm.Context")

    def _annotation(self, parameter: inspect.Parameter) -> Any:
        outermost = next(layer for layer in self.layers if not isinstance(layer, functools.partial))
        annotation = parameter.annotation
        if inspect.isroutine(outermost):
            annotation = getattr(outermost, "__annotations__", {}).get(parameter.name, annotation)
        if annotation is parameter.empty:
            return Any
        return annotation

    def _resolved(self, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        module = getattr(self.layers[-1], "__globals__", {})
        try:
            return get_type_hints(holder, module, {}, include_extras=True)["it"]
        except NameError:
            return get_type_hints(holder, self._nearby_names() | module, {}, include_extras=True)["it"]

    def _nearby_names(self) -> dict[str, Any]:
        """What an annotation could have meant besides a global: a name in its class, or in a function around it."""
        names: dict[str, Any] = {}
        for layer in self.layers:
            owner = getattr(layer, "__self__", layer)
            kind = owner if inspect.isclass(owner) else type(owner)
            for base in reversed(kind.__mro__):
                names.update({name: each for name, each in vars(base).items() if not inspect.isroutine(each)})
        function = self.layers[-1]
        if inspect.isfunction(function):
            for frame in reversed(list(enclosing_frames(function))):
                names.update(frame.f_locals)
            names.update({each.__name__: each for each in getattr(function, "__type_params__", ())})
        return names


def _layers(fn: Any) -> list[Any]:
    """A callable and each one that it stands for, from the outside in."""
    layers = [fn]
    while len(layers) < _MOST_LAYERS:
        if isinstance(fn, functools.partial):
            fn = fn.func
        elif inspect.ismethod(fn):
            fn = fn.__func__
        elif hasattr(fn, "__wrapped__"):
            fn = fn.__wrapped__
        elif inspect.isclass(fn) and inspect.isfunction(fn.__init__):
            fn = fn.__init__
        elif inspect.isfunction(type(fn).__call__) and not inspect.isclass(fn):
            fn = type(fn).__call__
        else:
            break
        layers.append(fn)
    return layers


def _class_docstring(kind: type, method: str) -> str:
    """`inspect.getdoc` would inherit such words as "Call self as a function" from Python's own classes."""
    bases = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "abc", "typing", "pydantic.main")]
    of_class = [base.__doc__ for base in bases if not (base.__doc__ or "").startswith(f"{base.__name__}(")]
    of_method = [vars(base)[method].__doc__ for base in bases if method in vars(base)]
    found = [next(filter(None, texts), "") for texts in (of_class, of_method)]
    return "\n\n".join(inspect.cleandoc(text) for text in dict.fromkeys(found) if text)


def _is_context(kind: Any) -> bool:
    origin = get_origin(kind)
    if origin is Annotated:
        return _is_context(get_args(kind)[0])
    if origin in (Union, UnionType):
        return all(each is NoneType or _is_context(each) for each in get_args(kind))
    return kind is Context or origin is Context


def enclosing_frames(function: Any) -> Iterator[FrameType]:
    """The class bodies and functions around a function's definition that are still running, from the inside out."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is function.__globals__ and function.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
            yield frame
        frame = frame.f_back


def enclosed(function: FunctionType) -> dict[str, object]:
    """The variables that a function closes over, but for those that have no value yet."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def with_inner(code: CodeType) -> Iterator[CodeType]:
    """This code, and that of every function, class and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


def name_of(fn: Any) -> str:
    """A tool's name, unless one is given."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return str(getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__))


def unbound_method(fn: Any) -> Any:
    """The function behind `fn` if that was defined in a class and still lacks its `self` or `cls`, or else None."""
    if isinstance(fn, classmethod):
        fn = fn.__func__
    if not callable(fn):
        return None
    function = _layers(fn)[-1]
    if not inspect.isfunction(function):
        return None
    owner = function.__qualname__.rpartition(".")[0]
    if not owner or owner.endswith(">"):
        return None
    try:
        first = next(iter(inspect.signature(fn).parameters), None)
    except (NameError, TypeError, ValueError):
        return None
    return function if first in ("self", "cls") else None
