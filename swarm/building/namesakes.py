"""Telling apart the tools that share a name, across a team and the teams nested in it."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeVar

from swarm.building.lineup import Lineup
from swarm.core.roster import Namesake, Place
from swarm.core.views import DEPS
from swarm.definitions.tools import Tool

T = TypeVar("T")

_VALUES = (str, bytes, int, float, Decimal, bool, type(None))
_DEEPEST = 8  # closures may refer to themselves


def namesakes(team: Lineup) -> dict[str, tuple[Namesake, ...]]:
    """For each name that stands for several tools: who has it, and which of them each has."""
    holders: dict[str, list[tuple[Place, Tool]]] = {}
    teams: dict[Place, Lineup] = {(): team}
    for place, tool in team.tools_within():
        holders.setdefault(tool.name, []).append((place, tool))
        if inner := team.nested(tool):
            teams[*place, tool.name] = inner
    deps = [(place, each.settings.deps) for place, each in teams.items() if each.settings.deps]
    found = {name: _numbered(held, is_same_tool) for name, held in holders.items()}
    found[DEPS] = _numbered(deps, partial(_same, depth=_DEEPEST))
    return {name: listed for name, listed in found.items() if any(each.number for each in listed)}


def _numbered(held: list[tuple[Place, T]], is_same: Callable[[T, T], bool]) -> tuple[Namesake, ...]:
    kinds: list[T] = []
    listed = []
    for place, thing in held:
        number = next((n for n, kind in enumerate(kinds) if is_same(kind, thing)), len(kinds))
        if number == len(kinds):
            kinds.append(thing)
        listed.append(Namesake(place, number))
    return tuple(listed)


def is_same_tool(one: Tool, other: Tool) -> bool:
    """They run the same code on the same objects, as two tools from one factory with the same arguments do."""
    if one.nested or other.nested:
        return bool(one.nested and other.nested and one.nested.team is other.nested.team)
    return one.effect == other.effect and _same(one.stands_for or one.fn, other.stands_for or other.fn, _DEEPEST)


def _same(one: object, other: object, depth: int) -> bool:
    if one is other:
        return True
    if type(one) is not type(other) or depth == 0:
        return False
    if isinstance(one, _VALUES):
        return bool(one == other)
    parts = _parts(one)
    if parts is None:  # built-in methods are made anew each time, and are equal if they are bound to the same object
        return type(one) is type([].append) and one == other
    others = _parts(other) or []
    return len(parts) == len(others) and all(_same(a, b, depth - 1) for a, b in zip(parts, others, strict=True))


def _parts(value: Any) -> list[Any] | None:
    """What makes a callable or a tuple what it is. None for an object that only equals itself."""
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, tuple(sorted(value.keywords.items()))]
    if isinstance(value, FunctionType):
        cells = tuple(_content(cell) for cell in value.__closure__ or ())
        return [_code(value), value.__defaults__, tuple(sorted((value.__kwdefaults__ or {}).items())), cells]
    return None


def _code(function: FunctionType) -> object:
    """A lambda that is written out twice in one module is one function."""
    code = function.__code__
    if code.co_name != "<lambda>":
        return code
    return code.co_code, code.co_consts, code.co_names, function.__globals__


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return cell
