"""Finding out whether a part of an agent runs another agent or model, by what its code names.

This sees the ways that the frameworks' own docs show, and cannot see every way. It runs none of the user's code.
"""

import inspect
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType

from swarm.definitions.callables import enclosed, with_inner

_DEPTH = 6
_MOST_ITEMS = 100  # a larger collection is data
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langchain_core", "langgraph")


def names(part: object, *sought: object) -> bool:
    """Whether a function or object leads to one of these, or to an instance of one."""
    kinds = tuple(each for each in sought if isinstance(each, type))
    seen: set[int] = set()
    level = [part]
    for _ in range(_DEPTH):
        level = [each for value in level for each in _within(value) if id(each) not in seen]
        if any(isinstance(value, kinds) or any(value is each for each in sought) for value in level):
            return True
        seen.update(map(id, level))
    return False


def methods_of(part: object) -> list[MethodType]:
    """Those that the user has written, of a class such as one of hooks."""
    own = (kind for kind in type(part).__mro__ if not _is_the_frameworks(kind.__module__))
    return [MethodType(each, part) for kind in own for each in vars(kind).values() if isinstance(each, FunctionType)]


def _within(value: object) -> list[object]:
    if inspect.ismethod(value) and isinstance(value.__func__, FunctionType):
        own = _attributes(value.__self__)
        return [value.__func__, *(own[name] for name in _names(value.__func__.__code__) if name in own)]
    if isinstance(value, FunctionType):
        return _named_by(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, list | tuple | dict) and len(value) <= _MOST_ITEMS:
        return list(value.values() if isinstance(value, dict) else value)
    if _is_the_frameworks(type(value).__module__):  # such as a chain, or a set of hooks
        return list(_attributes(value).values())
    return []


def _attributes(value: object) -> dict[str, object]:
    with suppress(TypeError):
        return dict(vars(value))
    return {}


def _is_the_frameworks(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _FRAMEWORKS


def _named_by(function: FunctionType) -> list[object]:
    """A framework's own function counts only for the user's that it has wrapped."""
    found = list(enclosed(function).values())
    if _is_the_frameworks(function.__globals__.get("__name__")):
        return [each for each in found if isinstance(each, FunctionType)]
    named = set(_names(function.__code__))
    found += [function.__globals__[name] for name in named if name in function.__globals__]
    return found + [vars(each).get(name) for each in found if inspect.ismodule(each) for name in named]


def _names(code: CodeType) -> list[str]:
    return [name for each in with_inner(code) for name in each.co_names]
