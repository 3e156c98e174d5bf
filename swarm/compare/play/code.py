"""A digest of the user's code that a team and a scorer can reach, so that old trials are not taken for its work.

A roster has prompts and schemas, and nothing of what a tool does. This follows functions through the objects that hold
them, their closures and the globals that they name. It cannot see data that is in a list, a file or a service.
"""

import dis
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

from swarm.definitions.callables import enclosed, with_inner

_OURS = ("swarm", "swarm_budgets", "swarm_contracts", "swarm_routing")
_CONSTANTS = (str, bytes, int, float, Decimal)


def digest(*roots: object) -> str:
    seen: dict[int, object] = {}
    found = set()
    left = list(roots)
    while left:
        thing = left.pop()
        if thing is None or isinstance(thing, _CONSTANTS) or id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and _is_users(thing.__module__):
            named = dict(_named(thing))
            constants = {name: value for name, value in named.items() if isinstance(value, _CONSTANTS)}
            found.add(ascii([thing.__qualname__, _shape(thing.__code__), sorted(constants.items())]))
            left += named.values()
        left += _held(thing)
    return sha256(ascii(sorted(found)).encode()).hexdigest()


def _held(thing: object) -> list[object]:
    if isinstance(thing, FunctionType):
        return [*enclosed(thing).values(), *vars(thing).values()]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, dict):
        return list(thing.values())
    if isinstance(thing, list | tuple | set | frozenset):
        return list(thing)
    if isinstance(thing, type):
        return [*vars(thing).values(), *thing.__bases__] if _is_users(thing.__module__) else []
    module = type(thing).__module__
    fields: Mapping[str, object] = {} if isinstance(thing, ModuleType) else getattr(thing, "__dict__", {})
    if _is_users(module) or module.partition(".")[0] in _OURS:
        return [type(thing), *fields.values()]
    return [fields.get("__wrapped__")]


def _named(function: FunctionType) -> Iterator[tuple[str, object]]:
    """What its code reads from outside. What it assigns, such as a counter, is no part of the code."""
    steps = [step for code in with_inner(function.__code__) for step in dis.get_instructions(code)]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    outside = {name: function.__globals__.get(name) for name in names} | enclosed(function)
    for name, value in outside.items():
        if isinstance(value, ModuleType) and _is_users(value.__name__):
            yield from ((f"{name}.{each}", vars(value).get(each)) for each in attributes)
        elif name not in assigned:
            yield name, value
    yield from ((f"default {at}", value) for at, value in enumerate(function.__defaults__ or ()))
    yield from ((f"default {name}", value) for name, value in (function.__kwdefaults__ or {}).items())


def _shape(constant: object) -> object:
    """Without line numbers, so that a comment changes nothing, and with sets in one order in every process."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, _shape(constant.co_consts)
    if isinstance(constant, frozenset):
        return sorted(map(ascii, constant))
    return list(map(_shape, constant)) if isinstance(constant, tuple) else constant


@cache
def _is_users(module: str | None) -> bool:
    top = (module or "").partition(".")[0]
    if top in _OURS or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    installed = (Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib"))
    return file is None or not any(map(Path(file).resolve().is_relative_to, installed))
